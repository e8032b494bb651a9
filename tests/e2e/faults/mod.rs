//! What goes wrong around a trace: in the ring, in the target, and in fdtrace's own surroundings.

mod overflow;
mod surroundings;
mod targets;
