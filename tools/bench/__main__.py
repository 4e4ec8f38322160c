"""python -m tools.bench: prints one Markdown table, and logs each run to standard error."""

import argparse
import logging
import signal
import sys
from pathlib import Path

from . import table
from .locations import CACHE
from .memory_hog import MemoryHog
from .process import BenchError
from .scenarios import SCENARIOS, Bench
from .workspace import Workspace


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tools.bench",
        description="Runs shardd and its peers in turn on random weights. Use an idle machine: "
        "some scenarios hold nearly all of its RAM. Exits with 1 if a scenario could not run.",
    )
    add = parser.add_argument
    names = ", ".join(SCENARIOS)
    add("--only", action="append", choices=SCENARIOS, metavar="NAME", help=f"one of {names}")
    add("--rounds", type=int, default=3, metavar="N", help="timed runs of each engine [3]")
    add("--folder", type=Path, default=CACHE / "bench", help="on the disk to test [%(default)s]")
    add("--keep", action="store_true", help="leave the models there for the next run")
    add("--quick", action="store_true", help="only show that all runs: tiny models, RAM left free")
    flags = parser.parse_args()
    if flags.rounds < 1:
        parser.error("--rounds must be at least 1")
    return flags


def run(flags: argparse.Namespace) -> bool:
    chosen = [scenario for name, scenario in SCENARIOS.items() if name in (flags.only or [name])]
    if flags.quick:
        chosen = [scenario.in_miniature() for scenario in chosen]
    results = []
    with Workspace(flags.folder.absolute(), keep=flags.keep) as workspace:
        workspace.check_disk([(scenario.shape, scenario.copies) for scenario in chosen])
        for scenario in chosen:
            logging.info("== %s", scenario.name)
            try:
                with MemoryHog(enabled=not flags.quick) as hog:
                    bench = Bench(workspace.model(scenario.shape), hog, flags.rounds)
                    results.append(scenario.run(bench))
            except BenchError as error:  # The other scenarios' results are still worth having.
                logging.error("error: %s: %s", scenario.name, error)
    if results:
        print(table.render(results, judge=not flags.quick))
    return len(results) == len(chosen)


def main() -> None:
    flags = parse_flags()
    logging.basicConfig(level=logging.INFO, format="bench: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the models are deleted.
    try:
        sys.exit(0 if run(flags) else 1)
    except (BenchError, OSError) as error:
        sys.exit(f"bench: error: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")


if __name__ == "__main__":
    main()
