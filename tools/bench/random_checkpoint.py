"""Writes a bf16 safetensors checkpoint of random weights, a few MiB at a time."""

import json
import math
import random
import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from .shapes import BF16_BYTES, Shape, Tensors, bytes_of

PIECE = 1 << 20
BF16_ONE = 0x3F80
SIGN_AND_MANTISSA = np.uint16(0x807F)


class RandomWeights:
    """Nearly Gaussian bf16, faster than a disk takes it: only the exponents are ever reused.

    No two tensors are equal, so the store can share nothing between them.
    """

    def __init__(self, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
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


def write_files(
    folder: Path, files: list[Tensors], content: Callable[[Tensors], Iterable[memoryview]]
) -> None:
    folder.mkdir(exist_ok=True)
    weight_map: dict[str, str] = {}
    for number, tensors in enumerate(files, start=1):
        name = f"model-{number:05}-of-{len(files):05}.safetensors"
        weight_map |= dict.fromkeys(tensors, name)
        with (folder / name).open("wb") as file:
            file.write(header_of(tensors))
            file.writelines(content(tensors))
    index = {"metadata": {"total_size": sum(map(bytes_of, files))}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def divide(shape: Shape, count: int) -> list[Tensors]:
    """Into files of about equal size, which part in the middle of a layer."""
    files: list[Tensors] = [{} for _ in range(count)]
    done, total = 0, shape.bytes
    for name, size in (tensor for module in shape.modules() for tensor in module.items()):
        files[done * count // total][name] = size
        done += bytes_of({name: size})
    return files


def write(shape: Shape, folder: Path, files: int | None = None) -> Path:
    """By default each module gets a file, which lets AirLLM link its split to them.

    The weights are the same in any number of files.
    """
    weights = RandomWeights()

    def content(tensors: Tensors) -> Iterator[memoryview]:
        for name, size in tensors.items():
            yield from (piece.data for piece in weights.pieces(name, math.prod(size)))

    write_files(folder, divide(shape, files) if files else list(shape.modules()), content)
    (folder / "config.json").write_text(json.dumps(shape.config()))
    return folder


def each_tensor(folder: Path) -> Iterator[tuple[str, int, BinaryIO]]:
    """Its name, its size, and its file, which stands at its first byte."""
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("r+b") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            header = json.loads(file.read(length))
            del header["__metadata__"]
            for name, entry in header.items():
                start, end = entry["data_offsets"]
                file.seek(8 + length + start)
                yield name, end - start, file


def tune(folder: Path, layers: int) -> None:
    """Gives the first layers other weights, in place."""
    weights = RandomWeights(seed=1)
    prefixes = tuple(f"model.layers.{index}." for index in range(layers))
    for name, size, file in each_tensor(folder):
        if name.startswith(prefixes):
            file.writelines(piece.data for piece in weights.pieces(name, size // BF16_BYTES))


def write_tiny_experts(folder: Path, layers: int, experts: int) -> None:
    """Kimi K3's names, with a file for each layer. It is for counting, and no engine can run it."""
    generator = random.Random(0)
    files: list[Tensors] = [
        {
            f"language_model.model.layers.{layer}.block_sparse_moe.experts.{expert}.{name}": (4, 8)
            for expert in range(experts)
            for matrix in ("w1", "w2", "w3")
            for name in (f"{matrix}.weight_packed", f"{matrix}.weight_scale")
        }
        for layer in range(layers)
    ]
    write_files(folder, files, lambda tensors: [memoryview(generator.randbytes(bytes_of(tensors)))])
    (folder / "config.json").write_text(json.dumps({"model_type": "kimi_k3"}))
