"""The one way in which commands write files: whole or not at all, and never over what they or their run have read."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from autobayes.data.source import Source
from autobayes.errors import InputError

MANIFEST, DATABASE, ENSEMBLE = "run.json", "trials.sqlite", "ensemble.safetensors"
SAMPLE, LOG = "sample.safetensors", "search.log"


@dataclass(frozen=True)
class Outputs:
    source: Source = field(default_factory=Source)
    """What the run was trained on."""
    run: Path | None = None
    read: tuple[Path, ...] = ()

    def having_read(self, paths: Iterable[Path]) -> "Outputs":
        return replace(self, read=(*self.read, *paths))

    def check(self, path: Path, suffixes: Sequence[str] = ()) -> None:
        """Refuse a file that cannot or must not be written. Commands also ask before they do any work."""
        if path.is_file() and (loss := self._loss(path.resolve())):
            raise InputError(f"Writing to {path} would destroy {loss}. Choose another name.")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: it must name a file in a folder that exists.")
        if path.suffix.lower() in (".xlsx", ".xls", ".parquet"):
            raise InputError(
                f"Cannot write {path}: tables are written as CSV, which any spreadsheet opens. End the name in .csv."
            )
        if suffixes and path.suffix.lower() not in suffixes:
            raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")

    def write(self, path: Path, content: bytes) -> None:
        self.check(path)
        if path.exists() and not path.is_file():  # A pipe or a device must be written to, not replaced.
            path.write_bytes(content)
        else:
            write_atomically(path.resolve(), content)

    def _loss(self, path: Path) -> str | None:
        if path.name in (MANIFEST, DATABASE, ENSEMBLE, SAMPLE, LOG) and path.with_name(MANIFEST).exists():
            return "a part of a run"
        if any(other.exists() and path.samefile(other) for other in self.read):
            return "a file that this command reads"
        return "a file that the run was trained on" if self.source.includes(path, self.run) else None


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.part")


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash, the file is either as it was or complete."""
    draft = draft_of(path)
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
