"""`import --compress zstd` saves room and changes no weight."""

import safetensors.torch
import torch

from .harness.checkpoints import Recipe

# Its embedding and its head take several frames each.
WIDE = Recipe(config={"vocab_size": 8192})


def test_a_compressed_model_is_smaller_and_otherwise_the_same(programs, checkpoint, tmp_path):
    folder = checkpoint(WIDE)
    report = programs.json("shardctl import", folder, name="small", compress="zstd")
    assert report["bytes_copied"] == report["bytes"]
    assert report["bytes_stored"] < 0.72 * report["bytes"]

    prompt = WIDE.prompt(6)
    assert torch.equal(
        programs.logits("small", tokens=prompt), programs.logits(folder, tokens=prompt)
    )
    programs.run("shardctl verify")
    programs.run("shardctl export", "small", tmp_path / "out")
    exported = safetensors.torch.load_file(tmp_path / "out/model.safetensors")
    original = safetensors.torch.load_file(folder / "model.safetensors")
    torch.testing.assert_close(exported, original, rtol=0, atol=0)


def test_what_cannot_be_compressed_is_refused(programs, tiny):
    assert "--compress zstd" in programs.error("shardctl import", tiny, compress="4bit")
    linked = programs.error("shardctl import", tiny, compress="zstd", mode="link", status=2)
    assert "--mode link" in linked
