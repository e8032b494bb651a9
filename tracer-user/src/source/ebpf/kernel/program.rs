//! Loads the programs of the eBPF object, and gives access to them from the threads that share it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{panic, thread};

use anyhow::{Context, Result, bail};
use aya::programs::{Program, ProgramError};
use aya::{Btf, Ebpf};

/// The loaded object. Its programs are detached and unloaded when the last clone is dropped.
#[derive(Clone)]
pub struct SharedObject(Arc<Mutex<Ebpf>>);

impl SharedObject {
    pub fn new(ebpf: Ebpf) -> Self {
        Self(Arc::new(Mutex::new(ebpf)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Ebpf> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Loads the programs that `names` lists, and returns the errors of those that the kernel has refused.
///
/// The verifier takes about a tenth of a second for each program that captures stacks, so they are loaded side by side.
pub fn load_all(ebpf: &mut Ebpf, names: &[&str]) -> Result<Refusals> {
    let btf = &Btf::from_sys_fs()?;
    thread::scope(|scope| {
        let mut loading = Vec::new();
        for (name, program) in ebpf.programs_mut().filter(|(name, _)| names.contains(name)) {
            let thread = thread::Builder::new().spawn_scoped(scope, move || load(name, program, btf));
            loading.push((name, thread.context("cannot start a thread that loads a probe")?));
        }
        let refusals = loading.into_iter().filter_map(|(name, thread)| {
            let error = thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)).err()?;
            Some((name.to_owned(), error.context(format!("the probe {name}"))))
        });
        Ok(Refusals(refusals.collect()))
    })
}

/// A program that knows the types of its tracepoint's arguments has that tracepoint's name.
fn load(name: &str, program: &mut Program, btf: &Btf) -> Result<()> {
    match program {
        Program::BtfTracePoint(program) => program.load(name, btf)?,
        Program::RawTracePoint(program) => program.load()?,
        Program::PerfEvent(program) => program.load()?,
        _ => bail!("it has an unexpected type"),
    }
    Ok(())
}

/// Why the kernel has refused some programs, by their names.
pub struct Refusals(BTreeMap<String, anyhow::Error>);

impl Refusals {
    pub fn check(&mut self, name: &str) -> Result<()> {
        self.0.remove(name).map_or(Ok(()), Err)
    }
}

/// The program whose function in `tracer-ebpf/src/probes/main.rs` is called `name`.
pub fn program<'a, Kind>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut Kind>
where
    &'a mut Kind: TryFrom<&'a mut Program, Error = ProgramError>,
{
    Ok(ebpf.program_mut(name).with_context(|| format!("the object has no program {name}"))?.try_into()?)
}
