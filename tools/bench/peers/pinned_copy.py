"""The link's own rate: large copies from pinned memory to the device, and nothing else."""

import json
import sys
import time

import torch

SIZE = 256 << 20
COPIES = 16


def main(device: str) -> None:
    source = torch.ones(SIZE, dtype=torch.uint8, pin_memory=device != "cpu")
    target = source.to(device, copy=True)
    started = time.monotonic()
    for _ in range(COPIES):
        target.copy_(source, non_blocking=True)
    target[0].item()  # Waits for the copies.
    print(json.dumps({"stats": {"bytes": COPIES * SIZE, "seconds": time.monotonic() - started}}))


if __name__ == "__main__":
    main(sys.argv[1])
