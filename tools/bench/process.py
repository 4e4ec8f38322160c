"""Starts the processes that the benchmark measures, and makes sure that they end."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from .locations import ROOT

Command = Sequence[object]


class BenchError(Exception):
    """Something that keeps a scenario from giving a true result."""


@dataclass(frozen=True)
class Child:
    process: subprocess.Popen[bytes]
    stdin: IO[bytes]
    stdout: IO[bytes]
    log: IO[bytes]

    def read_log(self) -> str:
        descriptor = self.log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def failure(self, name: object) -> BenchError:
        last_lines = "\n".join(self.read_log().splitlines()[-15:])
        return BenchError(f"{name} ended with status {self.process.wait()}\n{last_lines}")


def own_module(name: str, *arguments: object) -> Command:
    return [sys.executable, "-m", f"{__package__}.{name}", *arguments]


@contextlib.contextmanager
def start(command: Command) -> Iterator[Child]:
    words = [str(word) for word in command]
    if not os.path.exists(words[0]):
        raise BenchError(f"{words[0]} is missing: build with -DSHARDD_TESTS=ON, or set SHARDD_BIN")
    pipe = subprocess.PIPE
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            words, bufsize=0, stdin=pipe, stdout=pipe, stderr=log, cwd=ROOT, env=environment
        ) as process,
    ):
        assert process.stdin
        assert process.stdout
        try:
            yield Child(process, process.stdin, process.stdout, log)
        finally:
            process.kill()


def run_to_end(command: Command) -> str:
    with start(command) as child:
        output = child.stdout.read()
        if child.process.wait() != 0:
            raise child.failure(" ".join(str(word)[:80] for word in command))
    return output.decode()
