"""What goes into a store comes out of it again, in a folder that transformers loads."""

import json
import random
from dataclasses import replace

import pytest
import safetensors
import torch

from .harness import mounts, reference
from .harness.checkpoints import Recipe
from .harness.stores import (
    BITS,
    MIB,
    arrivals,
    random_tensor,
    snapshot,
    tensors_in,
    weight_files,
    write_checkpoint,
    write_layers,
)

PROMPT = Recipe().prompt(6)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("largest", ["5GiB", "40KiB"])
def test_transformers_loads_an_export(programs, checkpoint, tied, largest):
    recipe = replace(Recipe(), config={"tie_word_embeddings": tied}, misaligned=True)
    source, folder = checkpoint(recipe, "byte-level"), programs.home / "new/folder"
    programs.run("shardctl import", source, name="tiny")
    report = programs.json("shardctl export", "tiny", folder, max_file_size=largest)
    assert sorted(report["files"]) == sorted(file.name for file in folder.iterdir())
    assert torch.equal(reference.logits(folder, PROMPT), reference.logits(source, PROMPT))
    for file in source.glob("*.json"):
        assert (folder / file.name).read_bytes() == file.read_bytes()
    for file in weight_files(folder):
        # transformers before 4.48 refuses a file without it.
        assert safetensors.safe_open(file, "pt").metadata() == {"format": "pt"}


def test_an_export_never_overwrites(programs):
    source = write_layers(programs.home / "layers")
    programs.run("shardctl import", source)
    before = snapshot(source)
    assert "empty folder" in programs.error("shardctl export", "layers", source)
    assert "config.json" in programs.error("shardctl export", "layers", source / "config.json")
    assert snapshot(source) == before


def test_an_export_that_cannot_fit_is_refused(programs):
    programs.run("shardctl import", write_layers(programs.home / "layers"))
    with mounts.tmpfs(programs.home / "disk", MIB) as disk:
        assert "needs 4" in programs.error("shardctl export", "layers", disk)
        assert not list(disk.iterdir())


def random_tensors(generator):
    """Scalars, empty tensors, twins, and sizes on both sides of a block and of a tile."""
    tensors = {}
    for number in range(generator.randint(1, 30)):
        dtype = generator.choice(list(BITS))
        shape = generator.choices([0, 1, 2, 3, 7, 64, 129], [1, 3, 3, 3, 3, 6, 6], k=2)
        shape = generator.choice([shape, shape, [], shape[:1], [*shape, 5]])
        if generator.random() < 0.03:
            dtype, shape = "U8", [8 * MIB + generator.randint(-1, 1)]
        if BITS[dtype] < 8:
            shape = [*shape, 2]
        layer, expert = generator.randrange(12), generator.randrange(3)
        prefix = generator.choice(
            [f"model.layers.{layer}", f"model.layers.{layer}.mlp.experts.{expert}", 'é "\\', "head"]
        )
        tensor = random_tensor(generator, dtype, shape)
        if tensors and generator.random() < 0.1:
            tensor = generator.choice(list(tensors.values()))
        tensors[f"{prefix}.w{number}.weight"] = tensor
    return tensors


def scatter(generator, tensors):
    names = generator.sample(list(tensors), len(tensors))
    count = generator.randint(1, min(5, len(names)))
    return [{name: tensors[name] for name in names[i::count]} for i in range(count)]


@pytest.mark.parametrize("transport", ["shared-memory", "grpc"])
def test_any_checkpoint_comes_back_as_it_went_in(programs, transport):
    with programs.daemon() as daemon:
        for case in range(8):
            generator, name = random.Random(f"{transport} {case}"), f"case-{case}"
            tensors = random_tensors(generator)
            sizes = {name: len(tensor["data"]) for name, tensor in tensors.items()}
            source = programs.home / name
            write_checkpoint(source, scatter(generator, tensors), generator.randrange(9))
            mode = generator.choice(["auto", "link", "copy", "move"])
            report = programs.json("shardctl import", source, mode=mode)
            assert sum(arrivals(report).values()) * MIB == sum(sizes.values()), name

            folder, largest = source / "exported", generator.choice([1, 5000, 100_000, 1 << 30])
            flags = {"daemon": daemon.address(transport), "max_file_size": largest}
            programs.run("shardctl export", name, folder, **flags)
            assert tensors_in(folder) == tensors, name
            check_division(folder, sizes, largest)

            again = programs.json("shardctl import", folder, name=name, mode="link")
            assert again["bytes_deduplicated"] == sum(sizes.values()), name
    programs.run("shardctl verify")


def check_division(folder, sizes, largest):
    files = {file.name: safetensors.deserialize(file.read_bytes()) for file in weight_files(folder)}
    for tensors in files.values():
        assert len(tensors) == 1 or sum(sizes[name] for name, _ in tensors) <= largest
    if list(files) != ["model.safetensors"]:
        assert json.loads((folder / "model.safetensors.index.json").read_text()) == {
            "metadata": {"total_size": sum(sizes.values())},
            "weight_map": {name: file for file, tensors in files.items() for name, _ in tensors},
        }
