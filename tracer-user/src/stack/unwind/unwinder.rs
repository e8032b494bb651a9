//! The loop that steps from each frame of a copied stack to its caller.

use std::ops::ControlFlow;

use rustc_hash::FxHashSet;

use super::address_space::AddressSpace;
use super::machine::{IS_ARM64, SYSCALL_INSTRUCTION_BYTES, without_signature};
use super::module::Module;
use super::rule::{Base, Caller, Resume, Rule, Value};
use super::stack_copy::{Registers, StackCopy};
use super::step::Step;
use crate::event::UnwindFailure;
use crate::stack::cache::Cache;

const MAX_CACHED_RULES: usize = 200_000;

/// How an unwind ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnwindEnd {
    /// The frames reach the start of the thread.
    ThreadStart,
    /// The visitor wanted no more frames.
    Stopped,
    Failed(UnwindFailure),
}

/// How to leave a frame that has been visited. Only its runtime knows that for generated code without frame pointers.
#[derive(Clone, Copy, Debug)]
pub enum Exit {
    /// The unwinder finds the caller by itself.
    Usual,
    By(Caller),
    /// The rule may be that of other code, so every later frame is marked as a guess.
    ByGuess(Caller),
    End(UnwindEnd),
}

/// Unwinds copied stacks.
///
/// Each frame is left by the rule that its module's unwind information gives, or else by one that is inferred from
/// its instructions. Where there is neither, the unwinder follows the frame pointer. That is right for the code that a
/// language runtime generates, unless the visitor gives another `Exit`. It is a guess for any other code, so every later
/// frame is marked as a guess.
///
/// The traced process controls both the stack and the rules. Unwinding still ends, because each step must move up the
/// copy, and the copy is finite.
#[derive(Default)]
pub struct Unwinder {
    /// Rules by module id and link-time address. Finding one means interpreting a DWARF program.
    rules: Cache<(u64, u64), Rule, MAX_CACHED_RULES>,
    inferred_rules: Cache<(u64, Resume), Rule, MAX_CACHED_RULES>,
}

impl Unwinder {
    /// Forgets the rules of all other modules. Each new program has its own, which would otherwise fill the caches.
    pub fn retain_rules_of(&mut self, module_ids: &FxHashSet<u64>) {
        self.rules.retain(|(module, _), _| module_ids.contains(module));
        self.inferred_rules.retain(|(module, _), _| module_ids.contains(module));
    }

    /// Visits the frames, innermost first, and adds what they depend on to the copy's `Basis`.
    ///
    /// `jit_module` is the id of the module that holds a language runtime's compiler. If there is one, code without
    /// unwind information counts as generated when it lies in that module or in none.
    pub fn unwind<'a>(
        &mut self,
        copy: &StackCopy,
        space: &'a AddressSpace,
        jit_module: Option<u64>,
        mut visit: impl FnMut(Step<'a>) -> ControlFlow<(), Exit>,
    ) -> UnwindEnd {
        let mut cursor = Cursor::at_innermost_frame(copy, space);
        loop {
            let location = space.find(cursor.instruction);
            let rule = location.map_or(Rule::Unknown, |(module, address)| self.rule_at(module, address));
            let has_no_rule = matches!(rule, Rule::Unknown);
            if IS_ARM64
                && has_no_rule
                && let Some(interrupted) = registers_before_arm64_signal(cursor.registers.sp, copy)
            {
                match cursor.leave_signal_handler(interrupted) {
                    ControlFlow::Continue(()) => continue,
                    ControlFlow::Break(end) => return end,
                }
            }

            let is_generated =
                has_no_rule && jit_module.is_some_and(|id| location.is_none_or(|(module, _)| module.id == id));
            if location.is_some_and(|(module, _)| !module.is_confirmed) {
                cursor.latest_guess = Some(UnwindFailure::NoUnwindInfo);
            }
            let is_guess = cursor.latest_guess.is_some();
            let step = Step { location, is_guess, registers: cursor.registers, is_generated };
            let ControlFlow::Continue(exit) = visit(step) else { return UnwindEnd::Stopped };
            let rule = match (exit, location) {
                (Exit::End(end), _) => return end,
                (Exit::By(caller), _) => Rule::Caller(caller),
                (Exit::ByGuess(caller), _) => {
                    cursor.latest_guess = Some(UnwindFailure::RuntimeFrameUnreadable);
                    Rule::Caller(caller)
                }
                (Exit::Usual, Some((module, address)))
                    if has_no_rule && !is_generated && !module.function_table_contains(address) =>
                {
                    self.inferred_rule(module, cursor.resume(address))
                }
                _ => rule,
            };
            if let ControlFlow::Break(end) = cursor.leave_frame(&step, rule) {
                return end;
            }
        }
    }

