//! Feeds the harness that `HARNESS` names. docs/limits.md says how to run it.
#![no_main]

libfuzzer_sys::fuzz_target!(init: fdtrace::fuzzing::prepare(), |input: &[u8]| fdtrace::fuzzing::feed(input));
