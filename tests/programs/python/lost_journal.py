"""Has calls fail, and closes the hook's journal in between, as a daemon does."""

import contextlib
import os
import time

from rounds import rounds


def fail():
    with contextlib.suppress(OSError):
        open("missing")  # @missing


def work():
    fail()
    with contextlib.suppress(ValueError):
        os.system("no\0command")  # @refused
    # fdtrace cannot tell which of two calls within 15 ms has started a child.
    time.sleep(0.1)
    os.system("sleep 0.5")  # @system
    os.closerange(3, 100)
    fail()
    time.sleep(0.2)
    fail()


rounds(work)
