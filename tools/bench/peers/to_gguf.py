"""Copies a bf16 checkpoint into a GGUF file with no vocabulary, one mapped tensor at a time."""

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray


def mapped_tensors(folder: Path) -> Iterator[tuple[str, NDArray[np.uint16]]]:
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            header = json.loads(file.read(length))
        del header["__metadata__"]
        for name, entry in header.items():
            offset = 8 + length + entry["data_offsets"][0]
            yield name, np.memmap(path, np.uint16, "r", offset, tuple(entry["shape"]))


def describe(writer: Any, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_BF16)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def converted(name: str, tensor: NDArray[np.uint16], config: dict[str, Any]) -> NDArray[Any]:
    if tensor.ndim == 1:  # llama.cpp wants norms and biases in fp32.
        return (tensor.astype(np.uint32) << 16).view(np.float32)
    if config["model_type"] == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
        # Its Llama rotates neighbouring pairs, where transformers pairs a head's two halves.
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        return tensor.reshape(-1, 2, half, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    return tensor


def main(folder: Path, out: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    family = config["model_type"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], config["num_hidden_layers"])
    writer = gguf.GGUFWriter(out, family)
    describe(writer, config)
    for name, source in mapped_tensors(folder):
        tensor = converted(name, source, config)
        writer.add_tensor_info(
            names.get_name(name, try_suffixes=(".weight", ".bias")),
            tensor.shape,
            tensor.dtype,
            tensor.nbytes,
            raw_dtype=gguf.GGMLQuantizationType.BF16 if tensor.dtype == np.uint16 else None,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, source in mapped_tensors(folder):
        writer.write_tensor_data(converted(name, source, config))
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
