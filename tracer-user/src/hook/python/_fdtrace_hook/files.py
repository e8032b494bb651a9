"""Wraps `open`, and the functions of `os` that make and close descriptors."""

from __future__ import annotations

import _io
import builtins
import io

from . import descriptors
from .wrap import OS_MODULES, Call, text_of, wrap

# These return one descriptor, and take no path.
SINGLE = ["dup", "dup2", "eventfd", "memfd_create", "pidfd_open", "posix_openpt", "timerfd_create"]
PAIRS = ["openpty", "pipe", "pipe2"]


def install() -> None:
    wrap("open", [io, _io, builtins], failure="open", after=after_open)
    wrap("open", OS_MODULES, failure="open", after=after_os_open)
    for name in SINGLE:
        wrap(name, OS_MODULES, failure=name, after=lambda call: descriptors.opened(call, call.result))
    for name in PAIRS:
        wrap(name, OS_MODULES, failure=name, after=after_pair)
    wrap("close", OS_MODULES, failure="close", before=lambda call: descriptors.closed(call.argument(0, "fd")))


def after_open(call: Call) -> None:
    buffered = getattr(call.result, "buffer", call.result)
    raw = getattr(buffered, "raw", buffered)
    fd = raw.fileno()
    # A file that is made from a descriptor leaves that with the call which opened it.
    if not isinstance(call.argument(0, "file"), int):
        has_opener = call.argument(7, "opener") is not None
        descriptors.opened(call, fd, None if has_opener else text_of(raw.name), may_be_noted=has_opener)
    if raw.closefd:
        descriptors.track_owner(raw, fd, is_file=True)


def after_os_open(call: Call) -> None:
    is_relative_to_descriptor = call.keywords.get("dir_fd") is not None
    descriptors.opened(call, call.result, None if is_relative_to_descriptor else text_of(call.argument(0, "path")))


def after_pair(call: Call) -> None:
    for fd in call.result:
        descriptors.opened(call, fd)
