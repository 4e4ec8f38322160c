"""The random models that are held against transformers. A new family or option adds a line."""

import torch

from .checkpoints import Recipe

# No vector width divides any of these, nor half of a head.
ODD = {
    "vocab_size": 331,
    "hidden_size": 69,
    "intermediate_size": 103,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "head_dim": 22,
}
TIED = {"tie_word_embeddings": True}
BIASED = {"attention_bias": True, "mlp_bias": True}
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 24}

FAMILIES = {
    "llama": Recipe("llama"),
    "llama-fp16-tied": Recipe("llama", TIED, torch.float16),
    "llama-fp32-sharded": Recipe("llama", {}, torch.float32, max_file_size="100KB"),
    "llama-ungrouped-heads": Recipe("llama", {"num_key_value_heads": None}),
    "llama-attention-bias": Recipe("llama", {"attention_bias": True}),
    "llama-mlp-bias": Recipe("llama", {"mlp_bias": True}),
    "llama-large-epsilon": Recipe("llama", {"rms_norm_eps": 0.01}),
    "llama-odd-misaligned": Recipe("llama", ODD | BIASED, misaligned=True),
    "mistral": Recipe("mistral", {"sliding_window": None}),
    "mistral-odd-fp16-misaligned": Recipe("mistral", ODD, torch.float16, misaligned=True),
    "qwen2": Recipe("qwen2"),
    "qwen2-odd-fp32-tied-misaligned": Recipe("qwen2", ODD | TIED, torch.float32, misaligned=True),
    "qwen2-window-switched-off": Recipe(
        "qwen2", QWEN_WINDOW | {"use_sliding_window": False, "max_window_layers": 0}
    ),
    "qwen3": Recipe("qwen3", {"head_dim": 32}),
    "qwen3-default-head-size-tied": Recipe("qwen3", TIED),
    "qwen3-odd-fp16-biased-sharded": Recipe(
        "qwen3", ODD | {"attention_bias": True}, torch.float16, max_file_size="50KB", seed=1
    ),
}

WINDOWS = {
    "mistral-window": Recipe("mistral", {"sliding_window": 24}),
    "qwen2-window-in-upper-layers": Recipe("qwen2", QWEN_WINDOW | {"max_window_layers": 1}),
    "qwen3-window-by-layer-types": Recipe(
        "qwen3",
        QWEN_WINDOW | {"head_dim": 16, "layer_types": ["sliding_attention", "full_attention"]},
    ),
}

# The two types that depend on the sequence's length change past this one.
TRAINED_LENGTH = 256
TRAINED = {"original_max_position_embeddings": TRAINED_LENGTH}
YARN = {"factor": 8.0} | TRAINED
LONGROPE = {
    "short_factor": [1 + index / 16 for index in range(8)],
    "long_factor": [1.0 + index for index in range(8)],
}
SCALINGS = {
    "default": {},
    "linear": {"factor": 3.0},
    "dynamic": {"factor": 8.0},
    "yarn": YARN,
    "longrope": LONGROPE | TRAINED,
    "llama3": {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0} | TRAINED,
    "proportional": {"factor": 2.0, "partial_rotary_factor": 0.5},
}


def rope(kind, scaling, spelling="new", **config):
    theta = {"rope_theta": 5000.0}
    if kind == "dynamic":
        config["max_position_embeddings"] = TRAINED_LENGTH
    spelled = {
        "oldest": theta | {"rope_scaling": {"type": kind} | scaling},
        "old": theta | {"rope_scaling": {"rope_type": kind} | scaling},
        "new": {"rope_parameters": {"rope_type": kind} | theta | scaling},
    }
    return Recipe("llama", config | spelled[spelling])


ROPES = {
    f"{kind}-{spelling}": rope(kind, scaling, spelling)
    for kind, scaling in SCALINGS.items()
    for spelling in ("oldest", "old", "new")
} | {
    "default-null-scaling": Recipe("llama", {"rope_theta": 500, "rope_scaling": None}),
    "yarn-betas": rope("yarn", YARN | {"beta_fast": 8, "beta_slow": 2, "truncate": False}),
    "yarn-mscale": rope("yarn", YARN | {"mscale": 1.0, "mscale_all_dim": 0.5}),
    "yarn-attention-factor": rope("yarn", YARN | {"attention_factor": 0.8}),
    "yarn-without-trained-length": rope("yarn", {"factor": 4.0}, "oldest"),
    "longrope-factor": rope("longrope", LONGROPE | TRAINED | {"factor": 16.0}),
    "longrope-trained-length-outside": rope("longrope", LONGROPE, "oldest", **TRAINED),
}

# Large enough that memory budgets differ, with a head of more than one tile.
STREAMED = Recipe(
    "llama",
    {
        "vocab_size": 9001,
        "hidden_size": 512,
        "intermediate_size": 1400,
        "num_hidden_layers": 12,
        "num_attention_heads": 8,
        "max_position_embeddings": 4096,
    },
)
