//! Turns `.eh_frame` and `.debug_frame` into a rule for getting from a frame to its caller.
//!
//! gimli is used directly because the report has to tell a known caller from a guessed one,
//! and the end of a stack from a break in it. framehop hides both.

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EhFrameHdr, FrameDescriptionEntry, Operation, ParsedEhFrameHdr,
    Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};

use super::elf::Elf;
use super::machine::{FRAME_POINTER, IS_ARM64, STACK_POINTER, VENDOR};
use crate::stack::symbols::bytes::Reader;

#[derive(Debug)]
pub struct CallFrames {
    bases: BaseAddresses,
    index: Option<ParsedEhFrameHdr<Reader>>,
    eh_frame: Option<EhFrame<Reader>>,
    debug_frame: Option<DebugFrame<Reader>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Caller {
        /// The caller's stack pointer.
        cfa: Value,
        return_address: Value,
        frame_pointer: Value,
        /// The caller was interrupted by a signal, and made no call.
        is_signal_frame: bool,
    },
    /// The thread started here.
    Outermost,
    Unknown,
}

/// `base + offset`, or what the stack holds there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub base: Base,
    pub offset: i64,
    pub is_stored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    StackPointer,
    FramePointer,
    LinkRegister,
    Cfa,
}

impl Value {
    const fn stored_at_cfa(offset: i64) -> Self {
        Self { base: Base::Cfa, offset, is_stored: true }
    }
}

impl Rule {
    /// For code that keeps the frame pointer.
    pub const FRAME_POINTER: Self = Self::Caller {
        cfa: Value { base: Base::FramePointer, offset: 16, is_stored: false },
        return_address: Value::stored_at_cfa(-8),
        frame_pointer: Value::stored_at_cfa(-16),
        is_signal_frame: false,
    };

    /// The same rule without the stack pointer, for a function whose frame pointer points at the saved
    /// frame pointer and return address.
    pub fn by_frame_pointer(self) -> Self {
        match self {
            Self::Caller { cfa: Value { base: Base::StackPointer, .. }, return_address, frame_pointer, .. } => {
                let record = frame_pointer.offset;
                if [frame_pointer, return_address] != [record, record.wrapping_add(8)].map(Value::stored_at_cfa) {
                    return Self::Unknown;
                }
                let cfa = Value { base: Base::FramePointer, offset: record.wrapping_neg(), is_stored: false };
                Self::Caller { cfa, return_address, frame_pointer, is_signal_frame: false }
            }
            _ => self,
        }
    }
}

impl CallFrames {
    pub fn read(elf: &Elf) -> Self {
        let (header, eh_frame) = (elf.section(".eh_frame_hdr"), elf.section(".eh_frame"));
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(header.as_ref().map_or(0, |section| section.address))
            .set_eh_frame(eh_frame.as_ref().map_or(0, |section| section.address));
        let mut frames = Self {
            index: header.and_then(|header| EhFrameHdr::from(header.bytes.reader()).parse(&bases, 8).ok()),
            eh_frame: eh_frame.map(|section| section.bytes.reader().into()),
            debug_frame: elf.section(".debug_frame").map(|section| section.bytes.reader().into()),
            bases,
        };
        frames.eh_frame.iter_mut().for_each(|section| section.set_vendor(VENDOR));
        frames.debug_frame.iter_mut().for_each(|section| section.set_vendor(VENDOR));
        frames
    }

    pub fn rule_at(&self, address: u64) -> Rule {
        self.in_eh_frame(address).or_else(|| self.in_debug_frame(address)).unwrap_or(Rule::Unknown)
    }

    fn in_eh_frame(&self, address: u64) -> Option<Rule> {
        let section = self.eh_frame.as_ref()?;
        let entry = match self.index.as_ref().and_then(ParsedEhFrameHdr::table) {
            Some(table) => table.fde_for_address(section, &self.bases, address, EhFrame::cie_from_offset),
            None => section.fde_for_address(&self.bases, address, EhFrame::cie_from_offset),
        };
        self.translate(section, &entry.ok()?, address)
    }

    fn in_debug_frame(&self, address: u64) -> Option<Rule> {
        let section = self.debug_frame.as_ref()?;
        let entry = section.fde_for_address(&self.bases, address, DebugFrame::cie_from_offset).ok()?;
        self.translate(section, &entry, address)
    }

    fn translate<Section: UnwindSection<Reader>>(
        &self,
        section: &Section,
        entry: &FrameDescriptionEntry<Reader>,
        address: u64,
    ) -> Option<Rule> {
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(section, &self.bases, &mut context, address).ok()?;
        let expression = |expression: &UnwindExpression<usize>| simple_value(section, entry, expression);
        let saved = |rule| match rule {
            RegisterRule::Offset(offset) => Some(Value::stored_at_cfa(offset)),
            RegisterRule::Expression(place) => {
                expression(&place).filter(|place| !place.is_stored).map(|place| Value { is_stored: true, ..place })
            }
            _ => None,
        };
        let return_address = match row.register(entry.cie().return_address_register()) {
            None | Some(RegisterRule::SameValue) if IS_ARM64 => {
                Value { base: Base::LinkRegister, offset: 0, is_stored: false }
            }
            None | Some(RegisterRule::Undefined) => return Some(Rule::Outermost),
            // glibc's `vfork` has popped it into a register, but its slot is still intact.
            Some(RegisterRule::Register(_)) if !IS_ARM64 => Value::stored_at_cfa(-8),
            Some(rule) => saved(rule)?,
        };
        let cfa = match row.cfa() {
            &CfaRule::RegisterAndOffset { register, offset } => {
                Value { base: base(register)?, offset, is_stored: false }
            }
            CfaRule::Expression(value) => expression(value)?,
        };
        let unchanged = Value { base: Base::FramePointer, offset: 0, is_stored: false };
        let frame_pointer = row.register(FRAME_POINTER).and_then(saved).unwrap_or(unchanged);
        Some(Rule::Caller { cfa, return_address, frame_pointer, is_signal_frame: entry.is_signal_trampoline() })
    }
}

fn base(register: Register) -> Option<Base> {
    match register {
        STACK_POINTER => Some(Base::StackPointer),
        FRAME_POINTER => Some(Base::FramePointer),
        _ => None,
    }
}

/// Reads the only expressions that compilers emit: those of signal frames and realigned stacks.
fn simple_value<Section: UnwindSection<Reader>>(
    section: &Section,
    entry: &FrameDescriptionEntry<Reader>,
    expression: &UnwindExpression<usize>,
) -> Option<Value> {
    let mut operations = expression.get(section).ok()?.operations(entry.cie().encoding());
    let mut next = || operations.next().ok();
    let Some(Operation::RegisterOffset { register, offset, .. }) = next()? else { return None };
    let is_stored = match (next()?, next()?) {
        (None, _) => false,
        (Some(Operation::Deref { .. }), None) => true,
        _ => return None,
    };
    Some(Value { base: base(register)?, offset, is_stored })
}
