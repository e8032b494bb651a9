"""Prints all that the hook could change for a program. The output has to be the same with it and without it."""

import asyncio
import dataclasses
import gc
import inspect
import io
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import traceback
import warnings
import weakref
from sys import meta_path
from unittest import mock


class Holder:
    opener = open
    closer = os.close


class FreedLast:
    def __del__(self, close=os.close, dup=os.dup, write=os.write):
        close(dup(1))
        write(1, b"cleaned up\n")


@dataclasses.dataclass(frozen=True)
class FrozenError(OSError):
    pass


def refuse(*_):
    raise FrozenError


async def open_beside_mocks():
    asyncio.current_task().add_done_callback(mock.Mock())
    with mock.patch("os.fspath"), mock.patch("sys._getframe"), mock.patch("asyncio.current_task", mock.Mock()):
        open(__file__).close()


print(sys.path[1:], [sys.meta_path is meta_path], getattr(sys, "customised", None))
print(open, os.open, open is io.open, open.__name__, os.pipe.__doc__, inspect.isbuiltin(os.dup))
print(inspect.signature(open), inspect.signature(socket.socket))
print([pickle.loads(pickle.dumps(function)) is function for function in [open, os.close, os.kill]])
print(os.open in os.supports_dir_fd, shutil.rmtree.avoids_symlink_attacks)
print(open == mock.ANY, inspect.getfullargspec(socket.socket.__init__), asyncio.run(open_beside_mocks()))
Holder().closer(os.dup(Holder().opener(0, closefd=False).fileno()))

try:
    open(__file__, opener=refuse)
except FrozenError as error:
    print(repr(error))

for fail in [lambda: open("missing"), lambda: os.close(999), lambda: socket.socket(-5), lambda: os.open()]:
    try:
        fail()
    except (OSError, TypeError) as error:
        files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        # Before Python 3.11, a `raise` puts the hook's frame back.
        print(repr(error), files if sys.version_info >= (3, 11) else "")

# An object that nobody has closed is still freed at once, with its warning.
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    print([weakref.ref(make())() for make in [lambda: open(__file__), socket.socket]])
    print([warning.category.__name__ for warning in caught])

# The error of a signal handler reaches the program, even if it is raised within the hook.
signal.signal(signal.SIGALRM, lambda *_: exec("raise TimeoutError"))
gc.collect()
gc.disable()
for _ in range(1000):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.0005)
        while True:
            os.close(os.open(__file__, os.O_RDONLY))
            open(__file__, "rb", buffering=0).close()
    except TimeoutError:
        pass
# No cycle keeps those errors, and with them the files whose opens they have interrupted.
print(sum(type(thing) is TimeoutError for thing in gc.get_objects()))
gc.enable()

# A daemon closes every descriptor, the journal's too, and its own files get those numbers.
os.closerange(3, 1000)
with open("own", "w+") as own:
    print(subprocess.run(["sh", "-c", "exit 3"]).returncode, os.system("exit 1"), repr(own.read()))
sys.stdout.flush()
freed_last = FreedLast()
sys.excepthook = lambda *_: None
sys.exit(7)
