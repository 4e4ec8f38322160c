"""Bad input gives an error that names its cause, and no text."""

from pathlib import Path

import pytest
import safetensors.torch
import torch

from .harness import cases
from .harness.checkpoints import TINY, Recipe, update_json
from .harness.programs import NAMES

GENERATE = "infer-client generate"
TENSOR = "model.layers.1.mlp.down_proj.weight"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def assert_names(message, *causes):
    assert all(cause in message for cause in causes), message


def stored_tensor(programs, folder):
    """Imports a model as "tiny", and finds the file and the offset of TENSOR in the store."""
    programs.run("shardctl import", folder, name="tiny")
    tensors = programs.json("shardctl show", "tiny")["tensors"]
    (entry,) = (tensor for tensor in tensors if tensor["name"] == TENSOR)
    (file,) = programs.store.rglob(f"*{entry['object'][-32:]}*")
    file.chmod(0o600)
    return file, entry["offset"]


def flip(file, offset):
    content = bytearray(file.read_bytes())
    content[offset] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("transport", ["shared-memory", "grpc"])
def test_a_flipped_byte_in_the_store(programs, tiny, transport):
    file, offset = stored_tensor(programs, tiny)
    flip(file, offset + 100)
    with programs.daemon() as daemon:
        message = programs.error(GENERATE, "tiny", "Hello", daemon=daemon.address(transport))
    assert_names(message, "checksum", file.name)


def test_importing_again_repairs_a_flipped_byte(programs, tiny):
    flip(*stored_tensor(programs, tiny))
    assert_names(programs.error("infer-client logits", "tiny", "Hello", out="out"), "import")
    assert not (programs.home / "out").exists()
    programs.run("shardctl import", tiny, name="tiny")
    assert torch.equal(programs.logits("tiny", "Hello"), programs.logits(tiny, "Hello"))


def test_a_truncated_object_in_the_store(programs, tiny):
    file, offset = stored_tensor(programs, tiny)
    file.write_bytes(file.read_bytes()[: offset + 100])
    assert_names(programs.error(GENERATE, "tiny", "Hello"), "truncated", file.name)


@pytest.mark.parametrize("command", [(GENERATE, "Hello"), ("shardctl import",)], ids=lambda c: c[0])
class TestDamagedFolders:
    @pytest.mark.parametrize(
        ("damage", "cause"),
        [
            pytest.param(lambda content: content[:-1], "truncated", id="truncated"),
            pytest.param(lambda content: content[:50], "truncated", id="truncated-header"),
            pytest.param(lambda _: b"", "truncated", id="empty"),
            pytest.param(lambda _: LFS_POINTER, "Git LFS", id="lfs-pointer"),
        ],
    )
    def test_weights(self, programs, tiny, command, damage, cause):
        file = tiny / "model.safetensors"
        file.write_bytes(damage(file.read_bytes()))
        assert_names(programs.error(command[0], tiny, *command[1:]), file.name, cause)
        assert programs.json("shardctl list") == {"models": []}

    @pytest.mark.parametrize("pattern", ["model-00002-*", "config.json"])
    def test_a_missing_file(self, programs, checkpoint, editable, command, pattern):
        folder = editable(checkpoint(cases.FAMILIES["llama-fp32-sharded"], "byte-level"))
        (file,) = folder.glob(pattern)
        file.unlink()
        assert_names(programs.error(command[0], folder, *command[1:]), file.name)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        pytest.param(TENSOR, None, id="missing"),
        pytest.param("lm_head.weight", None, id="missing-untied-head"),
        pytest.param(TENSOR, torch.zeros(64, 160, dtype=torch.int8), id="integer"),
        pytest.param(TENSOR, torch.zeros(160, 64), id="transposed"),
    ],
)
def test_a_wrong_tensor(programs, tiny, name, value):
    file = tiny / "model.safetensors"
    tensors = safetensors.torch.load(file.read_bytes()) | {name: value}
    safetensors.torch.save_file({key: t for key, t in tensors.items() if t is not None}, file)
    assert_names(programs.error(GENERATE, tiny, "Hello"), name)


