"""Runs engines in turn. Disks and shared hosts drift, so only runs of one round are compared."""

import logging
import statistics
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from .measure import Engine, Run, measure
from .process import BenchError
from .table import Row, Target, format_size


@dataclass(frozen=True)
class Entrant:
    # One engine under each of the settings that could be its fastest.
    settings: Sequence[Engine]
    # The figure of a run that is compared.
    seconds: Callable[[Run], float]
    # Surrounds each run.
    conditions: Callable[[], AbstractContextManager[object]] = nullcontext

    def run(self, engine: Engine, watch_memory: bool = False) -> Run:
        with self.conditions():
            run = measure(engine, watch_memory)
        figures = f"{self.seconds(run):.4g} s, {format_size(run.bytes_read)} read"
        logging.info("%s: %s", engine.name, figures)
        return run

    def fastest_setting(self) -> Engine:
        if len(self.settings) == 1:
            return self.settings[0]
        trials = []
        for engine in self.settings:
            try:
                trials.append((self.seconds(self.run(engine)), engine))
            except BenchError as error:  # A bold setting may not fit in RAM.
                logging.warning("dropping the setting %s: %s", engine.name, error)
        if not trials:
            raise BenchError(f"neither {self.settings[0].name} nor its other settings ran")
        return min(trials, key=lambda trial: trial[0])[1]


@dataclass(frozen=True)
class Record:
    entrant: Entrant
    engine: Engine
    peak_memory: int | None
    runs: list[Run] = field(default_factory=list)

    @property
    def seconds(self) -> list[float]:
        return [self.entrant.seconds(run) for run in self.runs]

    def row(self, ratio: float | None = None, target: Target | None = None) -> Row:
        bytes_read = statistics.median(run.bytes_read for run in self.runs)
        return Row(self.engine.name, self.seconds, bytes_read, self.peak_memory, ratio, target)

    def row_against(self, ours: "Record", target: Target) -> Row:
        return self.row(median_ratio(self.seconds, ours.seconds), target)


def median_ratio(above: Sequence[float], below: Sequence[float]) -> float:
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def compete(entrants: Sequence[Entrant], rounds: int) -> list[Record]:
    logging.info("-- untimed: choosing settings, warming up and watching memory")
    records = []
    for entrant in entrants:
        engine = entrant.fastest_setting()
        records.append(Record(entrant, engine, entrant.run(engine, watch_memory=True).peak_memory))
    for number in range(rounds):
        logging.info("-- round %d of %d", number + 1, rounds)
        # Every other round runs backwards, so that a steady drift favours no one.
        for record in reversed(records) if number % 2 else records:
            record.runs.append(record.entrant.run(record.engine))
    return records
