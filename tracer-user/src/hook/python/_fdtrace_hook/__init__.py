"""fdtrace's hook for CPython, written by `fdtrace hook python`.

It wraps the functions that open descriptors or start children, and writes the stack of each call to a journal that
fdtrace reads. It imports nothing that takes time to load, and leaves `socket` and `asyncio` for the program to import.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import atexit
import os

from . import children, descriptors, files, journal, sockets
from .wrap import OS_MODULES, wrap


def install() -> None:
    if journal.has_started() or not is_main_interpreter():
        return
    journal.start(descriptors.end_closed_notes, end_stale_notes)
    files.install()
    sockets.install()
    children.install()
    os.register_at_fork(after_in_child=start_afresh)
    # This is the first exit handler, so it runs last.
    atexit.register(journal.record_exit)
    wrap("_exit", OS_MODULES, before=lambda _: journal.record_exit())


def is_main_interpreter() -> bool:
    """The end of any other interpreter would look like the exit of the process."""
    try:
        _signal.set_wakeup_fd(_signal.set_wakeup_fd(-1))
    except ValueError:
        return False
    return True


def end_stale_notes() -> None:
    descriptors.end_stale_notes()
    children.end_stale_notes()


def start_afresh() -> None:
    """What a forked child has inherited counts against its parent."""
    descriptors.forget_all()
    children.forget_all()
    journal.start_afresh()
