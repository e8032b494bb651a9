//! Reads one journal while the hook keeps writing to it.
//!
//! The hook appends lines of JSON. Once most of them are about things that have ended, it rewrites the file from the
//! start as a new *generation*, which has a new header and repeats only the notes that are still live. The reader
//! cannot lock the file, so it accepts only whole lines, and only if the header is the same before and after reading.

use std::cell::OnceCell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::SystemTime;

use rustc_hash::{FxHashMap, FxHashSet};

use super::notes::{Change, Lifetimes, Note, NotedClose, NotedFailure, NotedSignal, NotedStack, NotedUser};
use super::records::{ClosedBefore, FORMAT, Header, Record};
use crate::event::{JOURNAL_PREFIX, Pid, Time};
use crate::os::clock::Clock;

const MAIN_THREAD: u32 = 0;
/// The traced process writes the journal, so all sizes are bounded. A million descriptors take a third of this.
const MAX_JOURNAL_BYTES: u64 = 512 << 20;
const MAX_HEADER_BYTES: usize = 8192;
const MAX_LINE_BYTES: usize = 1 << 20;
const MAX_FRAMES: usize = 256;
const MAX_TOTALS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JournalError {
    NewerFormat,
    Damaged,
}

/// The latest record of each kind that has been read. Ids and times only rise, so these tell the records that a new
/// generation repeats from those that were missed at the end of the old one.
#[derive(Clone, Copy, Default)]
struct Newest {
    note: u64,
    signal: Option<SystemTime>,
    user: u64,
}

impl Newest {
    fn covers(self, record: &Record) -> bool {
        match *record {
            Record::Lifetimes { .. } => true,
            Record::Note { id, .. } => id <= self.note,
            Record::Signal { at, .. } => Some(at.time()) <= self.signal,
            Record::User { serial, .. } => serial <= self.user,
            _ => false,
        }
    }
}

pub struct Journal {
    file: File,
    /// The header of the generation that `offset` refers to.
    header: Option<Rc<Header>>,
    offset: u64,
    stacks: FxHashMap<u64, Rc<NotedStack>>,
    live: FxHashMap<u64, Rc<Note>>,
    newest: Newest,
    /// The counts so far of the records that give running totals.
    totals: FxHashMap<u64, u32>,
    is_exiting: bool,
    /// The latest problem, until the caller takes it.
    pub error: Option<JournalError>,
}

/// The pid in a journal's file name, which is the one that the writer knows itself by.
pub fn writer_of(file_name: &str) -> Option<Pid> {
    file_name.strip_prefix(JOURNAL_PREFIX)?.split('-').next()?.parse().ok()
}

/// A run of damaged lines gives a single None, so that a file of empty lines cannot take the memory of a record each.
fn parse_lines(bytes: &[u8]) -> Vec<Option<Record>> {
    let mut records: Vec<Option<Record>> = Vec::new();
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        let record = if line.len() <= MAX_LINE_BYTES { serde_json::from_slice(line).ok() } else { None };
        if record.is_some() || !matches!(records.last(), Some(None)) {
            records.push(record);
        }
    }
    records
}

impl Journal {
    pub fn new(file: File) -> Self {
        Self {
            file,
            header: None,
            offset: 0,
            stacks: FxHashMap::default(),
            live: FxHashMap::default(),
            newest: Newest::default(),
            totals: FxHashMap::default(),
            is_exiting: false,
            error: None,
        }
    }

