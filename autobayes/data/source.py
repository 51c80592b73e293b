"""Where a run's training rows came from, so that they can be found again and are never written over."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

_MOST_DIGESTS, _DIGESTED_BYTES = 200, 2**16


class Source(BaseModel, frozen=True):
    """All empty for rows that were given in memory."""

    dataset: str | None = None
    file: str | None = None
    """A file or a folder, relative to the run folder."""
    stamp: tuple[int, int] | None = None
    """Its size and time of change."""
    suffixes: tuple[str, ...] | None = None
    """Of the files that were read from a folder. None stands for all."""
    digests: tuple[str, ...] = ()
    """Of the first files that were read, by which they are known after they or the run have moved."""

    @classmethod
    def of(cls, path: Path, run: Path, read: Sequence[Path] = (), dataset: str | None = None) -> "Source":
        return cls(
            dataset=dataset,
            file=os.path.relpath(path.resolve(), run.resolve()),
            stamp=_stamp(path) if path.exists() else None,
            suffixes=None if dataset else tuple(sorted({file.suffix.lower() for file in read})),
            digests=tuple(map(_digest, read[:_MOST_DIGESTS])),
        )

    def unchanged_file(self, run: Path) -> Path | None:
        path = run / (self.file or "")
        return path if self.file and path.exists() and _stamp(path) == self.stamp else None

    def includes(self, path: Path, run: Path | None) -> bool:
        """Whether the existing file `path` is, or by its content was, one of these."""
        if self.file and run and (origin := run / self.file).exists():
            is_inside = origin.resolve() in path.parents and run.resolve() not in path.parents
            if path.samefile(origin) or (is_inside and (self.suffixes is None or path.suffix.lower() in self.suffixes)):
                return True
        return _digest(path) in self.digests if self.digests else _stamp(path) == self.stamp


def _stamp(path: Path) -> tuple[int, int]:
    return path.stat().st_size, int(path.stat().st_mtime)


def _digest(path: Path) -> str:
    """Of the size and both ends, which is quick at any size."""
    with path.open("rb") as file:
        start = file.read(_DIGESTED_BYTES)
        file.seek(max(0, (size := path.stat().st_size) - _DIGESTED_BYTES))
        return hashlib.sha256(b"%d" % size + start + file.read()).hexdigest()[:16]
