"""Where a run's training rows came from, so that they can be found again and are never written over."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

_MOST_DIGESTS, _DIGESTED_BYTES = 200, 2**12


class Source(BaseModel, frozen=True):
    """All empty for rows that were given in memory."""

    dataset: str | None = None
    file: str | None = None
    """A file or a folder, relative to the run folder."""
    stamp: tuple[int, int] | None = None
    """Its size and time of change."""
    suffixes: tuple[str, ...] | None = None
    """Of the files that were read from a folder. None stands for all."""
    digests: dict[str, int] = {}
    """Of so many first bytes of the first files, by which they are known after a move, even with rows added."""

    @classmethod
    def of(cls, path: Path, run: Path, read: Sequence[Path] = (), dataset: str | None = None) -> "Source":
        return cls(
            dataset=dataset,
            file=os.path.relpath(path.resolve(), run.resolve()),
            stamp=_stamp(path) if path.exists() else None,
            suffixes=None if dataset else tuple(sorted({file.suffix.lower() for file in read})),
            digests=_digests(read),
        )

    def for_copy(self, run: Path, copy: Path, also: Sequence[Path]) -> "Source":
        """As a copy of the run sees it, which has `also` learned from these files."""
        file = self.file and os.path.relpath((run / self.file).resolve(), copy.resolve())
        return self.model_copy(update={"file": file, "digests": self.digests | _digests(also)})

    def unchanged_file(self, run: Path) -> Path | None:
        path = run / (self.file or "")
        return path if self.file and path.exists() and _stamp(path) == self.stamp else None

    def includes(self, path: Path, run: Path | None) -> bool:
        """Whether the existing file `path` is, or by its content was, one of these."""
        if self.file and run and (origin := run / self.file).exists():
            is_inside = origin.resolve() in path.parents and run.resolve() not in path.parents
            if path.samefile(origin) or (is_inside and (self.suffixes is None or path.suffix.lower() in self.suffixes)):
                return True
        start = _start_of(path)
        return _stamp(path) == self.stamp or any(_digest(start[:size]) == known for known, size in self.digests.items())


def _stamp(path: Path) -> tuple[int, int]:
    return path.stat().st_size, int(path.stat().st_mtime)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_DIGESTED_BYTES)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _digests(files: Sequence[Path]) -> dict[str, int]:
    return {_digest(start): len(start) for start in map(_start_of, files[:_MOST_DIGESTS]) if start}
