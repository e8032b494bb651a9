//! What Linux tells about a process through `/proc`, and the meaning of its numbers.

pub mod descriptors;
pub mod maps;
pub mod names;
pub mod orphans;
pub mod process;
pub mod sockets;
