"""Keeps the note on each open descriptor.

Files and sockets close their descriptors in C, where the hook cannot see it. So a note holds the inode, and ends once
the number is found to be closed or to have another. fdtrace uses a note only while the inode agrees.

That is not enough where C code opens the same file again under the same number. So after each job, the hook also
checks the objects that own the descriptors. A note whose file object is closed, although its inode is there, is *void*.
"""

from __future__ import annotations

from _weakref import ref
from os import fstat, getcwd

from . import journal, stacks
from .system import identity_of, raise_unless_from_system
from .text import now, quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .wrap import Call

# After each job, this many of the latest files are asked whether they have been closed.
RECENT_FILES = 8


class Owner(ref):  # type: ignore[type-arg]
    """A weak reference to the file or socket that owns a descriptor."""

    __slots__ = ("fd", "is_file")
    fd: int
    is_file: bool


class Descriptor:
    def __init__(self, note: journal.Note, identity: tuple[int, int]) -> None:
        self.note = note
        self.identity = identity
        self.owner: Owner | None = None


by_number: dict[int, Descriptor] = {}
# Each owner is added here as it is freed. A callback in Python would swallow the error of a signal handler.
freed: list[Owner] = []
recent_files: list[Owner] = []
# When the owners were last checked. One that is now found closed was closed at this time or later.
last_owner_check = 0


def opened(call: Call, fd: int, path: str | None = None, may_be_noted: bool = False) -> None:
    """`may_be_noted` says that an inner call may have made the descriptor, and then its note stands."""
    try:
        status = fstat(fd)
        path_field = f',"path":{quote(path if path.startswith("/") else f"{getcwd()}/{path}")}' if path else ""
    except OSError as error:
        return raise_unless_from_system(error)
    identity = status.st_ino, status.st_dev
    subject = f'"what":"descriptor","fd":{fd},"inode":{status.st_ino},"mode":{status.st_mode}{path_field}'
    frames = stacks.capture()
    # The job must not keep the call's result alive.
    began = call.began

    def job() -> None:
        earlier = by_number.get(fd)
        # macOS gives most sockets the inode 0.
        if may_be_noted and earlier and earlier.identity == identity and status.st_ino != 0:
            return
        end(fd, last_owner_check if earlier and earlier.owner else 0)
        by_number[fd] = Descriptor(journal.add_note(frames, began, subject), identity)

    journal.submit(job)


def closed(fd: object) -> None:
    if type(fd) is int:
        at = now()
        journal.submit(lambda: end(fd, at))


def track_owner(file_or_socket: Any, fd: int, is_file: bool) -> None:
    owner = Owner(file_or_socket, freed.append)
    owner.fd, owner.is_file = fd, is_file

    def job() -> None:
        if fd in by_number:
            by_number[fd].owner = owner
            if is_file:
                recent_files.append(owner)
                del recent_files[:-RECENT_FILES]

    journal.submit(job)


def end_closed_notes() -> None:
    global last_owner_check
    for owner in [owner for owner in recent_files if getattr(owner(), "closed", True)]:
        recent_files[:] = [other for other in recent_files if other is not owner]
        freed.append(owner)
    while freed:
        owner = freed.pop()
        descriptor = by_number.get(owner.fd)
        if descriptor and descriptor.owner is owner:
            is_still_there = identity_of(owner.fd) == descriptor.identity
            # A socket may have handed its descriptor on, and no later one gets its inode.
            if owner.is_file or not is_still_there:
                end(owner.fd, last_owner_check, is_void=is_still_there)
    last_owner_check = now()


def end(fd: int, at: int, is_void: bool = False) -> None:
    """`at` is the earliest that the close can have been. A lifetime that is too long would make a leak seem usual."""
    descriptor = by_number.pop(fd, None)
    if descriptor:
        journal.end_note(descriptor.note, max(at, descriptor.note.at), is_void)


def end_stale_notes() -> None:
    for fd in [fd for fd, descriptor in by_number.items() if identity_of(fd) != descriptor.identity]:
        end(fd, 0)


def forget_all() -> None:
    by_number.clear()
