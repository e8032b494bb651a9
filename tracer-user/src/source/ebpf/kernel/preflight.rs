//! Checks that this machine can run the probes, and says what is missing more clearly than the kernel's errors do.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::helpers;

/// Where the kernel publishes its BTF.
pub const KERNEL_TYPES: &str = "/sys/kernel/btf/vmlinux";
/// This file lists the modes of kernel lockdown, with the present one in brackets.
const LOCKDOWN: &str = "/sys/kernel/security/lockdown";

pub const LOCKED_DOWN: &str =
    "the kernel is locked down, so that no probe may read its memory: boot with `lockdown=integrity`";

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON_AND_BPF: u64 = 1 << 38 | 1 << 39;

pub fn check_kernel() -> Result<()> {
    ensure!(
        cfg!(any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little"))),
        "the probes support only x86-64 and arm64: run the program on such a machine"
    );
    let capabilities = procfs::process::Process::myself()?.status()?.capeff;
    if capabilities & CAP_SYS_ADMIN == 0 && capabilities & CAP_PERFMON_AND_BPF != CAP_PERFMON_AND_BPF {
        if nix::unistd::geteuid().is_root() {
            bail!("root lacks the capabilities that eBPF needs here: start this container with `--privileged`");
        }
        bail!("tracing needs root: {}", crate::os::sudo::advice());
    }
    check_lockdown(&fs::read_to_string(LOCKDOWN).unwrap_or_default())?;
    ensure!(
        Path::new(KERNEL_TYPES).exists(),
        "the kernel does not describe its types in {KERNEL_TYPES}: boot one that is built with CONFIG_DEBUG_INFO_BTF=y"
    );
    helpers::choose().map(drop)
}

/// The mode `integrity`, which Secure Boot chooses, allows all that the probes do.
fn check_lockdown(modes: &str) -> Result<()> {
    ensure!(!modes.contains("[confidentiality]"), LOCKED_DOWN);
    Ok(())
}

/// Whether the verifier's log says that the helpers for reading the kernel's memory are withheld.
pub fn is_refusal_to_read_kernel(log: &str) -> bool {
    ["unknown func", "cannot use helper"].iter().any(|words| log.contains(&format!("{words} bpf_probe_read_kernel")))
}

/// The major and the minor number in a release such as `6.1.0-28-amd64`.
fn version(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|character: char| !character.is_ascii_digit()).flat_map(str::parse::<u32>);
    numbers.next().zip(numbers.next())
}

/// Whether the running kernel has this major and minor version, or a later one.
pub fn is_at_least(wanted: (u32, u32)) -> bool {
    nix::sys::utsname::uname().is_ok_and(|names| version(&names.release().to_string_lossy()) >= Some(wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_strictest_lockdown_stands_in_the_way() {
        let modes = ["", "[none] integrity confidentiality", "none [integrity] confidentiality"];
        assert!(modes.iter().all(|modes| check_lockdown(modes).is_ok()));
        let error = check_lockdown("none integrity [confidentiality]").unwrap_err();
        assert!(error.to_string().contains("lockdown=integrity"));
    }

    #[test]
    fn a_call_of_the_helper_is_no_refusal_of_it() {
        let call = "12: (85) call bpf_probe_read_kernel#113\n";
        assert!(!is_refusal_to_read_kernel(&format!("{call}R1 invalid mem access")));
        assert!(is_refusal_to_read_kernel(&format!("{call}unknown func bpf_probe_read_kernel#113")));
    }

    #[test]
    fn releases_are_compared_as_numbers() {
        let releases = ["5.4.0-200-generic", "5.14.0-503.el9_5.x86_64", "6.1.0-28-cloud-amd64", "10.0"];
        assert_eq!(releases.map(version), [(5, 4), (5, 14), (6, 1), (10, 0)].map(Some));
    }
}
