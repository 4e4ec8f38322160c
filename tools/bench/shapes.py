"""The shapes of real models. Speed depends on these, and not on the values of the weights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

BF16_BYTES = 2
CONTEXT = 8192
NORM_EPSILON = 1e-5
ROPE_THETA = 500_000.0

KIMI_K3_LAYERS = 93
KIMI_K3_EXPERTS = 896

EMBEDDING = "model.embed_tokens"

Tensors = dict[str, tuple[int, ...]]


def bytes_of(tensors: Tensors) -> int:
    return BF16_BYTES * sum(map(math.prod, tensors.values()))


@dataclass(frozen=True)
class Shape:
    name: str
    family: str
    layers: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    vocabulary: int
    tied: bool

    def config(self) -> dict[str, object]:
        return {
            "architectures": [f"{self.family.capitalize()}ForCausalLM"],
            "model_type": self.family,
            "num_hidden_layers": self.layers,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "vocab_size": self.vocabulary,
            "tie_word_embeddings": self.tied,
            "max_position_embeddings": CONTEXT,
            "rms_norm_eps": NORM_EPSILON,
            "rope_theta": ROPE_THETA,
            "torch_dtype": "bfloat16",
        }

    def modules(self) -> Iterator[Tensors]:
        """The tensors of the embedding, of each layer, of the last norm and of the head."""
        table = (self.vocabulary, self.hidden)
        yield {f"{EMBEDDING}.weight": table}
        for index in range(self.layers):
            yield {f"model.layers.{index}.{name}": size for name, size in self._layer().items()}
        yield {"model.norm.weight": (self.hidden,)}
        if not self.tied:
            yield {"lm_head.weight": table}

    def _layer(self) -> Tensors:
        hidden, keys = self.hidden, self.hidden // self.heads * self.kv_heads
        tensors: Tensors = {
            "input_layernorm.weight": (hidden,),
            "self_attn.q_proj.weight": (hidden, hidden),
            "self_attn.k_proj.weight": (keys, hidden),
            "self_attn.v_proj.weight": (keys, hidden),
            "self_attn.o_proj.weight": (hidden, hidden),
            "post_attention_layernorm.weight": (hidden,),
            "mlp.gate_proj.weight": (self.intermediate, hidden),
            "mlp.up_proj.weight": (self.intermediate, hidden),
            "mlp.down_proj.weight": (hidden, self.intermediate),
        }
        if self.family == "qwen2":
            for part, rows in (("q", hidden), ("k", keys), ("v", keys)):
                tensors[f"self_attn.{part}_proj.bias"] = (rows,)
        return tensors

    @property
    def bytes(self) -> int:
        return sum(map(bytes_of, self.modules()))

    @property
    def layer_bytes(self) -> int:
        return bytes_of(self._layer())

    def pass_bytes(self, tokens: int) -> int:
        """What one pass needs: a row of the embedding for each token, and all of the rest."""
        rows = tokens if self.tied else tokens - self.vocabulary
        return self.bytes + rows * self.hidden * BF16_BYTES

    def in_miniature(self) -> "Shape":
        return replace(MINIATURE, name=f"tiny-{self.name}", family=self.family, tied=self.tied)


# The columns are layers, hidden, intermediate, heads, KV heads and vocabulary.
MINIATURE = Shape("tiny", "llama", 8, 256, 1024, 4, 2, 2048, tied=False)
SMOLLM2_135M = Shape("smollm2-135m", "llama", 30, 576, 1536, 9, 3, 49_152, tied=True)
QWEN25_05B = Shape("qwen2.5-0.5b", "qwen2", 24, 896, 4864, 14, 2, 151_936, tied=True)
# Llama 3.2 3B, with 26 of its 28 layers.
LLAMA_6GB = Shape("llama-6gb", "llama", 26, 3072, 8192, 24, 8, 128_256, tied=True)
LLAMA_8B = Shape("llama-8b", "llama", 32, 4096, 14_336, 32, 8, 128_256, tied=False)
LLAMA_405B_SLICE = Shape(
    "llama-405b-slice", "llama", 1, 16_384, 53_248, 128, 8, 128_256, tied=False
)
LLAMA_70B_SLICE = Shape("llama-70b-slice", "llama", 2, 8192, 28_672, 64, 8, 128_256, tied=False)
