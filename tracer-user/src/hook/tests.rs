//! Tests of the journal reader, on journals that are half written, rewritten, newer or garbled, and of what is
//! concluded from their notes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use super::journal::{Journal, JournalError};
use super::notes::{Change, Note, NotedStack};
use super::records::Subject;
use super::spawns::Spawns;
use crate::os::clock::Clock;
use crate::os::fake::{FakeProcess, FakeSystem};
use crate::os::orphans::OrphanCandidate;

const STACK: &str = r#"{"type":"stack","id":1,"complete":true,"frames":[{"file":"/a.js","line":1,"column":1,"position":0,"start":[1,1]}]}"#;
const WHOLE: &str = r#"{"type":"whole"}"#;

fn header(format: u32, generation: u32) -> String {
    format!(r#"{{"type":"journal","format":{format},"generation":{generation}}}"#)
}

fn note(id: u32) -> String {
    format!(
        r#"{{"type":"note","id":{id},"stack":1,"began":5,"at":5,"what":"descriptor","fd":{id},"inode":1e19,"mode":0}}"#
    )
}

fn failure(count: u32) -> String {
    format!(r#"{{"type":"failure","id":9,"stack":1,"call":"open","errno":"EMFILE","count":{count}}}"#)
}

/// A journal's reader, with the file that a test writes in place of the hook.
struct JournalFile {
    writer: File,
    journal: Journal,
}

impl JournalFile {
    fn new() -> Self {
        let file = tempfile::tempfile().unwrap();
        Self { writer: file.try_clone().unwrap(), journal: Journal::new(file) }
    }

    fn read_bytes(&mut self, bytes: &[u8]) -> Vec<Change> {
        self.writer.set_len(0).and_then(|()| self.writer.write_all_at(bytes, 0)).unwrap();
        self.journal.read(Clock::since(SystemTime::now() - Duration::from_secs(1)), None)
    }

    fn read(&mut self, lines: &[&str]) -> Vec<Change> {
        self.read_bytes(lines.join("\n").as_bytes())
    }
}

#[test]
fn a_line_or_a_generation_counts_only_once_it_is_whole() {
    let mut file = JournalFile::new();
    let header = header(1, 1);
    assert_eq!(file.read(&[&header, STACK, &note(1), ""]).len(), 0);
    assert_eq!(file.read(&[&header, STACK, &note(1), WHOLE, &note(2)[..30]]).len(), 1);
    assert_eq!(file.read(&[&header, STACK, &note(1), WHOLE, &note(2), ""]).len(), 1);
    assert_eq!(file.journal.error, None);
}

#[test]
fn a_new_generation_ends_what_it_leaves_out_and_repeats_nothing() {
    let mut file = JournalFile::new();
    let first = file.read(&[&header(1, 1), WHOLE, STACK, &note(1), &note(2), &failure(3), ""]);
    let second = file.read(&[&header(1, 2), STACK, &note(2), &note(3), &failure(5), WHOLE, ""]);
    let [Change::Added(gone), Change::Added(kept), _] = &first[..] else { panic!("{first:?}") };
    assert!(gone.ended.get().is_some() && kept.ended.get().is_none());
    assert!(matches!(&second[..], [Change::Added(_), Change::Failed(failure)] if failure.count == 2), "{second:?}");
}

#[test]
fn a_new_generation_brings_the_users_that_were_missed_in_whatever_order() {
    let user =
        |id, serial| format!(r#"{{"type":"user","id":{id},"serial":{serial},"how":"checkout","stack":1,"at":6}}"#);
    let mut file = JournalFile::new();
    let added = file.read(&[&header(2, 1), WHOLE, STACK, &note(1), &note(2), &note(3), &user(3, 4), ""]);
    file.read(&[&header(2, 2), STACK, &note(1), &user(1, 6), &note(2), &user(2, 5), &note(3), &user(3, 4), WHOLE, ""]);
    let users = |change: &Change| if let Change::Added(note) = change { note.users.borrow().len() } else { 0 };
    assert_eq!(Vec::from_iter(added.iter().map(users)), [1, 1, 1]);
}

#[test]
fn a_newer_format_is_refused_and_damage_is_noticed() {
    let mut file = JournalFile::new();
    assert_eq!(
        (file.read(&[&header(super::records::FORMAT + 1, 1), WHOLE, STACK, &note(1), ""]).len(), file.journal.error),
        (0, Some(JournalError::NewerFormat))
    );
    let changes = file.read(&[&header(1, 1), WHOLE, &note(1), "{", STACK, &note(2), ""]);
    assert_eq!((changes.len(), file.journal.error), (1, Some(JournalError::Damaged)));
}

#[test]
fn no_garbled_journal_is_a_panic() {
    let end = r#"{"type":"end","id":1,"at":18446744073709551615}"#;
    let valid = [&header(1, 1), STACK, &note(1), WHOLE, &failure(1), end, &note(2), ""].join("\n").into_bytes();
    let mut random = fastrand::Rng::with_seed(4);
    let mut file = JournalFile::new();
    let mut changes = 0;
    for _ in 0..5000 {
        let mut bytes = valid.clone();
        for _ in 0..random.u8(1..4) {
            let (at, from) = (random.usize(..bytes.len()), random.usize(..valid.len() - 9));
            bytes.splice(at..at + 1, valid[from..from + random.usize(..9)].iter().copied());
        }
        file = if random.bool() { JournalFile::new() } else { file };
        changes += file.read_bytes(&bytes).len();
    }
    assert!(changes > 1000, "many were still readable");
}

#[test]
fn a_process_group_belongs_to_a_child_only_while_that_child_runs() {
    const CHILD: u32 = 500;
    let header = Rc::new(serde_json::from_str(&header(2, 1)).unwrap());
    let stack = NotedStack {
        call_sites: Vec::new(),
        complete: true,
        is_collector: false,
        through_pool: false,
        header,
        handle: Default::default(),
        application_hash: Default::default(),
    };
    let at = Duration::from_secs(10);
    let note = Note::new(Rc::new(stack), at, at, Subject::Child { pid: Some(CHILD), command: "npx server".into() });
    note.ended.set(Duration::from_secs(20)).unwrap();
    let mut spawns = Spawns::default();
    spawns.add_child(Rc::new(note));

    let system = FakeSystem::default();
    let mut process = FakeProcess::new(1, "unrelated");
    process.status.group = CHILD;
    let orphan =
        OrphanCandidate { pid: 600, status: process.status.clone(), target: 7, evidence: None, shares_group: false };
    system.put(orphan.pid, process);
    let is_left_by_child = |second| spawns.lost_parent(&orphan, Duration::from_secs(second), None, &system).is_some();
    assert_eq!([5, 15, 25].map(is_left_by_child), [false, true, false]);
}
