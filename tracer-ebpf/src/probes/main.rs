//! The probes. Each entry point filters to the traced processes and hands over to one module.
#![no_std]
#![no_main]

mod births;
mod call;
mod familiar;
mod file;
mod kernel;
mod mapping;
mod maps;
mod process;
mod record;
mod runtime;
mod stack;
mod survey;
mod syscall;
mod table;
mod task;
mod uring;
mod watch;

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::bpf_perf_event_data;
use aya_ebpf::helpers::generated::bpf_get_attach_cookie;
use aya_ebpf::macros::{btf_tracepoint, perf_event, raw_tracepoint, uprobe};
use aya_ebpf::programs::{BtfTracePointContext, PerfEventContext, ProbeContext, RawTracePointContext};

use call::Call;
use task::Task;

#[btf_tracepoint(function = "sys_enter")]
fn sys_enter(context: BtfTracePointContext) -> i32 {
    syscall::entered(Call::at(context.arg(0)));
    0
}

#[btf_tracepoint(function = "sys_exit")]
fn sys_exit(context: BtfTracePointContext) -> i32 {
    syscall::returned(Call::at(context.arg(0)), context.arg(1));
    0
}

#[raw_tracepoint(tracepoint = "sched_process_fork")]
fn sched_process_fork(context: RawTracePointContext) -> i32 {
    process::forked(Task(context.arg(1)));
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exec")]
fn sched_process_exec(context: RawTracePointContext) -> i32 {
    if let Some(pid) = process::executed() {
        aya_log_ebpf::debug!(&context, "pid {} runs a new program", pid);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exit")]
fn sched_process_exit(context: RawTracePointContext) -> i32 {
    if let Some(pid) = process::thread_exited() {
        aya_log_ebpf::debug!(&context, "pid {} ended", pid);
    }
    0
}

#[raw_tracepoint(tracepoint = "signal_generate")]
fn signal_generate(context: RawTracePointContext) -> i32 {
    process::signalled(context.arg(0), context.arg(1), Task(context.arg(2)));
    0
}

#[raw_tracepoint(tracepoint = "io_uring_submit_req")]
fn io_uring_submit_req(context: RawTracePointContext) -> i32 {
    uring::submitted(context.arg(0));
    0
}

#[raw_tracepoint(tracepoint = "io_uring_complete")]
fn io_uring_complete(context: RawTracePointContext) -> i32 {
    uring::completed(&context);
    0
}

#[raw_tracepoint(tracepoint = "io_uring_cqe_overflow")]
fn io_uring_cqe_overflow(context: RawTracePointContext) -> i32 {
    uring::overflowed(context.arg(0), context.arg(1), context.arg(2));
    0
}

#[uprobe]
fn runtime_hook(context: ProbeContext) -> u32 {
    // SAFETY: the context is the one that the kernel passed.
    runtime::hooked(unsafe { bpf_get_attach_cookie(context.as_ptr()) });
    0
}

/// Loaded only on x86-64, whose layout of the context it is built with.
#[perf_event]
fn node_schedule(context: PerfEventContext) -> u32 {
    // SAFETY: the context of such a program is a `bpf_perf_event_data`.
    runtime::node::scheduled(unsafe { (*context.as_ptr().cast::<bpf_perf_event_data>()).addr });
    0
}

#[unsafe(link_section = "iter/task_file")]
#[unsafe(no_mangle)]
fn survey(context: *const *const *mut core::ffi::c_void) -> i32 {
    survey::visit(context);
    0
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}

/// The helpers that read memory are offered to GPL-compatible programs only.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
