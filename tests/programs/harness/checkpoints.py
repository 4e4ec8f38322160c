"""Small random checkpoints. transformers names and shapes the tensors, so any family will do."""

import copy
import json
import random
import struct
from dataclasses import dataclass, field

import torch
import transformers

TINY = {
    "vocab_size": 512,
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": False,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@dataclass(frozen=True)
class Recipe:
    model_type: str = "llama"
    # Laid over TINY and written as it is, so that old spellings reach the client.
    config: dict = field(default_factory=dict)
    dtype: torch.dtype = torch.bfloat16
    max_file_size: str = "1GB"
    misaligned: bool = False
    seed: int = 0

    @property
    def full_config(self):
        return {"model_type": self.model_type} | TINY | self.config

    def write(self, folder):
        config = transformers.AutoConfig.for_model(**copy.deepcopy(self.full_config))
        model = transformers.AutoModelForCausalLM.from_config(config)
        generator = torch.Generator().manual_seed(self.seed)
        for name, parameter in model.named_parameters():
            parameter.data = random_weights(name, parameter.shape, generator)
        model.to(self.dtype).save_pretrained(folder, max_shard_size=self.max_file_size)
        (folder / "generation_config.json").unlink()
        (folder / "config.json").write_text(json.dumps(self.full_config))
        if self.misaligned:
            for file in folder.glob("*.safetensors"):
                misalign(file)
        return folder

    def prompt(self, length):
        return random.Random(length).choices(range(self.full_config["vocab_size"]), k=length)


def random_weights(name, shape, generator):
    """Fresh models have unit norms, zero biases and flat attention, which would hide mistakes."""
    noise = torch.randn(shape, generator=generator)
    if name.endswith("bias"):
        return 0.2 * noise
    if len(shape) == 1:
        return 1 + 0.3 * noise
    sharpness = 1.5 if name.endswith(("q_proj.weight", "k_proj.weight")) else 1
    return noise * sharpness / shape[-1] ** 0.5


def misalign(file):
    """Pads the header so that every tensor starts at an odd offset."""
    content = file.read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    header = content[8 : 8 + length] + b" " * (1 + length % 2)
    file.write_bytes(struct.pack("<Q", len(header)) + header + content[8 + length :])


def update_json(file, **changes):
    before = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps(before | changes))
