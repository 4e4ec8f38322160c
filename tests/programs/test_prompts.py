"""Text becomes the ids that `tokenizers` gives, and a chat the text that transformers gives."""

from pathlib import Path

import pytest
import transformers

from .harness import vocabularies
from .harness.checkpoints import Recipe, update_json
from .harness.vocabularies import EVERY_SCRIPT

TEMPLATES = {
    file.stem: file.read_text() for file in sorted(Path(__file__).parent.glob("templates/*.jinja"))
}
PROMPTS = {
    "every-script": EVERY_SCRIPT,
    "outer-spaces": "  \tpadded \n",
    "special-tokens": "a</s> b<|end|><|im_end|>c <s",
}


@pytest.fixture(params=[*vocabularies.KINDS, "real"])
def model(request, checkpoint):
    if request.param == "real":
        return request.getfixturevalue("real_model")
    return checkpoint(Recipe(), request.param)


def assert_same_chat(programs, folder, prompt, **flags):
    messages = [{"role": "system", "content": flags["system"]}] if flags else []
    messages.append({"role": "user", "content": prompt})
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    assert programs.tokenize(folder, prompt, **flags) == {
        "text": tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False),
        "tokens": tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"],
    }


@pytest.mark.parametrize("prompt", PROMPTS.values(), ids=PROMPTS)
def test_raw_ids_match(programs, model, prompt):
    expected = vocabularies.load(model).encode(prompt).ids
    assert programs.tokenize(model, prompt, raw=True) == {"text": prompt, "tokens": expected}


@pytest.mark.parametrize("flags", [{}, {"system": " 简短地回答 "}], ids=["user", "system"])
class TestChats:
    def test_the_real_template_matches(self, programs, real_model, flags):
        assert_same_chat(programs, real_model, EVERY_SCRIPT, **flags)

    @pytest.mark.parametrize("template", TEMPLATES)
    def test_jinja_features_match(self, programs, tiny, template, flags):
        (tiny / "chat_template.jinja").write_text(TEMPLATES[template])
        assert_same_chat(programs, tiny, f" <think>hm\n</think>\n{EVERY_SCRIPT} ", **flags)


def test_a_chat_gets_no_second_bos(programs, checkpoint, editable):
    folder = editable(checkpoint(Recipe(), "byte-fallback"))
    update_json(folder / "tokenizer_config.json", chat_template=TEMPLATES["alternating"])
    assert_same_chat(programs, folder, EVERY_SCRIPT)


def test_the_template_file_wins_over_the_config(programs, tiny):
    update_json(tiny / "tokenizer_config.json", chat_template=TEMPLATES["alternating"])
    (tiny / "chat_template.jinja").write_text(TEMPLATES["turns"])
    assert_same_chat(programs, tiny, "Hello")


def test_the_default_is_taken_from_a_list_of_templates(programs, tiny):
    named = [
        {"name": "tool_use", "template": TEMPLATES["tools"]},
        {"name": "default", "template": TEMPLATES["turns"]},
    ]
    update_json(tiny / "tokenizer_config.json", chat_template=named)
    assert_same_chat(programs, tiny, "Hello")


def test_special_tokens_may_be_spelled_as_objects(programs, tiny):
    bos = {"__type": "AddedToken", "content": "<s>", "lstrip": False, "normalized": False}
    update_json(tiny / "tokenizer_config.json", chat_template=TEMPLATES["turns"], bos_token=bos)
    assert_same_chat(programs, tiny, "Hello")


def test_a_model_without_a_template_takes_the_prompt_as_it_is(programs, tiny):
    expected = vocabularies.load(tiny).encode("Hello").ids
    assert programs.tokenize(tiny, "Hello") == {"text": "Hello", "tokens": expected}


def test_padding_and_truncation_saved_with_a_tokenizer_leave_prompts_whole(programs, tiny):
    tokenizer = vocabularies.load(tiny)
    expected = tokenizer.encode(EVERY_SCRIPT).ids
    tokenizer.enable_truncation(8)
    tokenizer.enable_padding(length=16)
    tokenizer.save(str(tiny / "tokenizer.json"))
    assert programs.tokenize(tiny, EVERY_SCRIPT, raw=True)["tokens"] == expected


def test_generate_feeds_what_tokenize_shows(programs, tiny):
    (tiny / "chat_template.jinja").write_text(TEMPLATES["turns"])
    prompt = programs.tokenize(tiny, "Привет", system="Hi")["tokens"]
    from_text = programs.generate(tiny, "Привет", system="Hi", max_tokens=12)
    assert from_text["stats"]["prompt_tokens"] == len(prompt)
    assert from_text["tokens"] == programs.generate(tiny, tokens=prompt, max_tokens=12)["tokens"]


def test_a_template_that_refuses_a_chat_is_quoted(programs, tiny):
    (tiny / "chat_template.jinja").write_text("{{ raise_exception('no system role here') }}")
    assert "no system role here" in programs.error("infer-client generate", tiny, "Hello")


def test_a_prompt_saved_on_windows_gives_the_same_tokens(programs, tiny):
    saved = programs.json("infer-client tokenize", tiny, "-", stdin="\ufeffwait\r\n\r\nat\r\n")
    assert saved == programs.tokenize(tiny, "wait\n\nat\n")
