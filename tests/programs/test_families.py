"""Each family computes what transformers computes."""

import itertools

import pytest
import safetensors.torch
import torch

from .harness import cases, reference
from .harness.checkpoints import Recipe, update_json

CASES = cases.FAMILIES | cases.WINDOWS | cases.ROPES
LONG = 1100


def assert_same_logits(programs, folder, prompt):
    actual = programs.logits(folder, tokens=prompt)
    assert reference.relative_error(actual, reference.logits(folder, prompt)) < reference.TOLERANCE


def assert_same_tokens(programs, folder, prompt, count):
    result = programs.generate(folder, tokens=prompt, max_tokens=count, ignore_eos=True)
    assert result["tokens"] == reference.greedy(folder, prompt, count)


@pytest.mark.parametrize("case", CASES)
def test_logits_match_past_position_1024(programs, checkpoint, case):
    assert_same_logits(programs, checkpoint(CASES[case]), CASES[case].prompt(LONG))


# Decoding cannot tell how a config was spelled.
@pytest.mark.parametrize("case", [case for case in CASES if not case.endswith(("old", "oldest"))])
def test_greedy_tokens_match_past_position_1024(programs, checkpoint, case):
    assert_same_tokens(programs, checkpoint(CASES[case]), CASES[case].prompt(LONG), 24)


@pytest.mark.parametrize("length", [1, 2, 3, 5, 9, 17, 33])
@pytest.mark.parametrize("case", [case for case in CASES if "misaligned" in case])
def test_logits_match_for_the_few_rows_that_kernels_take(programs, checkpoint, case, length):
    assert_same_logits(programs, checkpoint(CASES[case]), CASES[case].prompt(length))


@pytest.mark.parametrize("case", cases.WINDOWS)
def test_decoding_goes_from_inside_the_window_to_far_past_it(programs, checkpoint, case):
    assert_same_tokens(programs, checkpoint(CASES[case]), CASES[case].prompt(5), 150)


@pytest.mark.parametrize("case", ["dynamic-new", "longrope-new"])
def test_frequencies_change_only_past_the_trained_length(programs, checkpoint, case):
    recipe = CASES[case]
    for length in (cases.TRAINED_LENGTH, cases.TRAINED_LENGTH + 1):
        assert_same_logits(programs, checkpoint(recipe), recipe.prompt(length))
    assert_same_tokens(programs, checkpoint(recipe), recipe.prompt(cases.TRAINED_LENGTH - 8), 40)


def test_matrices_of_several_tiles_match(programs, checkpoint):
    folder, prompt = checkpoint(cases.STREAMED), cases.STREAMED.prompt(40)
    assert_same_logits(programs, folder, prompt)
    assert_same_tokens(programs, folder, prompt, 8)


@pytest.mark.parametrize("case", ["qwen2", "llama-odd-misaligned", "llama-fp16-tied"])
def test_rounding_to_bf16_strays_no_further_than_transformers_does(programs, checkpoint, case):
    folder, prompt = checkpoint(CASES[case]), CASES[case].prompt(300)
    exact = reference.logits(folder, prompt)
    theirs = reference.relative_error(reference.logits(folder, prompt, torch.bfloat16), exact)
    assert (
        reference.relative_error(programs.logits(folder, tokens=prompt, bf16=True), exact) < theirs
    )


def test_tensors_may_differ_in_float_type(programs, checkpoint, editable):
    folder = editable(checkpoint(Recipe("qwen2")))
    file = folder / "model.safetensors"
    tensors = safetensors.torch.load(file.read_bytes())
    mixed = {name: t.float() if t.dim() == 1 else t for name, t in tensors.items()}
    mixed["lm_head.weight"] = mixed["lm_head.weight"].half()
    safetensors.torch.save_file(mixed, file)
    assert_same_logits(programs, folder, Recipe().prompt(20))


def test_keys_that_change_no_arithmetic_are_accepted(programs, tiny):
    update_json(
        tiny / "config.json",
        _name_or_path="runs/7",
        architectures=["LlamaForCausalLM"],
        attention_dropout=0.1,
        initializer_range=0.02,
        pad_token_id=0,
        pretraining_tp=1,
        torch_dtype="bfloat16",
        transformers_version="4.40.0",
        use_cache=False,
    )
    assert_same_logits(programs, tiny, Recipe().prompt(20))


def test_the_random_models_tell_the_options_apart(checkpoint, editable):
    """A client that ignored an option, or took one RoPE type for another, could not pass."""
    prompt = Recipe().prompt(LONG)
    ropes = [recipe for case, recipe in cases.ROPES.items() if not case.endswith(("old", "oldest"))]
    ropes.remove(cases.ROPES["longrope-trained-length-outside"])  # Another spelling.
    outputs = [reference.logits(checkpoint(recipe), prompt) for recipe in [Recipe(), *ropes]]
    pairs = list(itertools.combinations(outputs, 2))
    for recipe in cases.WINDOWS.values():
        wider = editable(checkpoint(recipe))
        update_json(wider / "config.json", sliding_window=recipe.config["sliding_window"] + 1)
        pairs.append([reference.logits(folder, prompt) for folder in (checkpoint(recipe), wider)])
    assert min(reference.relative_error(*pair) for pair in pairs) > 100 * reference.TOLERANCE
