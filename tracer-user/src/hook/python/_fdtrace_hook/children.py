"""Wraps the functions that start, signal and reap children. `subprocess` and `multiprocessing` are built on them."""

from __future__ import annotations

import _posixsubprocess
import _signal  # type: ignore[import-not-found]
import os

from . import descriptors, journal, stacks
from .system import exists
from .text import now, quote
from .wrap import OS_MODULES, Call, text_of, wrap

MAX_COMMAND_LENGTH = 256
# Of two names for one signal, the first in the alphabet is the usual one, except for `SIGCLD`.
SIGNAL_NAMES = {
    number: name
    for name, number in sorted(vars(_signal).items(), reverse=True)
    if name.startswith("SIG") and "_" not in name and name != "SIGCLD"
}

by_pid: dict[int, journal.Note] = {}


def install() -> None:
    wrap("fork_exec", [_posixsubprocess], failure="spawn", after=lambda call: started(call, call.argument(0)))
    for name in ["posix_spawn", "posix_spawnp"]:
        wrap(name, OS_MODULES, failure="spawn", after=lambda call: started(call, call.argument(1, "argv")))
    wrap("fork", OS_MODULES, failure="spawn", after=lambda call: started(call, []))
    wrap("forkpty", OS_MODULES, failure="spawn", after=after_forkpty)
    wrap("system", OS_MODULES, before=before_system, after=after_system, after_error=after_system)
    for name in ["wait", "wait3", "wait4", "waitpid"]:
        wrap(name, OS_MODULES, after=after_wait)
    wrap("kill", OS_MODULES, before=lambda call: signalled(call, 1))
    wrap("killpg", OS_MODULES, before=lambda call: signalled(call, -1))


def subject_of(pid: int | None, words: object) -> str:
    texts = [text_of(word) or "" for word in words] if isinstance(words, (list, tuple)) else []
    return f'"what":"child","pid":{pid or "null"},"command":{quote(" ".join(texts)[:MAX_COMMAND_LENGTH])}'


def started(call: Call, words: object) -> None:
    pid = call.result[0] if isinstance(call.result, tuple) else call.result
    # A fork returns in the child too.
    if pid == 0:
        return
    frames, began, subject = stacks.capture(), call.began, subject_of(pid, words)

    def job() -> None:
        end(pid, now())
        by_pid[pid] = journal.add_note(frames, began, subject)

    journal.submit(job)


def after_forkpty(call: Call) -> None:
    started(call, [])
    if call.result[0] != 0:
        descriptors.opened(call, call.result[1])


def before_system(call: Call) -> None:
    frames, subject = stacks.capture(), subject_of(None, [call.argument(0, "command")])
    journal.submit(lambda: call.notes.append(journal.add_note(frames, call.began, subject)))


def after_system(call: Call) -> None:
    def job() -> None:
        for note in call.notes:
            journal.end_note(note, now())

    journal.submit(job)


def after_wait(call: Call) -> None:
    pid, status = call.result[:2]
    if pid and not os.WIFSTOPPED(status) and not os.WIFCONTINUED(status):
        at = now()
        journal.submit(lambda: end(pid, at))


def signalled(call: Call, sign: int) -> None:
    """This runs before the signal is sent, so that fdtrace never sees its effect first."""
    pid, number = call.argument(0), call.argument(1)
    # Signal 0 has no name, and only tests whether the process exists.
    if isinstance(pid, int) and abs(pid) < 1 << 31 and isinstance(number, int) and number in SIGNAL_NAMES:
        frames, receiver, name = stacks.capture(), sign * int(pid), SIGNAL_NAMES[number]
        journal.submit(lambda: journal.record_signal(frames, call.began, receiver, name, by_pid.get(abs(receiver))))


def end(pid: int, at: int) -> None:
    if pid in by_pid:
        journal.end_note(by_pid.pop(pid), at)


def end_stale_notes() -> None:
    """A program that ignores `SIGCHLD`, or waits in C, reaps its children unseen."""
    for pid in [pid for pid in by_pid if not exists(pid)]:
        end(pid, now())


def forget_all() -> None:
    by_pid.clear()
