//! Tells the runtime, which is never to blame, from the code that calls it.

use crate::event::{Frame, Language};

/// By the start of the file name, up to its version.
const MODULES: &[&str] = &[
    "libc.",
    "libc-",
    "ld-",
    "libpthread",
    "libdl",
    "librt.",
    "libutil",
    "libanl",
    "libresolv",
    "libnss_",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "libuv.",
    "liburing",
    "libstd-",
    "libasan",
    "libtsan",
    "libubsan",
    "libsystem_",
    "libclang_rt",
    "dyld",
];

/// Where the sources of standard libraries lie, as debug information names them.
const SOURCES: &[&str] = &[
    "/rustc/",
    "/rustlib/src/rust/library/",
    "/include/c++/",
    "/bits/",
    "/sysdeps/",
    ".sdk/usr/include/",
    "/deps/uv/src/",
    "/libuv/src/",
    "cgo-gcc-prolog",
];

const FUNCTION_PREFIXES: &[&str] = &["std::", "core::", "alloc::", "__gnu_cxx::", "uv_", "io_uring_"];

/// The packages of Go's library that get to a system call, for a program whose own tables are not read.
const GO_PREFIXES: &[&str] = &[
    "runtime.",
    "runtime/",
    "internal/",
    "syscall.",
    "os.",
    "os/",
    "io/",
    "net.",
    "net/",
    "crypto/",
    "golang.org/x/sys/",
];

/// How a statically linked libc is told when it has no debug information.
const LIBC_FUNCTIONS: &[&str] = &[
    "accept",
    "clone",
    "close",
    "close_range",
    "closedir",
    "closefrom",
    "creat",
    "daemon",
    "dlopen",
    "dup",
    "epoll_create",
    "eventfd",
    "execl",
    "execle",
    "execlp",
    "execv",
    "execve",
    "execvp",
    "execvpe",
    "fclose",
    "fcntl",
    "fopen",
    "fork",
    "forkpty",
    "freopen",
    "getpt",
    "inotify_add_watch",
    "inotify_init",
    "ioctl",
    "kill",
    "killpg",
    "memfd_create",
    "mkostemp",
    "mkostemps",
    "mkstemp",
    "mkstemps",
    "mq_open",
    "open",
    "openat",
    "opendir",
    "openpty",
    "pclose",
    "pidfd_open",
    "pipe",
    "popen",
    "posix_openpt",
    "posix_spawn",
    "posix_spawnp",
    "recvmmsg",
    "recvmsg",
    "shm_open",
    "signalfd",
    "socket",
    "socketpair",
    "start_thread",
    "syscall",
    "system",
    "do_system",
    "spawn_process",
    "timerfd_create",
    "tmpfile",
    "try_tempname_len",
    "try_file",
    "vfork",
];

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

pub fn is_runtime_module(name: &str) -> bool {
    starts_with_any(name, MODULES)
}

pub fn is_runtime(frame: &Frame) -> bool {
    if frame.module.as_deref().is_some_and(is_runtime_module) {
        return true;
    }
    let function = frame.function.as_deref().unwrap_or_default();
    match &frame.file {
        Some(_) if frame.language == Language::Go => starts_with_any(function, GO_PREFIXES),
        Some(file) => SOURCES.iter().any(|source| file.contains(source)) || function.starts_with("uv__"),
        None => starts_with_any(function.trim_start_matches('<'), FUNCTION_PREFIXES) || is_libc_function(function),
    }
}

fn is_libc_function(function: &str) -> bool {
    // C reserves these names for the implementation, and numbers mark variants such as `open64`.
    let is_reserved = ["__", "_IO_", "_dl_", "_Fork", "_start"].iter().any(|prefix| function.starts_with(prefix));
    let plain = function.split('.').next().unwrap_or_default().trim_end_matches(|it: char| it.is_ascii_digit());
    is_reserved || LIBC_FUNCTIONS.contains(&plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(module: &str, function: &str, file: Option<&str>) -> Frame {
        let (module, function) = (Some(module.into()), Some(function.into()));
        Frame { module, function, file: file.map(Into::into), ..Frame::default() }
    }

    #[test]
    fn standard_libraries_are_runtime() {
        for frame in [
            frame("libc.so.6", "anything", None),
            frame("app", "open", Some("/usr/include/x86_64-linux-gnu/bits/fcntl2.h")),
            frame("app", "std::fs::File::open", Some("/rustc/598076/library/std/src/fs.rs")),
            frame("app", "<std::fs::File as core::ops::drop::Drop>::drop", None),
            frame("app", "open64", None),
            frame("app", "_IO_file_fopen", None),
        ] {
            assert!(is_runtime(&frame), "{frame:?}");
        }
    }

    #[test]
    fn applications_and_their_libraries_are_not() {
        for frame in [
            frame("libcurl.so.4", "Curl_socket_open", None),
            frame("libcrypto.so.3", "BIO_new_file", None),
            frame("app", "open", Some("/src/database.cpp")),
            frame("app", "core::Server::listen", Some("/src/core/server.cpp")),
            frame("app", "<app::Log as core::ops::drop::Drop>::drop", None),
            frame("app", "open_log", None),
        ] {
            assert!(!is_runtime(&frame), "{frame:?}");
        }
    }
}
