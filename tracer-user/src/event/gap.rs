//! What a source knows that it has missed.

use serde::{Deserialize, Serialize};

use super::Text;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    EventsLost(u64),
    /// The calls were recorded, but their stacks were not.
    StacksDropped(u64),
    /// Calls made through an ABI that the source cannot decode.
    ForeignCalls(u64),
    ProcessesNotFollowed(u64),
    /// A probe could not read the target's memory, and lost a path or a record.
    Faults(u64),
    /// Anything else, as a sentence for the user.
    Other(Text),
}
