//! Reads HotSpot's own data from the memory of a process.
//!
//! HotSpot exports `tables` that describe its C++ types for debuggers, and `layout_reader` takes the offsets.
//! `code_cache` finds the generated code at an address, `compiled` the methods that run at one of its calls, and `method`
//! their names and lines. None of that lies in the Java heap, so no collector moves it. It can be freed, which `counters`
//! shows.

mod code_cache;
mod compiled;
mod counters;
mod layout;
mod layout_reader;
mod method;
mod reader;
mod tables;
mod unsigned5;

pub use compiled::{Code, Scope};
pub use layout::{KNOWN_RELEASES, Layout};
pub use layout_reader::LayoutError;
pub use method::Method;
pub use reader::Hotspot;
pub use tables::TABLE_SYMBOLS;
