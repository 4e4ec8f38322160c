"""python -m tools.bench: prints one Markdown table, and logs each run to standard error."""

import argparse
import logging
import os
import signal
import sys
from pathlib import Path

from . import cluster_scenarios, gpu_scenarios, scenarios, store_scenarios, table
from .locations import CACHE
from .memory_hog import MemoryHog
from .process import BenchError
from .scenarios import Bench, Scenario
from .workspace import Workspace

ON_CPU = store_scenarios.SCENARIOS | scenarios.SCENARIOS | cluster_scenarios.SCENARIOS


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tools.bench",
        description="Runs shardd and its peers in turn on random weights. Use an idle machine: "
        "some scenarios hold nearly all of its RAM. Exits with 1 if a scenario could not run, "
        "or gave a wrong result.",
    )
    add = parser.add_argument
    add("--device", default="cpu", help="cpu, or for the GPU's scenarios cuda[:N] or emulated")
    names = f"{', '.join(ON_CPU)}; on a GPU {', '.join(gpu_scenarios.SCENARIOS)}"
    add("--only", action="append", metavar="NAME", help=f"one of {names}")
    add("--deadline", type=int, default=0, metavar="SECONDS", help="then print what there is")
    add("--rounds", type=int, default=3, metavar="N", help="timed runs of each engine [3]")
    add("--soak", type=int, metavar="SECONDS", help="how long `soak` lasts [300; 5 if --quick]")
    add("--folder", type=Path, default=CACHE / "bench", help="on the disk to test [%(default)s]")
    add("--keep", action="store_true", help="leave the models there for the next run")
    add("--quick", action="store_true", help="only show that all runs: tiny models, RAM left free")
    flags = parser.parse_args()
    if flags.rounds < 1:
        parser.error("--rounds must be at least 1")
    if flags.soak is None:
        flags.soak = 5 if flags.quick else 300
    if flags.soak < 2:
        parser.error("--soak must be at least 2")
    known = ON_CPU if flags.device == "cpu" else gpu_scenarios.SCENARIOS
    if unknown := set(flags.only or []) - set(known):
        parser.error(f"there is no scenario {min(unknown)} for --device {flags.device}")
    flags.scenarios = [known[name] for name in known if name in (flags.only or known)]
    return flags


class DeadlineError(Exception):
    pass


def time_is_up(*_: object) -> None:
    raise DeadlineError


def run(flags: argparse.Namespace) -> bool:
    chosen: list[Scenario] = flags.scenarios
    if flags.quick:
        chosen = [scenario.in_miniature() for scenario in chosen]
    results = []
    with Workspace(flags.folder.absolute(), keep=flags.keep) as workspace:
        workspace.check_disk([(scenario.shape, scenario.copies) for scenario in chosen])
        for scenario in chosen:
            logging.info("== %s", scenario.name)
            try:
                with MemoryHog(enabled=not flags.quick and flags.device == "cpu") as hog:
                    model = workspace.model(scenario.shape)
                    bench = Bench(model, hog, flags.rounds, flags.device, flags.quick, flags.soak)
                    results.append(scenario.run(bench))
            except BenchError as error:  # The other scenarios' results are still worth having.
                logging.error("error: %s: %s", scenario.name, error)
            except DeadlineError:
                logging.error("error: %s: the deadline has passed", scenario.name)
                break
        signal.alarm(0)
    if results:
        print(table.render(results, judge=not flags.quick))
    wrong = any(row.passed is False for result in results for row in result.rows)
    return len(results) == len(chosen) and not wrong


def main() -> None:
    flags = parse_flags()
    logging.basicConfig(level=logging.INFO, format="bench: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the models are deleted.
    signal.signal(signal.SIGALRM, time_is_up)
    signal.alarm(flags.deadline)
    if flags.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Or a peer would help itself to a GPU.
    try:
        sys.exit(0 if run(flags) else 1)
    except (BenchError, OSError) as error:
        sys.exit(f"bench: error: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")


if __name__ == "__main__":
    main()
