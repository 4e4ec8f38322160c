"""AirLLM's split of a checkpoint into a file for each layer. It does not wait for the disk."""

import contextlib
import json
import sys
import time

from airllm.utils import split_and_save_layers

if __name__ == "__main__":
    checkpoint, split = sys.argv[1:]
    with contextlib.redirect_stdout(sys.stderr):
        started = time.monotonic()
        split_and_save_layers(checkpoint, split)
        seconds = time.monotonic() - started
    print(json.dumps({"stats": {"seconds": seconds}}))
