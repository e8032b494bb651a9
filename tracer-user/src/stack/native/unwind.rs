//! Walks a copy of a stack.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::call_frames::{Base, Rule, Value};
use super::machine::{IS_ARM64, SYSCALL_INSTRUCTION_BYTES, without_signature};
use super::{AddressSpace, Module};
use crate::event::{Pid, Time};

const REMEMBERED_RULES: usize = 200_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    /// arm64's link register. It is known only in a frame that was interrupted.
    pub lr: Option<u64>,
}

/// A thread's registers, and the top of its stack.
#[derive(Debug, Default)]
pub struct StackCopy {
    pub registers: Registers,
    /// The address of the first byte.
    pub start: u64,
    pub bytes: Vec<u8>,
    pub thread: Pid,
    pub at: Time,
    /// The thread was stopped at an instruction of its own, not in a system call.
    pub is_outside_call: bool,
    /// What a runtime's probe noted, and the task that the thread was executing.
    pub notes: Vec<[u64; 2]>,
    pub note_state: u64,
    pub task: u64,
    /// The probe's hashes of where it was taken.
    pub place: u64,
    pub seed: u64,
    /// Filled by the walk.
    pub basis: RefCell<Basis>,
}

/// All that a walk has depended on, beside the instruction pointer, the stack pointer and the link register.
#[derive(Debug, Default)]
pub struct Basis {
    /// By address.
    pub words: Vec<u64>,
    /// The addresses of a runtime's function objects, with what the probe has noted for them.
    pub functions: Vec<[u64; 2]>,
    pub has_frame_pointer: bool,
    /// The same stack may give other frames another time.
    pub is_unsure: bool,
}

/// Where the value of the frame pointer came from. Most code uses that register for its own ends,
/// so it counts for the basis only once it is followed.
#[derive(Clone, Copy)]
enum FramePointerSource {
    Register,
    Word(u64),
    Counted,
}

impl StackCopy {
    fn end(&self) -> u64 {
        self.start.saturating_add(self.bytes.len() as u64)
    }

    pub fn word_at(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        Some(u64::from_le_bytes(*self.bytes.get(offset..)?.first_chunk()?))
    }
}

/// One frame, during the walk.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    /// With the link-time address of the call. None for code that lies in no file.
    place: Option<(&'a Arc<Module>, u64)>,
    pub is_guess: bool,
    pub registers: Registers,
    /// The code of a language runtime's own compiler, which keeps frame pointers.
    pub is_generated: bool,
}

#[derive(Debug)]
pub struct NativeFrame {
    pub module: Option<Arc<Module>>,
    pub address: u64,
    /// It was reached through code without unwind information, so frames before it may be missing.
    pub is_guess: bool,
}

impl NativeFrame {
    pub fn is_go(&self) -> bool {
        self.module.as_ref().is_some_and(|module| module.has_go_at(self.address))
    }
}

impl<'a> Step<'a> {
    /// A frame on a stack that was not copied.
    pub fn returning_to(address: u64, space: &'a AddressSpace) -> Self {
        let place = space.find(address.wrapping_sub(1));
        Self { place, is_guess: false, registers: Registers::default(), is_generated: false }
    }

    pub fn is_in_file(&self) -> bool {
        self.place.is_some()
    }

    /// .NET maps the code that it generates from a file in memory.
    pub fn is_in_elf_file(&self) -> bool {
        self.place.is_some_and(|(module, _)| module.file().is_some())
    }

    pub fn is_in(&self, module: &Module) -> bool {
        self.address_in(module).is_some()
    }

    pub fn address_in(&self, module: &Module) -> Option<u64> {
        self.place.filter(|(own, _)| own.id == module.id).map(|(_, address)| address)
    }

    /// The same for the same frame in any process.
    pub fn key(&self) -> [u64; 2] {
        let (module, address) = self.place.map_or((0, 0), |(module, address)| (module.id, address));
        [module << 1 | u64::from(self.is_guess), address]
    }

    pub fn to_frame(self) -> NativeFrame {
        let (module, address) = self.place.map_or((None, 0), |(module, address)| (Some(module.clone()), address));
        NativeFrame { module, address, is_guess: self.is_guess }
    }
}

#[derive(Default)]
pub struct Unwinder {
    rules: FxHashMap<(u64, u64), Rule>,
}

