"""Importing what people really have. The files are written by the libraries that write theirs."""

import collections
import json
import shutil
import zipfile

import pytest
import safetensors.torch
import torch

from .harness.checkpoints import Recipe, update_json
from .harness.splits import load_tensors, write_split
from .harness.torch_files import repack

DTYPES = """bfloat16 float16 float32 float64 complex64 bool uint8 int8 uint16 int16 uint32 int32
    uint64 int64 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu
    float4_e2m1fn_x2""".split()  # noqa: SIM905


@pytest.fixture
def new_folder(tmp_path_factory):
    def make():
        folder = tmp_path_factory.mktemp("source")
        (folder / "config.json").write_text('{"model_type": "unheard_of"}')
        return folder

    return make


def assert_same_model(programs, first, second, **flags):
    """Only the same tensors and small files may be imported under a name that is in use."""
    programs.run("shardctl import", first, name="same")
    programs.run("shardctl import", second, name="same", **flags)


def assert_imports_as(programs, new_folder, source, tensors):
    plain = new_folder()
    copies = {
        name: tensor.detach().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    safetensors.torch.save_file(copies, plain / "model.safetensors")
    assert_same_model(programs, source, plain)


def random_tensor(dtype, *shape):
    generator = torch.Generator().manual_seed(sum(shape))
    size = (*shape[:-1], shape[-1] * dtype.itemsize)
    top = 2 if dtype == torch.bool else 256
    return torch.randint(top, size, dtype=torch.uint8, generator=generator).view(dtype)


def save_bin(folder, value, **options):
    torch.save(value, folder / "pytorch_model.bin", **options)
    return folder


def test_a_name_in_use_tells_models_apart(programs, new_folder):
    """The other tests rest on this."""
    matrix = random_tensor(torch.uint8, 4, 4)
    with pytest.raises(AssertionError, match="--replace"):
        assert_imports_as(
            programs, new_folder, save_bin(new_folder(), {"a": matrix}), {"a": matrix.T}
        )


@pytest.mark.parametrize("protocol", [2, 5])
def test_every_dtype_of_a_bin_file_imports(programs, new_folder, protocol):
    tensors = {name: random_tensor(getattr(torch, name), 5, 6)[2:] for name in DTYPES}
    source = save_bin(new_folder(), tensors, pickle_protocol=protocol)
    assert_imports_as(programs, new_folder, source, tensors)


def test_parameters_and_shared_storage_import(programs, new_folder):
    tensors = torch.nn.BatchNorm1d(3).state_dict(keep_vars=True)
    assert tensors._metadata
    matrix = random_tensor(torch.float16, 6, 8)
    tensors |= {"embedding": matrix, "head": matrix, "rows": matrix[2:5], "empty": matrix[6:]}
    tensors["ids"] = torch.arange(9).expand(1, -1)
    tensors["weight"].note = tensors["rows"].note = {"any": [1.5, None, 1 << 70]}
    assert_imports_as(programs, new_folder, save_bin(new_folder(), tensors), tensors)


def test_strided_tensors_import_in_row_major_order(programs, new_folder):
    block = random_tensor(torch.bfloat16, 30, 40, 500)
    tensors = {
        "transposed": block[3].T,
        "permuted": block.permute(2, 0, 1),
        "stepped": block[1::2, 5:, ::3],
        "repeated": block[0, 0].expand(7, 500),
        "float8": random_tensor(torch.float8_e4m3fn, 9, 5).T,
        "plain": block[7],
    }
    assert_imports_as(programs, new_folder, save_bin(new_folder(), tensors), tensors)


def test_a_zip64_archive_imports(programs, new_folder):
    tensors = {name: random_tensor(torch.int16, 3, size) for size, name in enumerate("abc", 1)}
    file = save_bin(new_folder(), tensors) / "pytorch_model.bin"
    file.write_bytes(repack(file.read_bytes(), zip64=True))
    assert_imports_as(programs, new_folder, file.parent, tensors)


def test_bin_files_with_an_index_are_the_same_model_as_safetensors(programs, checkpoint, editable):
    original = checkpoint(Recipe(max_file_size="50KB"))
    folder = editable(original)
    weight_map = {}
    for number, file in enumerate(sorted(folder.glob("*.safetensors"))):
        tensors = collections.OrderedDict(safetensors.torch.load(file.read_bytes()))
        torch.save(tensors, folder / f"part {number}.bin")
        weight_map |= dict.fromkeys(tensors, f"part {number}.bin")
        file.unlink()
    update_json(folder / "pytorch_model.bin.index.json", weight_map=weight_map)
    assert_same_model(programs, folder, original)


def test_safetensors_win_over_a_bin_file_and_strays_are_ignored(programs, new_folder):
    tensors = {
        f"model.language_model.layers.{layer}.{part}": random_tensor(torch.float32, 2, layer + 1)
        for layer in range(2)
        for part in ("up", "down")
    }
    source = save_bin(new_folder(), {"stale": torch.ones(1)})
    for part in ("up", "down"):
        some = {name: tensor for name, tensor in tensors.items() if name.endswith(part)}
        safetensors.torch.save_file(some, source / f"{part} weights.safetensors")
    for stray in ("adapter_model", "optimizer", "consolidated"):
        safetensors.torch.save_file({stray: torch.ones(1)}, source / f"{stray}.safetensors")
    (source / "training_args.bin").write_bytes(b"not weights")
    assert_imports_as(programs, new_folder, source, tensors)


def test_a_pickle_runs_nothing(programs, new_folder):
    trace = programs.home / "trace"

    class MakesAFile:
        def __reduce__(self):
            return open, (str(trace), "w")

    source = save_bin(new_folder(), {"a": torch.ones(1), "b": MakesAFile()})
    assert "io.open" in programs.error("shardctl import", source, name="model")
    assert not trace.exists()


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"step": 7}, "step: it is not a tensor"),
        ({"state_dict": {"a": torch.ones(1)}}, "state_dict: it is not a tensor"),
        ([torch.ones(1)], "dictionary of tensors"),
        (torch.nn.Linear(1, 1), "torch.nn.modules.linear.Linear"),
        ({"a": torch.eye(2).to_sparse()}, "sparse"),
        ({"a": torch.ones(1, dtype=torch.complex128)}, "ComplexDouble"),
        ({"a": torch.ones(1, dtype=torch.complex64).conj()}, "conjugated"),
        ({"a": torch.ones(1).expand(1 << 20, 1 << 20)}, "it repeats"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_plain_tensor_is_refused(programs, new_folder, value, words):
    assert words in programs.error("shardctl import", save_bin(new_folder(), value), name="model")


def test_other_kinds_of_bin_file_are_named(programs, new_folder):
    tensors = {"a": torch.ones(1)}
    file = save_bin(new_folder(), tensors) / "pytorch_model.bin"
    archive = file.read_bytes()
    save_bin(file.parent, tensors, _use_new_zipfile_serialization=False)
    kinds = {
        "before 1.6": file.read_bytes(),
        "compressed": repack(archive, compression=zipfile.ZIP_DEFLATED),
        "big-endian": repack(archive, replace={"byteorder": b"big"}),
        "truncated": archive[:-100],
        "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    }
    for words, content in kinds.items():
        file.write_bytes(content)
        assert words in programs.error("shardctl import", file.parent, name="model")


EXPERTS = {"moe_intermediate_size": 16, "num_experts_per_tok": 2}
SPLIT_RECIPES = [
    Recipe(max_file_size="50KB"),
    Recipe("qwen2", {"tie_word_embeddings": True}),
    Recipe("qwen3", {"head_dim": 24}),
    Recipe("gemma2", {"head_dim": 8, "tie_word_embeddings": True}),
    Recipe("gemma3_text", {"head_dim": 8}),
    Recipe("mixtral", {"num_local_experts": 3}),
    Recipe("qwen2_moe", EXPERTS | {"num_experts": 3, "shared_expert_intermediate_size": 8}),
    Recipe("qwen3_moe", EXPERTS | {"num_experts": 3, "mlp_only_layers": [0]}),
    Recipe("phi3", {"pad_token_id": 0}),
    Recipe("olmo"),
    Recipe("olmo2"),
]


@pytest.mark.parametrize("recipe", SPLIT_RECIPES, ids=lambda recipe: recipe.model_type)
def test_a_split_is_the_same_model_as_its_deleted_original(programs, checkpoint, editable, recipe):
    folder = editable(checkpoint(recipe))
    split = write_split(folder, folder / "splitted_model")
    for file in folder.glob("*.safetensors"):
        file.unlink()
    assert str(split) in programs.error("shardctl import", folder, name="model")
    assert_same_model(programs, split, checkpoint(recipe))


def test_a_split_elsewhere_takes_its_config_from_where_it_is_told(programs, checkpoint, tmp_path):
    original = checkpoint(Recipe(), "byte-level")
    split = write_split(original, tmp_path / "layers")
    assert "--config-from" in programs.error("shardctl import", split, name="model")
    wider = checkpoint(Recipe(config={"intermediate_size": 192}))
    message = programs.error("shardctl import", split, name="model", config_from=wider)
    assert "another model's" in message
    assert_same_model(programs, original, split, config_from=original)


def test_remote_code_and_its_tokenizer_come_back_in_an_export(programs, new_folder, tmp_path):
    tensors = {"a": random_tensor(torch.float16, 3, 4).T}
    source = save_bin(new_folder(), tensors)
    for name in ("modeling_new.py", "new.tiktoken", "preprocessor_config.json"):
        (source / name).write_text(json.dumps(name))
    programs.run("shardctl import", source, name="model")
    small = {file.name: file.read_bytes() for file in source.iterdir() if file.suffix != ".bin"}
    shutil.rmtree(source)
    programs.run("shardctl export", "model", tmp_path / "out")
    assert {name: (tmp_path / "out" / name).read_bytes() for name in small} == small
    exported = load_tensors(tmp_path / "out")["a"]
    assert torch.equal(exported.view(torch.int16), tensors["a"].view(torch.int16))
