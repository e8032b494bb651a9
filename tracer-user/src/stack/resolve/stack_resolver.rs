//! Puts a whole stack together from its resolved native and script frames, and those of the stacks that scheduled it.

use std::collections::BTreeMap;

use super::native::NativeResolver;
use crate::event::{Frame, Gap, Stack};
use crate::stack::blame::{Contents, Engine, StackRules, blame_runtime_alone, passes_through_pool};
use crate::stack::excerpt::Excerpts;
use crate::stack::runtime::source_reader::SourceReader;
use crate::stack::symbols::debuginfod::Debuginfod;
use crate::stack::unwind::NativeFrame;
use crate::stack::walk::{Program, UnresolvedFrame, UnresolvedStack};

/// Resolves the stacks of all traced processes. It reads files, so the first stack in a module can take long.
#[derive(Default)]
pub struct StackResolver {
    native: NativeResolver,
    /// The key is the name of a runtime. Each reader is made when its runtime first needs it.
    source_readers: BTreeMap<&'static str, Box<dyn SourceReader>>,
    excerpts: Excerpts,
    debuginfod: Option<Debuginfod>,
}

impl StackResolver {
    /// Makes a resolver that also asks the debuginfod servers which fdtrace's environment names.
    pub fn with_debuginfod() -> Self {
        Self { debuginfod: Debuginfod::from_environment(), ..Self::default() }
    }

    pub fn resolve(&mut self, unresolved: &UnresolvedStack) -> Stack {
        let mut stack = Stack {
            complete: unresolved.failure.is_none(),
            unwind_failure: unresolved.failure,
            cleanup: unresolved.cleanup,
            ..Stack::default()
        };
        let mut is_housekeeping = false;
        for capture in std::iter::successors(Some(unresolved), |capture| capture.scheduler.as_deref()) {
            let facts = capture.program.as_ref().map(|program| program.runtime as _);
            let mut rules = StackRules::new(facts, contents_of(capture), &stack);
            self.append(capture, &mut rules, &mut stack);
            stack.cleanup = stack.cleanup.or(rules.cleanup());
            is_housekeeping |= rules.is_housekeeping();
        }
        if is_housekeeping {
            blame_runtime_alone(&mut stack);
        }
        stack.through_pool =
            passes_through_pool(&stack, unresolved.program.as_ref().map(|program| program.runtime as _));
        if let (Some(listener), Some(program)) = (&unresolved.listener, &unresolved.program) {
            let (frame, _) = self.source_reader(program).resolve(listener, &program.application);
            // The heap links the listener to the call, but nothing shows that it caused the call.
            stack.listener = Some(Frame { approximate: true, ..frame });
        }
        stack
    }

    /// Returns what could not be read since the last call.
    pub fn drain_gaps(&mut self) -> Vec<Gap> {
        let of_sources = self.source_readers.values_mut().flat_map(|reader| reader.drain_gaps());
        let of_downloads = self.debuginfod.iter().flat_map(Debuginfod::drain_gaps);
        of_sources.chain(self.native.gaps.drain(..)).chain(of_downloads).collect()
    }

    fn append(&mut self, capture: &UnresolvedStack, rules: &mut StackRules<'_>, stack: &mut Stack) {
        for frame in &capture.frames {
            match frame {
                UnresolvedFrame::Native(native) => self.append_native(native, capture, rules, stack),
                UnresolvedFrame::Generated(generated) => stack.push(generated.frame.clone(), |_| None),
                UnresolvedFrame::Script(script) => {
                    let Some(program) = &capture.program else { continue };
                    rules.pass_script(&script.frame);
                    let reader = self.source_reader(program);
                    let (frame, excerpt) = reader.resolve(script, &program.application);
                    stack.push(frame, |frame| excerpt.or_else(|| reader.read_excerpt(frame, &program.application)));
                }
            }
        }
    }

    fn append_native(
        &mut self,
        native: &NativeFrame,
        capture: &UnresolvedStack,
        rules: &mut StackRules<'_>,
        stack: &mut Stack,
    ) {
        let engine = capture.program.as_ref().map(|program| Engine { facts: program.runtime, module: &program.engine });
        let is_in_engine = engine.zip(native.module.as_ref()).is_some_and(|(engine, module)| engine.owns(module));
        // An engine is never blamed, and its debug file can have gigabytes.
        let debuginfod = self.debuginfod.as_ref().filter(|_| !is_in_engine);
        for mut frame in self.native.frames(native, capture.identity, debuginfod) {
            if let (Some(program), Some(module)) = (&capture.program, &native.module) {
                // A package can bring native code of its own, such as an add-on or an extension module. The user
                // has installed that package, and not the crates or modules that it was built from.
                let package =
                    self.source_reader(program).package_of(&module.path.to_string_lossy(), &program.application);
                frame.runtime |= is_in_engine;
                frame.package = if frame.runtime { None } else { package.or(frame.package) };
            }
            let Some(frame) = rules.judge(frame) else { continue };
            stack.push(frame, |frame| {
                let file = native.module.as_ref()?.file()?;
                self.excerpts.read(frame, &file.filesystem, capture.identity, file.modified())
            });
        }
    }

    fn source_reader(&mut self, program: &Program) -> &mut dyn SourceReader {
        self.source_readers.entry(program.runtime.name()).or_insert_with(|| program.runtime.source_reader()).as_mut()
    }
}

fn contents_of(capture: &UnresolvedStack) -> Contents {
    let mut contents = Contents::default();
    for frame in &capture.frames {
        match frame {
            UnresolvedFrame::Native(native) => contents.function_table_code |= native.is_in_function_table(),
            UnresolvedFrame::Script(_) => contents.scripts = true,
            UnresolvedFrame::Generated(_) => contents.perf_map_code = true,
        }
    }
    contents
}
