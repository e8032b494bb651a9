//! Tests of the script and of the readers of its output.

mod diagnostics;
mod names;
mod properties;
mod records;
mod render;
mod script;
mod stacks;

use fdtrace_dtrace::{Malformed, Parser, Record};

fn parse(output: impl AsRef<[u8]>) -> Vec<Result<Record, Malformed>> {
    let mut parser = Parser::default();
    let mut results = parser.feed(output.as_ref());
    results.extend(parser.finish());
    results
}

#[track_caller]
fn parse_one(output: &str) -> Record {
    match &parse(output)[..] {
        [Ok(record)] => record.clone(),
        other => panic!("{output:?} gave {other:?}"),
    }
}