impl Unwinder {
    /// Visits the frames, innermost first, for as long as `visit` returns true. Returns whether they
    /// reach the start of the thread. `engine` is the id of the module that holds a language runtime.
    pub fn unwind<'a>(
        &mut self,
        copy: &StackCopy,
        space: &'a AddressSpace,
        engine: Option<u64>,
        mut visit: impl FnMut(Step<'a>) -> bool,
    ) -> bool {
        let mut registers = copy.registers;
        // glibc's `clone` ends its unwind information just before the system call instruction,
        // and Go's moves the stack pointer there.
        let is_go = space.find(registers.ip).is_some_and(|(module, address)| module.has_go_at(address));
        let before_end = if is_go { 1 } else { SYSCALL_INSTRUCTION_BYTES + 1 };
        let mut inside_call = registers.ip.wrapping_sub(if copy.is_outside_call { 0 } else { before_end });
        let (mut is_interrupted, mut is_guess, mut is_sp_exact) = (true, false, true);
        let (basis, mut source) = (|| copy.basis.borrow_mut(), FramePointerSource::Register);
        // Each step moves up the copy, so the loop ends with it.
        loop {
            let place = space.find(inside_call);
            let mut rule = place.map_or(Rule::Unknown, |(module, address)| self.rule_at(module, address));
            let has_no_rule = matches!(rule, Rule::Unknown);
            if IS_ARM64
                && has_no_rule
                && let Some(interrupted) = before_arm64_signal(registers.sp, copy)
            {
                basis().is_unsure = true;
                if interrupted.sp <= registers.sp {
                    return false;
                }
                (registers, inside_call, is_interrupted) = (interrupted, interrupted.ip, true);
                continue;
            }
            let is_generated = has_no_rule && engine.is_some_and(|id| place.is_none_or(|(module, _)| module.id == id));
            if !visit(Step { place, is_guess, registers, is_generated }) {
                return false;
            }
            if !is_sp_exact {
                rule = rule.by_frame_pointer();
            }
            let is_by_frame_pointer = matches!(rule, Rule::Unknown);
            if is_by_frame_pointer {
                (rule, is_guess) = (Rule::FRAME_POINTER, is_guess || !is_generated);
            }
            // On arm64 the frame pointer can point anywhere in its frame, so it does not tell where that ends.
            is_sp_exact = !(IS_ARM64 && is_by_frame_pointer);
            let Rule::Caller { cfa, return_address, frame_pointer, is_signal_frame } = rule else { return true };
            let address = |value: Value, cfa| evaluate(Value { is_stored: false, ..value }, &registers, cfa, copy);
            let is_followed = |value: Value| matches!(value.base, Base::FramePointer);
            if is_followed(cfa)
                || is_followed(return_address)
                || (is_followed(frame_pointer) && frame_pointer.is_stored)
            {
                match std::mem::replace(&mut source, FramePointerSource::Counted) {
                    FramePointerSource::Register => basis().has_frame_pointer = true,
                    FramePointerSource::Word(word) => basis().words.push(word),
                    FramePointerSource::Counted => {}
                }
            }
            let sp = evaluate(cfa, &registers, 0, copy);
            let word = |value: Value| {
                address(value, sp.unwrap_or(0)).filter(|&it| value.is_stored && copy.word_at(it).is_some())
            };
            basis().words.extend([cfa, return_address].into_iter().filter_map(word));
            if frame_pointer.is_stored {
                source = word(frame_pointer).map_or(FramePointerSource::Counted, FramePointerSource::Word);
            }
            let caller = || {
                let sp = sp?;
                let ip = without_signature(evaluate(return_address, &registers, sp, copy)?);
                Some(Registers { ip, sp, fp: evaluate(frame_pointer, &registers, sp, copy).unwrap_or(0), lr: None })
            };
            // Only a function that has called none, such as `vfork`, can leave the stack pointer where it is.
            let lowest_sp = registers.sp.saturating_add(u64::from(!std::mem::take(&mut is_interrupted)));
            match caller() {
                Some(Registers { ip: 0, .. }) => return !is_guess,
                Some(next) if next.sp >= lowest_sp && next.sp <= copy.end() => registers = next,
                _ => return false,
            }
            inside_call = registers.ip - u64::from(!is_signal_frame);
        }
    }

    fn rule_at(&mut self, module: &Module, address: u64) -> Rule {
        if self.rules.len() >= REMEMBERED_RULES {
            self.rules.clear();
        }
        let read = || module.file().map_or(Rule::Unknown, |file| file.rule_at(address));
        *self.rules.entry((module.id, address)).or_insert_with(read)
    }
}

/// The registers in the `rt_sigframe` (arch/arm64/kernel/signal.c) at `sp`, if there is one. The code that
/// a handler returns to has no unwind information, so the frame is known by its first extension.
fn before_arm64_signal(sp: u64, copy: &StackCopy) -> Option<Registers> {
    const X29_OFFSET: u64 = 544;
    const EXTENSIONS_OFFSET: u64 = 592;
    /// The magic number and the size of a `fpsimd_context`.
    const FPSIMD_HEADER: u64 = 0x210_4650_8001;
    copy.word_at(sp.checked_add(EXTENSIONS_OFFSET)?).filter(|&header| header == FPSIMD_HEADER)?;
    let [fp, lr, sp, ip] = [0, 8, 16, 24].map(|offset| copy.word_at(sp + X29_OFFSET + offset));
    Some(Registers { ip: ip?, sp: sp?, fp: fp?, lr })
}

fn evaluate(value: Value, registers: &Registers, cfa: u64, copy: &StackCopy) -> Option<u64> {
    let base = match value.base {
        Base::StackPointer => registers.sp,
        Base::FramePointer => registers.fp,
        Base::LinkRegister => registers.lr?,
        Base::Cfa => cfa,
    };
    let address = base.checked_add_signed(value.offset)?;
    if value.is_stored { copy.word_at(address) } else { Some(address) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(fp: u64, words: &[u64]) -> (Vec<(u64, bool)>, bool) {
        let mut space = AddressSpace::default();
        space.map(0..0x1000, 0, Arc::new(Module::new("unreadable".into(), None)));
        let bytes = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let copy = StackCopy {
            registers: Registers { ip: 0x101 + SYSCALL_INSTRUCTION_BYTES, sp: 0x8000, fp, lr: None },
            start: 0x8000,
            bytes,
            ..StackCopy::default()
        };
        let mut frames = Vec::new();
        let complete = Unwinder::default().unwind(&copy, &space, None, |step| {
            frames.push(step.to_frame());
            true
        });
        (frames.iter().map(|frame| (frame.address, frame.is_guess)).collect(), complete)
    }

    #[test]
    fn callers_found_by_frame_pointer_are_guesses() {
        let (frames, complete) = walk(0x8000, &[0x8010, 0x201, 0, 0x301]);
        assert_eq!(frames, [(0x100, false), (0x200, true), (0x300, true)]);
        assert!(!complete);
    }

    #[test]
    fn a_cycle_of_frame_pointers_ends_the_walk() {
        assert_eq!(walk(0x8000, &[0x8000, 0x201]), (vec![(0x100, false), (0x200, true)], false));
    }
}
