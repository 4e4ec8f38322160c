"""How ids become streamed text, and what ends it. `--feed` decides what the model says."""

import random

import pytest

from .harness import vocabularies
from .harness.checkpoints import Recipe, update_json
from .harness.vocabularies import EVERY_SCRIPT, SPECIAL, encode

# BOS alone, so that the text starts with what is fed.
PROMPT = [1]
EOS, TURN, END = (SPECIAL.index(token) for token in ("</s>", "<|turn|>", "<|end|>"))


@pytest.fixture(params=vocabularies.KINDS)
def model(request, checkpoint):
    return checkpoint(Recipe(), request.param)


def assert_says(programs, model, text, **flags):
    """Checks both the stream and the JSON, and returns the JSON."""
    writes = programs.stream(model, tokens=PROMPT, **flags)
    # Each write is decoded alone, so one that ends inside a character raises.
    assert "".join(write.decode() for write in writes) == text + "\n"
    result = programs.generate(model, tokens=PROMPT, **flags)
    assert result["text"] == text
    return result


def test_no_write_breaks_a_character(programs, model):
    ids, tokenizer = encode(model, EVERY_SCRIPT), vocabularies.load(model)
    assert "\ufffd" in tokenizer.decode_batch([[token] for token in ids])
    result = assert_says(programs, model, tokenizer.decode(ids), feed=ids)
    assert (result["tokens"], result["finish"]) == (ids, "length")


def test_text_is_written_as_it_comes(programs, model):
    text = vocabularies.SCRIPTS["latin"]
    assert len(programs.stream(model, tokens=PROMPT, feed=encode(model, text))) >= len(text.split())


def test_a_raw_prompt_runs_on_into_its_continuation(programs, model):
    prompt, whole = encode(model, "wait"), encode(model, "wait at the")
    assert programs.generate(model, tokens=prompt, feed=whole[len(prompt) :])["text"] == " at the"


def test_a_character_left_unfinished_is_replaced(programs, model):
    ids = encode(model, "late 🦀")[:-1]
    text = vocabularies.load(model).decode(ids)
    assert text.endswith("\ufffd")
    assert_says(programs, model, text, feed=ids)


def test_random_bytes_stream_as_they_decode(programs, tiny):
    tokenizer = vocabularies.load(tiny)
    ids = random.Random(0).choices(range(tokenizer.get_vocab_size()), k=600)
    assert_says(programs, tiny, tokenizer.decode(ids), feed=ids, ignore_eos=True)


def test_special_tokens_and_ids_past_the_tokenizer_print_nothing(programs, model):
    words = encode(model, "wait at the")
    padding = vocabularies.load(model).get_vocab_size()
    assert_says(programs, model, "wait at the", feed=[words[0], TURN, padding, *words[1:]])


def test_a_model_without_a_tokenizer_gives_ids(programs, checkpoint):
    folder = checkpoint(Recipe())
    assert b"".join(programs.stream(folder, tokens=PROMPT, feed=[9, 80, 7])) == b"9,80,7\n"
    assert programs.generate(folder, tokens=PROMPT, feed=[9, 80, 7])["text"] is None


@pytest.mark.parametrize(
    ("said", "stops", "shown"),
    [
        pytest.param("wait 1234 minutes at", ("it 1234 min",), "wa", id="across-tokens"),
        pytest.param("wait minutes at", ("nut",), "wait mi", id="inside-a-token"),
        pytest.param("在码头等。船", ("头等",), "在码", id="across-bytes"),
        pytest.param("wait minutes at", ("tes", "min"), "wait ", id="earliest-of-several"),
        pytest.param("xqxqxqz at", ("xqxqz",), "xq", id="after-a-false-start"),
        pytest.param("wait at", ("wait",), "", id="at-the-start"),
    ],
)
def test_a_stop_string_ends_the_text_and_is_never_shown(programs, model, said, stops, shown):
    ids = encode(model, said)
    result = assert_says(programs, model, shown, feed=ids, stop=stops)
    assert result["finish"] == "stop"
    assert len(result["tokens"]) < len(ids)


def test_text_held_back_for_a_stop_string_that_never_comes_is_shown(programs, model):
    result = assert_says(programs, model, "wait at", feed=encode(model, "wait at"), stop="at the")
    assert result["finish"] == "length"


@pytest.mark.parametrize("file", ["generation_config.json", "config.json"])
@pytest.mark.parametrize("eos", [EOS, END])
def test_any_id_in_the_eos_list_ends_the_text(programs, tiny, file, eos):
    update_json(tiny / file, eos_token_id=[EOS, float(END)])
    ids = [*encode(tiny, "wait"), eos]
    result = programs.generate(tiny, tokens=PROMPT, feed=ids + encode(tiny, " at"))
    assert (result["text"], result["tokens"], result["finish"]) == ("wait", ids, "eos")


def test_eos_can_be_ignored(programs, tiny):
    result = programs.generate(tiny, tokens=PROMPT, feed=[9, EOS, 9], ignore_eos=True)
    assert (result["tokens"], result["finish"]) == ([9, EOS, 9], "length")
