//! The platforms that fdtrace is built for, and what each kind of package calls them.

use super::VERSION;
use crate::vm::Architecture;

/// The Linux programs need this version of glibc, which is that of Debian 10 and RHEL 8.
pub const MIN_GLIBC: &str = "2.28";
/// The programs for macOS need this version, as the D script does.
pub const MIN_MACOS: &str = "13.0";

#[derive(Clone, Copy, PartialEq, Eq)]
enum System {
    Linux,
    MacOs,
}

#[derive(Clone, Copy)]
pub struct Platform {
    system: System,
    pub architecture: Architecture,
}

impl Platform {
    pub const LINUX_ARM64: Self = Self { system: System::Linux, architecture: Architecture::Aarch64 };
    pub const ALL: [Self; 4] = [
        Self { system: System::Linux, architecture: Architecture::X86_64 },
        Self::LINUX_ARM64,
        Self { system: System::MacOs, architecture: Architecture::X86_64 },
        Self { system: System::MacOs, architecture: Architecture::Aarch64 },
    ];

    pub fn is_linux(self) -> bool {
        self.system == System::Linux
    }

    pub fn is_host(self) -> bool {
        self.is_linux() == cfg!(target_os = "linux") && !self.architecture.is_foreign()
    }

    pub fn rust_target(self) -> String {
        if self.is_linux() {
            self.architecture.rust_target()
        } else {
            format!("{}-apple-darwin", self.architecture.name())
        }
    }

    pub fn zig_target(self) -> String {
        if self.is_linux() { format!("{}.{MIN_GLIBC}", self.rust_target()) } else { self.rust_target() }
    }

    /// The name of the one directory in the archive.
    pub fn archive_stem(self) -> String {
        format!("fdtrace-{VERSION}-{}", self.rust_target())
    }

    pub fn archive(self) -> String {
        format!("{}.tar.gz", self.archive_stem())
    }

    /// Node's `process.platform`.
    pub fn npm_system(self) -> &'static str {
        if self.is_linux() { "linux" } else { "darwin" }
    }

    pub fn npm_package(self) -> String {
        format!("fdtrace-{}-{}", self.npm_system(), self.architecture.npm_name())
    }

    pub fn wheel_tag(self) -> String {
        if self.is_linux() {
            format!("py3-none-manylinux_{}_{}", MIN_GLIBC.replace('.', "_"), self.architecture.name())
        } else {
            format!("py3-none-macosx_{}_{}", MIN_MACOS.replace('.', "_"), self.architecture.either("x86_64", "arm64"))
        }
    }
}
