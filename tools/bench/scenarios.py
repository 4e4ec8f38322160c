"""One function for each kind of work, with its target. SCENARIOS, at the end, lists them."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from . import engines, shapes
from .contest import Entrant, Record, compete, median_ratio
from .engines import Work
from .measure import Run
from .memory_hog import MemoryHog
from .process import BenchError
from .table import GIB, MIB, Result, Row, Target, at_least, at_most
from .workspace import Model

SHORT_PROMPT = 8
SCARCE_RAM = 3 * GIB


@dataclass(frozen=True)
class Bench:
    model: Model
    hog: MemoryHog
    rounds: int
    device: str
    quick: bool
    soak_seconds: int

    @contextlib.contextmanager
    def cold(self) -> Iterator[None]:
        self.hog.release()
        self.model.evict()
        yield

    @contextlib.contextmanager
    def scarce(self) -> Iterator[None]:
        self.model.evict()
        self.hog.leave_free(SCARCE_RAM)
        try:
            yield
        finally:
            self.hog.check_alive()

    def disk(self) -> Entrant:
        return Entrant([engines.direct_read(self.model.store())], seconds_per_gigabyte)


def prefill_seconds(run: Run) -> float:
    return run.stats["prefill_seconds"]


def seconds_to_output(run: Run) -> float:
    return run.seconds_to_output


def seconds_per_gigabyte(run: Run) -> float:
    return run.stats["seconds"] / run.stats["bytes"] * 1e9


def rates(device: Record) -> list[float]:
    return [1e9 / seconds for seconds in device.seconds]


def missed_bytes(run: Run, work: Work, count: str = "bytes_streamed") -> float:
    """What each decode pass had to move again."""
    first_pass = work.model.shape.pass_bytes(work.prompt_tokens)
    return max(0, run.stats[count] - first_pass) / work.decode_passes


def check_resident(record: Record, work: Work) -> None:
    if any(missed_bytes(run, work) > MIB for run in record.runs):
        raise BenchError(f"too little RAM is free to keep all of {work.model.shape.name} resident")


def decode_in_scarce_ram(bench: Bench) -> Result:
    work = Work(bench.model, SHORT_PROMPT, decode_passes=6)
    unhindered = engines.shardd(work, name="shardd, all resident")
    # A miniature fits in any RAM, and Accelerate should still have something to offload.
    free_ram = SCARCE_RAM if bench.hog.enabled else bench.model.shape.bytes // 2
    rivals = [engines.llama_cpp(work), engines.accelerate(work, free_ram), engines.airllm(work)]
    resident, device, ours, *peers = compete(
        [
            Entrant([unhindered], work.seconds_per_token, bench.cold),
            bench.disk(),
            Entrant([engines.shardd(work)], work.seconds_per_token, bench.scarce),
            *(Entrant(settings, work.seconds_per_token, bench.scarce) for settings in rivals),
        ],
        bench.rounds,
    )
    check_resident(resident, work)
    limits = [
        max(compute, missed_bytes(run, work) / rate)
        for compute, run, rate in zip(resident.seconds, ours.runs, rates(device), strict=True)
    ]
    limit = Row(
        "the limit: resident compute, or missed bytes at the device's rate",
        limits,
        ratio=median_ratio(ours.seconds, limits),
        target=at_most(1.15, "the limit's time"),
    )
    rows = [ours.row(), *(peer.row_against(ours, at_least(2)) for peer in peers)]
    title = "decode, 6 GB Llama shape, 3 GiB of RAM free (a token)"
    return Result(title, [*rows, resident.row(), limit], rates(device))


def long_prompt(bench: Bench) -> Result:
    work = Work(bench.model, prompt_tokens=2048)
    entrant = Entrant([engines.shardd(work)], prefill_seconds, bench.scarce)
    # The result is a count, which more rounds would only repeat.
    ours, device = compete([entrant, bench.disk()], rounds=1)
    ratio = ours.runs[0].stats["bytes_streamed"] / bench.model.shape.pass_bytes(work.prompt_tokens)
    title = "a 2,048-token prompt, 6 GB Llama shape, 3 GiB of RAM free"
    return Result(title, [ours.row(ratio, at_most(1, "each weight byte"))], rates(device))


def resident_decode(bench: Bench) -> Result:
    work = Work(bench.model, SHORT_PROMPT, decode_passes=64)
    settings = [[engines.shardd(work)], engines.llama_cpp(work)]
    ours, peer = compete([Entrant(each, work.seconds_per_token) for each in settings], bench.rounds)
    check_resident(ours, work)
    title = "decode, Qwen2.5-0.5B shape, all resident (a token)"
    return Result(title, [ours.row(), peer.row_against(ours, at_least(0.95))])


def prefill(bench: Bench) -> Result:
    """A first pass also loads the weights, so both sides find them in RAM already."""
    work = Work(bench.model, prompt_tokens=256)
    with engines.running_daemon(bench.model) as daemon:
        rounding = engines.shardd(work, "--bf16", name="shardd --bf16", daemon=daemon)
        settings = [[engines.shardd(work, daemon=daemon)], engines.llama_cpp(work), [rounding]]
        entrants = [Entrant(each, prefill_seconds) for each in settings]
        ours, peer, rounded = compete(entrants, bench.rounds)
    # llama.cpp always rounds activations to bf16, which halves its work on some processors.
    alike = rounded.row(
        median_ratio(peer.seconds, rounded.seconds),
        Target("the same target, not by default", least=1.25),
    )
    title = "prefill of 256 tokens, Qwen2.5-0.5B shape, from a warm daemon and a warm page cache"
    return Result(title, [ours.row(), peer.row_against(ours, at_least(1.25)), alike])


def grpc(bench: Bench) -> Result:
    size = 4 * bench.model.shape.bytes
    with engines.running_daemon(bench.model) as daemon, engines.bare_grpc(size) as streams:
        every = [engines.tiles_over_grpc(bench.model, daemon, size), *streams]
        entrants = [Entrant([each], seconds_per_gigabyte) for each in every]
        ours, *bare = compete(entrants, bench.rounds)
    title = "a warm model's tiles over gRPC on loopback (a GB)"
    return Result(title, [ours.row(), *(each.row_against(ours, at_least(0.8)) for each in bare)])


def memory_floor(bench: Bench) -> Result:
    work = Work(bench.model, SHORT_PROMPT, decode_passes=3)
    entrant = Entrant(
        [engines.shardd(work, "--memory", "512MiB")], work.seconds_per_token, bench.cold
    )
    ours, device = compete([entrant, bench.disk()], bench.rounds)
    assert ours.peak_memory is not None
    row = ours.row(ours.peak_memory / (900 * MIB), at_most(1, "900 MiB"))
    title = "two layers, embedding and head of Llama-70B's shape, `--memory 512MiB` (a token)"
    return Result(title, [row], rates(device))


def first_token(bench: Bench) -> Result:
    """From the start of the process. shardd's time includes starting a private daemon."""
    work = Work(bench.model, SHORT_PROMPT)
    settings = [[engines.shardd(work)], engines.transformers(work)]
    ours, peer = compete([Entrant(each, seconds_to_output) for each in settings], bench.rounds)
    title = "start to first token, SmolLM2-135M shape, warm, from token ids"
    return Result(title, [ours.row(), peer.row_against(ours, at_least(5))])


@dataclass(frozen=True)
class Scenario:
    name: str
    run: Callable[[Bench], Result]
    shape: shapes.Shape
    # How many times its engines put the model on the disk, at most.
    copies: int

    def in_miniature(self) -> "Scenario":
        return replace(self, shape=self.shape.in_miniature())


def by_name(*scenarios: Scenario) -> dict[str, Scenario]:
    return {scenario.name: scenario for scenario in scenarios}


# Those of one shape are neighbours, so that its model is made once.
SCENARIOS = by_name(
    Scenario("decode-scarce", decode_in_scarce_ram, shapes.LLAMA_6GB, copies=4),
    Scenario("long-prompt", long_prompt, shapes.LLAMA_6GB, copies=2),
    Scenario("decode-resident", resident_decode, shapes.QWEN25_05B, copies=3),
    Scenario("prefill", prefill, shapes.QWEN25_05B, copies=3),
    Scenario("grpc", grpc, shapes.QWEN25_05B, copies=2),
    Scenario("memory-floor", memory_floor, shapes.LLAMA_70B_SLICE, copies=2),
    Scenario("first-token", first_token, shapes.SMOLLM2_135M, copies=2),
)
