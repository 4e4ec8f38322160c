"""transformers, wholly in RAM or, with --ram, through Accelerate's disk offload."""

import argparse

from transformers import AutoModelForCausalLM

from . import passes
from .torch_forward import forward_of


def load(flags: argparse.Namespace) -> passes.Forward:
    options = {"dtype": flags.dtype}
    if flags.ram:
        memory: dict[str | int, int] = {"cpu": flags.ram}
        if flags.device != "cpu":
            memory[int(flags.device.partition(":")[2] or 0)] = flags.vram
        options |= {"device_map": "auto", "max_memory": memory, "offload_folder": flags.offload}
    return forward_of(AutoModelForCausalLM.from_pretrained(flags.model, **options), flags.device)


if __name__ == "__main__":
    parser = passes.common_flags()
    parser.add_argument("--dtype", required=True)
    parser.add_argument("--ram", type=int, help="the bytes of weights that are not offloaded")
    parser.add_argument("--vram", type=int, help="those of them that stay on a GPU")
    parser.add_argument("--offload", help="a folder for the weights that are offloaded")
    passes.run(load, parser)