    pub fn is_from_worker(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.thread != MAIN_THREAD)
    }

    pub fn shows_process_exit(&self) -> bool {
        self.is_exiting && !self.is_from_worker()
    }

    /// Returns what has been written since the last call. A note that ends after `trace_end` stays live.
    pub fn read(&mut self, clock: Clock, trace_end: Option<Time>) -> Vec<Change> {
        let Some((header, bytes)) = self.new_lines() else { return Vec::new() };
        let records = parse_lines(&bytes);
        let mut repeated_records = 0;
        if self.header.as_deref() != Some(&header) {
            // Without its `GenerationComplete` record, the hook may still be writing the new generation.
            let Some(whole) = records.iter().position(|record| matches!(record, Some(Record::GenerationComplete)))
            else {
                return Vec::new();
            };
            if self.header.is_some() {
                repeated_records = whole;
            }
            self.begin_generation(header, &records[..whole], clock.now());
        }
        self.offset += bytes.len() as u64;
        let mut changes = Vec::new();
        let read_before = self.newest;
        for (index, record) in records.into_iter().enumerate() {
            if index < repeated_records && record.as_ref().is_some_and(|record| read_before.covers(record)) {
                continue;
            }
            if record.and_then(|record| self.apply(record, clock, trace_end, &mut changes)).is_none() {
                self.error = Some(JournalError::Damaged);
            }
        }
        changes
    }

    fn read_header(&mut self) -> Option<Header> {
        let mut start = [0; MAX_HEADER_BYTES];
        let length = self.file.read_at(&mut start, 0).ok()?;
        let line =
            start[..length].split_inclusive(|&byte| byte == b'\n').next().filter(|line| line.ends_with(b"\n"))?;
        match serde_json::from_slice(line) {
            Ok(Record::Journal(header)) if header.format <= FORMAT => return Some(header),
            Ok(Record::Journal(_)) => self.error = Some(JournalError::NewerFormat),
            _ => self.error = Some(JournalError::Damaged),
        }
        None
    }

    /// Returns the unread whole lines, which all belong to the generation with the returned header.
    fn new_lines(&mut self) -> Option<(Header, Vec<u8>)> {
        let header = self.read_header()?;
        let start = if self.header.as_deref() == Some(&header) { self.offset } else { 0 };
        let size = self.file.metadata().ok()?.len();
        if size > MAX_JOURNAL_BYTES {
            self.error = Some(JournalError::Damaged);
            return None;
        }
        let mut bytes = vec![0; size.checked_sub(start).filter(|&new| new > 0)? as usize];
        self.file.read_exact_at(&mut bytes, start).ok()?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n')? + 1);
        (self.read_header()? == header).then_some((header, bytes))
    }

    /// Ends the notes that the new generation does not repeat.
    fn begin_generation(&mut self, header: Header, repeated: &[Option<Record>], now: Time) {
        let id = |record: &Record| if let Record::Note { id, .. } = record { Some(*id) } else { None };
        let kept: FxHashSet<u64> = repeated.iter().flatten().filter_map(id).collect();
        for (_, note) in self.live.extract_if(|id, _| !kept.contains(id)) {
            let _ = note.ended.set(now);
        }
        // A stack that no note refers to is dropped. The new generation repeats any that it needs.
        self.stacks.retain(|_, stack| Rc::strong_count(stack) > 1);
        if self.totals.len() > MAX_TOTALS {
            let id = |record: &Record| match record {
                Record::Failure { id, .. } | Record::Collected { id, .. } => Some(*id),
                _ => None,
            };
            let kept: FxHashSet<u64> = repeated.iter().flatten().filter_map(id).collect();
            self.totals.retain(|id, _| kept.contains(id));
        }
        self.header = Some(Rc::new(header));
        self.offset = 0;
    }

    /// Returns None for a record that names an unknown stack.
    fn apply(
        &mut self,
        record: Record,
        clock: Clock,
        trace_end: Option<Time>,
        changes: &mut Vec<Change>,
    ) -> Option<()> {
        let is_in_time = |at: Time| trace_end.is_none_or(|end| at <= end);
        match record {
            Record::Journal(_) | Record::GenerationComplete => {}
            Record::Exit => self.is_exiting = true,
            Record::Stack { id, complete, mut frames, is_collector, through_pool } => {
                let complete = complete && frames.len() <= MAX_FRAMES;
                frames.truncate(MAX_FRAMES);
                let header = self.header.clone()?;
                let stack = NotedStack {
                    call_sites: frames,
                    complete,
                    is_collector,
                    through_pool,
                    header,
                    handle: OnceCell::new(),
                    application_hash: OnceCell::new(),
                };
                self.stacks.entry(id).or_insert_with(|| Rc::new(stack));
            }
            Record::Lifetimes { stack, counts } => {
                changes.push(Change::Lifetimes(Lifetimes { stack: self.stacks.get(&stack)?.clone(), counts }))
            }
            Record::Note { id, stack, began, at, subject } => {
                let (began, at) = (clock.time_of_wall(began.time()), clock.time_of_wall(at.time()));
                let note = Rc::new(Note::new(self.stacks.get(&stack)?.clone(), began, at, subject));
                self.newest.note = self.newest.note.max(id);
                if is_in_time(at) {
                    self.live.insert(id, note.clone());
                    changes.push(Change::Added(note));
                }
            }
            Record::End { id, at, is_void } => {
                let at = clock.time_of_wall(at.time());
                if let Some(note) = self.live.remove(&id)
                    && is_in_time(at)
                {
                    let _ = note.ended.set(at);
                    note.is_void.set(is_void);
                }
            }
            Record::Activity { at, ids } => {
                let at = clock.time_of_wall(at.time());
                for note in ids.iter().filter_map(|id| self.live.get(id)).filter(|_| is_in_time(at)) {
                    note.used.set(Some(at));
                }
            }
            Record::Signal { stack, at, pid, name } => {
                self.newest.signal = self.newest.signal.max(Some(at.time()));
                let stack = self.stacks.get(&stack)?.clone();
                let at = clock.time_of_wall(at.time());
                if is_in_time(at) {
                    changes.push(Change::Signalled(NotedSignal { stack, at, pid, name }));
                }
            }
            Record::User { id, serial, how, stack, at } => {
                self.newest.user = self.newest.user.max(serial);
                let user = NotedUser { how, stack: self.stack(stack), at: clock.time_of_wall(at.time()) };
                if let Some(note) = self.live.get(&id).filter(|_| is_in_time(user.at)) {
                    note.add_user(user);
                }
            }
            Record::Failure { id, stack, call, errno, path, count, closed_before } => {
                let stack = self.stacks.get(&stack)?.clone();
                let first_close = closed_before.map(|ClosedBefore { closer, opener, path, was_number_reused }| {
                    NotedClose { closer: self.stack(closer), opener: self.stack(opener), path, was_number_reused }
                });
                if let Some(count) = self.rise_of_total(id, count) {
                    let read_at = clock.now();
                    let failure = NotedFailure { stack, read_at, call, errno, path, count, first_close };
                    changes.push(Change::Failed(failure));
                }
            }
            Record::Collected { id, stack, count } => {
                let stack = self.stacks.get(&stack)?.clone();
                changes.extend(self.rise_of_total(id, count).map(|count| Change::Collected(stack, count)));
            }
        }
        Some(())
    }

    fn stack(&self, id: Option<u64>) -> Option<Rc<NotedStack>> {
        self.stacks.get(&id?).cloned()
    }

    /// By how much a running total has risen since it was last read, if it has.
    fn rise_of_total(&mut self, id: u64, count: u32) -> Option<u64> {
        let earlier = self.totals.insert(id, count).unwrap_or(0);
        (count > earlier).then(|| (count - earlier).into())
    }
}
