//! How x86-64 and arm64 differ for a walk up the stack. A target runs on the machine that fdtrace runs on.

use gimli::{AArch64, Register, Vendor, X86_64};

pub const IS_ARM64: bool = cfg!(target_arch = "aarch64");

pub const STACK_POINTER: Register = if IS_ARM64 { AArch64::SP } else { X86_64::RSP };
pub const FRAME_POINTER: Register = if IS_ARM64 { AArch64::X29 } else { X86_64::RBP };
/// Unwind information has an instruction of arm64's own, for signed return addresses.
pub const VENDOR: Vendor = if IS_ARM64 { Vendor::AArch64 } else { Vendor::Default };
pub const SYSCALL_INSTRUCTION_BYTES: u64 = if IS_ARM64 { 4 } else { 2 };

/// A return address without the bits that pointer authentication has added.
#[cfg(target_arch = "aarch64")]
pub fn without_signature(mut address: u64) -> u64 {
    // Which bits those are depends on the kernel's configuration, and the processor knows.
    // SAFETY: `xpaclri` changes only the link register, and is a no-op where nothing is signed.
    unsafe { std::arch::asm!("hint #7", inout("lr") address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

#[cfg(not(target_arch = "aarch64"))]
pub fn without_signature(address: u64) -> u64 {
    address
}
