//! The system call that the current thread is in, read from its saved registers.

use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs};
use fdtrace_ebpf::layout::Field;
use fdtrace_ebpf::settings::Role;
use fdtrace_ebpf::wire::Registers;

use crate::kernel::offset;
use crate::maps::{ROLES, opaque};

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
    fn register(self, field: Field) -> u64 {
        // SAFETY: the verifier checks the constant offset against the kernel's type.
        unsafe { self.0.add(offset(field) as usize).cast::<u64>().read_volatile() }
    }

    #[inline(always)]
    pub fn number(self) -> u64 {
        self.register(Field::RegisterCall)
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

    /// For a thread that has stopped at the start of a function.
    #[inline(always)]
    pub fn function_arguments(self) -> [u64; 6] {
        let fourth = self.register(Field::RegisterCx);
        [
            self.argument::<0>(),
            self.argument::<1>(),
            self.argument::<2>(),
            fourth,
            self.argument::<4>(),
            self.argument::<5>(),
        ]
    }

    /// The registers that a function has to leave as it found them.
    #[inline(always)]
    pub fn preserved_registers(self) -> [u64; 6] {
        [
            self.register(Field::RegisterBx),
            self.register(Field::RegisterFp),
            self.register(Field::Register12),
            self.register(Field::Register13),
            self.register(Field::Register14),
            self.register(Field::Register15),
        ]
    }

    #[inline(always)]
    pub fn registers(self) -> Registers {
        Registers {
            ip: self.register(Field::RegisterIp),
            sp: self.register(Field::RegisterSp),
            fp: self.register(Field::RegisterFp),
        }
    }
}
