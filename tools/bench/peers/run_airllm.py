"""AirLLM, which loads each layer as a pass reaches it, and prefetches the next."""

import argparse

import torch
from airllm import AirLLMBaseModel

from . import passes
from .torch_forward import forward_of


class WithoutTokenizer(AirLLMBaseModel):  # type: ignore[misc]
    def get_tokenizer(self, hf_token: str | None = None) -> None:
        """A random model has none, and is fed ids."""


def load(flags: argparse.Namespace) -> passes.Forward:
    model = WithoutTokenizer(
        str(flags.model),
        device=flags.device,
        dtype=getattr(torch, flags.dtype),
        layer_shards_saving_path=flags.split,
        prefetching=True,
    )
    return forward_of(model, flags.device)


if __name__ == "__main__":
    parser = passes.common_flags()
    parser.add_argument("--dtype", required=True)
    parser.add_argument("--split", required=True, help="a folder for its file of each layer")
    passes.run(load, parser)
