"""Builds the fuzzers with clang, ASan and UBSan, and runs them. Findings stay in build/fuzz."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys

from tools.lint.project import ROOT, compile_commands
from tools.lint.tidy import toolchain_flags

from .seeds import seeds_of

TARGETS = ("safetensors", "pickle", "zip", "manifest")
BUILD = ROOT / "build/fuzz"


def build(targets):
    """Uses the libraries and the tools that build/ uses, with clang in place of GCC."""
    gcc, *_ = next(iter(compile_commands(ROOT / "build").values()))
    tools = os.path.dirname(gcc)
    packages = os.path.dirname(tools)
    # The linker must not look for the C++ library in the sysroot, nor the programs in the system.
    linker_flags = f"-L{packages}/lib -Wl,-rpath,{packages}/lib"
    settings = {
        "CMAKE_CXX_COMPILER": shutil.which("clang++-22"),
        "CMAKE_CXX_FLAGS": f"{shlex.join(toolchain_flags(gcc))} {os.environ.get('CXXFLAGS', '')}",
        "CMAKE_EXE_LINKER_FLAGS": linker_flags,
        "CMAKE_PREFIX_PATH": packages,
        "SHARDD_INFERENCE": "OFF",
        "SHARDD_TESTS": "ON",
        "SHARDD_SANITIZER": "fuzzer-no-link,address,undefined",
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    programs = [f"{target}_fuzzer" for target in targets]
    programs += ["manifest_seed"] if "manifest" in targets else []
    environment = os.environ | {"PATH": tools + os.pathsep + os.environ["PATH"]}
    for words in (
        ["-B", BUILD, "-G", "Ninja", *definitions],
        ["--build", BUILD, "--target", *programs],
    ):
        subprocess.run(["cmake", *words], cwd=ROOT, env=environment, check=True)


def start(target, seconds):
    corpus = BUILD / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds_of(target, BUILD / "bin")):
        (corpus / f"seed-{number}").write_bytes(seed)
    command = [BUILD / f"bin/{target}_fuzzer", corpus, f"-max_total_time={seconds}", "-timeout=20"]
    # Protobuf complains on standard error of most inputs. Findings are reported all the same.
    command += [f"-artifact_prefix={BUILD}/{target}-", "-close_fd_mask=2"]
    with open(BUILD / f"{target}.log", "w") as log:
        return subprocess.Popen(command, stderr=log)


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("--only", action="append", choices=TARGETS, help="a fuzzer to run")
    parser.add_argument("--seconds", type=int, default=600, help="how long they run, side by side")
    flags = parser.parse_args()
    targets = flags.only or TARGETS
    build(targets)
    running = {target: start(target, flags.seconds) for target in targets}
    for target, process in running.items():
        log = BUILD / f"{target}.log"
        outcome = "failed" if process.wait() else log.read_text(errors="replace").splitlines()[-1]
        print(f"{target}: {outcome} ({log})")
    return 1 if any(process.returncode for process in running.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