    fn rule_at(&mut self, module: &Module, address: u64) -> Rule {
        let read = || module.unchanged_file().map_or(Rule::Unknown, |file| file.rule_at(address));
        *self.rules.get_or_insert((module.id, address), read)
    }

    fn inferred_rule(&mut self, module: &Module, resume: Resume) -> Rule {
        let infer = || module.unchanged_file().map_or(Rule::Unknown, |file| file.inferred_rule(resume));
        *self.inferred_rules.get_or_insert((module.id, resume), infer)
    }
}

/// The frame that an unwind has reached.
struct Cursor<'a> {
    copy: &'a StackCopy,
    registers: Registers,
    /// An address within the instruction that the frame is executing. A return address lies after its call, where
    /// another function may already begin.
    instruction: u64,
    /// The frame was stopped by the kernel, and did not itself call the frame within it.
    is_interrupted: bool,
    is_sp_exact: bool,
    /// Why the unwind last had to guess a caller, if it has had to.
    latest_guess: Option<UnwindFailure>,
    frame_pointer_origin: FramePointerOrigin,
}

/// Where the current value of the frame pointer came from. Most code uses that register for its own ends, so the
/// origin joins the copy's `Basis` only once a rule follows the value.
#[derive(Clone, Copy)]
enum FramePointerOrigin {
    Register,
    /// The value was restored from the stack word at this address.
    Word(u64),
    /// The origin is in the basis already, or there is none to add.
    Accounted,
}

impl<'a> Cursor<'a> {
    fn at_innermost_frame(copy: &'a StackCopy, space: &AddressSpace) -> Self {
        let ip = copy.registers.ip;
        let has_function_table = || space.find(ip).is_some_and(|(module, at)| module.function_table_contains(at));
        // In a system call, `ip` lies after the instruction that made it.
        let distance = if copy.is_outside_call {
            0
        } else if has_function_table() {
            // A function table covers that instruction, and the one before it may have another stack pointer.
            1
        } else {
            // glibc's `clone` ends its unwind information just before that instruction.
            SYSCALL_INSTRUCTION_BYTES + 1
        };
        Self {
            copy,
            registers: copy.registers,
            instruction: ip.wrapping_sub(distance),
            is_interrupted: true,
            is_sp_exact: true,
            latest_guess: None,
            frame_pointer_origin: FramePointerOrigin::Register,
        }
    }

    /// Returns where the frame goes on, given the link-time address of `instruction`.
    fn resume(&self, instruction: u64) -> Resume {
        let distance = self.registers.ip.wrapping_sub(self.instruction);
        let address = instruction.wrapping_add(distance);
        if self.is_interrupted || distance == 0 { Resume::AtInstruction(address) } else { Resume::AfterCall(address) }
    }

    /// Moves to the frame that a signal interrupted on arm64.
    fn leave_signal_handler(&mut self, interrupted: Registers) -> ControlFlow<UnwindEnd> {
        self.copy.forbid_caching();
        if interrupted.sp <= self.registers.sp {
            return ControlFlow::Break(UnwindEnd::Failed(UnwindFailure::InvalidFrame));
        }
        self.registers = interrupted;
        self.instruction = interrupted.ip;
        self.is_interrupted = true;
        ControlFlow::Continue(())
    }

