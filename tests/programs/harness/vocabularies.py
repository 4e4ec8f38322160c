"""Small tokenizers, built the way that real families build theirs, and text to try them on."""

import json

from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from .checkpoints import TINY, update_json

SPECIAL = ["<unk>", "<s>", "</s>", "<|turn|>", "<|end|>"]

SCRIPTS = {
    "latin": "The ferry's late, isn't it? We'll wait 1234 minutes at the café, naïvely.",
    "cyrillic": "Паром опаздывает, и мы ждём его у причала.",
    "greek": "Το πλοίο άργησε πάλι σήμερα.",
    "han": "渡轮又晚点了，我们在码头等。フェリーはまだ来ません。",
    "hangul": "배가 또 늦어서 부두에서 기다립니다.",
    "arabic": "تأخرت العبّارة مرة أخرى اليوم.",
    "devanagari": "नौका आज फिर देर से आई।",
    "thai": "เรือมาช้าอีกแล้ว",
    "emoji": "⛴️ 👩🏽‍🚀 🇳🇴 🦀🦀",
    "decomposed": "cafe\u0301 A\u030a \u1112\u1161\u11ab \ufb01",
    "code": 'def f(x):\r\n\treturn {"a":  [x,   1e-3]}  # <b>&amp;\n\n\n    pass',
}
EVERY_SCRIPT = "\n".join(SCRIPTS.values())

# The other scripts are left out, so that their characters take several tokens each.
CORPUS = [SCRIPTS["latin"], SCRIPTS["cyrillic"], SCRIPTS["code"]]


def byte_level():
    """As in Llama 3 and Qwen."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    words = Regex(r"(?i:'s|'t|'ll)| ?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(words, "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    train(tokenizer, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    return tokenizer


def byte_fallback():
    """As in Llama 2 and Mistral: a mark for spaces, and bytes for unknown characters."""
    draft = Tokenizer(models.BPE())
    draft.pre_tokenizer = pre_tokenizers.Metaspace()
    train(draft)
    learned = json.loads(draft.to_str())["model"]
    pieces = [*learned["vocab"], *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer = Tokenizer(
        models.BPE(
            vocab={piece: index for index, piece in enumerate(pieces)},
            merges=[tuple(merge) for merge in learned["merges"]],
            unk_token="<unk>",
            byte_fallback=True,
        )
    )
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
        ]
    )
    return tokenizer


KINDS = {"byte-level": byte_level, "byte-fallback": byte_fallback}


def train(tokenizer, **options):
    trainer = trainers.BpeTrainer(
        vocab_size=TINY["vocab_size"], special_tokens=SPECIAL, show_progress=False, **options
    )
    tokenizer.train_from_iterator(CORPUS, trainer)


def write(kind, folder):
    tokenizer = KINDS[kind]()
    assert tokenizer.get_vocab_size() <= TINY["vocab_size"]
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", SPECIAL.index("<s>"))]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    update_json(
        folder / "tokenizer_config.json",
        tokenizer_class="PreTrainedTokenizerFast",
        bos_token="<s>",
        eos_token="</s>",
        unk_token="<unk>",
    )
    return folder


def load(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def encode(folder, text):
    """Without the BOS that a prompt gets."""
    return load(folder).encode(text, add_special_tokens=False).ids
