"""Makes RAM scarce without root, by holding the rest of it in a process of its own."""

import contextlib
import ctypes
import mmap
import sys
from pathlib import Path
from typing import Self

import psutil

from .process import BenchError, Child, own_module, start
from .table import MIB, format_size

STEP = 32 * MIB


class MemoryHog:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self._stack = contextlib.ExitStack()
        self._child: Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def leave_free(self, size: int) -> None:
        """Takes or gives back RAM until `size` is available, counting the page cache as free."""
        if not self.enabled:
            return
        self._child = self._child or self._stack.enter_context(start(own_module("memory_hog")))
        self._child.stdin.write(b"%d\n" % size)
        answer = self._child.stdout.readline()
        if not answer:
            self._child.process.wait()
        self.check_alive()
        if int(answer) < size - 4 * STEP:
            raise BenchError(f"{format_size(size)} of RAM must be free")

    def check_alive(self) -> None:
        """A run during which the kernel killed the hog had more RAM than it should."""
        if self._child and self._child.process.poll() is not None:
            failure = self._child.failure("the memory hog")
            self.release()
            raise failure

    def release(self) -> None:
        self._stack.close()
        self._child = None


def available() -> int:
    return int(psutil.virtual_memory().available)


def hold() -> None:
    """Reads sizes to leave free, and answers each with what is free. Ends with its input."""
    # If RAM runs out, the kernel kills this process and no one else's.
    Path("/proc/self/oom_score_adj").write_text("1000")
    mcl_future = 2
    if psutil.swap_memory().total and ctypes.CDLL(None).mlockall(mcl_future) != 0:
        sys.exit("held RAM would be swapped out: turn swap off, or raise `ulimit -l`")
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE
    held: list[mmap.mmap] = []
    for size in map(int, sys.stdin):
        while held and available() < size:
            held.pop().close()
        while available() > size + STEP // 2:
            held.append(mmap.mmap(-1, STEP, flags))
        print(available(), flush=True)


if __name__ == "__main__":
    hold()
