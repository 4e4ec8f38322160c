"""Checks format, lints and types. C++ is checked as build/ compiles it, so build that first."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from tools.lint.project import ROOT, LintError, project_files, toolchain_folder
from tools.lint.tidy import run_clang_tidy


def run(command: Sequence[str], files: Sequence[Path]) -> bool:
    return subprocess.run([*command, *files], cwd=ROOT, check=False).returncode == 0


def check_rust_format(files: Sequence[Path], build: Path) -> bool:
    # Cargo belongs to the environment that compiles, and this runs in the one that has Python.
    path = f"{toolchain_folder(build)}{os.pathsep}{os.environ['PATH']}"
    crates = {
        next(folder for folder in file.parents if (folder / "Cargo.toml").exists())
        for file in files
    }
    command = ["cargo", "fmt", "--check"]
    results = [
        subprocess.run(command, cwd=crate, env=os.environ | {"PATH": path}, check=False)
        for crate in sorted(crates)
    ]
    return all(result.returncode == 0 for result in results)


def failed_checks(files: Sequence[Path], build: Path, jobs: int) -> list[str]:
    def with_suffix(*suffixes: str) -> list[Path]:
        return [file for file in files if file.suffix in suffixes]

    python = with_suffix(".py")
    python_source = [file for file in python if not file.is_relative_to(ROOT / "tests")]
    checks: list[tuple[str, list[Path], Callable[[Sequence[Path]], bool]]] = [
        (
            "clang-format",
            with_suffix(".cc", ".h"),
            lambda some: run(["clang-format", "--dry-run", "--Werror"], some),
        ),
        ("cargo fmt", with_suffix(".rs"), lambda some: check_rust_format(some, build)),
        ("ruff check", python, lambda some: run(["ruff", "check"], some)),
        ("ruff format", python, lambda some: run(["ruff", "format", "--check"], some)),
        ("mypy", python_source, lambda some: run(["mypy", "--strict"], some)),
        ("clang-tidy", with_suffix(".cc"), lambda some: run_clang_tidy(some, build, jobs)),
    ]
    failed = []
    for name, some, check in checks:
        if some:
            print(f"{name}: {len(some)} files", flush=True)
            if not check(some):
                failed.append(name)
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(prog="lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument(
        "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="clang-tidy runs at a time"
    )
    flags = parser.parse_args()
    try:
        failed = failed_checks(project_files(flags.paths), flags.build.resolve(), flags.jobs)
    except LintError as error:
        print(f"lint: error: {error}", file=sys.stderr)
        return 1
    if failed:
        print(f"lint: failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