    /// Moves from `step` to its caller by `rule`, or by the frame pointer if the rule is unknown.
    fn leave_frame(&mut self, step: &Step<'_>, rule: Rule) -> ControlFlow<UnwindEnd> {
        let rule = if self.is_sp_exact { rule } else { rule.without_stack_pointer() };
        let (caller, guess) = match rule {
            Rule::Outermost => return ControlFlow::Break(UnwindEnd::ThreadStart),
            Rule::Caller(caller) => (caller, None),
            Rule::Unknown if step.is_generated => (Caller::BY_FRAME_POINTER, None),
            Rule::Unknown if step.is_in_file() => (Caller::BY_FRAME_POINTER, Some(UnwindFailure::NoUnwindInfo)),
            Rule::Unknown => (Caller::BY_FRAME_POINTER, Some(UnwindFailure::UnmappedAddress)),
        };
        self.latest_guess = guess.or(self.latest_guess);
        // On arm64 the frame pointer can point anywhere in its frame, so it does not tell where that frame ends.
        self.is_sp_exact = !(IS_ARM64 && matches!(rule, Rule::Unknown));
        self.extend_basis(&caller);

        match self.registers_of(&caller) {
            // A return address of 0 marks the start of a thread, but a guess can land on any zero.
            Ok(Registers { ip: 0, .. }) => {
                ControlFlow::Break(self.latest_guess.map_or(UnwindEnd::ThreadStart, UnwindEnd::Failed))
            }
            Ok(registers) => {
                self.registers = registers;
                self.instruction = registers.ip - u64::from(!caller.is_signal_frame);
                self.is_interrupted = false;
                ControlFlow::Continue(())
            }
            // When a guess leads nowhere, the cause is whatever made the guess necessary.
            Err(failure) => ControlFlow::Break(UnwindEnd::Failed(guess.unwrap_or(failure))),
        }
    }

    /// Computes the caller's registers, and checks that its frame, if it has one, lies further up the copy.
    fn registers_of(&self, caller: &Caller) -> Result<Registers, UnwindFailure> {
        let sp = self.evaluate(caller.cfa, 0)?;
        let ip = without_signature(self.evaluate(caller.return_address, sp)?);
        let fp = self.evaluate(caller.frame_pointer, sp).unwrap_or(0);
        // Only a function that has called none, such as `vfork`, can leave the stack pointer where it is.
        let min_sp = self.registers.sp.saturating_add(u64::from(!self.is_interrupted));
        if ip != 0 && sp < min_sp {
            return Err(UnwindFailure::InvalidFrame);
        }
        if ip != 0 && sp > self.copy.end() {
            return Err(UnwindFailure::StackCopyExhausted);
        }
        Ok(Registers { ip, sp, fp, lr: None })
    }

    /// Adds what applying `caller` depends on to the copy's `Basis`.
    fn extend_basis(&mut self, caller: &Caller) {
        let mut basis = self.copy.basis.borrow_mut();
        let follows_frame_pointer = caller.cfa.base == Base::FramePointer
            || caller.return_address.base == Base::FramePointer
            || (caller.frame_pointer.base == Base::FramePointer && caller.frame_pointer.is_stored);
        if follows_frame_pointer {
            match self.frame_pointer_origin {
                FramePointerOrigin::Register => basis.has_frame_pointer = true,
                FramePointerOrigin::Word(address) => basis.words.push(address),
                FramePointerOrigin::Accounted => {}
            }
            self.frame_pointer_origin = FramePointerOrigin::Accounted;
        }

        let cfa = self.evaluate(caller.cfa, 0).unwrap_or(0);
        basis.words.extend(self.word_behind(caller.cfa, cfa));
        basis.words.extend(self.word_behind(caller.return_address, cfa));
        if caller.frame_pointer.is_stored {
            let word = self.word_behind(caller.frame_pointer, cfa);
            self.frame_pointer_origin = word.map_or(FramePointerOrigin::Accounted, FramePointerOrigin::Word);
        }
    }

    /// Returns the address of the word of the copy that `value` is read from, if it is read from one.
    fn word_behind(&self, value: Value, cfa: u64) -> Option<u64> {
        self.address_of(value, cfa).filter(|&address| value.is_stored && self.copy.word_at(address).is_some())
    }

    fn address_of(&self, value: Value, cfa: u64) -> Option<u64> {
        let base = match value.base {
            Base::StackPointer => self.registers.sp,
            Base::FramePointer => self.registers.fp,
            Base::LinkRegister => self.registers.lr?,
            Base::Cfa => cfa,
        };
        base.checked_add_signed(value.offset)
    }

    fn evaluate(&self, value: Value, cfa: u64) -> Result<u64, UnwindFailure> {
        let address = self.address_of(value, cfa).ok_or(UnwindFailure::InvalidFrame)?;
        if !value.is_stored {
            return Ok(address);
        }
        match self.copy.word_at(address) {
            Some(word) => Ok(word),
            None if address < self.copy.start => Err(UnwindFailure::InvalidFrame),
            None => Err(UnwindFailure::StackCopyExhausted),
        }
    }
}

