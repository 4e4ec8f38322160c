"""llama.cpp, on a mapped GGUF file."""

import argparse

import llama_cpp
import numpy as np

from . import passes


def load(flags: argparse.Namespace) -> passes.Forward:
    model = llama_cpp.Llama(
        str(flags.model),
        n_ctx=max(512, len(flags.tokens) + len(flags.feed)),
        n_threads=flags.threads,
        n_threads_batch=flags.threads,
        flash_attn=flags.flash_attention == "on",
        verbose=False,
    )

    def forward(tokens: list[int]) -> int:
        model.eval(tokens)
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        return int(np.ctypeslib.as_array(logits, [model.n_vocab()]).argmax())

    # llama.cpp's own programs end their loading with a pass that touches every weight.
    forward([0])
    model.reset()
    return forward


if __name__ == "__main__":
    parser = passes.common_flags()
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--flash-attention", choices=["on", "off"], required=True)
    passes.run(load, parser)
