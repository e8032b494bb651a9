//! The fixture of the translator's tests, which feeds it records and writes each item that comes out as one line.

use bytemuck::Pod;
use fdtrace_ebpf::wire::{self, Kind, flag};

use crate::event::{Attempt, Description, Event, Fact, Fd, Pid, ProcessChange, TableChange};
use crate::os::fake::FakeProcess;
use crate::source::ebpf::translate::compose::{Sender, regular_file, stack_bytes};
use crate::source::ebpf::translate::fakes::FakeMachine;
use crate::source::ebpf::translate::output::Item;
use crate::source::ebpf::translate::records_harness::stack_named_by;
use crate::source::ebpf::translate::translator::{Translator, TranslatorOptions};

pub const APP: Pid = 100;
/// The kernel's address of the table of `APP`.
pub const APP_TABLE: u64 = 0xA000;
pub const APP_MAPS: &str = "1000-9000 r-xp 00000000 fe:01 77 /bin/app";

pub struct Trace {
    pub machine: FakeMachine,
    pub translator: Translator,
}

impl Trace {
    pub fn new(options: TranslatorOptions) -> Self {
        let machine = FakeMachine::default();
        Self { translator: machine.translator(options), machine }
    }

    /// A trace that is attached to `APP`, whose table is `t1`, and the main thread of that process.
    pub fn attached() -> (Self, Sender) {
        let mut trace = Self::new(TranslatorOptions::default());
        trace.machine.system.put(APP, FakeProcess::new(1, "app"));
        trace.machine.state().maps.insert(APP, APP_MAPS.into());
        let table = trace.translator.new_table_id();
        trace.translator.follow(APP, table);
        (trace, Sender::new(APP, APP_TABLE))
    }

    pub fn send(&mut self, sender: Sender, kind: Kind, body: impl Pod, tail: &[u8]) {
        self.translator.translate(&sender.record(kind, body, tail));
    }

    /// Sends a stack with these return addresses, and returns the sender of the records that it belongs to.
    pub fn send_stack(&mut self, sender: Sender, return_addresses: &[u64]) -> Sender {
        self.translator.translate(&sender.stack_piece(0, 0, &stack_bytes(return_addresses)));
        sender.with(flag::HAS_STACK)
    }

    /// Sends the bitmap of a table, and returns the sender of the record that it belongs to.
    pub fn send_open_bits(&mut self, sender: Sender, bitmap: &[u8]) -> Sender {
        self.send(sender, Kind::OpenBitsPiece, wire::Piece { index: 0 }, bitmap);
        sender.with(flag::HAS_PIECES)
    }

    /// Opens the file `/a`.
    pub fn open(&mut self, sender: Sender, fd: Fd) {
        self.send(sender, Kind::Opened, regular_file(fd), b"a\0");
    }

    pub fn exec(&mut self, sender: Sender, arguments: &[u8]) {
        self.send(sender, Kind::Executed, wire::User { uid: 0, gid: 0 }, arguments);
    }

    pub fn exit(&mut self, sender: Sender) {
        self.send(sender, Kind::Exited, wire::Exit { descriptor_limit: 1024, status: 0, reaps_itself: 0 }, b"");
    }

    /// Drops the items so far, which only set the scene.
    pub fn skip(&mut self) {
        self.translator.take_items();
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        let items = self.translator.take_items().into_iter();
        items.filter_map(|item| if let Item::Event(event) = item { Some(event) } else { None }).collect()
    }

    /// The description in the latest event.
    pub fn take_description(&mut self) -> Description {
        match self.take_events().pop().unwrap().fact {
            Fact::Table(_, TableChange::Opened { description, .. } | TableChange::Described { description, .. }) => {
                (*description).clone()
            }
            other => panic!("{other:?} describes nothing"),
        }
    }

    /// Asserts that exactly these items have come since the last check. `t1` is a table, and `s1` a stack.
    #[track_caller]
    pub fn expect(&mut self, lines: &[&str]) {
        let actual: Vec<String> = self.translator.take_items().iter().map(item_line).collect();
        assert_eq!(actual, lines);
    }
}

fn item_line(item: &Item) -> String {
    let fact = match item {
        Item::Stack(id, _) => return format!("new stack s{}", id.0),
        Item::Event(event) => &event.fact,
    };
    let line = match fact {
        Fact::Table(table, change) => format!("t{} {}", table.0, table_words(change)),
        Fact::Process(pid, change) => format!("{pid} {}", process_words(change)),
        Fact::Failed(failure) => {
            let attempt = match &failure.attempt {
                Attempt::Acquire { resource, path: None } => format!("{resource:?}"),
                Attempt::Acquire { resource, path: Some(path) } => format!("{resource:?} {path}"),
                Attempt::Close { table, fd } => format!("{fd} in t{}", table.0),
                Attempt::CloseAgain(_) => unreachable!("only the hook sees both closes"),
            };
            format!("{} failed {} with {}: {attempt}", failure.pid, failure.call, failure.errno)
        }
        other => format!("{other:?}"),
    };
    match stack_named_by(fact) {
        Some(stack) => format!("{line} by s{}", stack.0),
        None => line,
    }
}

fn table_words(change: &TableChange) -> String {
    match change {
        TableChange::Found { fd, description } => format!("found {fd} {}", description.path),
        TableChange::Opened { fd, description, copy_of: None, .. } => format!("opened {fd} {}", description.path),
        TableChange::Opened { fd, copy_of: Some(original), .. } => format!("opened {fd} as a copy of {original}"),
        TableChange::Described { fd, description } => format!("described {fd} {}", description.path),
        TableChange::Attributed { fd, provenance } => format!("attributed {fd} since {:?}", provenance.since),
        TableChange::Used { fd, how, .. } => format!("used {fd} ({how:?})"),
        TableChange::Closed { first, last, .. } => format!("closed {first}..={last}"),
        TableChange::Inherited { from } => format!("inherited from t{}", from.0),
        TableChange::Unshared { from, pid, is_main, leaves_old } => {
            format!("unshared from t{} in {pid}, is_main={is_main}, leaves_old={leaves_old}", from.0)
        }
        TableChange::Narrowed { open } => format!("narrowed to {open:?}"),
        TableChange::WatchAdded { fd, number, path, .. } => format!("added watch {number} of {fd} on {path}"),
        TableChange::WatchRemoved { fd, number, .. } => format!("removed watch {number} of {fd}"),
        TableChange::WatchesListed { fd, numbers, .. } => format!("listed watches {numbers:?} of {fd}"),
        other => format!("{other:?}"),
    }
}

fn process_words(change: &ProcessChange) -> String {
    match change {
        ProcessChange::Found(found) => {
            let state = if found.is_zombie { "zombie" } else { "running" };
            let table = found.table.unwrap().0;
            format!("found {state} as {:?} '{}' of {:?} with t{table}", found.relation, found.command, found.parent)
        }
        ProcessChange::Spawned { spawner, parent, table, .. } => {
            format!("spawned from {spawner} as a child of {parent} with t{}", table.0)
        }
        ProcessChange::Executed { command, table } => format!("executed '{command}' with t{}", table.0),
        ProcessChange::Signalled { signal, to_group, .. } => format!("got {signal}, to_group={to_group}"),
        other => format!("{other:?}"),
    }
}
