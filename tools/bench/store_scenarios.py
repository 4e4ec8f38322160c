"""What an import costs in time, RAM and disk. SCENARIOS, at the end, lists the work."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from . import engines, peers, random_checkpoint, shapes
from .contest import Entrant, compete, median_ratio
from .locations import BIN
from .measure import Engine, Run, measure
from .process import run_to_end
from .scenarios import Bench, Scenario, by_name, rates, seconds_per_gigabyte
from .table import MIB, Result, Row, Target, at_least, at_most

# In fewer files than it has layers, as on the Hub. With a file for each, AirLLM would only link.
HUB_FILES = 3
MOST_RAM = 256 * MIB
OVERHEAD = 0.001


def seconds(run: Run) -> float:
    return run.stats["seconds"]


def disk_used(folder: Path) -> int:
    """Leaves out hard links to files elsewhere. It cannot see that a reflink shares its blocks."""
    files = ((path.is_dir(), path.stat()) for path in folder.rglob("*"))
    return sum(512 * file.st_blocks for is_folder, file in files if is_folder or file.st_nlink == 1)


def shardctl(name: str, store: Path, *arguments: object) -> Engine:
    return Engine(name, [BIN / "shardctl", *arguments, "--store", store], reports=False)


def importing(source: Path, store: Path, mode: str = "copy", name: str = "") -> Engine:
    arguments = ["import", source, "--mode", mode]
    return shardctl(name or f"shardd, --mode {mode}", store, *arguments)


def copy_and_sync(source: Path, target: Path) -> Engine:
    script = 'cp --reflink=never "$0"/* "$1" && sync "$1"/* "$1"'
    return Engine("`cp` and `sync`", ["/bin/sh", "-c", script, source, target], reports=False)


class Outputs:
    """Gives each run an empty folder and a cold page cache, and notes what it left there."""

    def __init__(self, bench: Bench, folder: Path) -> None:
        self._bench = bench
        self.folder = folder / "output"
        self.disk_used: dict[str, int] = {}

    def entrant(self, engine: Engine) -> Entrant:
        @contextlib.contextmanager
        def conditions() -> Iterator[None]:
            self.folder.mkdir(mode=0o700)
            os.sync()  # The last run's deletion must not overlap this one.
            with self._bench.cold():
                yield
            self.disk_used[engine.name] = disk_used(self.folder)
            shutil.rmtree(self.folder)

        return Entrant([engine], seconds, conditions)


def disk_row(what: str, added: int, allowed: float, of: str) -> Row:
    name = f"{what} adds {added / MIB:.1f} MiB of disk"
    return Row(name, [], ratio=added / allowed, target=at_most(1, of))


def ram_row(row: Row) -> Row:
    return replace(row, ratio=(row.peak_memory or 0) / MOST_RAM, target=at_most(1, "256 MiB"))


def against_peers(bench: Bench, source: Path, outputs: Outputs) -> tuple[list[Row], list[float]]:
    rivals = [
        importing(source, outputs.folder, "link"),
        Engine("AirLLM's split", peers.command("airllm_split", source, outputs.folder)),
        importing(source, outputs.folder),
        copy_and_sync(source, outputs.folder),
    ]
    disk = Entrant([engines.direct_read(source)], seconds_per_gigabyte)
    link, split, copy, cp, device = compete([*map(outputs.entrant, rivals), disk], bench.rounds)
    added = outputs.disk_used[link.engine.name]
    rows = [
        link.row(),
        split.row_against(link, at_least(5)),
        disk_row("the link", added, OVERHEAD * bench.model.shape.bytes, "0.1% of the model"),
        Row(f"the split adds {outputs.disk_used[split.engine.name] / MIB:.0f} MiB of disk", []),
        ram_row(copy.row()),
        cp.row(median_ratio(copy.seconds, cp.seconds), at_most(1.2, "its time")),
    ]
    return rows, rates(device)


def relatives(bench: Bench, source: Path, folder: Path) -> list[Row]:
    """Imports the same weights from one file, then from `source`, then with two layers changed."""
    shape, store = bench.model.shape, folder / "store"
    whole = random_checkpoint.write(shape, folder / "one-file", files=1)
    with bench.cold():
        peak = measure(importing(whole, store), watch_memory=True).peak_memory

    def add() -> int:
        before = disk_used(store)
        run_to_end([*importing(source, store).command, "--replace"])
        return disk_used(store) - before

    resharded = add()
    random_checkpoint.tune(source, layers=2)
    overhead = OVERHEAD * shape.bytes
    two_layers = 2 * shape.layer_bytes + overhead
    return [
        ram_row(Row("shardd, --mode copy from one file", [], peak_memory=peak)),
        disk_row("a re-sharded copy", resharded, overhead, "0.1% of the model"),
        disk_row("a fine-tune of two layers", add(), two_layers, "those and 0.1% of the model"),
    ]


def import_checkpoint(bench: Bench) -> Result:
    with bench.model.scratch() as folder:
        source = random_checkpoint.write(bench.model.shape, folder / "checkpoint", HUB_FILES)
        rows, device_rates = against_peers(bench, source, Outputs(bench, folder))
        rows += relatives(bench, source, folder)
    return Result("import, 6 GB Llama shape in three files, cold", rows, device_rates)


def many_experts(bench: Bench) -> Result:
    counts = [shapes.KIMI_K3_EXPERTS // share for share in (4, 2, 1)]
    layers = 3 if bench.quick else shapes.KIMI_K3_LAYERS
    with bench.model.scratch() as folder:
        outputs, store = Outputs(bench, folder), folder / "store"
        entrants = []
        for experts in counts:
            source = folder / f"experts-{experts}"
            random_checkpoint.write_tiny_experts(source, layers, experts)
            name = f"import with {experts} experts"
            entrants.append(outputs.entrant(importing(source, outputs.folder, name=name)))
        run_to_end(importing(source, store).command)
        show = shardctl("open, cold, and list every shard", store, "show", source.name)
        *imports, opening = compete([*entrants, Entrant([show], seconds, bench.cold)], bench.rounds)
    rows = [imports[0].row()]
    for record, experts in zip(imports[1:], counts[1:], strict=True):
        ratio = median_ratio(record.seconds, imports[0].seconds) * counts[0] / experts
        rows.append(record.row(ratio, at_most(1.25, "the first's time for each tensor")))
    limit = median_ratio(opening.seconds, [2] * bench.rounds)
    rows.append(opening.row(limit, Target("under 2 s", most=1)))
    return Result("Kimi K3's counts: 93 layers, six tiny tensors to an expert", rows)


SCENARIOS = by_name(
    Scenario("import-experts", many_experts, shapes.MINIATURE, copies=1),
    Scenario("import", import_checkpoint, shapes.LLAMA_6GB, copies=4),
)
