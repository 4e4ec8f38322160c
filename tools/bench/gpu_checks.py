"""Whether a GPU computes what it should, over every route that tiles can take to it."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from . import engines, peers
from .engines import Work
from .locations import BIN
from .process import BenchError, run_to_end
from .scenarios import Bench
from .table import Result, Row, at_most, check

Logits = NDArray[np.float32]

# Three chunks, so that attention runs both with a mask and without.
PROMPT_TOKENS = 600
NEW_TOKENS = 16
FP32_TOLERANCE = 1e-4
BF16_ALLOWANCE = 1.5


@dataclass(frozen=True)
class Client:
    bench: Bench
    prompt: list[int]

    def run(self, command: str, *flags: object, daemon: str | None = None) -> str:
        model = self.bench.model
        source = [model.shape.name, "--daemon", daemon] if daemon else [model.checkpoint()]
        options = ["--device", self.bench.device, "--json", *flags]
        return run_to_end([BIN / "infer-client", command, *source, *options])

    def logits(self, *flags: object, daemon: str | None = None) -> Logits:
        file = self.bench.model.folder / "logits.safetensors"
        tokens = engines.listed(self.prompt)
        self.run("logits", "--tokens", tokens, "--out", file, *flags, daemon=daemon)
        logits: Logits = safetensors.numpy.load_file(file)["logits"]
        return logits

    def generate(self, *flags: object, daemon: str | None = None) -> list[int]:
        work = ["--tokens", engines.listed(self.prompt), "--max-tokens", NEW_TOKENS, "--ignore-eos"]
        return list(json.loads(self.run("generate", *work, *flags, daemon=daemon))["tokens"])

    def budgets(self) -> list[int]:
        """The least, and room for half of the weights."""
        plan = json.loads(self.run("plan", "--prompt-tokens", PROMPT_TOKENS, "--max-tokens", 0))
        return [plan["least_memory"], plan["least_memory"] + plan["weight_bytes"] // 2]

    def reference(self, continuation: list[int]) -> tuple[Logits, Logits]:
        file = self.bench.model.folder / "reference.safetensors"
        ids = ["--tokens", engines.listed(self.prompt), "--feed", engines.listed(continuation)]
        options = ["--device", engines.torch_device(self.bench.device), "--out", file]
        run_to_end(peers.command("reference", self.bench.model.checkpoint(), *ids, *options))
        tensors = safetensors.numpy.load_file(file)
        return tensors["float32"], tensors["bfloat16"]


def error(actual: Logits, exact: Logits) -> float:
    """The root mean square, as a share of that of the logits."""
    exact = exact[: len(actual)]
    return float(np.sqrt(np.square(actual - exact).mean() / np.square(exact).mean()))


def accuracy(client: Client, usual: Logits) -> list[Row]:
    tokens = client.generate("--fp32")
    exact, rounded = client.reference(tokens)
    ratio = error(usual, exact) / error(rounded[:PROMPT_TOKENS], exact)
    target = at_most(BF16_ALLOWANCE, "the error of transformers in bf16")
    return [
        Row("shardd", [], ratio=ratio, target=target, passed=target.is_met_by(ratio)),
        check(
            "shardd --fp32",
            f"within {FP32_TOLERANCE:g} of transformers",
            error(client.logits("--fp32"), exact) < FP32_TOLERANCE,
        ),
        check(
            "shardd --fp32",
            "the greedy tokens of transformers",
            tokens == exact[PROMPT_TOKENS - 1 : -1].argmax(-1).tolist(),
        ),
    ]


def routes(client: Client, usual: Logits) -> list[Row]:
    def same(name: str, *flags: object, daemon: str | None = None) -> Row:
        equal = np.array_equal(client.logits(*flags, daemon=daemon), usual)
        return check(name, "the same bits", equal)

    least, half = client.budgets()
    rows = [
        same("the least memory", "--memory", least),
        same("half of the weights resident", "--memory", half),
        same("through bounce buffers", "--memory", half, "--uploads", "bounce"),
    ]
    try:
        rows.append(same("straight from the arena", "--memory", half, "--uploads", "direct"))
    except BenchError as failure:
        if "cannot pin" not in str(failure):
            raise
        rows.append(Row("straight from the arena: skipped, since this device cannot pin it", []))

    with engines.running_daemon(client.bench.model) as daemon, ThreadPoolExecutor() as pool:
        rows.append(same("over gRPC", "--memory", half, daemon=f"127.0.0.1:{daemon.port}"))
        sampling = ["--temperature", 1, "--top-p", 0.9, "--repetition-penalty", 1.1, "--seed", 1]
        first, second = pool.map(
            lambda flags: client.generate(*sampling, *flags, daemon=daemon.socket),
            [[], ["--memory", half]],
        )
    return [*rows, check("two clients of one daemon", "the same sampled tokens", first == second)]


def logits(bench: Bench) -> Result:
    client = Client(bench, Work(bench.model, PROMPT_TOKENS).ids()[0])
    usual = client.logits()
    return Result("logits, SmolLM2-135M shape", [*accuracy(client, usual), *routes(client, usual)])
