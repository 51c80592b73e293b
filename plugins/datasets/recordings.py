"""What the biosignal sets share: a file or a few for each subject, of which a copy may hold only some."""

from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from autobayes import DataSource, InputError, Part, Samples, joined, reading


class Recordings(DataSource):
    label = "label"
    nuisances: ClassVar[tuple[str, ...]] = ("subject",)
    pattern: ClassVar[str]
    """Matches one file of each recording, at any depth."""
    n_subjects: ClassVar[int]

    @abstractmethod
    def read(self, path: Path) -> Samples | None:
        """One recording's rows, or None to leave it out."""

    @abstractmethod
    def download(self, folder: Path) -> None:
        """Fetch the whole set, or say where to get it."""

    def files(self, folder: Path) -> list[Path]:
        return sorted(path for path in folder.rglob(self.pattern) if not path.name.startswith("."))

    def is_present(self, folder: Path) -> bool:
        return bool(self.files(folder))

    def load(self, folder: Path, part: Part) -> Samples:
        if not self.is_present(folder):
            self.download(folder)
        recordings, left_out = {}, []
        for path in self.files(folder):
            with reading(path):
                samples = self.read(path)
            if samples is None:
                left_out.append(path.name)
            else:
                recordings[path] = samples
        if not recordings:
            raise InputError(f"{folder} has no usable file like {self.pattern}.")
        subjects = {str(s) for samples in recordings.values() for s in _values(samples.columns["subject"])}
        notes = [
            f"Found {len(recordings)} recordings of {len(subjects)} of the {self.n_subjects} subjects in {folder}."
        ]
        notes += [f"Left out, as the set's usual protocol does: {', '.join(left_out)}."] * bool(left_out)
        return joined(self.harmonise(recordings), notes)

    def harmonise(self, recordings: dict[Path, Samples]) -> dict[Path, Samples]:
        """Make the recordings alike, where they are known to differ."""
        return recordings


def _values(column: object) -> Iterable[object]:
    return column if isinstance(column, Iterable) and not isinstance(column, str) else [column]


def number_in(text: str) -> int:
    return int("".join(filter(str.isdigit, text)))
