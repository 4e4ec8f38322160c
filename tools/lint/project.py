"""The project's files, and how the build compiles them."""

import functools
import json
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class LintError(Exception):
    """A reason that a check could not run."""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def project_files(paths: Sequence[Path]) -> list[Path]:
    """The files under `paths` that git tracks or would track."""
    listed = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    files = [file for name in listed.split("\0") if (file := ROOT / name).is_file()]
    chosen: set[Path] = set()
    for path in paths:
        under = [file for file in files if file.is_relative_to(path.resolve())]
        if not under:
            raise LintError(f"{path} holds none of the project's files")
        chosen.update(under)
    return sorted(chosen)


@functools.cache
def compile_commands(build: Path) -> dict[Path, list[str]]:
    """One command for each source file."""
    database = build / "compile_commands.json"
    if not database.exists():
        raise LintError(f"there is no {database}: run `./pixiw run build-tests`")
    entries = json.loads(database.read_text())
    return {Path(entry["file"]).resolve(): shlex.split(entry["command"]) for entry in entries}


def toolchain_folder(build: Path) -> Path:
    compiler, *_ = next(iter(compile_commands(build).values()))
    return Path(compiler).parent
