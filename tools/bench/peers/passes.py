"""Drives a peer as `infer-client generate --feed --json` drives shardd."""

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

# Takes the next tokens through the model, after those before, and picks the likeliest successor.
Forward = Callable[[list[int]], int]


def common_flags() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", type=Path)
    parser.add_argument("--device", default="cpu")
    for flag in ("--tokens", "--feed"):
        parser.add_argument(flag, type=lambda ids: list(map(int, ids.split(","))), required=True)
    return parser


def run(load: Callable[[argparse.Namespace], Forward], parser: argparse.ArgumentParser) -> None:
    flags = parser.parse_args()
    with contextlib.redirect_stdout(sys.stderr):
        forward = load(flags)
        loaded = time.monotonic()
        likeliest = [forward(flags.tokens)]
        prefilled = time.monotonic()
        likeliest += [forward([token]) for token in flags.feed[:-1]]
        decoded = time.monotonic()
    stats = {"prefill_seconds": prefilled - loaded, "decode_seconds": decoded - prefilled}
    print(json.dumps({"likeliest": likeliest, "stats": stats}), flush=True)
