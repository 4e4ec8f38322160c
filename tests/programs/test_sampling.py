"""Tokens are drawn as transformers would draw them, and a seed repeats the draw."""

import pytest
import torch
import transformers

from .harness import reference
from .harness.checkpoints import TINY, Recipe, update_json

PROMPT = Recipe().prompt(8)
COUNT = 32

WARPERS = {
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
}


@pytest.fixture
def draw(programs, tiny):
    def tokens(count=COUNT, **flags):
        result = programs.generate(tiny, tokens=PROMPT, max_tokens=count, ignore_eos=True, **flags)
        return result["tokens"]

    return tokens


def set_defaults(folder, **settings):
    update_json(folder / "generation_config.json", **settings)


def test_a_seed_repeats_its_draw_and_no_other(draw):
    first = draw(temperature=1, seed=1)
    assert draw(temperature=1, seed=1) == first
    assert draw(temperature=1, seed=2) != first


def test_draws_without_a_seed_differ(draw):
    assert draw(temperature=1) != draw(temperature=1)


def test_generation_config_gives_the_defaults(draw, tiny):
    settings = {"temperature": 0.7, "top_k": 20, "top_p": 0.9, "repetition_penalty": 1.2}
    from_flags = draw(seed=1, **settings)
    set_defaults(tiny, do_sample=True, **settings)
    assert draw(seed=1) == from_flags


@pytest.mark.parametrize(
    ("defaults", "flags"),
    [
        ({"temperature": 2.0}, {}),
        ({"do_sample": False, "temperature": 2.0}, {}),
        ({"do_sample": True, "temperature": 2.0}, {"temperature": 0}),
        ({"do_sample": True, "top_k": 40}, {"top_k": 1}),
        ({"do_sample": True}, {"top_p": 1e-6}),
        ({"do_sample": True, "min_p": 1.0}, {}),
    ],
    ids=str,
)
def test_settings_that_leave_one_choice_are_greedy(draw, tiny, defaults, flags):
    expected = reference.greedy(tiny, PROMPT, COUNT)
    set_defaults(tiny, **defaults)
    assert draw(**flags) == expected


def test_the_repetition_penalty_matches(draw, tiny):
    expected = reference.greedy(tiny, PROMPT, 100, repetition_penalty=1.3)
    assert expected != reference.greedy(tiny, PROMPT, 100)
    assert draw(100, repetition_penalty=1.3) == expected


@pytest.mark.parametrize(
    "changes",
    [
        {"temperature": 0.5},
        {"top_k": 5},
        {"top_p": 0.4},
        {"min_p": 0.2},
        {"temperature": 0.6, "top_k": 30, "top_p": 0.7, "min_p": 0.1},
    ],
    ids=str,
)
def test_draws_follow_the_distribution(draw, tiny, changes):
    settings = {
        "temperature": 1.0,
        "top_k": TINY["vocab_size"],
        "top_p": 1.0,
        "min_p": 0.0,
    } | changes
    tokens = draw(600, seed=1, **settings)
    scores = reference.logits(tiny, PROMPT + tokens[:-1])[len(PROMPT) - 1 :]
    for name, warper in WARPERS.items():
        scores = warper(settings[name])(None, scores)
    chances = scores.softmax(-1)
    drawn = chances[torch.arange(len(tokens)), tokens]
    assert drawn.min() > 0

    # The total surprise of fair draws is close to normal, with this mean and variance.
    surprise = -chances.log().nan_to_num(neginf=0)
    mean = (chances * surprise).sum(-1)
    variance = (chances * surprise**2).sum(-1) - mean**2
    assert abs(-drawn.log().sum() - mean.sum()) < 4 * variance.sum().sqrt()
