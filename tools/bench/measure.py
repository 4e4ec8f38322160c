"""Runs one engine once, and observes it from outside."""

import contextlib
import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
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
    # Whether VRAM counts as its memory, in place of RAM.
    gpu: bool = False
    # If not, it may print anything, and its only stat is "seconds", from its start to its end.
    reports: bool = True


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
    vram_before = vram_in_use() if engine.gpu and watch_memory else 0
    started = time.monotonic()
    with start(engine.command) as child:
        roots = [psutil.Process(child.process.pid), *servers]

        def memory() -> int:
            return vram_in_use() - vram_before if engine.gpu else sum(map(tree_memory, roots))

        with memory_samples(memory if watch_memory else None) as samples:
            output = child.stdout.read(1)
            seconds = time.monotonic() - started
            output += child.stdout.read()
        # The usage includes that of a private daemon, for which the client waits.
        _, status, usage = os.wait4(child.process.pid, 0)
        whole = time.monotonic() - started
        child.process.returncode = os.waitstatus_to_exitcode(status)
        if child.process.returncode != 0:
            raise child.failure(engine.name)
    read_by_servers = sum(server.io_counters().read_bytes for server in servers) - read_before
    return Run(
        stats=json.loads(output)["stats"] if engine.reports else {"seconds": whole},
        seconds_to_output=seconds,
        bytes_read=usage.ru_inblock * SECTOR_BYTES + read_by_servers,
        peak_memory=max(samples, default=None),
    )


@contextlib.contextmanager
def memory_samples(memory: Callable[[], int] | None) -> Iterator[list[int]]:
    samples: list[int] = []
    done = threading.Event()

    def sample() -> None:
        while memory and not done.wait(0.01):
            # Processes are read in turn, so one that unmaps shared pages between two readings has
            # them counted twice. That cannot happen twice running.
            samples.append(min(memory(), memory()))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def vram_in_use() -> int:
    """On all GPUs, by all processes: a container hides which process has what."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split())) << 20


def tree_memory(root: psutil.Process) -> int:
    """Summed PSS, in which a page that daemon and client share counts once. Mapped files count."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            total += process.memory_full_info().pss
    return total
