"""Checkpoints of random bytes, for tests of the store that run no model."""

import json
import math
import random
import struct

import safetensors

MIB = 1 << 20
BITS = {
    "BOOL": 8, "U8": 8, "I8": 8, "F8_E4M3": 8, "F8_E5M2": 8, "F8_E8M0": 8, "F4": 4,
    "I16": 16, "U16": 16, "F16": 16, "BF16": 16, "I32": 32, "U32": 32, "F32": 32,
    "I64": 64, "U64": 64, "F64": 64, "C64": 64,
}  # fmt: skip


def random_tensor(generator, dtype, shape):
    """In the form that safetensors.deserialize gives."""
    data = generator.randbytes(math.prod(shape) * BITS[dtype] // 8)
    return {"dtype": dtype, "shape": list(shape), "data": data}


def write_checkpoint(folder, files, padding=0):
    """`files` is a list with each file's tensors by name."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text('{"model_type": "walrus"}')
    weight_map = {}
    for number, tensors in enumerate(files):
        header, end = {}, 0
        for name, tensor in tensors.items():
            start, end = end, end + len(tensor["data"])
            header[name] = {key: tensor[key] for key in ("dtype", "shape")}
            header[name]["data_offsets"] = [start, end]
            weight_map[name] = f"part-{number}.safetensors"
        text = json.dumps(header).encode() + b" " * padding
        data = b"".join(tensor["data"] for tensor in tensors.values())
        file = folder / f"part-{number}.safetensors"
        file.write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return folder


def write_layers(folder, seeds=(0, 1, 2, 3)):
    """One layer of 1 MiB to a file. Layers with the same seed have the same bytes."""
    tensors = [random_tensor(random.Random(seed), "BF16", (512, 1024)) for seed in seeds]
    files = [{f"model.layers.{i}.mlp.weight": tensor} for i, tensor in enumerate(tensors)]
    return write_checkpoint(folder, files)


def weight_files(folder):
    return sorted(folder.glob("*.safetensors"))


def tensors_in(folder):
    found = [safetensors.deserialize(file.read_bytes()) for file in weight_files(folder)]
    return {name: tensor for tensors in found for name, tensor in tensors}


def exported(programs, name, **flags):
    """The tensors that the store gives back."""
    folder = programs.home / "exported"
    programs.run("shardctl export", name, folder, **flags)
    tensors = tensors_in(folder)
    for file in folder.iterdir():
        file.unlink()
    return tensors


def snapshot(folder):
    """The mode and bytes of every file below a folder."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {file.relative_to(folder): (file.stat().st_mode, file.read_bytes()) for file in files}


def objects_in(store):
    return sorted(store.glob("objects/*/*"))


def arrivals(report):
    """How an import's bytes came into the store, in MiB."""
    ways = ("linked", "copied", "moved", "deduplicated")
    return {way: report[f"bytes_{way}"] / MIB for way in ways if report[f"bytes_{way}"]}


def overwrite(file):
    """Changes a byte of the weights in place."""
    with file.open("r+b") as stream:
        stream.seek(-100, 2)
        (byte,) = stream.read(1)
        stream.seek(-100, 2)
        stream.write(bytes([byte ^ 0xFF]))
