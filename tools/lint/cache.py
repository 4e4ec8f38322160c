"""Remembers which runs of a checker were clean, outside the checkout so that clones share it."""

import functools
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tools.lint.project import ROOT

ROOT_MARK = "<root>"


@functools.cache
def digest_of(path: str) -> str | None:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except FileNotFoundError:
        return None


def portable(text: str) -> str:
    return text.replace(str(ROOT), ROOT_MARK)


class CleanRun:
    """A run is known by `key`, and stays clean while the files that it read are unchanged."""

    def __init__(self, key: Iterable[str]) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        name = hashlib.sha256(portable("\0".join(key)).encode()).hexdigest()
        self._record = home / "shardd" / "lint" / name

    def is_recorded(self) -> bool:
        try:
            digests: dict[str, str] = json.loads(self._record.read_text())
        except (FileNotFoundError, json.JSONDecodeError):
            return False
        return all(
            digest_of(path.replace(ROOT_MARK, str(ROOT))) == digest
            for path, digest in digests.items()
        )

    def record(self, files: set[str], started: float) -> None:
        """Does nothing if a file was edited after `started`, since the run may have missed it."""
        if any(Path(file).stat().st_mtime >= started for file in files):
            return
        self._record.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self._record.parent, delete=False) as pending:
            json.dump({portable(file): digest_of(file) for file in files}, pending)
        Path(pending.name).replace(self._record)