@pytest.mark.parametrize(
    ("changes", "causes"),
    [
        ({"model_type": "walrus"}, ["model_type", "walrus"]),
        ({"rope_scaling": {"type": "spiral", "factor": 2.0}}, ["spiral"]),
        ({"rope_parameters": {"rope_type": "spiral", "rope_theta": 1e4}}, ["spiral"]),
        ({"rope_scaling": {"rope_type": "linear"}}, ["factor"]),
        ({"intermediate_size": 161}, ["mlp", "160", "161"]),
        ({"vocab_size": 600}, ["512", "600"]),
        ({"num_key_value_heads": 4}, ["self_attn", "32", "64"]),
        ({"num_hidden_layers": 3}, ["model.layers.2"]),
        ({"num_hidden_layers": 1}, ["model.layers.1"]),
        ({"attention_bias": True}, ["bias"]),
        ({"num_attention_heads": 0}, ["num_attention_heads"]),
        ({"hidden_size": "64"}, ["hidden_size"]),
    ],
    ids=str,
)
def test_a_wrong_config(programs, tiny, changes, causes):
    update_json(tiny / "config.json", **changes)
    assert_names(programs.error(GENERATE, tiny, "Hello"), *causes)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("hidden_act", "relu2"),
        ("quantization_config", {"quant_method": "gptq", "bits": 4}),
        ("partial_rotary_factor", 0.5),
        ("rope_interleaved", True),
        ("is_causal", False),
        ("attn_logit_softcapping", 30.0),
        ("layer_types", ["linear_attention", "full_attention"]),
    ],
)
def test_a_key_that_would_change_the_arithmetic_is_refused(programs, tiny, key, value):
    update_json(tiny / "config.json", **{key: value})
    assert_names(programs.error(GENERATE, tiny, "Hello"), key)


@pytest.mark.parametrize(
    "file", ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]
)
def test_a_file_that_is_not_json(programs, tiny, file):
    (tiny / file).write_text('{"cut short": ')
    assert_names(programs.error(GENERATE, tiny, "Hello"), file)


def test_a_missing_device(programs, tiny):
    assert "cuda" in programs.error(GENERATE, tiny, "Hello", device="cuda").lower()


def test_a_prompt_past_the_context(programs, tiny):
    context = TINY["max_position_embeddings"]
    assert len(programs.logits(tiny, tokens=Recipe().prompt(context))) == context
    message = programs.error(GENERATE, tiny, tokens=Recipe().prompt(context + 1))
    assert_names(message, "context", str(context))


def test_a_token_past_the_vocabulary(programs, tiny):
    assert_names(programs.error(GENERATE, tiny, tokens=[1, 512]), "512", "vocabulary")


def test_text_for_a_model_without_a_tokenizer(programs, checkpoint):
    assert_names(programs.error(GENERATE, checkpoint(Recipe()), "Hello"), "tokenizer")


def test_a_model_that_is_nowhere(programs):
    assert_names(programs.error(GENERATE, "walrus", "Hello"), "walrus")


@pytest.mark.parametrize(
    "flags",
    [{"memory": "plenty"}, {"temperature": -1}, {"top_p": 2}, {"max_tokens": -1}, {"colour": True}],
    ids=str,
)
def test_a_wrong_call_names_its_flag(programs, tiny, flags):
    (name,) = flags
    message = programs.error(GENERATE, tiny, "Hello", status=2, **flags)
    assert_names(message, "--" + name.replace("_", "-"))


@pytest.mark.parametrize("program", NAMES)
def test_a_call_without_arguments_points_to_help(programs, program):
    assert_names(programs.error(program, status=2), "--help")


def test_output_that_cannot_be_written(programs, tiny):
    out = Path("no-such-folder/logits")
    assert_names(programs.error("infer-client logits", tiny, "Hello", out=out), out.parent.name)
