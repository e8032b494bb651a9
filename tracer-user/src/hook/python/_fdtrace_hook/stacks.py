"""Captures the Python stack of a call. Equal stacks share one id, so the journal describes each only once."""

from __future__ import annotations

import sys
from sys import _getframe

from . import tasks
from .text import quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    # The file, the line, the function and its first line. Keeping code objects instead would keep them alive.
    Frames = tuple[tuple[str, int, str, int], ...]

MAX_FRAMES = 200
OWN_FILES = __file__.rpartition("/")[0] + "/"
FUNCTION_NAME = "co_qualname" if sys.version_info >= (3, 11) else "co_name"


class Stack:
    def __init__(self, number: int, frames: Frames) -> None:
        self.id = number
        records = ",".join(
            f'{{"file":{quote(file)},"line":{line},"function":{quote(function)},"start":[{start},0]}}'
            for file, line, function, start in frames
        )
        complete = "true" if len(frames) < MAX_FRAMES else "false"
        # The record that defines the stack in the journal.
        self.line = f'{{"type":"stack","id":{number},"complete":{complete},"frames":[{records}]}}\n'
        # The latest generation of the journal that has that record.
        self.generation = 0
        # How many of the stack's notes have ended, by their lifetime in milliseconds.
        self.lifetimes: dict[int, int] = {}


def capture() -> Frames:
    """Returns the frames that lead to the present call, innermost first."""
    frames: list[FrameType] = []
    frame: FrameType | None = _getframe(1)
    while frame is not None and len(frames) < MAX_FRAMES:
        if not frame.f_code.co_filename.startswith(OWN_FILES):
            frames.append(frame)
        frame = frame.f_back
    return tuple([describe_frame(frame) for frame in tasks.callers(frames)[:MAX_FRAMES]])


def describe_frame(frame: FrameType) -> tuple[str, int, str, int]:
    code = frame.f_code
    return code.co_filename, max(frame.f_lineno or 0, 0), getattr(code, FUNCTION_NAME), max(code.co_firstlineno, 0)
