//! One frame of machine code: as a `Step` during the walk, and as a `NativeFrame` once it is kept.

use std::sync::Arc;

use super::address_space::AddressSpace;
use super::module::Module;
use super::stack_copy::Registers;

/// A frame during the walk. It borrows its module, because most stacks have been seen before and are not kept.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    /// The module, and the link-time address of the call within it. `None` for code that lies in no file.
    pub(super) location: Option<(&'a Arc<Module>, u64)>,
    /// The frame was reached through code without unwind information, so frames before it may be missing.
    pub is_guess: bool,
    pub registers: Registers,
    /// The code comes from a language runtime's own compiler.
    pub is_generated: bool,
}

/// A frame of machine code whose function and line have not been looked up yet.
#[derive(Debug)]
pub struct NativeFrame {
    pub module: Option<Arc<Module>>,
    /// The link-time address of the call, or 0 without a module.
    pub address: u64,
    /// See `Step::is_guess`.
    pub is_guess: bool,
}

impl NativeFrame {
    /// Whether the module's own function table covers the frame, which shows that it is in a runtime's language.
    pub fn is_in_function_table(&self) -> bool {
        self.module.as_ref().is_some_and(|module| module.function_table_contains(self.address))
    }
}

impl<'a> Step<'a> {
    /// Makes the frame for a return address on a stack that was not copied, so its registers are not known.
    pub fn returning_to(address: u64, space: &'a AddressSpace) -> Self {
        let location = space.find(address.wrapping_sub(1));
        Self { location, is_guess: false, registers: Registers::default(), is_generated: false }
    }

    pub fn is_in_file(&self) -> bool {
        self.location.is_some()
    }

    /// Not every mapped file is an ELF file: .NET maps the code that it generates from a file in memory.
    pub fn is_in_elf_file(&self) -> bool {
        self.location.is_some_and(|(module, _)| module.file().is_some())
    }

    pub fn is_in(&self, module: &Module) -> bool {
        self.address_in(module).is_some()
    }

    /// Returns the link-time address of the call, if it lies in `module`.
    pub fn address_in(&self, module: &Module) -> Option<u64> {
        let (own, address) = self.location?;
        (own.id == module.id).then_some(address)
    }

    /// Returns two words that are the same for the same frame in any process, wherever its module is loaded.
    pub fn key(&self) -> [u64; 2] {
        let (module, address) = self.location.map_or((0, 0), |(module, address)| (module.id, address));
        [module << 1 | u64::from(self.is_guess), address]
    }

    pub fn to_frame(self) -> NativeFrame {
        let (module, address) = self.location.map_or((None, 0), |(module, address)| (Some(module.clone()), address));
        NativeFrame { module, address, is_guess: self.is_guess }
    }
}
