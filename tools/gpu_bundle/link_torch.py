"""Runs on the GPU host: links the libraries of its PyTorch into the bundle's `torch` folder."""

import shutil
import sys
from pathlib import Path

import torch

BUNDLE = Path(__file__).resolve().parents[2]


def main() -> None:
    wanted = (BUNDLE / "torch-version").read_text().strip()
    if torch.__version__ != wanted:
        sys.exit(f"this bundle is built for PyTorch {wanted}, and here is {torch.__version__}")
    links = BUNDLE / "torch"
    shutil.rmtree(links, ignore_errors=True)
    links.mkdir()
    # A library finds its own needs from the folder that it was opened in, so folders are linked.
    loaded = [Path(line.split()[-1]) for line in Path("/proc/self/maps").read_text().splitlines()]
    for link, library in (("lib", "libtorch_cpu.so"), ("cuda", "libcudart.so")):
        (links / link).symlink_to(next(p.parent for p in loaded if p.name.startswith(library)))


if __name__ == "__main__":
    main()
