//! Turns the script's output, in chunks of any size, into records.

use std::mem;

use crate::line::{self, Line, StackHeader};
use crate::record::{Malformed, Record};

/// A path has up to 1,024 bytes, and each may be printed as four.
const LONGEST_LINE: usize = 5000;

type Results = Vec<Result<Record, Malformed>>;

#[derive(Default)]
pub struct Parser {
    /// The line so far. It stops growing one byte past the longest.
    line: Vec<u8>,
    state: State,
}

#[derive(Default)]
enum State {
    #[default]
    BetweenRecords,
    InStack(Record, StackHeader),
    /// After a malformed line, whose frames are not worth a complaint each.
    SkippingFrames,
}

impl Parser {
    /// Returns the records that these bytes complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Result<Record, Malformed>> {
        let mut results = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let ended = piece.strip_suffix(b"\n");
            let text = ended.unwrap_or(piece);
            let room = LONGEST_LINE + 1 - self.line.len();
            self.line.extend_from_slice(&text[..text.len().min(room)]);
            if ended.is_some() {
                self.end_line(&mut results);
            }
        }
        results
    }

    /// Returns what the end of the stream cut off. A line without its newline may lack digits, so it is malformed.
    pub fn finish(mut self) -> Vec<Result<Record, Malformed>> {
        let mut results = Vec::new();
        self.end_record(false, &mut results);
        if !self.line.is_empty() {
            results.push(Err(Malformed::new(&self.line)));
        }
        results
    }

    fn end_line(&mut self, results: &mut Results) {
        let line = if self.line.len() <= LONGEST_LINE { line::parse(&self.line) } else { None };
        match (line, &mut self.state) {
            (Some(Line::Frame(address)), State::InStack(record, header)) if record.stack.len() < header.most_frames => {
                record.stack.push(address);
            }
            (Some(Line::Frame(_)), State::SkippingFrames) => {}
            (Some(Line::Empty), _) => self.end_record(true, results),
            (Some(Line::Record(record, header)), _) => {
                self.end_record(false, results);
                match header {
                    Some(header) => self.state = State::InStack(record, header),
                    None => results.push(Ok(record)),
                }
            }
            (None, State::SkippingFrames) if self.line.starts_with(b" ") => {}
            (Some(Line::Frame(_)) | None, _) => {
                self.end_record(false, results);
                results.push(Err(Malformed::new(&self.line)));
                self.state = State::SkippingFrames;
            }
        }
        self.line.clear();
    }

    fn end_record(&mut self, saw_last_frame: bool, results: &mut Results) {
        let State::InStack(mut record, header) = mem::take(&mut self.state) else { return };
        record.stack_is_whole = saw_last_frame && (1..header.most_frames).contains(&record.stack.len());
        // A stub that makes a frame, as fork's does on arm64, has its caller in the stack already.
        if !record.stack.is_empty() && header.stub_caller != 0 && record.stack.get(1) != Some(&header.stub_caller) {
            record.stack.insert(1, header.stub_caller);
        }
        results.push(Ok(record));
    }
}