/// Returns the registers in the `rt_sigframe` (arch/arm64/kernel/signal.c) at `sp`, if there is one.
///
/// The code that a signal handler returns to has no unwind information, so the frame is recognised by the header of
/// its first extension.
fn registers_before_arm64_signal(sp: u64, copy: &StackCopy) -> Option<Registers> {
    const X29_OFFSET: u64 = 544;
    const EXTENSIONS_OFFSET: u64 = 592;
    /// The magic number and the size of a `fpsimd_context`.
    const FPSIMD_HEADER: u64 = 0x210_4650_8001;
    if copy.word_at(sp.checked_add(EXTENSIONS_OFFSET)?)? != FPSIMD_HEADER {
        return None;
    }
    let [fp, lr, sp, ip] = [0, 8, 16, 24].map(|offset| copy.word_at(sp + X29_OFFSET + offset));
    Some(Registers { ip: ip?, sp: sp?, fp: fp?, lr })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    const STACK: u64 = 0x8000;
    const UNMAPPED: u64 = 0x5001;

    /// What the code at the addresses below 0x1000 is. It has no unwind information either way.
    #[derive(PartialEq)]
    enum Code {
        Compiled,
        Generated,
    }

    /// Unwinds a stack of `words` whose frame pointer points at the first. Returns each address, with whether its
    /// frame is a guess.
    fn unwind(code: Code, words: &[u64]) -> (Vec<(u64, bool)>, UnwindEnd) {
        let module = Arc::new(Module::new("unreadable".into(), None));
        let jit_module = (code == Code::Generated).then_some(module.id);
        let mut space = AddressSpace::default();
        space.map(0..0x1000, 0, module);
        let copy = StackCopy {
            registers: Registers { ip: 0x101 + SYSCALL_INSTRUCTION_BYTES, sp: STACK, fp: STACK, lr: None },
            start: STACK,
            bytes: words.iter().flat_map(|word| word.to_le_bytes()).collect(),
            ..StackCopy::default()
        };
        let mut frames = Vec::new();
        let end = Unwinder::default().unwind(&copy, &space, jit_module, |step| {
            frames.push((step.to_frame().address, step.is_guess));
            ControlFlow::Continue(Exit::Usual)
        });
        (frames, end)
    }

    #[test]
    fn callers_found_by_frame_pointer_are_guesses() {
        let (frames, end) = unwind(Code::Compiled, &[STACK + 16, 0x201, 0, 0x301]);
        assert_eq!(frames, [(0x100, false), (0x200, true), (0x300, true)]);
        assert_eq!(end, UnwindEnd::Failed(UnwindFailure::NoUnwindInfo));
    }

    #[test]
    fn a_cycle_of_frame_pointers_ends_the_walk() {
        let (frames, end) = unwind(Code::Compiled, &[STACK, 0x201]);
        assert_eq!(frames, [(0x100, false), (0x200, true)]);
        assert_eq!(end, UnwindEnd::Failed(UnwindFailure::NoUnwindInfo));
        assert_eq!(unwind(Code::Generated, &[STACK, 0x201]).1, UnwindEnd::Failed(UnwindFailure::InvalidFrame));
    }

    #[test]
    fn a_return_address_of_zero_is_the_start_of_the_thread_unless_it_was_guessed() {
        let words = [STACK + 16, 0x201, 0, 0];
        assert_eq!(unwind(Code::Generated, &words), (vec![(0x100, false), (0x200, false)], UnwindEnd::ThreadStart));
        assert_eq!(unwind(Code::Compiled, &words).1, UnwindEnd::Failed(UnwindFailure::NoUnwindInfo));
    }

    #[test]
    fn a_caller_beyond_the_copy_exhausts_it() {
        let (frames, end) = unwind(Code::Generated, &[STACK + 16, 0x201]);
        assert_eq!((frames.len(), end), (2, UnwindEnd::Failed(UnwindFailure::StackCopyExhausted)));
    }

    #[test]
    fn a_walk_that_breaks_off_outside_every_module_says_so() {
        assert_eq!(unwind(Code::Compiled, &[0, UNMAPPED]).1, UnwindEnd::Failed(UnwindFailure::UnmappedAddress));
    }
}
