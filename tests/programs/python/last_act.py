"""Leaves its files to the interpreter's shutdown, which follows at once."""

from rounds import rounds

kept = []


def work():
    kept.extend(open(__file__) for _ in range(5))  # @kept
    open(__file__).close()  # @closed


rounds(work)
