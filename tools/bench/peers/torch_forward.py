"""The forward pass of a model with the interface of transformers."""

from typing import Any

import torch

from .passes import Forward


def forward_of(model: Any, device: str) -> Forward:
    cache = None

    def forward(tokens: list[int]) -> int:
        nonlocal cache
        with torch.no_grad():
            ids = torch.tensor([tokens], device=device)
            output = model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
        cache = output.past_key_values
        return int(output.logits[0, -1].argmax())

    return forward
