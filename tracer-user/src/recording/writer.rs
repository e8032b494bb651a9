//! Writes a recording, within a size cap.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempPath;

use super::format::{self, Checkpoint, END, LARGEST_PART};
use crate::event::{Event, Fact, Time};
use crate::ledger::Ledger;

/// A crash loses no more than this.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// The same while only time passes.
const LONGEST_IDLE_WAIT: Duration = Duration::from_secs(30);
const LARGEST_BATCH: u64 = 1 << 20;

pub struct Recorder {
    file: File,
    /// None for a pipe or a device, which cannot be rewritten.
    place: Option<Place>,
    /// An older file keeps its name until there is something to replace it with.
    draft: Option<TempPath>,
    length: u64,
    cap: u64,
    lines: Vec<u8>,
    /// The latest tick, since only that matters.
    tick: Option<Time>,
    saved_at: Time,
    /// A compressed checkpoint, and where in the file the events after it start.
    next_start: Option<(Vec<u8>, u64)>,
}

struct Place {
    path: PathBuf,
    owner: Option<(u32, u32)>,
}

impl Place {
    /// Only its owner can read it.
    fn draft(&self) -> io::Result<(File, TempPath)> {
        let directory = self.path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // The error of the directory itself says more than that of a random name in it.
        fs::metadata(directory)?;
        let (file, path) = tempfile::Builder::new().prefix(".fdtrace-").tempfile_in(directory)?.into_parts();
        if let Some((uid, gid)) = self.owner {
            // Some filesystems have no owners.
            let _ = fchown(&file, Some(uid), Some(gid));
        }
        Ok((file, path))
    }
}

impl Recorder {
    /// `owner` is a user and a group.
    pub fn create(path: &Path, cap: u64, owner: Option<(u32, u32)>) -> io::Result<Self> {
        let (mut file, place, draft) = if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            (OpenOptions::new().write(true).open(path)?, None, None)
        } else {
            let place = Place { path: path.canonicalize().unwrap_or_else(|_| path.to_owned()), owner };
            let (file, draft) = place.draft()?;
            (file, Some(place), Some(draft))
        };
        let header = format::header();
        file.write_all(&header)?;
        let (length, lines, saved_at) = (header.len() as u64, Vec::new(), Time::ZERO);
        Ok(Self { file, place, draft, length, cap, lines, tick: None, saved_at, next_start: None })
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    pub(super) fn add(&mut self, event: &Event) {
        match event.fact {
            Fact::Tick => self.tick = self.tick.max(Some(event.at)),
            _ => self.add_line(event.at, &event.fact),
        }
    }

    fn add_line(&mut self, at: Time, fact: &Fact) {
        format::append_line(&mut self.lines, &(at.as_nanos() as u64, fact));
    }

    /// `ledger` has had all the events so far.
    pub(super) fn save_if_due(&mut self, ledger: &Ledger) -> io::Result<()> {
        let longest_wait = if self.lines.is_empty() { LONGEST_IDLE_WAIT } else { LONGEST_WAIT };
        let is_due = ledger.now >= self.saved_at + longest_wait || self.lines.len() as u64 >= self.batch();
        if !is_due && self.draft.is_none() {
            return Ok(());
        }
        self.save(ledger)?;
        self.keep_within_cap(ledger)
    }

    pub(super) fn start_from(&mut self, ledger: &Ledger) -> io::Result<()> {
        format::append_line(&mut self.lines, &Checkpoint { checkpoint: ledger });
        self.save(ledger)
    }

    pub(super) fn finish(&mut self, ledger: &Ledger) -> io::Result<()> {
        self.add_tick();
        self.lines.extend(END);
        self.save(ledger)?;
        if self.place.is_some() { self.file.sync_all() } else { Ok(()) }
    }

    fn batch(&self) -> u64 {
        LARGEST_BATCH.min(self.cap / 8)
    }

    fn add_tick(&mut self) {
        self.tick.take().into_iter().for_each(|at| self.add_line(at, &Fact::Tick));
    }

    fn save(&mut self, ledger: &Ledger) -> io::Result<()> {
        self.add_tick();
        let part = format::compress(&std::mem::take(&mut self.lines));
        self.file.write_all(&part)?;
        (self.length, self.saved_at) = (self.length + part.len() as u64, ledger.now);
        match (self.draft.take(), &self.place) {
            (Some(draft), Some(place)) => Ok(draft.persist(&place.path)?),
            _ => Ok(()),
        }
    }

    /// A checkpoint is taken halfway to the cap. At the cap, it replaces all that came before it.
    fn keep_within_cap(&mut self, ledger: &Ledger) -> io::Result<()> {
        let Some(place) = &self.place else { return Ok(()) };
        let is_full = self.length + self.batch() > self.cap;
        if let Some((checkpoint, offset)) = self.next_start.take_if(|_| is_full) {
            let (mut file, draft) = place.draft()?;
            file.write_all(&[format::header(), checkpoint].concat())?;
            self.file.seek(SeekFrom::Start(offset))?;
            io::copy(&mut self.file, &mut file)?;
            file.sync_all()?;
            draft.persist(&place.path)?;
            (self.length, self.file) = (file.stream_position()?, file);
        }
        if self.next_start.is_none() && self.length >= self.cap / 2 {
            let mut line = Vec::new();
            format::append_line(&mut line, &Checkpoint { checkpoint: ledger });
            let checkpoint = format::compress(&line);
            // What is still open is never dropped. A cap that it would fill yields, or the file would be rewritten all the time.
            self.cap = if line.len() < LARGEST_PART { self.cap.max(checkpoint.len() as u64 * 4) } else { u64::MAX };
            self.next_start = Some((checkpoint, self.length));
        }
        Ok(())
    }
}
