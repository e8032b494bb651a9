//! The fuzz harness that reads any bytes as a mapped ELF file: its segments, unwind information, symbols and lines.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use super::{AddressSpace, Exit, Module, NativeFrame, Registers, StackCopy, Unwinder};
use crate::fuzz::{Harness, built_by, file_holding};
use crate::os::{Filesystem, Identity};
use crate::stack::detect_runtime;
use crate::stack::resolve::NativeResolver;

pub const ELF: Harness = Harness { name: "elf", samples, read };

const LOADED_AT: u64 = 0x10_0000;
const STACK: u64 = 0x7000_0000;
const MAX_SYMBOLS: usize = 32;

fn samples() -> Vec<Vec<u8>> {
    // The file is linked without padding, so that random damage hits something.
    const BUILD: &str = "cc -O2 -g -fPIC -shared -nostdlib -fdebug-prefix-map=$PWD=/w sample.c -o out \
                         -Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,-z,common-page-size=16";
    let without_unwind_information = "-fno-asynchronous-unwind-tables && objcopy -R .debug_frame out";
    ["", "-gdwarf-4 -fno-asynchronous-unwind-tables", "-gz", without_unwind_information]
        .map(|flags| built_by(&format!("{BUILD} {flags}")))
        .into()
}

/// Unwinds from the middle of each symbol. Returns whether any frame has a line.
fn read(bytes: &[u8]) -> bool {
    let root = Filesystem::at(Path::new("/")).unwrap();
    let module = Arc::new(Module::new("/w/sample".into(), Some((file_holding(bytes), root))));
    let mut space = AddressSpace::default();
    space.map(LOADED_AT..LOADED_AT + bytes.len() as u64, 0, module.clone());
    space.map_other_segments(LOADED_AT);
    detect_runtime(&module, std::process::id(), &space, || None);
    let Some(file) = module.file() else { return false };
    let symbols = file.elf.symbols().take(MAX_SYMBOLS);
    let addresses: Vec<u64> = symbols.map(|symbol| symbol.addresses.start.midpoint(symbol.addresses.end)).collect();

    // The stack is a chain of frame pointers, each with a return address in the next symbol.
    let words =
        addresses.iter().zip(1..).flat_map(|(address, index)| [STACK + 16 * index, address.wrapping_add(LOADED_AT)]);
    let mut copy = StackCopy { start: STACK, bytes: words.flat_map(u64::to_le_bytes).collect(), ..Default::default() };
    let identity = Identity { uid: nix::unistd::geteuid().as_raw(), gid: 0 };
    let mut unwinder = Unwinder::default();
    let mut resolver = NativeResolver::default();
    let mut has_lines = false;
    for &address in &addresses {
        copy.registers = Registers { ip: address.wrapping_add(LOADED_AT), sp: STACK, fp: STACK, lr: Some(LOADED_AT) };
        let mut frames = vec![NativeFrame { module: Some(module.clone()), address, is_guess: false }];
        unwinder.unwind(&copy, &space, None, |step| {
            frames.push(step.to_frame());
            ControlFlow::Continue(Exit::Usual)
        });
        assert!(frames.len() <= copy.bytes.len() + 3, "each step moves up the stack");
        for native in &frames {
            has_lines |= resolver.frames(native, identity, None).iter().any(|frame| frame.line.is_some());
        }
    }
    has_lines
}
