"""Results, and the Markdown table that shows them."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30

COLUMNS = (
    "work",
    "engine",
    "seconds",
    "ratio",
    "target",
    "met",
    "read from device",
    "device's GB/s",
    "peak memory",
)
LEGEND = (
    "Each figure is the median of the rounds, with their range in brackets. A ratio is shardd's, "
    "taken within each round. Reads cover a whole run, loading included. Memory is the summed PSS "
    "of an engine's processes, or on a GPU the VRAM that they take, sampled in an untimed run."
)


@dataclass(frozen=True)
class Target:
    text: str
    least: float = 0
    most: float = math.inf

    def is_met_by(self, ratio: float) -> bool:
        return self.least <= ratio <= self.most


def at_least(ratio: float) -> Target:
    return Target(f"at least {ratio:g}x its speed", least=ratio)


def at_most(ratio: float, of: str) -> Target:
    return Target(f"at most {ratio:g}x {of}", most=ratio)


@dataclass(frozen=True)
class Row:
    engine: str
    seconds: Sequence[float]
    bytes_read: float | None = None
    peak_memory: int | None = None
    ratio: float | None = None
    target: Target | None = None
    # For a check of correctness, which counts even when nothing is timed in earnest.
    passed: bool | None = None


def check(engine: str, expectation: str, passed: bool) -> Row:
    return Row(engine, [], target=Target(expectation), passed=passed)


@dataclass(frozen=True)
class Result:
    work: str
    rows: Sequence[Row]
    # Bytes a second in each round, where the work depends on the device.
    device_rates: Sequence[float] = ()


def format_size(size: float | None) -> str:
    if size is None:
        return ""
    return f"{size / GIB:.2f} GiB" if size >= GIB else f"{size / MIB:.0f} MiB"


def format_spread(values: Sequence[float]) -> str:
    if not values:
        return ""
    spread = f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
    return f"{statistics.median(values):.3g}{spread}"


def format_verdict(row: Row, judge: bool) -> list[str]:
    if row.target is None:
        return ["", "", ""]
    met = row.passed
    if met is None and judge and row.ratio is not None:
        met = row.target.is_met_by(row.ratio)
    verdict = {True: "yes", False: "**no**", None: "not judged"}[met]
    return ["" if row.ratio is None else f"{row.ratio:.3f}x", row.target.text, verdict]


def render(results: Sequence[Result], judge: bool) -> str:
    lines: list[Sequence[str]] = [COLUMNS, ["---"] * len(COLUMNS)]
    for result in results:
        work, rates = result.work, format_spread([rate / 1e9 for rate in result.device_rates])
        for row in result.rows:
            timing = [format_spread(row.seconds), *format_verdict(row, judge)]
            costs = [format_size(row.bytes_read), rates, format_size(row.peak_memory)]
            lines.append([work, row.engine, *timing, *costs])
            work = rates = ""
    note = (
        LEGEND if judge else "These were tiny models with all RAM free: no timing means anything."
    )
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + f"\n{note}"
