"""The oracle: transformers, in fp32."""

import torch
import transformers

TOLERANCE = 1e-4


def load(folder, dtype=torch.float32):
    """Each call loads afresh, since dynamic RoPE remembers the longest sequence it has seen."""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, output_loading_info=True
    )
    assert not any(report.values()), report
    return model


@torch.inference_mode()
def logits(folder, tokens, dtype=torch.float32):
    return load(folder, dtype)(torch.tensor([tokens]), use_cache=False).logits[0].float()


@torch.inference_mode()
def greedy(folder, tokens, count, **options):
    """The next `count` tokens, going on past any EOS."""
    model = load(folder)
    model.generation_config = transformers.GenerationConfig(max_new_tokens=count, **options)
    prompt = torch.tensor([tokens])
    output = model.generate(prompt, attention_mask=torch.ones_like(prompt), eos_token_id=None)
    return output[0, len(tokens) :].tolist()


def relative_error(actual, expected):
    """The largest error at any position, over the largest logit at that position."""
    assert (actual.dtype, actual.shape) == (torch.float32, expected.shape)
    return ((actual - expected).abs().amax(-1) / expected.abs().amax(-1)).max().item()
