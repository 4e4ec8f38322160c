"""The models on disk, in each form that an engine reads."""

import contextlib
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from . import peers, random_checkpoint
from .locations import BIN
from .process import BenchError, run_to_end
from .shapes import Shape
from .table import GIB, format_size


class Model:
    """One shape's weights. Each form is made when it is first asked for."""

    def __init__(self, shape: Shape, folder: Path) -> None:
        self.shape = shape
        self.folder = folder

    def checkpoint(self) -> Path:
        return self._form("checkpoint", lambda into: random_checkpoint.write(self.shape, into))

    def store(self) -> Path:
        """A store that holds the model under its shape's name."""
        words = [BIN / "shardctl", "import", self.checkpoint(), "--name", self.shape.name]
        return self._form("store", lambda into: run_to_end([*words, "--store", into]))

    def gguf(self) -> Path:
        words, name = peers.command("to_gguf", self.checkpoint()), "model.gguf"
        return self._form("gguf", lambda into: run_to_end([*words, into / name])) / name

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for what only one scenario needs."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder)

    def evict(self) -> None:
        """Drops every form from the page cache, so that no engine starts ahead."""
        for path in filter(Path.is_file, self.folder.rglob("*")):
            with path.open("rb") as file:
                os.fdatasync(file)  # Dirty pages would stay.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def _form(self, name: str, write: Callable[[Path], object]) -> Path:
        """A form gets its name only once it is whole, since a later run may find it."""
        form = self.folder / name
        if not form.exists():
            logging.info("making the %s of %s", name, self.shape.name)
            partial = form.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            write(partial)
            partial.rename(form)
            os.sync()  # Writing back must not overlap a timed run.
        return form


class Workspace:
    """Unless told to keep them, it holds one model at a time, in a temporary folder."""

    def __init__(self, folder: Path, keep: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._keep = keep
        self._folder = folder if keep else Path(tempfile.mkdtemp(dir=folder))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._keep:
            shutil.rmtree(self._folder)

    def check_disk(self, copies_of_shapes: list[tuple[Shape, int]]) -> None:
        needs: dict[Shape, int] = {}
        for shape, copies in copies_of_shapes:
            files = filter(Path.is_file, (self._folder / shape.name).rglob("*"))
            missing = copies * shape.bytes - sum(file.stat().st_size for file in files)
            needs[shape] = max(needs.get(shape, 0), missing)
        needed = GIB + (sum(needs.values()) if self._keep else max(needs.values()))
        free = shutil.disk_usage(self._folder).free
        if free < needed:
            raise BenchError(
                f"the models need {format_size(needed)}, and {self._folder} has "
                f"{format_size(free)} free: pass another --folder, or --only"
            )

    def model(self, shape: Shape) -> Model:
        folder = self._folder / shape.name
        if not self._keep:
            for other in set(self._folder.iterdir()) - {folder}:
                shutil.rmtree(other)
        return Model(shape, folder)
