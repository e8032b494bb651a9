//! The lines of a recording, and the gzip members that hold them.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

/// Raised by any change that an older fdtrace could not read. Every older version stays readable.
pub const VERSION: u32 = 1;
/// Uncompressed. Only a checkpoint can come near it.
pub const LARGEST_PART: usize = 1 << 30;
pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
pub const HEADER_START: &[u8] = br#"{"fdtrace_recording":"#;
pub const END: &[u8] = b"\"end\"\n";

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub fdtrace_recording: u32,
    pub written_by: String,
}

#[derive(Serialize, Deserialize)]
pub struct Checkpoint<Ledger> {
    pub checkpoint: Ledger,
}

/// Judged by the first bytes. People unpack recordings to see what they are about to share.
pub fn is_recording(start: &[u8]) -> bool {
    start.starts_with(GZIP_MAGIC) || start.starts_with(HEADER_START)
}

pub fn append_line(lines: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(&mut *lines, value).expect("all keys are strings or numbers");
    lines.push(b'\n');
}

pub fn compress(lines: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
    encoder.write_all(lines).and_then(|()| encoder.finish()).expect("memory can be written")
}

pub fn header() -> Vec<u8> {
    let mut line = Vec::new();
    append_line(&mut line, &Header { fdtrace_recording: VERSION, written_by: env!("CARGO_PKG_VERSION").into() });
    compress(&line)
}
