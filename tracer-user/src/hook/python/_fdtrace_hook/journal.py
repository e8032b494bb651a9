"""The journal: lines of JSON that tell fdtrace what this process holds and which call acquired it.

`hook/records.rs` defines the records. A note is the record of one descriptor or child, and it is live until that is
closed or reaped. Once most of the file is about notes that have ended, it is rewritten as a new generation.

A call can come from any thread, from a signal handler, or from the garbage collector in the middle of another call.
Waiting for a lock could therefore never end. So each change is a job in a queue, and whoever finds nobody at work on
that queue runs all of it. Only a job may call `add_note`, `end_note`, `record_signal` and `record_failure`.
"""

from __future__ import annotations

import sys
from os import getcwd, getpid

from .journal_file import JournalFile
from .stacks import Stack
from .system import raise_unless_from_system
from .text import now, quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .stacks import Frames

FORMAT = 2
# The bytes by which the file may exceed twice its needed size, so that a small journal is seldom rewritten.
SLACK_BYTES = 256 * 1024
# After a failed write, the journal is rewritten at most this often, since a full disk may stay full.
RETRY_INTERVAL_MS = 100
# A child that was signalled may have left orphans, so its note outlives it. This many of the latest are kept.
MAX_EXITED_CHILDREN = 1024
# How many distinct failures, by call, errno and stack, are carried into a new generation.
MAX_FAILURES = 64
# Lifetimes are rounded to keep their histogram small. This many significant bits still show a pool's turnover.
LIFETIME_BITS = 4
# fdtrace limits the length of the first line, which holds the start of the command line.
MAX_HEADER_TEXT = 2000


class Note:
    def __init__(self, number: int, stack: Stack, at: int, line: str) -> None:
        self.id = number
        self.stack = stack
        self.at = at
        self.line = line
        # The stack and the line of the latest signal that a child was sent.
        self.signal: tuple[Stack, str] | None = None
        self.end_line = ""


class Journal:
    def __init__(
        self, file: JournalFile, header: str, end_closed: Callable[[], None], end_stale: Callable[[], None]
    ) -> None:
        self.file = file
        self.header = header
        # Both end notes whose close the hook did not see. The first checks only recent and freed objects, and runs
        # after each job. The second checks every note, and runs before a rewrite and at the exit.
        self.end_closed = end_closed
        self.end_stale = end_stale
        self.jobs: list[Callable[[], object]] = []
        # This holds the token of the call of `submit` that is running a job.
        self.lock: dict[str, object] = {}
        self.stacks: dict[Frames, Stack] = {}
        self.live: dict[int, Note] = {}
        self.exited_children: list[Note] = []
        # The id, the count, the stack and the line of each failure. The latest comes last.
        self.failures: dict[tuple[str, str, int], tuple[int, int, Stack, str]] = {}
        self.generation = 0
        self.last_id = 0
        # Roughly the size that the file would have if it were rewritten now.
        self.needed_bytes = 0
        # Whether the file lacks a record, or holds half of one. A new journal has not been written at all.
        self.is_broken = True
        self.next_retry_at = 0
        self.has_exited = False

    def next_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def stack_of(self, frames: Frames) -> Stack:
        if frames not in self.stacks:
            self.stacks[frames] = Stack(self.next_id(), frames)
        return self.stacks[frames]

    def define_once(self, stack: Stack) -> str:
        """Returns the line that defines a stack the first time that this generation needs it."""
        if stack.generation == self.generation:
            return ""
        stack.generation = self.generation
        return stack.line

    def write(self, line: str, stack: Stack | None = None) -> None:
        # After a failed write, nothing is appended until a new generation has made the journal whole.
        if not self.is_broken:
            self.is_broken = not self.file.append((self.define_once(stack) if stack else "") + line)

    def rewrite_if_due(self) -> None:
        if self.is_broken:
            is_due = now() >= self.next_retry_at
        else:
            is_due = self.file.size > 2 * self.needed_bytes + SLACK_BYTES
        if is_due:
            self.next_retry_at = now() + RETRY_INTERVAL_MS
            self.end_stale()
            self.reopen_if_lost()
            self.rewrite()

    def reopen_if_lost(self) -> None:
        """A forked child still has its parent's file, and closing that makes room for its own."""
        if self.file.pid != getpid() or not self.file.is_open():
            self.file.close()
            self.file = JournalFile()
            self.is_broken = True
            # fdtrace adds up the failures of all files, and has read these from the earlier one.
            self.failures.clear()

    def rewrite(self) -> None:
        self.generation += 1
        parts = [f'{{"type":"journal","format":{FORMAT},"generation":{self.generation},{self.header}}}\n']
        for stack in {note.stack for note in self.live.values()}:
            counts = ",".join(f"[{lifetime},{count}]" for lifetime, count in stack.lifetimes.items())
            parts += [self.define_once(stack), f'{{"type":"lifetimes","stack":{stack.id},"counts":[{counts}]}}\n']
        for note in [*self.exited_children, *self.live.values()]:
            parts += [self.define_once(note.stack), note.line]
            if note.signal:
                parts += [self.define_once(note.signal[0]), note.signal[1]]
            parts.append(note.end_line)
        for _, _, stack, line in self.failures.values():
            parts += [self.define_once(stack), line]
        self.is_broken = not self.file.replace("".join(parts) + '{"type":"whole"}\n')
        self.needed_bytes = self.file.size
        self.stacks = {frames: stack for frames, stack in self.stacks.items() if stack.generation == self.generation}


