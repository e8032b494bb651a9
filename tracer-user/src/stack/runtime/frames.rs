//! The frames that a runtime's decoder yields.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;

use crate::event::{Frame, Text};
use crate::stack::script::ScriptFile;

const REMEMBERED: usize = 100_000;

/// Whose code a frame is, from the least to the most telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Runtime,
    Dependency,
    Application,
}

/// A frame of a script, as the runtime knows it: before any source map.
#[derive(Debug)]
pub struct ScriptFrame {
    /// The same for equal frames, and never reused.
    pub id: u64,
    pub role: Role,
    pub frame: Frame,
    pub excerpt: Option<Text>,
    pub script: Option<Arc<ScriptFile>>,
}

/// Gives equal frames one id.
#[derive(Default)]
pub struct KnownFrames(FxHashMap<Frame, Arc<ScriptFrame>>);

impl KnownFrames {
    pub fn get(&self, frame: &Frame) -> Option<Arc<ScriptFrame>> {
        self.0.get(frame).cloned()
    }

    pub fn intern(&mut self, frame: Frame, role: Role) -> Arc<ScriptFrame> {
        self.intern_with_source(frame, role, None, None)
    }

    pub fn intern_with_source(
        &mut self,
        frame: Frame,
        role: Role,
        script: Option<Arc<ScriptFile>>,
        excerpt: Option<Text>,
    ) -> Arc<ScriptFrame> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        if self.0.len() >= REMEMBERED {
            self.0.clear();
        }
        let create = |frame: &Frame| {
            let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
            Arc::new(ScriptFrame { id, role, frame: frame.clone(), excerpt, script })
        };
        self.0.entry(frame).or_insert_with_key(create).clone()
    }
}
