//! The frames that a hook reports from inside its process, and the trait through which its runtime resolves them.

use serde::Deserialize;

use crate::event::{Gap, Stack};

/// A frame as a hook gives it. Lines and columns count from 1, and 0 is unknown. V8 calls these "call sites".
#[derive(Debug, Deserialize)]
pub struct CallSite {
    pub function: Option<String>,
    pub file: String,
    pub line: u32,
    #[serde(default)]
    pub column: u32,
    /// The offset in the script, in UTF-16 units. Only Node gives it.
    #[serde(default)]
    pub position: u32,
    /// The line and column of the function's start.
    pub start: (u32, u32),
    /// The place that the source map of a loader gives, if the loader compiles in memory.
    pub original: Option<Original>,
    /// The frame is from an earlier stack, which the hook only infers to have led to the call.
    #[serde(default)]
    pub is_inferred: bool,
}

#[derive(Debug, Deserialize)]
pub struct Original {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

/// Resolves the stacks that the hook in one process reports.
pub trait CallSiteResolver {
    /// `call_sites` are innermost first, and `complete` says whether they are all that the stack had.
    fn resolve(&mut self, call_sites: &[CallSite], complete: bool) -> Stack;

    /// Returns what could not be read since the last call.
    fn drain_gaps(&mut self) -> Vec<Gap> {
        Vec::new()
    }
}