journal: Journal


def has_started() -> bool:
    return "journal" in globals()


def start(end_closed: Callable[[], None], end_stale: Callable[[], None]) -> None:
    global journal
    journal = Journal(JournalFile(), describe_command(), end_closed, end_stale)
    submit(lambda: None)


def start_afresh() -> None:
    """Most children only call exec, so a child's file is not made before its first record."""
    global journal
    journal = Journal(journal.file, journal.header, journal.end_closed, journal.end_stale)


def describe_command() -> str:
    """Python 3.9 does not keep the interpreter's own arguments, so there the name of a module is missing."""
    words = [quote(word) for word in getattr(sys, "orig_argv", ["python", *sys.argv])]
    while sum(map(len, words)) + len(words) > MAX_HEADER_TEXT:
        words = words[: min(len(words) - 1, MAX_HEADER_TEXT)]
    try:
        directory = quote(getcwd())
    except OSError:
        directory = '"/"'
    directory = directory if len(directory) <= MAX_HEADER_TEXT else '"/"'
    return f'"runtime":"python","arguments":[{",".join(words)}],"directory":{directory}'


def submit(job: Callable[[], object]) -> None:
    own = journal
    if own.has_exited:
        return
    own.jobs.append(job)
    # The token serves as a lock that names its holder. A signal handler can raise an error right after the lock is
    # taken, and `finally` must then know whether this call has to release it.
    token = object()
    try:
        while own.jobs and own.lock.setdefault("token", token) is token:
            run_job(own)
            del own.lock["token"]
    finally:
        if own.lock.get("token") is token:
            # The job was cut short, and may have written half a record.
            own.is_broken = True
            del own.lock["token"]


def run_job(own: Journal) -> None:
    # Another thread may have emptied the queue since the caller looked.
    job = own.jobs.pop(0) if own.jobs else None
    try:
        if job and not own.has_exited:
            job()
        if not own.has_exited:
            own.end_closed()
            own.rewrite_if_due()
    except OSError as error:
        raise_unless_from_system(error)


def add_note(frames: Frames, began: int, subject: str) -> Note:
    """`subject` holds the fields that say what was acquired."""
    stack = journal.stack_of(frames)
    number = journal.next_id()
    at = now()
    line = f'{{"type":"note","id":{number},"stack":{stack.id},"began":{began},"at":{at},{subject}}}\n'
    note = journal.live[number] = Note(number, stack, at, line)
    journal.needed_bytes += len(line)
    journal.write(line, stack)
    return note


def end_note(note: Note, at: int, is_void: bool = False) -> None:
    if journal.live.pop(note.id, None) is None:
        return
    lifetime = max(0, at - note.at)
    dropped_bits = max(0, lifetime.bit_length() - LIFETIME_BITS)
    lifetime = lifetime >> dropped_bits << dropped_bits
    note.stack.lifetimes[lifetime] = note.stack.lifetimes.get(lifetime, 0) + 1
    void_field = ',"is_void":true' if is_void else ""
    note.end_line = f'{{"type":"end","id":{note.id},"at":{at}{void_field}}}\n'
    journal.needed_bytes -= len(note.line)
    if note.signal:
        journal.exited_children.append(note)
        del journal.exited_children[:-MAX_EXITED_CHILDREN]
    journal.write(note.end_line)


def record_signal(frames: Frames, at: int, pid: int, name: str, child: Note | None) -> None:
    """`pid` is as `kill` takes it, so it is negative for a process group."""
    stack = journal.stack_of(frames)
    line = f'{{"type":"signal","stack":{stack.id},"at":{at},"pid":{pid},"name":{quote(name)}}}\n'
    if child:
        child.signal = stack, line
    journal.write(line, stack)


def record_failure(frames: Frames, call: str, errno: str, path: str | None) -> None:
    journal.reopen_if_lost()
    stack = journal.stack_of(frames)
    key = call, errno, stack.id
    number, count = journal.failures.pop(key)[:2] if key in journal.failures else (journal.next_id(), 0)
    fields = f'"call":"{call}","errno":"{errno}","path":{quote(path) if path else "null"},"count":{count + 1}'
    line = f'{{"type":"failure","id":{number},"stack":{stack.id},{fields}}}\n'
    journal.failures[key] = number, count + 1, stack, line
    if len(journal.failures) > MAX_FAILURES:
        del journal.failures[next(iter(journal.failures))]
    journal.write(line, stack)


def record_exit() -> None:
    """Python closes what is left as it exits. This record tells fdtrace so, or those closes would hide a leak."""

    def job() -> None:
        journal.end_closed()
        journal.end_stale()
        # Ctrl-C may have cut the last job short. A forked child that has recorded nothing has no generation to mend.
        if journal.is_broken and journal.generation:
            journal.reopen_if_lost()
            journal.rewrite()
        journal.write('{"type":"exit"}\n')
        journal.file.remove_name()
        journal.has_exited = True

    submit(job)
