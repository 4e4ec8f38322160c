"""The work that a GPU is measured on. SCENARIOS, at the end, lists it."""

from . import engines, gpu_checks, shapes
from .contest import Entrant, compete, median_ratio
from .engines import Work
from .measure import measure
from .scenarios import SHORT_PROMPT, Bench, Scenario, by_name, missed_bytes, seconds_per_gigabyte
from .table import GIB, Result, Row, at_least, check

SMALL_VRAM = 2 * GIB


def decode_in_small_vram(bench: Bench) -> Result:
    work = Work(bench.model, SHORT_PROMPT, decode_passes=4, device=bench.device)
    # A miniature would fit, and must stream too.
    vram = SMALL_VRAM if bench.model.shape.bytes > SMALL_VRAM else engines.least_memory(work)
    rivals = [engines.shardd(work, "--memory", str(vram))], engines.accelerate_on_gpu(work, vram)
    link, ours, *peers = compete(
        [
            Entrant([engines.pinned_copy(bench.device)], seconds_per_gigabyte),
            *(Entrant(each, work.seconds_per_token) for each in (*rivals, engines.airllm(work))),
        ],
        bench.rounds,
    )
    limits = [
        missed_bytes(run, work, "bytes_uploaded") / 1e9 * seconds
        for run, seconds in zip(ours.runs, link.seconds, strict=True)
    ]
    limit = Row(
        "the streamed bytes at the rate of a pinned copy",
        limits,
        ratio=median_ratio(limits, ours.seconds),
        target=at_least(0.9),
    )
    rows = [ours.row(), limit, *(peer.row_against(ours, at_least(2)) for peer in peers)]
    return Result("decode, 8B shape in host RAM, `--memory 2GiB` (a token)", rows)


def memory_floor(bench: Bench) -> Result:
    work = Work(bench.model, SHORT_PROMPT, decode_passes=2, device=bench.device)
    run = measure(engines.shardd(work, "--memory", "1GiB"), watch_memory=True)
    ran = check("shardd", "runs", run.stats["passes"] == 1 + work.decode_passes)
    timing = Row("shardd", [work.seconds_per_token(run)], run.bytes_read, run.peak_memory)
    return Result(f"{bench.model.shape.name}, `--memory 1GiB` (a token)", [timing, ran])


# The longest comes last, so that a deadline costs only that one.
SCENARIOS = by_name(
    Scenario("logits", gpu_checks.logits, shapes.SMOLLM2_135M, copies=4),
    Scenario("floor-70b", memory_floor, shapes.LLAMA_70B_SLICE, copies=1),
    Scenario("floor-405b", memory_floor, shapes.LLAMA_405B_SLICE, copies=1),
    Scenario("decode-vram", decode_in_small_vram, shapes.LLAMA_8B, copies=2),
)
