"""shardctl puts models in a store and shows what is there."""

import hashlib
import shutil
from dataclasses import replace

import safetensors.torch
import torch

from .harness.checkpoints import Recipe

PROMPT = Recipe().prompt(6)


def test_show_describes_every_tensor_and_file(programs, tiny):
    imported = programs.json("shardctl import", tiny)
    shown = programs.json("shardctl show", "tiny")
    tensors = safetensors.torch.load_file(tiny / "model.safetensors")
    assert shown["id"] == imported["id"]
    assert shown["parameters"] == sum(tensor.numel() for tensor in tensors.values())
    assert shown["bytes"] == imported["bytes"] == 2 * shown["parameters"]
    assert {entry["name"]: (entry["shape"], entry["sha256"]) for entry in shown["tensors"]} == {
        name: (list(tensor.shape), hashlib.sha256(tensor.view(torch.uint8).numpy()).hexdigest())
        for name, tensor in tensors.items()
    }
    assert {file["name"] for file in shown["files"]} == {file.name for file in tiny.glob("*.json")}
    assert "lm_head.weight" in programs.run("shardctl show", "tiny", tensors=True).stdout


def test_list_gives_each_model(programs, tiny):
    assert programs.json("shardctl list") == {"models": []}
    for name in ("lab/second", "first"):
        programs.run("shardctl import", tiny, name=name)
    models = programs.json("shardctl list")["models"]
    assert [model["name"] for model in models] == ["first", "lab/second"]
    lines = programs.run("shardctl list").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["NAME", "first", "lab/second"]


def test_status_without_a_daemon_gives_the_store(programs):
    status = programs.json("shardctl status")
    assert (status["daemon"], status["store"]) == ("private", str(programs.store))


def test_a_resharded_copy_is_stored_once(programs, checkpoint):
    first = programs.json("shardctl import", checkpoint(Recipe()), name="whole")
    resharded = checkpoint(replace(Recipe(), max_file_size="50KB", misaligned=True))
    second = programs.json("shardctl import", resharded, name="pieces")
    assert (second["bytes_copied"], second["bytes_deduplicated"]) == (0, first["bytes"])


def test_a_name_moves_only_when_asked(programs, checkpoint):
    first = programs.json("shardctl import", checkpoint(Recipe()), name="tiny")
    other = checkpoint(Recipe(seed=1))
    assert "--replace" in programs.error("shardctl import", other, name="tiny")
    assert programs.json("shardctl show", "tiny")["id"] == first["id"]
    programs.run("shardctl import", other, name="tiny", replace=True)
    assert programs.json("shardctl show", "tiny")["id"] != first["id"]


def test_an_unknown_name_is_reported(programs):
    assert "no model named walrus" in programs.error("shardctl show", "walrus")


def test_an_imported_model_outlives_its_folder(programs, tiny):
    expected = programs.logits(tiny, "Hello")
    programs.run("shardctl import", tiny)
    shutil.rmtree(tiny)
    assert torch.equal(programs.logits("tiny", "Hello"), expected)


def test_a_folder_is_read_in_place_and_its_changes_are_seen(programs, checkpoint, tiny):
    other = checkpoint(Recipe(seed=1))
    before = programs.logits(tiny, tokens=PROMPT)
    shutil.copyfile(other / "model.safetensors", tiny / "model.safetensors")
    after = programs.logits(tiny, tokens=PROMPT)
    assert not torch.equal(after, before)
    assert torch.equal(after, programs.logits(other, tokens=PROMPT))
    assert not [path for path in programs.home.rglob("*") if path.is_file()]
