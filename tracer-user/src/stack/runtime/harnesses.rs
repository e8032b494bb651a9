//! The list of all the fuzz harnesses in `stack`. It lies in this folder because most of them belong to a runtime, and
//! only this folder may name one.

use super::{go, jvm, node, python};
use crate::fuzz::Harness;
use crate::stack::{symbols, unwind};

pub const HARNESSES: &[Harness] = &[
    unwind::harness::ELF,
    symbols::harness::MACH_O,
    symbols::harness::PERF_MAP,
    go::harness::GO,
    jvm::harness::HOTSPOT,
    jvm::sources::harness::JAR,
    jvm::sources::harness::JAVA_ARGUMENTS,
    node::harness::V8_HEAP,
    node::sources::harness::SOURCE_MAP,
    node::sources::harness::SCRIPT,
    node::sources::harness::MANIFEST,
    python::harness::PYTHON_CODE,
    python::harness::DISTRIBUTION,
];
