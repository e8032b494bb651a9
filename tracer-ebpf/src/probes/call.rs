//! The system call that the current thread is in, read from its saved registers.

use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs};
use fdtrace_ebpf::layout::Field;
use fdtrace_ebpf::settings::Role;
use fdtrace_ebpf::wire::Registers;

use crate::kernel::{has, offset};
use crate::maps::{ROLES, opaque};

pub const PRESERVED_REGISTERS: usize = 10;

/// A `struct pt_regs *` whose type the verifier knows, so that it is read without a helper.
#[derive(Clone, Copy)]
pub struct Call(*const u8);

impl Call {
    #[inline(always)]
    pub fn at(registers: *const u8) -> Self {
        Self(registers)
    }

    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the current task is a valid argument.
        Self(unsafe { bpf_task_pt_regs(bpf_get_current_task_btf()) } as *const u8)
    }

    #[inline(always)]
    fn read<T>(self, field: Field) -> T {
        // SAFETY: the verifier checks the constant offset against the kernel's type.
        unsafe { self.0.add(offset(field) as usize).cast::<T>().read_volatile() }
    }

    #[inline(always)]
    fn register(self, field: Field) -> u64 {
        self.read(field)
    }

    #[inline(always)]
    fn optional_register(self, field: Field) -> u64 {
        if has(field) { self.register(field) } else { 0 }
    }

    #[inline(always)]
    pub fn number(self) -> u32 {
        self.read(Field::RegisterCall)
    }

    #[inline(always)]
    pub fn role(self) -> Role {
        match ROLES.get(self.number() as usize) {
            // SAFETY: the loader fills `ROLES` from `Role` values.
            Some(role) => unsafe { core::mem::transmute::<u8, Role>(opaque(role)) },
            None => Role::Ignored,
        }
    }

    #[inline(always)]
    pub fn argument<const INDEX: usize>(self) -> u64 {
        const REGISTERS: [Field; 6] = [
            Field::RegisterArgument0,
            Field::RegisterArgument1,
            Field::RegisterArgument2,
            Field::RegisterArgument3,
            Field::RegisterArgument4,
            Field::RegisterArgument5,
        ];
        self.register(const { REGISTERS[INDEX] })
    }

    /// All but the first, for a thread that has stopped at the start of a function.
    #[inline(always)]
    pub fn later_function_arguments(self) -> [u64; 5] {
        let fourth = self.register(Field::RegisterFunctionArgument3);
        [self.argument::<1>(), self.argument::<2>(), fourth, self.argument::<4>(), self.argument::<5>()]
    }

    /// The same for Go's calling convention.
    #[inline(always)]
    pub fn go_arguments(self) -> [u64; 2] {
        [self.register(Field::RegisterGoArgument0), self.register(Field::RegisterGoArgument1)]
    }

    /// In Go code, the address of the running `g`.
    #[inline(always)]
    pub fn goroutine(self) -> u64 {
        self.register(Field::RegisterGoroutine)
    }

    /// The registers that a function has to leave as it found them, and then zeros.
    #[inline(always)]
    pub fn preserved_registers(self) -> [u64; PRESERVED_REGISTERS] {
        [
            self.register(Field::RegisterPreserved0),
            self.register(Field::RegisterPreserved1),
            self.register(Field::RegisterPreserved2),
            self.register(Field::RegisterPreserved3),
            self.register(Field::RegisterPreserved4),
            self.register(Field::RegisterPreserved5),
            self.optional_register(Field::RegisterPreserved6),
            self.optional_register(Field::RegisterPreserved7),
            self.optional_register(Field::RegisterPreserved8),
            self.optional_register(Field::RegisterPreserved9),
        ]
    }

    #[inline(always)]
    pub fn registers(self) -> Registers {
        Registers {
            ip: self.register(Field::RegisterIp),
            sp: self.register(Field::RegisterSp),
            fp: self.register(Field::RegisterFp),
            lr: self.optional_register(Field::RegisterLink),
        }
    }
}
