"""The file through which the journal reaches fdtrace. Each process has one.

The file is opened ahead of need, so writing still works when the process has no descriptor left. fdtrace finds it in
the process's descriptor table, and reads it from outside.

A program may close every descriptor, as a daemon does, and the number may then be given to something else. The hook
must never write there, so it checks the inode before each write.
"""

from __future__ import annotations

import os
import sys

# The functions are taken before the hook wraps them, or the program mocks them.
from os import close, dup, ftruncate, getpid, listdir, mkdir, pwrite, unlink, urandom
from os import open as open_descriptor

from .system import exists, identity_of, raise_unless_from_system

PREFIX = "fdtrace-journal-"
FIRST_PRIVATE_FD = 3
LAUNCH_DIRECTORY = os.environ.get("FDTRACE_JOURNALS")
TEMPORARY_DIRECTORY = os.environ.get("TMPDIR") or "/tmp"
HOOK_DIRECTORY = os.path.dirname(os.path.dirname(__file__))
# fdtrace can read an unlinked file through `/proc`, and such a file disappears however the process ends.
NEEDS_NAME = sys.platform != "linux"


class JournalFile:
    def __init__(self) -> None:
        """Raises `OSError` if the file cannot be created anywhere."""
        self.pid = getpid()
        self.size = 0
        # The file's path, for as long as it has one that the hook has to remove.
        self.path: str | None = None
        self.fd = above_standard_streams(self.create())
        self.identity = identity_of(self.fd)

    def create(self) -> int:
        name = f"{PREFIX}{self.pid}-0-{urandom(6).hex()}"
        # An fdtrace that has launched this process names a directory, so that it gets the file of a brief process too.
        for directory in [*filter(None, [LAUNCH_DIRECTORY]), *usual_directories()]:
            try:
                fd = open_descriptor(f"{directory}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            except OSError as error:
                raise_unless_from_system(error)
                continue
            self.path = None if directory == LAUNCH_DIRECTORY else f"{directory}/{name}"
            if not NEEDS_NAME:
                self.remove_name()
            return fd
        raise OSError(0, "no directory can hold the journal")

    def is_open(self) -> bool:
        return identity_of(self.fd) == self.identity

    def append(self, text: str) -> bool:
        """Returns False if the text could not be written whole."""
        try:
            written = pwrite(self.fd, text.encode(), self.size) if self.is_open() else 0
        except OSError as error:
            raise_unless_from_system(error)
            return False
        self.size += written
        return written == len(text)

    def replace(self, text: str) -> bool:
        try:
            if self.is_open():
                ftruncate(self.fd, 0)
        except OSError as error:
            raise_unless_from_system(error)
        self.size = 0
        return self.append(text)

    def remove_name(self) -> None:
        if self.path and self.pid == getpid():
            try:
                unlink(self.path)
            except OSError as error:
                raise_unless_from_system(error)
        self.path = None

    def close(self) -> None:
        self.remove_name()
        if self.is_open():
            close(self.fd)


def above_standard_streams(fd: int) -> int:
    """A program that starts without standard input must not find the journal in its place."""
    if fd >= FIRST_PRIVATE_FD:
        return fd
    try:
        return above_standard_streams(dup(fd))
    finally:
        close(fd)


def usual_directories() -> list[str]:
    if not NEEDS_NAME:
        return [TEMPORARY_DIRECTORY, "/dev/shm", "/tmp"]
    # The hook's own directory comes first, because macOS clears idle files out of the temporary directory.
    directories = [f"{parent}/fdtrace-{os.geteuid()}" for parent in [HOOK_DIRECTORY, TEMPORARY_DIRECTORY]]
    for directory in directories:
        try:
            mkdir(directory, 0o700)
        except OSError:
            remove_stale_journals(directory)
    return directories


def remove_stale_journals(directory: str) -> None:
    """A process that is killed cannot remove its own journal."""
    try:
        for name in listdir(directory):
            pid = name.removeprefix(PREFIX).partition("-")[0]
            if name.startswith(PREFIX) and pid.isdigit() and not exists(int(pid)):
                unlink(f"{directory}/{name}")
    except OSError:
        pass
