"""Splits laid out as AirLLM lays them out, without needing AirLLM."""

import collections
import re

import safetensors.torch


def load_tensors(folder):
    files = sorted(folder.glob("*.safetensors"))
    return {
        key: value for file in files for key, value in safetensors.torch.load_file(file).items()
    }


def write_split(original, split):
    modules = collections.defaultdict(dict)
    for name, tensor in load_tensors(original).items():
        module = re.match(r".*?\.layers\.\d+|.*(?=\.)", name).group()
        modules[module][name] = tensor
    split.mkdir()
    for module, tensors in modules.items():
        safetensors.torch.save_file(tensors, split / f"{module}.safetensors")
        (split / f"{module}.safetensors.done").touch()
    return split
