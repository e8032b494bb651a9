//! Implements `Decoder` for one Node process, by passing each call to the module that does the work.

use std::sync::Arc;

use fdtrace_ebpf::runtime::node::Note;

use super::collections::Collections;
use super::v8::Layout;
use super::v8::frames::{FrameReader, split_notes};
use super::v8::heap::Heap;
use crate::event::{Frame, Gap, Text};
use crate::stack::runtime::decoder::{Decoder, DecoderFactory, GeneratedFrame, NotedFrame, NotedFrames, StepFacts};
use crate::stack::runtime::probe_setup::ProbeConfig;
use crate::stack::runtime::script_frame::ScriptFrame;
use crate::stack::unwind::{AddressSpace, Module, StackCopy, Step};

pub struct NodeDecoder {
    /// The program or library that holds V8.
    pub(super) engine: Arc<Module>,
    pub(super) collections: Collections,
    layout: Arc<Layout>,
    frames: FrameReader,
}

impl NodeDecoder {
    pub fn factory(engine: Arc<Module>, layout: Arc<Layout>) -> DecoderFactory {
        Box::new(|memory, application| {
            let heap = Heap { memory, layout: layout.clone() };
            let frames = FrameReader::new(heap, engine.clone(), application.clone());
            Box::new(Self { engine, collections: Collections::default(), layout, frames })
        })
    }

    /// What the probes must know in order to note this process's frames.
    pub(super) fn config(&self) -> ProbeConfig {
        let entry = self.layout.functions().entry();
        let layout = bytemuck::bytes_of(&self.layout.awaiters).to_vec();
        ProbeConfig { id: entry.id, parameter: entry.parameter, layout: Some(layout) }
    }
}

impl Decoder for NodeDecoder {
    fn version(&self) -> Option<Text> {
        Some(format!("Node {}", self.layout.node_major).into())
    }

    fn warm_up(&self) {
        self.frames.bytecode_sizes();
    }

    /// The application's own package was looked for with the user's rights, and the roles of scripts depend on it.
    fn depends_on_identity(&self) -> bool {
        true
    }

    fn drain_gaps(&mut self) -> Vec<Gap> {
        self.frames.drain_gaps()
    }

    fn generates_code(&self) -> bool {
        true
    }

    /// Each worker has its own counter of async ids.
    fn numbers_tasks_per_thread(&self) -> bool {
        true
    }

    /// The awaiters of a microtask take the place of the event loop that runs it. A stack that breaks off before that
    /// point gets none, because the frames in between would be missing.
    fn inspect(&self, step: &Step<'_>, copy: &StackCopy) -> StepFacts {
        let (awaiters, _) = split_notes(copy);
        let runs_microtask = self
            .frames
            .address_in_engine(step, copy)
            .is_some_and(|address| self.layout.microtask_runner.contains(&address));
        StepFacts { notes_take_over: runs_microtask && !awaiters.is_empty(), ..StepFacts::default() }
    }

    fn generated_frame(&mut self, step: &Step<'_>, copy: &StackCopy) -> GeneratedFrame {
        GeneratedFrame::with_frame_pointer(self.frames.frames_at(step, copy, self.collections.are_watched_after(copy)))
    }

    /// The awaiters need no place in the copy's `Basis`, because the probe has hashed their notes into its seed.
    fn noted_frames<'a>(
        &mut self,
        copy: &StackCopy,
        _space: &'a AddressSpace,
        notes_took_over: bool,
    ) -> Option<NotedFrames<'a>> {
        if !notes_took_over {
            return None;
        }
        let (awaiters, _) = split_notes(copy);
        // An awaiter that cannot be read may be the one to blame, so those beyond it must not be.
        let frames: Vec<_> = awaiters
            .iter()
            .map_while(|&note| self.frames.awaiter(Note::from_words(note), copy))
            .map(NotedFrame::Script)
            .collect();
        let is_complete = frames.len() == awaiters.len();
        if !is_complete {
            copy.forbid_caching();
        }
        Some(NotedFrames { frames, is_complete })
    }

    /// npm alone loads modules from hundreds of stacks, and searching them all would make fdtrace miss its children.
    fn is_loading_code(&self, frames: &[&Frame]) -> bool {
        let files = frames.iter().filter_map(|frame| frame.file.as_deref());
        files.take_while(|file| file.starts_with("node:")).any(|file| file.starts_with("node:internal/modules/"))
    }

    fn find_listener(&mut self, copy: &StackCopy, frame_pointers: &[u64]) -> Option<Arc<ScriptFrame>> {
        self.frames.find_listener(copy, frame_pointers)
    }
}
