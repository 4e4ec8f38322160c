"""What transformers makes of a prompt, in fp32 and in bf16, as a safetensors file."""

import argparse

import safetensors.torch
import torch
from transformers import AutoModelForCausalLM

from . import passes


def main(flags: argparse.Namespace) -> None:
    results = {}
    prompt = torch.tensor([flags.tokens + flags.feed], device=flags.device)
    for dtype in ("float32", "bfloat16"):
        model = AutoModelForCausalLM.from_pretrained(flags.model, dtype=dtype).to(flags.device)
        with torch.no_grad():
            results[dtype] = model(prompt).logits[0].float().cpu()
    safetensors.torch.save_file(results, flags.out)


if __name__ == "__main__":
    parser = passes.common_flags()
    parser.add_argument("--out", required=True)
    main(parser.parse_args())
