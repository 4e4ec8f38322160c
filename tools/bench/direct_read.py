"""The device's own rate: reads a folder's files past the page cache, and does nothing else."""

import json
import mmap
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

READERS = 8
PIECE = 8 << 20


def read(pieces: list[tuple[int, int]], buffer: mmap.mmap) -> int:
    return sum(os.preadv(descriptor, [buffer], offset) for descriptor, offset in pieces)


def huge_buffer() -> mmap.mmap:
    """Direct reads are much faster into huge pages, which the daemon has too."""
    buffer = mmap.mmap(-1, PIECE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    buffer.madvise(mmap.MADV_HUGEPAGE)
    buffer.write(bytes(PIECE))
    return buffer


def main(folder: Path) -> None:
    pieces: list[tuple[int, int]] = []
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        descriptor = os.open(file, os.O_RDONLY | os.O_DIRECT)
        pieces += [(descriptor, offset) for offset in range(0, file.stat().st_size, PIECE)]
    buffers = [huge_buffer() for _ in range(READERS)]
    with ThreadPoolExecutor(READERS) as pool:
        started = time.monotonic()
        total = sum(pool.map(read, [pieces[first::READERS] for first in range(READERS)], buffers))
        seconds = time.monotonic() - started
    print(json.dumps({"stats": {"bytes": total, "seconds": seconds}}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
