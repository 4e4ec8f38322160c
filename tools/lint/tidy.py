"""Runs clang-tidy on files that GCC compiles, and skips those known to be clean."""

import functools
import itertools
import os
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.lint.cache import CleanRun, digest_of
from tools.lint.project import ROOT, LintError, compile_commands, output_of

# What -H prints for each header: a dot for each level of nesting, then the path.
HEADER_LINE = re.compile(r"^\.+ (.+)\n", re.MULTILINE)


@functools.cache
def toolchain_flags(compiler: str) -> list[str]:
    """Points clang at the headers that this GCC uses, and at no others."""
    sysroot = Path(output_of(compiler, "-print-sysroot").strip() or "/").resolve()
    installation = Path(output_of(compiler, "-print-libgcc-file-name").strip()).resolve().parent
    packages = Path(compiler).parents[1] / "include"
    return [
        f"--target={output_of(compiler, '-dumpmachine').strip()}",
        f"--sysroot={sysroot}",
        f"--gcc-install-dir={installation}",
        f"-isystem{packages}",
        "-Wno-unknown-warning-option",
    ]


def source_flags(flags: Sequence[str]) -> Iterator[str]:
    """Leaves out the input, the output and GCC's precompiled header, which clang cannot read."""
    for before, flag in itertools.pairwise(["", *flags]):
        if before == "-include":
            if "cmake_pch" not in flag:
                yield from (before, flag)
        elif before not in ("-o", "-c") and flag not in ("-o", "-c", "-include", "-Winvalid-pch"):
            yield flag


def configuration_of(file: Path) -> list[str]:
    folders = [folder for folder in file.parents if folder.is_relative_to(ROOT)]
    return [digest_of(str(folder / ".clang-tidy")) or "" for folder in folders]


def run_clang_tidy(files: Sequence[Path], build: Path, jobs: int) -> bool:
    commands = compile_commands(build)
    for name in (file.relative_to(ROOT) for file in files if file not in commands):
        if "cuda" not in name.parts:
            raise LintError(f"{build} does not compile {name}: run `./pixiw run build-tests`")
        print(f"clang-tidy: skipping {name}, a back end that this build leaves out")
    version = output_of("clang-tidy", "--version")
    started = time.time()

    def check(file: Path) -> bool:
        compiler, *flags = commands[file]
        command = ["clang-tidy", "--quiet", str(file), "--", "-H"]
        command += [*source_flags(flags), *toolchain_flags(compiler)]
        clean = CleanRun([version, *command, *configuration_of(file), digest_of(str(file)) or ""])
        if clean.is_recorded():
            return True
        result = subprocess.run(command, cwd=build, check=False, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout + HEADER_LINE.sub("", result.stderr), end="", flush=True)
            return False
        headers = {os.path.realpath(build / name) for name in HEADER_LINE.findall(result.stderr)}
        clean.record({str(file), *headers}, started)
        return True

    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(check, [file for file in files if file in commands]))
    return all(results)
