"""The installed programs need neither the build folder nor its environment."""

import re
import subprocess

import pytest

from .harness import reference
from .harness.programs import BIN, NAMES


def test_installed_programs_run_from_anywhere(programs, tiny):
    cache = BIN.parent / "CMakeCache.txt"
    if not cache.exists():
        pytest.skip(f"{BIN} is not in a build folder")
    cmake = re.search(r"^CMAKE_COMMAND:INTERNAL=(.+)$", cache.read_text(), re.MULTILINE)[1]
    prefix = programs.home / "prefix"
    subprocess.run([cmake, "--install", BIN.parent, "--prefix", prefix], check=True)

    programs.bin = prefix.rename(programs.home / "moved elsewhere") / "bin"
    programs.environment["PATH"] = str(programs.home / "nothing")
    assert {file.name for file in programs.bin.iterdir()} == set(NAMES)
    programs.run("shardctl import", tiny)
    result = programs.generate("tiny", tokens=[1, 7], max_tokens=4, ignore_eos=True)
    assert result["tokens"] == reference.greedy(tiny, [1, 7], 4)


@pytest.mark.parametrize("program", NAMES)
def test_each_program_gives_its_version_and_examples(programs, program):
    assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", programs.run(program, version=True).stdout)
    assert f"EXAMPLES:\n  {program} " in programs.run(program, help=True).stdout
