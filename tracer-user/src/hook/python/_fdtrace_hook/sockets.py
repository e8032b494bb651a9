"""Wraps the constructor of `socket.socket`, through which connections, accepted sockets and pairs all pass.

The class is wrapped when the program first imports its module, since importing that earlier would slow every start.
"""

from __future__ import annotations

import sys

from . import descriptors
from .wrap import Call, listen, remove_own_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any


def install() -> None:
    if "socket" in sys.modules:
        wrap_module(sys.modules["socket"])
    else:
        sys.meta_path.insert(0, Finder())


class Finder:
    """Leaves finding `socket` to the other finders, and only adds a step to its loading.

    It stays in `sys.meta_path`, because taking it out could make another thread's import skip a finder.
    """

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "socket":
            return None
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        loader: Any = spec and spec.loader
        # A loader that is a class, as that of frozen modules is, serves other modules too.
        if (
            loader
            and not isinstance(loader, type)
            and "exec_module" not in getattr(loader, "__dict__", ["exec_module"])
        ):

            def exec_module(module: Any) -> None:
                del loader.exec_module
                loader.exec_module(module)
                wrap_module(module)

            loader.exec_module = exec_module
        return spec


def wrap_module(module: Any) -> None:
    # The program may have a `socket.py` of its own.
    if not hasattr(module, "SocketIO"):
        return
    original = module.socket.__init__
    is_finalizing = sys.is_finalizing

    def __init__(self: Any, family: int = -1, type: int = -1, proto: int = -1, fileno: int | None = None) -> None:
        if is_finalizing():
            original(self, family, type, proto, fileno)
            return
        call = Call((family, type, proto, fileno), {})
        try:
            original(self, family, type, proto, fileno)
        except BaseException as error:
            listen(call.record_failure, "socket", error)
            remove_own_frame(error)
            raise
        listen(after_init, call, self, module._socket.socket.fileno(self))

    __init__.__qualname__ = original.__qualname__
    __init__.__annotations__ = {}
    __init__.__module__ = original.__module__
    __init__.__wrapped__ = original  # type: ignore[attr-defined]
    module.socket.__init__ = __init__


def after_init(call: Call, socket: object, fd: int) -> None:
    # `ssl` makes a new socket for a descriptor that has been noted, and `accept` for one that has not.
    descriptors.opened(call, fd, may_be_noted=call.argument(3, "fileno") is not None)
    descriptors.track_owner(socket, fd, is_file=False)
