//! The recordings in `tests/recordings`, for the tests of this stage and the later ones.

use std::io::Read;

use flate2::read::MultiGzDecoder;

use super::{Intake, replay};
use crate::ledger::Ledger;

pub fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../tests/recordings/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The lines of a compressed one.
pub fn text(name: &str) -> String {
    let mut text = String::new();
    MultiGzDecoder::new(&bytes(name)[..]).read_to_string(&mut text).unwrap();
    text
}

pub fn ledger(recording: impl AsRef<[u8]>) -> anyhow::Result<Ledger> {
    let mut intake = Intake::default();
    replay(recording.as_ref(), &mut intake).map(|()| intake.ledger)
}
