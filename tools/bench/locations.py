"""Where the benchmark finds the programs and keeps what is too large for the checkout."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("SHARDD_BIN") or ROOT / "build/bin").absolute()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shardd"
