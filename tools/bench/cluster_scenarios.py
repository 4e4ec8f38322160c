"""Warming over slow links, and caches that are too small. SCENARIOS, at the end, lists the work."""

import contextlib
import logging
import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import engines, network, shapes, soak
from .contest import median_ratio
from .engines import PROBE, Daemon, Work
from .locations import BIN
from .measure import Engine, measure
from .network import Host, tool
from .process import BenchError, Command, run_to_end, start
from .scenarios import SHORT_PROMPT, Bench, Scenario, by_name
from .table import GIB, MIB, Result, Row, Target, at_least, at_most

PORT = 7450
GIGABIT = 10**9
# A daemon admits no client that it cannot give a window.
LEAST_RAM = 96 * MIB


def together(name: str, commands: Sequence[Command], server: int | None = None) -> Engine:
    """Runs them all at once, and fails if one does."""
    script = "".join(f'{shlex.join(map(str, words))} & all="$all $!"\n' for words in commands)
    script += "for one in $all; do wait $one || failed=1; done; exit $failed"
    return Engine(name, ["/bin/sh", "-c", script], server, reports=False)


@dataclass(frozen=True)
class Delivery:
    seconds: float
    sent_by_origin: int


class Cluster:
    """An origin that has the model, and nodes that start each run with nothing."""

    def __init__(self, bench: Bench, hosts: Sequence[Host]) -> None:
        self._bench = bench
        self._origin, *self._nodes = hosts

    def warm(self) -> Delivery:
        model, upstream = self._bench.model, f"{self._origin.address}:{PORT}"
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(model.scratch())

            def serve(host: Host, *flags: object) -> Daemon:
                command = host.command(BIN / "shardd", "--insecure", "--ram", GIB // 2, *flags)
                state = folder / host.address
                return stack.enter_context(engines.daemon(command, state, f"{host.address}:{PORT}"))

            serve(self._origin, "--store", model.store())
            commands = []
            for node in self._nodes:
                peers = [f"--peer={each.address}:{PORT}" for each in self._nodes if each != node]
                disk = 2 * model.shape.bytes + GIB
                daemon = serve(node, "--upstream", upstream, "--disk", disk, *peers)
                warm = [BIN / "shardctl", "warm", model.shape.name, "--tier", "disk"]
                commands.append([*warm, "--daemon", daemon.socket])
            return self._time(together("shardd", commands))

    def rsync(self) -> Delivery:
        with self._bench.model.scratch() as folder, self._rsync_server(folder) as source:
            copy = [tool("rsync"), "--recursive", "--whole-file", source]
            commands = [node.command(*copy, folder / node.address) for node in self._nodes]
            return self._time(together("rsync", commands))

    @contextlib.contextmanager
    def _rsync_server(self, folder: Path) -> Iterator[str]:
        config, source = folder / "rsyncd.conf", f"rsync://{self._origin.address}/model/"
        config.write_text(f"[model]\npath = {self._bench.model.checkpoint()}\nuid = 0\n")
        flags = ["--daemon", "--no-detach", f"--config={config}", "--log-file=/dev/null"]
        with start(self._origin.command(tool("rsync"), *flags)) as server:
            while True:
                if server.process.poll() is not None:
                    raise server.failure("rsync")
                with contextlib.suppress(BenchError):
                    run_to_end(self._origin.command(tool("rsync"), source))
                    break
                time.sleep(0.05)
            yield source

    def _time(self, engine: Engine) -> Delivery:
        before = self._origin.bytes_sent()
        with self._bench.cold():
            seconds = measure(engine).stats["seconds"]
        logging.info("%s: %.4g s", engine.name, seconds)
        return Delivery(seconds, self._origin.bytes_sent() - before)


def deliver(bench: Bench, nodes: int, rate: int) -> tuple[list[Delivery], list[Delivery]]:
    """shardd's and rsync's runs, taken in turn. Only the origin's link is limited."""
    with network.hosts(1 + nodes) as hosts:
        hosts[0].limit_sending(rate)
        cluster = Cluster(bench, hosts)
        rounds = [(cluster.warm(), cluster.rsync()) for _ in range(bench.rounds)]
    return [ours for ours, _ in rounds], [theirs for _, theirs in rounds]


def seconds_of(deliveries: Sequence[Delivery]) -> list[float]:
    return [delivery.seconds for delivery in deliveries]


def four_nodes(bench: Bench) -> Result:
    ours, theirs = deliver(bench, nodes=4, rate=GIGABIT)
    sent = max(delivery.sent_by_origin for delivery in ours) / bench.model.shape.bytes
    lead = median_ratio(seconds_of(theirs), seconds_of(ours))
    target = at_most(1.1, "the model from the origin")
    rows = [
        Row("shardd", seconds_of(ours), ratio=sent, target=target),
        Row("four `rsync` runs", seconds_of(theirs), ratio=lead, target=at_least(3)),
    ]
    return Result("four nodes warm the Qwen2.5-0.5B shape from an origin on 1 Gbit/s", rows)


def one_node(bench: Bench) -> Result:
    ours, theirs = map(seconds_of, deliver(bench, nodes=1, rate=GIGABIT))
    on_the_wire = [8 * bench.model.shape.bytes / GIGABIT] * bench.rounds
    target = Target("at least 1.35x the link's rate", least=1.35)
    rows = [
        Row("shardd", ours, ratio=median_ratio(on_the_wire, ours), target=target),
        Row("`rsync`", theirs),
    ]
    return Result("one node warms the Qwen2.5-0.5B shape, in bf16, over 1 Gbit/s", rows)


def hit_rate(bench: Bench, tier: str, *flags: object) -> Row:
    """Of the reads that reach a tier, in five passes after two that fill it."""
    model = bench.model
    command = [BIN / "shardd", "--store", model.store(), *flags]
    with model.scratch() as state, engines.daemon(command, state) as daemon:

        def totals_after(passes: int) -> tuple[int, int]:
            timed = passes * model.shape.bytes * 4 // 5  # The probe adds a quarter, untimed.
            run_to_end([PROBE, "tiles", daemon.socket, model.shape.name, "--bytes", timed])
            status = daemon.status()
            return status[f"bytes_from_{tier.lower()}"], status["bytes_from_origin"]

        before = totals_after(2)
        hits, misses = (now - then for now, then in zip(totals_after(5), before, strict=True))
    target = Target("at least 0.45 of reads hit", least=0.45)
    return Row(f"shardd, {tier} tier", [], ratio=hits / max(hits + misses, 1), target=target)


def half_a_cache(bench: Bench) -> Result:
    half = max(bench.model.shape.bytes // 2, LEAST_RAM)
    rows = [
        hit_rate(bench, "RAM", "--ram", half),
        hit_rate(bench, "disk", "--ram", LEAST_RAM, "--disk", half),
    ]
    return Result("repeated passes over the Qwen2.5-0.5B shape, with a cache of half of it", rows)


def four_clients(bench: Bench) -> Result:
    work, size = Work(bench.model, SHORT_PROMPT, decode_passes=32), bench.model.shape.bytes
    with engines.running_daemon(bench.model) as daemon, bench.cold():
        client = engines.shardd(work, "--threads", "1", daemon=daemon).command
        run = measure(together("shardd", [client] * 4, daemon.pid), watch_memory=True)
        read = daemon.status()["bytes_from_origin"]
    once = at_most(1.01, "the model")
    one_copy = Target("under two copies, with the clients' own memory", most=2)
    memory = run.peak_memory or 0
    rows = [
        Row("read from the store", [], run.bytes_read, ratio=read / size, target=once),
        Row("daemon and clients", [], peak_memory=memory, ratio=memory / size, target=one_copy),
    ]
    return Result("four clients on one node generate with the Qwen2.5-0.5B shape", rows)


SCENARIOS = by_name(
    Scenario("four-nodes", four_nodes, shapes.QWEN25_05B, copies=7),
    Scenario("one-node", one_node, shapes.QWEN25_05B, copies=4),
    Scenario("half-cache", half_a_cache, shapes.QWEN25_05B, copies=4),
    Scenario("four-clients", four_clients, shapes.QWEN25_05B, copies=3),
    Scenario("soak", soak.run, shapes.QWEN25_05B, copies=4),
)
