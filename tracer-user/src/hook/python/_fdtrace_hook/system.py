"""Asks the system about descriptors and processes, without swallowing an error that belongs to the program."""

from __future__ import annotations

# The functions are taken before the hook wraps them, or the program mocks them.
from os import fstat, kill


def identity_of(fd: int) -> tuple[int, int] | None:
    """The inode and the device behind a descriptor, or None if it is not open."""
    try:
        status = fstat(fd)
    except OSError as error:
        raise_unless_from_system(error)
        return None
    return status.st_ino, status.st_dev


def raise_unless_from_system(error: OSError) -> None:
    """A signal handler can raise `TimeoutError` anywhere, and that must reach the program."""
    try:
        if error.errno is None:
            raise error
    finally:
        # The traceback holds this frame. A cycle through it would keep an interrupted call's file open until the
        # next collection, and an error that a signal handler raises in that file's finalizer would be lost.
        del error


def exists(pid: int) -> bool:
    try:
        # Signal 0 only tests whether the process exists.
        kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
