//! Implements `Decoder` for one JVM, which may be detected before it has started.

use std::sync::Arc;

use fdtrace_ebpf::runtime::jvm::ID;

use super::frames::{self, FrameContext, FrameReader};
use super::hotspot::{Hotspot, Layout, LayoutError};
use super::release::Engine;
use crate::event::gap::JvmProblem;
use crate::event::{Gap, Text};
use crate::os::Memory;
use crate::stack::runtime::decoder::{Decoder, DecoderFactory, GeneratedFrame};
use crate::stack::runtime::probe_setup::{ProbeConfig, ProbeSetup};
use crate::stack::runtime::script_frame::KnownFrames;
use crate::stack::unwind::{StackCopy, Step};

/// Reading the tables takes milliseconds, so a process whose JVM never seems to run gets only so many attempts.
const MAX_ATTEMPTS: u32 = 16;

pub struct JvmDecoder {
    /// The file name of the JVM's library.
    module: Text,
    engine: Engine,
    memory: Arc<Memory>,
    /// This is `None` until the JVM's tables have been read.
    frames: Option<FrameReader>,
    failed_attempts: u32,
    is_unsupported: bool,
    counters: CounterState,
    known_frames: KnownFrames,
    gaps: Vec<Gap>,
}

/// How far the search for the counters that the probes note has come.
#[derive(Clone, Copy, PartialEq)]
enum CounterState {
    Missing,
    Found,
    GivenToProbes,
}

impl JvmDecoder {
    pub fn factory(module: Text, engine: Engine) -> DecoderFactory {
        Box::new(|memory, _application| {
            let mut decoder = Self {
                module,
                engine,
                memory: Arc::new(memory),
                frames: None,
                failed_attempts: 0,
                is_unsupported: false,
                counters: CounterState::Missing,
                known_frames: KnownFrames::default(),
                gaps: Vec::new(),
            };
            // A JVM that is starting may have half-written tables, so the first read only shows whether it is running.
            if decoder.read_layout().is_ok() {
                decoder.prepare();
            }
            Box::new(decoder)
        })
    }

    fn read_layout(&self) -> Result<Layout, LayoutError> {
        Layout::read(&self.memory, self.engine.release, &self.engine.symbols)
    }

    /// Reads whatever is still missing of the layout and the counters. The JVM must have started.
    fn prepare(&mut self) {
        if self.frames.is_none() && self.failed_attempts < MAX_ATTEMPTS {
            match self.read_layout() {
                Ok(layout) => self.frames = Some(FrameReader::new(Hotspot { memory: self.memory.clone(), layout })),
                Err(LayoutError::NotRunning) => self.failed_attempts += 1,
                Err(LayoutError::MissingEntry(name)) => {
                    self.is_unsupported = true;
                    let reason = JvmProblem::MissingEntry { name: name.into() };
                    self.gaps.push(Gap::JvmUnsupported { module: self.module.clone(), reason });
                }
            }
        }
        if self.counters == CounterState::Missing
            && let Some(frames) = &mut self.frames
            && let Some(counters) = frames.hotspot.best_counters()
        {
            frames.use_counters(counters);
            self.counters = CounterState::Found;
        }
    }
}

impl ProbeSetup for JvmDecoder {
    fn probe_config(&self) -> ProbeConfig {
        let frames = self.frames.as_ref().filter(|_| self.counters != CounterState::Missing);
        ProbeConfig { id: ID, parameter: 0, layout: frames.map(|frames| bytemuck::bytes_of(&frames.counters).to_vec()) }
    }

    fn take_changed_config(&mut self) -> Option<ProbeConfig> {
        if self.counters != CounterState::Found {
            return None;
        }
        self.counters = CounterState::GivenToProbes;
        Some(self.probe_config())
    }
}

impl Decoder for JvmDecoder {
    fn version(&self) -> Option<Text> {
        Some(format!("Java {}", self.engine.release).into())
    }

    fn drain_gaps(&mut self) -> Vec<Gap> {
        std::mem::take(&mut self.gaps)
    }

    fn generates_code(&self) -> bool {
        !self.is_unsupported
    }

    /// A frame of generated code shows that the JVM has started.
    fn generated_frame(&mut self, step: &Step<'_>, copy: &StackCopy) -> GeneratedFrame {
        self.prepare();
        let mut context = FrameContext { step, copy, known_frames: &mut self.known_frames };
        let decoded = self.frames.as_mut().and_then(|frames| frames.decode(&mut context));
        decoded.unwrap_or_else(|| frames::unknown(&mut context))
    }
}
