//! What a journal's records say, once their stacks have been looked up and their times put on the trace's clock.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::records::{Header, Subject};
use crate::event::{StackHandle, Time, Use};
use crate::stack::CallSite;

#[derive(Debug)]
pub struct NotedStack {
    pub call_sites: Vec<CallSite>,
    pub complete: bool,
    pub is_collector: bool,
    pub through_pool: bool,
    /// This says which runtime the stack is from. A process can run one after another.
    pub header: Rc<Header>,
    /// The resolver sets this when it first emits the stack.
    pub handle: OnceCell<StackHandle>,
    /// A hash of the application's frames, which the resolver sets at the same time if there are any.
    pub application_hash: OnceCell<u64>,
}

/// One descriptor, watcher, directory or child that the program has acquired.
#[derive(Debug)]
pub struct Note {
    pub stack: Rc<NotedStack>,
    /// When the program made the call.
    pub began: Time,
    /// When the call completed.
    pub at: Time,
    /// When the program released what it had acquired.
    pub ended: OnceCell<Time>,
    /// Whether the note has ended, and yet matches a later descriptor by chance.
    pub is_void: Cell<bool>,
    /// When the hook last saw the connection in use, until that has been emitted.
    pub used: Cell<Option<Time>>,
    /// The code that has used the connection, oldest first, until that has been emitted.
    pub users: RefCell<VecDeque<NotedUser>>,
    /// Whether the backend has seen the child that this note is about.
    pub has_process: Cell<bool>,
    pub subject: Subject,
}

#[derive(Debug)]
pub struct NotedUser {
    pub how: Use,
    pub stack: Option<Rc<NotedStack>>,
    pub at: Time,
}

#[derive(Debug)]
pub struct NotedSignal {
    pub stack: Rc<NotedStack>,
    pub at: Time,
    /// The first argument of `kill`, in which zero or a negative number stands for a process group.
    pub pid: i32,
    pub name: String,
}

#[derive(Debug)]
pub struct NotedFailure {
    pub stack: Rc<NotedStack>,
    /// The journal does not date failures, so this is when fdtrace read the record.
    pub read_at: Time,
    pub call: String,
    pub errno: String,
    pub path: Option<String>,
    pub count: u64,
    /// This is set for a second close.
    pub first_close: Option<NotedClose>,
}

#[derive(Debug)]
pub struct NotedClose {
    pub closer: Option<Rc<NotedStack>>,
    pub opener: Option<Rc<NotedStack>>,
    pub path: Option<String>,
    pub was_number_reused: bool,
}

/// How many of a stack's notes had ended before the first reading, by milliseconds lived.
#[derive(Debug)]
pub struct Lifetimes {
    pub stack: Rc<NotedStack>,
    pub counts: Vec<(u32, u32)>,
}

#[derive(Debug)]
pub enum Change {
    Added(Rc<Note>),
    Signalled(NotedSignal),
    Failed(NotedFailure),
    Lifetimes(Lifetimes),
    /// Only the garbage collector has closed this many more from the stack.
    Collected(Rc<NotedStack>, u64),
}

impl Note {
    /// The stack that held the subject at `time`, and since when. That is the last to take it from a pool, or else the one
    /// that acquired it.
    pub fn charged_stack(&self, time: Time) -> (Rc<NotedStack>, Time) {
        let users = self.users.borrow();
        let mut known =
            users.iter().filter(|user| user.at < time).filter_map(|user| Some((user.stack.clone()?, user.at)));
        known.next_back().unwrap_or_else(|| (self.stack.clone(), self.at))
    }

    pub fn new(stack: Rc<NotedStack>, began: Time, at: Time, subject: Subject) -> Self {
        Self {
            stack,
            began,
            at,
            ended: OnceCell::new(),
            is_void: Cell::new(false),
            used: Cell::new(None),
            users: RefCell::default(),
            has_process: Cell::new(false),
            subject,
        }
    }

    pub fn add_user(&self, user: NotedUser) {
        /// Each snapshot takes the users, so only a connection that no snapshot confirms would pile them up.
        const MAX_USERS: usize = 1024;
        let mut users = self.users.borrow_mut();
        if users.len() == MAX_USERS {
            users.pop_front();
        }
        users.push_back(user);
    }

    pub fn has_ended(&self) -> bool {
        self.ended.get().is_some()
    }

    /// The lifetime is zero while the note has not ended.
    pub fn lifetime(&self) -> Duration {
        self.ended.get().map_or(Duration::ZERO, |ended| ended.saturating_sub(self.at))
    }
}
