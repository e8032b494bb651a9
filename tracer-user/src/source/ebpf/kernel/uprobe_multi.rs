//! Attaches all the uprobes of one file through a single `uprobe_multi` link.
//!
//! Without such a link, each uprobe is a perf event. Closing one takes a tenth of a second, under a lock that opening
//! another needs too. The uprobes of a process that has exited then hold up those of the next for seconds, as under a
//! test runner, and fdtrace's own exit waits as long. A link needs no such lock.
//!
//! The releases of aya that make these links need a newer Rust than fdtrace's. The kernel has to know a program's kind of
//! link when it is loaded, so this module has aya's linker prepare the program, and makes the system calls itself.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use aya::Ebpf;
use aya::maps::Map;
use aya_obj::Object;
use aya_obj::generated::bpf_attach_type::BPF_TRACE_UPROBE_MULTI;
use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_KPROBE;
use aya_obj::generated::{bpf_attr, bpf_cmd};
use nix::errno::Errno;

use super::preflight;
use crate::event::Pid;

/// Linux has had these links since this version.
const MIN_KERNEL: (u32, u32) = (6, 6);

/// The probes' object, with its code bound to the maps that aya has created.
pub struct LinkedObject {
    object: Object,
    btf: OwnedFd,
}

impl LinkedObject {
    /// `ebpf` must have been loaded from `bytes`, and must keep its maps until `load` has returned.
    pub fn new(bytes: &[u8], ebpf: &Ebpf) -> Result<Self> {
        ensure!(preflight::is_at_least(MIN_KERNEL), "the kernel is too old");
        let mut object = Object::parse(bytes)?;
        let features = aya::features().btf().context("the kernel takes no BTF")?;
        let btf = load_btf(&object.fixup_and_sanitize_btf(features)?.context("the object has no BTF")?.to_bytes())?;

        let definitions = std::mem::take(&mut object.maps);
        let mut maps = Vec::new();
        for (name, definition) in &definitions {
            let map = ebpf.map(name).with_context(|| format!("the object has no map {name}"))?;
            maps.push((name.as_str(), descriptor_of(map)?, definition));
        }
        let code_sections = object.functions.keys().map(|&(section, _)| section).collect();
        object.relocate_maps(maps.into_iter(), &code_sections)?;
        object.relocate_calls(&code_sections)?;
        Ok(Self { object, btf })
    }

    /// Loads the uprobes' program, which is called `name`. This fails on a kernel whose links cannot be used.
    pub fn load(&self, name: &str) -> Result<MultiProgram> {
        let program = self.object.programs.get(name).with_context(|| format!("the object has no program {name}"))?;
        let function = self.object.functions.get(&program.function_key()).context("the program has no code")?;
        let function_types = function.func_info.func_info_bytes();

        let mut attributes = empty_attributes();
        // SAFETY: every member of the union consists of integers, so any of them can be used.
        let load = unsafe { &mut attributes.__bindgen_anon_3 };
        load.prog_type = BPF_PROG_TYPE_KPROBE as u32;
        load.expected_attach_type = BPF_TRACE_UPROBE_MULTI as u32;
        load.insns = function.instructions.as_ptr() as u64;
        load.insn_cnt = function.instructions.len() as u32;
        load.license = program.license.as_ptr() as u64;
        load.prog_btf_fd = self.btf.as_raw_fd() as u32;
        load.func_info = function_types.as_ptr() as u64;
        load.func_info_cnt = function.func_info.len() as u32;
        load.func_info_rec_size = function.func_info_rec_size as u32;
        let program = MultiProgram(create(bpf_cmd::BPF_PROG_LOAD, &attributes)?);
        ensure!(program.covers_every_thread(), "the kernel's links would miss all threads but one");
        Ok(program)
    }
}

/// The uprobes' program, loaded for `uprobe_multi` links.
pub struct MultiProgram(OwnedFd);

impl MultiProgram {
    /// Attaches the program in `pid`, at each offset in `file` with its cookie. Closing the result detaches them all.
    pub fn attach(&self, pid: Pid, file: &Path, offsets_and_cookies: &[(u64, u64)]) -> io::Result<OwnedFd> {
        Ok(self.link(pid, &CString::new(file.as_os_str().as_bytes())?, offsets_and_cookies)?)
    }

    /// Some kernels apply a link's pid to one thread only. Those with the fix refuse a negative pid with `EINVAL`, before
    /// they refuse the path `/` with `EBADF`. Both calls fail, so nothing is attached.
    fn covers_every_thread(&self) -> bool {
        let error_for = |pid: i32| self.link(pid as Pid, c"/", &[(0, 0)]).err();
        error_for(std::process::id() as i32) == Some(Errno::EBADF) && error_for(-1) == Some(Errno::EINVAL)
    }

    fn link(&self, pid: Pid, file: &CStr, offsets_and_cookies: &[(u64, u64)]) -> Result<OwnedFd, Errno> {
        let (offsets, cookies): (Vec<u64>, Vec<u64>) = offsets_and_cookies.iter().copied().unzip();
        let mut attributes = empty_attributes();
        // SAFETY: every member of the union consists of integers, so any of them can be used.
        let link = unsafe { &mut attributes.link_create };
        link.__bindgen_anon_1.prog_fd = self.0.as_raw_fd() as u32;
        link.attach_type = BPF_TRACE_UPROBE_MULTI as u32;
        // SAFETY: the same holds for this inner union.
        let uprobes = unsafe { &mut link.__bindgen_anon_3.uprobe_multi };
        uprobes.path = file.as_ptr() as u64;
        uprobes.offsets = offsets.as_ptr() as u64;
        uprobes.cookies = cookies.as_ptr() as u64;
        uprobes.cnt = offsets.len() as u32;
        uprobes.pid = pid;
        create(bpf_cmd::BPF_LINK_CREATE, &attributes)
    }
}

fn descriptor_of(map: &Map) -> Result<RawFd> {
    match map {
        Map::Array(data) | Map::HashMap(data) | Map::LruHashMap(data) | Map::PerCpuArray(data) | Map::RingBuf(data) => {
            Ok(data.fd().as_fd().as_raw_fd())
        }
        _ => bail!("a map has an unexpected type"),
    }
}

fn load_btf(btf: &[u8]) -> Result<OwnedFd, Errno> {
    let mut attributes = empty_attributes();
    attributes.__bindgen_anon_7.btf = btf.as_ptr() as u64;
    attributes.__bindgen_anon_7.btf_size = btf.len() as u32;
    create(bpf_cmd::BPF_BTF_LOAD, &attributes)
}

fn empty_attributes() -> bpf_attr {
    // SAFETY: the union holds only integers.
    unsafe { std::mem::zeroed() }
}

/// Makes a `bpf` call that returns a descriptor. `attributes` must name no buffer for the kernel to write to.
fn create(command: bpf_cmd, attributes: &bpf_attr) -> Result<OwnedFd, Errno> {
    // The kernel writes `log_true_size` back even if no log was asked for, so it gets a copy that it may change.
    let mut attributes = *attributes;
    // SAFETY: the kernel writes only to this copy, and fails the call if a pointer in it cannot be read.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command as u32, &raw mut attributes, size_of::<bpf_attr>()) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    Errno::result(result).map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor as RawFd) })
}
