"""The commands that run each engine. A peer comes with every setting that could be its fastest."""

import contextlib
import json
import os
import random
import re
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from . import peers
from .locations import BIN
from .measure import Engine, Run
from .process import Command, own_module, run_to_end, start
from .table import GIB, MIB, format_size
from .workspace import Model

FLOAT_TYPES = ("bfloat16", "float32")
PROBE = BIN / "grpc-probe"


def listed(ids: list[int]) -> str:
    return ",".join(map(str, ids))


def torch_device(device: str) -> str:
    return "cpu" if device == "emulated" else device


@dataclass(frozen=True)
class Work:
    """A prompt, then decode passes of one token each.

    Every engine is fed the same random tokens. Left to itself, a random model repeats a few, which
    would flatter any cache.
    """

    model: Model
    prompt_tokens: int
    decode_passes: int = 0
    device: str = "cpu"  # As infer-client names it.

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def ids(self) -> tuple[list[int], list[int]]:
        vocabulary = range(self.model.shape.vocabulary)
        draw = random.Random(0)
        prompt = draw.choices(vocabulary, k=self.prompt_tokens)
        feed = draw.choices(vocabulary, k=1 + self.decode_passes)  # Prefill gives the first.
        return prompt, feed

    def flags(self) -> list[str]:
        prompt, feed = self.ids()
        return ["--tokens", listed(prompt), "--feed", listed(feed)]

    def seconds_per_token(self, run: Run) -> float:
        return run.stats["decode_seconds"] / self.decode_passes


@dataclass(frozen=True)
class Daemon:
    pid: int
    socket: str
    port: int

    def status(self) -> dict[str, Any]:
        command = [BIN / "shardctl", "status", "--daemon", self.socket, "--json"]
        return dict(json.loads(run_to_end(command)))


@contextlib.contextmanager
def daemon(command: Command, state: Path, listen: str = "127.0.0.1:0") -> Iterator[Daemon]:
    # A socket's path has room for about 100 bytes, which the state folder's can exceed.
    with tempfile.TemporaryDirectory() as short:
        places = ["--state-dir", state, "--socket", f"{short}/socket", "--listen", listen]
        with start([*command, *places]) as child:
            while not (ready := re.search(r"at (unix:.+) and on port (\d+)", child.read_log())):
                if child.process.poll() is not None:
                    raise child.failure("shardd")
                time.sleep(0.01)
            yield Daemon(child.process.pid, ready[1], int(ready[2]))


@contextlib.contextmanager
def running_daemon(model: Model) -> Iterator[Daemon]:
    """A node's daemon, with room for all of the model."""
    command = [BIN / "shardd", "--store", model.store(), "--ram", 2 * model.shape.bytes + GIB]
    with model.scratch() as state, daemon(command, state) as running:
        yield running


def shardd(work: Work, *flags: str, name: str = "shardd", daemon: Daemon | None = None) -> Engine:
    source: Command
    if daemon:
        source = [work.model.shape.name, "--daemon", daemon.socket]
    elif work.device == "cpu":
        source = [work.model.shape.name, "--store", work.model.store()]
    else:  # A GPU's weights come from the host's RAM, so an import would only cost time.
        source = [work.model.checkpoint()]
    options = ["--device", work.device, "--draft", "none", "--ignore-eos", "--json", *flags]
    command = [BIN / "infer-client", "generate", *source, *work.flags(), *options]
    return Engine(name, command, daemon.pid if daemon else None, work.on_gpu)


def least_memory(work: Work) -> int:
    plan = [BIN / "infer-client", "plan", work.model.checkpoint(), "--device", work.device]
    return int(json.loads(run_to_end([*plan, "--json"]))["least_memory"])


def peer(name: str, module: str, path: object, work: Work, *flags: object) -> Engine:
    options = [*work.flags(), "--device", torch_device(work.device), *flags]
    return Engine(name, peers.command(module, path, *options), gpu=work.on_gpu)


def llama_cpp(work: Work) -> list[Engine]:
    logical = len(os.sched_getaffinity(0))
    physical = min(logical, psutil.cpu_count(logical=False) or logical)
    return [
        peer(
            f"llama.cpp (threads: {threads}, flash attention: {flash})",
            "run_llama_cpp",
            work.model.gguf(),
            work,
            f"--threads={threads}",
            f"--flash-attention={flash}",
        )
        for threads in sorted({logical, physical})
        for flash in ("on", "off")
    ]


def transformers(work: Work) -> list[Engine]:
    folder = work.model.checkpoint()
    return [
        peer(f"transformers ({dtype})", "run_transformers", folder, work, "--dtype", dtype)
        for dtype in FLOAT_TYPES
    ]


def accelerate(work: Work, free_ram: int) -> list[Engine]:
    """Only in the checkpoint's own type: in fp32, half as many weights would stay in RAM."""
    return [
        peer(
            f"Accelerate (bfloat16, {format_size(ram)} in RAM)",
            "run_transformers",
            work.model.checkpoint(),
            work,
            "--dtype=bfloat16",
            f"--ram={ram}",
            f"--offload={work.model.folder / 'offload'}",
        )
        for ram in (int(share * free_ram) for share in (0.3, 0.55, 0.75))
    ]


def accelerate_on_gpu(work: Work, vram: int) -> list[Engine]:
    """All of its VRAM may go to weights, and all of the rest stay in RAM."""
    memory = [f"--vram={vram}", f"--ram={2 * work.model.shape.bytes}", "--dtype=bfloat16"]
    return [
        peer("Accelerate (bfloat16)", "run_transformers", work.model.checkpoint(), work, *memory)
    ]


def airllm(work: Work) -> list[Engine]:
    folder, split = work.model.checkpoint(), f"--split={work.model.folder / 'airllm'}"
    return [
        peer(f"AirLLM ({dtype})", "run_airllm", folder, work, "--dtype", dtype, split)
        for dtype in (FLOAT_TYPES if work.device == "cpu" else FLOAT_TYPES[:1])
    ]


def direct_read(folder: Path) -> Engine:
    return Engine("direct read", own_module("direct_read", folder))


def pinned_copy(device: str) -> Engine:
    return Engine("pinned copy", peers.command("pinned_copy", torch_device(device)))


def tiles_over_grpc(model: Model, daemon: Daemon, size: int) -> Engine:
    command = [PROBE, "tiles", f"127.0.0.1:{daemon.port}", model.shape.name, "--bytes", size]
    return Engine("shardd", command, daemon.pid)


@contextlib.contextmanager
def bare_grpc(size: int) -> Iterator[list[Engine]]:
    """As gRPC comes, and with the settings of malloc that shardd's client makes."""
    tuning = f"glibc.malloc.trim_threshold={32 * MIB}:glibc.malloc.mmap_threshold={8 * MIB}"
    with start([PROBE, "send"]) as sender:
        port = sender.stdout.readline()
        if not port:
            raise sender.failure(PROBE.name)
        command = [PROBE, "receive", f"127.0.0.1:{int(port)}", "--bytes", size]
        tuned = ["/usr/bin/env", f"GLIBC_TUNABLES={tuning}", *command]
        yield [
            Engine("bare stream of 1 MiB messages", command, sender.process.pid),
            Engine("the same, with malloc tuned", tuned, sender.process.pid),
        ]
