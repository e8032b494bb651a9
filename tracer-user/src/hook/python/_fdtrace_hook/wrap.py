"""Wraps Python's built-in functions without changing what the program sees of them."""

from __future__ import annotations

import os
import posix
from errno import EAGAIN, EINTR, errorcode
from os import fspath
from sys import is_finalizing

from . import journal, stacks
from .tasks import type_name
from .text import now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# A function of `os` has its home in `posix`, where `pickle` looks for it.
OS_MODULES = [os, posix]


class Call:
    """One call of a wrapped function."""

    def __init__(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.arguments = arguments
        self.keywords = keywords
        self.began = now()
        self.result: Any = None
        # The notes that last only as long as the call.
        self.notes: list[journal.Note] = []

    def argument(self, position: int, name: str = "") -> Any:
        return self.arguments[position] if position < len(self.arguments) else self.keywords.get(name)

    def record_failure(self, name: str, error: BaseException) -> None:
        if not isinstance(error, OSError) or error.errno is None or error.errno not in errorcode:
            return
        if error.errno != EINTR and (error.errno != EAGAIN or name == "spawn"):
            frames, errno, path = stacks.capture(), errorcode[error.errno], text_of(error.filename)
            journal.submit(lambda: journal.record_failure(frames, name, errno, path))


def text_of(path: object) -> str | None:
    """Only a path of the standard library is asked for its text, because any other could run the program's code."""
    if type_name(path).startswith("pathlib"):
        path = fspath(path)  # type: ignore[call-overload]
    if type(path) is bytes:
        return path.decode("utf-8", "backslashreplace")
    return path if type(path) is str else None


class Wrapper:
    """Stands in for a built-in function. A Python function could not, since it would turn into a method in a class."""

    def __init__(
        self,
        original: Any,
        failure: str | None,
        before: Callable[[Call], object] | None,
        after: Callable[[Call], object] | None,
        after_error: Callable[[Call], object] | None,
    ) -> None:
        self.__wrapped__ = original
        self.__module__ = original.__module__
        self.__doc__ = original.__doc__
        self._listeners = failure, before, after, after_error
        self._is_finalizing = is_finalizing

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        # A destructor can run after Python has emptied the hook's modules.
        if self._is_finalizing():
            return self.__wrapped__(*arguments, **keywords)
        failure, before, after, after_error = self._listeners
        call = Call(arguments, keywords)
        if before:
            listen(before, call)
        try:
            call.result = self.__wrapped__(*arguments, **keywords)
        except BaseException as error:
            if failure:
                listen(call.record_failure, failure, error)
            if after_error:
                listen(after_error, call)
            remove_own_frame(error)
            raise
        if after:
            listen(after, call)
        return call.result

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    # `shutil` and others ask whether a function is in a set such as `os.supports_dir_fd`.
    def __eq__(self, other: object) -> bool:
        return True if other is self or other is self.__wrapped__ else NotImplemented

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> Any:
        return self.__wrapped__.__name__

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self.__wrapped__)


def remove_own_frame(error: BaseException) -> None:
    """Takes the wrapper that has caught `error` out of its traceback. A frozen dataclass would refuse an assignment."""
    BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)


def listen(listener: Callable[..., object], *arguments: object) -> None:
    """Runs the hook's own work, and ignores running out of stack or memory.

    Any other error comes from a signal handler of the program, and must reach it.
    """
    try:
        listener(*arguments)
    except (RecursionError, MemoryError):
        pass


def wrap(
    name: str,
    modules: list[Any],
    *,
    failure: str | None = None,
    before: Callable[[Call], object] | None = None,
    after: Callable[[Call], object] | None = None,
    after_error: Callable[[Call], object] | None = None,
) -> None:
    """Wraps the function `name`, if this system has it. Its errors are recorded as those of the call `failure`."""
    if hasattr(modules[0], name):
        wrapper = Wrapper(getattr(modules[0], name), failure, before, after, after_error)
        for module in modules:
            setattr(module, name, wrapper)
