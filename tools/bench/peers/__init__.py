"""The engines that shardd is compared with. This folder's programs run in the peers' own venv."""

import functools
import logging
import os
import subprocess
import sys

from ..locations import CACHE, ROOT
from ..process import BenchError, Command

VENV = CACHE / "peers"
PYTHON = VENV / "bin/python"
AIRLLM = "airllm==4.0.0"
PACKAGES = [AIRLLM, "accelerate", "gguf", "llama-cpp-python"]
MODULES = ["airllm", "accelerate", "gguf", "llama_cpp"]


def command(module: str, *arguments: object) -> Command:
    """SHARDD_PEERS_PYTHON names an interpreter that has the peers already."""
    python = os.environ.get("SHARDD_PEERS_PYTHON")
    if not python:
        install_once()
    return [python or PYTHON, "-m", f"{__name__}.{module}", *arguments]


@functools.cache
def install_once() -> None:
    check = f"from importlib.util import find_spec; exit(not all(map(find_spec, {MODULES})))"
    if PYTHON.exists() and subprocess.run([PYTHON, "-c", check], check=False).returncode == 0:
        return
    logging.info("installing the peers in %s: compiling llama.cpp takes some minutes", VENV)
    # A machine with no compiler of its own uses the one that builds the project.
    path = os.pathsep.join([*os.get_exec_path(), str(ROOT / ".pixi/envs/default/bin")])
    steps = [
        [sys.executable, "-m", "venv", "--system-site-packages", str(VENV)],
        # Prebuilt wheels do not use this CPU's vector instructions, and are several times slower.
        [str(PYTHON), "-m", "pip", "install", *PACKAGES, "--no-binary", "llama-cpp-python"],
    ]
    for step in steps:
        if subprocess.call(step, stdout=sys.stderr, env=os.environ | {"PATH": path}) != 0:
            raise BenchError(f"cannot install the peers: {' '.join(step)} failed")
