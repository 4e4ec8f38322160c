"""A trained model, with its own tokenizer and chat template."""

import pytest
import transformers

from .harness import reference, vocabularies

QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def tokenizer(real_model):
    return transformers.AutoTokenizer.from_pretrained(real_model)


def chat_tokens(tokenizer, prompt):
    messages = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


def test_logits_match_past_position_1024(programs, real_model):
    text = " ".join(f"Ferry {n} leaves pier {n % 7} at dawn." for n in range(100))
    prompt = vocabularies.load(real_model).encode(text).ids
    assert len(prompt) > 1024
    expected = reference.logits(real_model, prompt)
    actual = programs.logits(real_model, text)
    assert reference.relative_error(actual, expected) < reference.TOLERANCE


def test_logits_of_a_chat_match(programs, real_model, tokenizer):
    expected = reference.logits(real_model, chat_tokens(tokenizer, QUESTION))
    actual = programs.logits(real_model, QUESTION, chat=True)
    assert reference.relative_error(actual, expected) < reference.TOLERANCE


def test_an_imported_model_answers_in_less_memory_than_it_fills(programs, real_model, tokenizer):
    expected = reference.greedy(real_model, chat_tokens(tokenizer, QUESTION), 24)
    expected = expected[: expected.index(tokenizer.eos_token_id) + 1]
    imported = programs.json("shardctl import", real_model, name="real")
    result = programs.generate("real", QUESTION, memory=imported["bytes"] // 2)
    assert (result["tokens"], result["finish"]) == (expected, "eos")
    assert result["text"] == tokenizer.decode(expected, skip_special_tokens=True)
    assert "Paris" in result["text"]


def test_greedy_tokens_match_on_a_raw_prompt(programs, real_model):
    text = "Once upon a time, on a small island,"
    expected = reference.greedy(real_model, vocabularies.load(real_model).encode(text).ids, 32)
    result = programs.generate(real_model, text, raw=True, max_tokens=32, ignore_eos=True)
    assert result["tokens"] == expected
