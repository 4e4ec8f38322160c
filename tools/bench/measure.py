"""Runs one engine once, and observes it from outside."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

from .process import Command, start

SECTOR_BYTES = 512


@dataclass(frozen=True)
class Engine:
    """A command that prints one line of JSON with "stats", as `infer-client generate` does."""

    name: str
    command: Command
    # The pid of a running server that works for it. Its reads and its memory count too.
    server: int | None = None


@dataclass(frozen=True)
class Run:
    stats: dict[str, float]
    seconds_to_output: float
    # From the device, loading included.
    bytes_read: int
    peak_memory: int | None


def measure(engine: Engine, watch_memory: bool = False) -> Run:
    """Watching memory walks the engine's page tables, which slows it: do not time such a run."""
    servers = [psutil.Process(engine.server)] if engine.server else []
    read_before = sum(server.io_counters().read_bytes for server in servers)
    started = time.monotonic()
    with start(engine.command) as child:
        watched = [psutil.Process(child.process.pid), *servers] if watch_memory else []
        with memory_samples(watched) as samples:
            output = child.stdout.read(1)
            seconds = time.monotonic() - started
            output += child.stdout.read()
        # The usage includes that of a private daemon, for which the client waits.
        _, status, usage = os.wait4(child.process.pid, 0)
        child.process.returncode = os.waitstatus_to_exitcode(status)
        if child.process.returncode != 0:
            raise child.failure(engine.name)
    read_by_servers = sum(server.io_counters().read_bytes for server in servers) - read_before
    return Run(
        stats=json.loads(output)["stats"],
        seconds_to_output=seconds,
        bytes_read=usage.ru_inblock * SECTOR_BYTES + read_by_servers,
        peak_memory=max(samples, default=None),
    )


@contextlib.contextmanager
def memory_samples(roots: list[psutil.Process]) -> Iterator[list[int]]:
    samples: list[int] = []
    done = threading.Event()

    def sample() -> None:
        while roots and not done.wait(0.01):
            samples.append(sum(map(tree_memory, roots)))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def tree_memory(root: psutil.Process) -> int:
    """Summed PSS, in which a page that daemon and client share counts once. Mapped files count."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            total += process.memory_full_info().pss
    return total
