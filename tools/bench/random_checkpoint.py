"""Writes a bf16 safetensors checkpoint of random weights, a few MiB at a time."""

import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .shapes import BF16_BYTES, Shape, Tensors

PIECE = 1 << 20
BF16_ONE = 0x3F80
SIGN_AND_MANTISSA = np.uint16(0x807F)


class RandomWeights:
    """Nearly Gaussian bf16, faster than a disk takes it: only the exponents are ever reused.

    No two tensors are equal, so the store can share nothing between them.
    """

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        gaussian = 0.02 * self._random.standard_normal(PIECE, dtype=np.float32)
        self._pool: NDArray[np.uint16] = (gaussian.view(np.uint32) >> 16).astype(np.uint16)

    def pieces(self, name: str, count: int) -> Iterator[NDArray[np.uint16]]:
        if name.endswith("norm.weight"):
            yield self._random.integers(BF16_ONE, BF16_ONE + 16, size=count, dtype=np.uint16)
            return
        for start in range(0, count, PIECE):
            noise = self._random.bit_generator.random_raw(PIECE // 4).view(np.uint16)
            noise &= SIGN_AND_MANTISSA
            noise ^= self._pool
            yield noise[: count - start]


def header_of(tensors: Tensors) -> bytes:
    entries: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, size in tensors.items():
        start, end = end, end + BF16_BYTES * math.prod(size)
        entries[name] = {"dtype": "BF16", "shape": size, "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    # Peers multiply straight from a mapping of the file, which is fastest on whole cache lines.
    text += b" " * (-(8 + len(text)) % 64)
    return struct.pack("<Q", len(text)) + text


def write(shape: Shape, folder: Path) -> None:
    """Each module gets a file, which lets AirLLM link its split to them."""
    weights = RandomWeights()
    modules = list(shape.modules())
    weight_map: dict[str, str] = {}
    for number, tensors in enumerate(modules, start=1):
        name = f"model-{number:05}-of-{len(modules):05}.safetensors"
        weight_map |= dict.fromkeys(tensors, name)
        with (folder / name).open("wb") as file:
            file.write(header_of(tensors))
            for tensor, size in tensors.items():
                file.writelines(piece.data for piece in weights.pieces(tensor, math.prod(size)))
    index = {"metadata": {"total_size": shape.bytes}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps(shape.config()))
