"""Many clients check random tiles against the checkpoint's hashes, and are killed at random."""

import contextlib
import hashlib
import logging
import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from . import engines, random_checkpoint
from .engines import PROBE, Daemon
from .locations import BIN
from .process import Child, Command, start
from .scenarios import Bench
from .table import MIB, Result, Row, at_most, check, format_size

CLIENTS = 64
TILE_BYTES = MIB
SECONDS_BETWEEN_KILLS = 0.25
# The clients' windows fit and the model does not, so buffers are reused all the time.
RAM = 512 * MIB


def tile_hashes(checkpoint: Path) -> Iterator[str]:
    for name, size, file in random_checkpoint.each_tensor(checkpoint):
        for offset in range(0, size, TILE_BYTES):
            tile = file.read(min(TILE_BYTES, size - offset))
            yield f"{name} {offset} {len(tile)} {hashlib.sha256(tile).hexdigest()}\n"


class Crowd(contextlib.ExitStack):
    """Half of the clients use shared memory, and half gRPC. Leaving the block kills them all."""

    def __init__(self, daemon: Daemon, arguments: Command) -> None:
        super().__init__()
        self._addresses = [daemon.socket, f"127.0.0.1:{daemon.port}"]
        self._arguments = arguments
        self._places = [self.enter_context(contextlib.ExitStack()) for _ in range(CLIENTS)]
        self._clients: dict[int, Child] = {}
        self.started = 0
        self.failures = 0

    def replace(self, place: int) -> None:
        self.kill(place)
        self.started += 1
        words = [PROBE, "check", self._addresses[place % 2], *self._arguments]
        client = start([*words, "--seed", self.started])
        self._clients[place] = self._places[place].enter_context(client)

    def kill(self, place: int) -> None:
        client = self._clients.pop(place, None)
        if client and client.process.poll():
            logging.error("%s", client.failure("a client"))
            self.failures += 1
        self._places[place].close()


def lets_go(daemon: Daemon) -> bool:
    """It takes a moment to notice that a client has died."""
    for _ in range(100):
        status = daemon.status()
        if not any(status[key] for key in ("clients", "leases", "ram_leased", "ram_reserved")):
            return True
        time.sleep(0.1)
    return False


def run(bench: Bench) -> Result:
    model, seconds, chance = bench.model, bench.soak_seconds, random.Random(0)
    flags = ["--store", model.store(), "--ram", RAM, "--disk", max(RAM, model.shape.bytes // 2)]
    with model.scratch() as folder, engines.daemon([BIN / "shardd", *flags], folder) as daemon:
        hashes = folder / "hashes"
        hashes.write_text("".join(tile_hashes(model.checkpoint())))
        memory = []
        with Crowd(daemon, [model.shape.name, hashes, "--for", f"{2 * seconds}s"]) as crowd:
            for place in range(CLIENTS):
                crowd.replace(place)
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                time.sleep(SECONDS_BETWEEN_KILLS)
                crowd.replace(chance.randrange(CLIENTS))
                memory.append(psutil.Process(daemon.pid).memory_info().rss)
            for place in range(CLIENTS):
                crowd.kill(place)
        released, served = lets_go(daemon), daemon.status()["bytes_served"]
    quarter = max(len(memory) // 4, 1)
    growth = statistics.median(memory[-quarter:]) / statistics.median(memory[quarter:][:quarter])
    flat = at_most(1.05, "its memory in the second quarter")
    rows = [
        check(f"{format_size(served)} served", "no wrong byte", served > 0 and not crowd.failures),
        check(f"{crowd.started} clients killed", "no leaked lease", released),
        Row("the daemon in the last quarter", [], None, max(memory), growth, flat),
    ]
    return Result(f"{CLIENTS} clients read at random for {seconds} s, Qwen2.5-0.5B shape", rows)
