"""Continuous recordings through MNE: files, folders of them, BIDS folders and Raw objects. No samples are read."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from autobayes.data.samples import Samples, Spelling
from autobayes.errors import InputError, listing, reading, require
from autobayes.progress import counting

SUFFIXES = (".edf", ".bdf", ".fif", ".vhdr", ".set")
_ENTITIES = {"sub": "subject", "ses": "session", "task": "task", "run": "run"}
_BAD = r"(?i)bad|edge|boundary$"
"""MNE's marks of stretches that cannot be used, and EEGLAB's of a break."""
_NO_EVENT = r"New Segment|SyncStatus|n/a$|$"
_NOT_RAW_DATA = {"derivatives", "sourcedata", "code", "stimuli"}


@dataclass(frozen=True, eq=False)
class Recording:
    name: str
    raw: Any
    columns: Mapping[str, Any]
    """What all its rows share, such as their subject."""

    @property
    def rate(self) -> float:
        return float(self.raw.info["sfreq"])

    @property
    def is_cut_short(self) -> bool:
        """MNE reads as much of an EDF or BDF file as there is. Its header gives the records' number and length."""
        if (path := Path(self.raw.filenames[0])).suffix.lower() not in (".edf", ".bdf"):
            return False
        with path.open("rb") as file, suppress(ValueError):
            header = file.read(252)
            return bool(float(header[236:244]) * float(header[244:]) > (self.raw.n_times + 1) / self.rate)
        return False

    @cached_property
    def channels(self) -> dict[str, str]:
        """Those that are no triggers, by a key that ignores letter case, padding and a type before the name."""
        names = (n for n, kind in zip(self.raw.ch_names, self.raw.get_channel_types(), strict=True) if kind != "stim")
        keys = [(channel_key(name), name) for name in names]
        return dict(keys) if len(dict(keys)) == len(keys) else {name: name for _, name in keys}

    @cached_property
    def _annotations(self) -> pd.DataFrame:
        marks, start = self.raw.annotations, self.raw.first_time
        names = pd.Series(list(marks.description), dtype=str).str.strip()
        return pd.DataFrame({"event": names, "onset": marks.onset - start, "duration": marks.duration})

    @property
    def bad(self) -> pd.DataFrame:
        return self._annotations[self._annotations["event"].str.match(_BAD)]

    @cached_property
    def events(self) -> pd.DataFrame:
        """Each one's name, onset and duration, from the annotations or, failing those, from a trigger channel."""
        names = self._annotations["event"]
        events = self._annotations[~names.str.match(_BAD) & ~names.str.match(_NO_EVENT)]
        if len(events) or "stim" not in self.raw.get_channel_types():
            return events
        with reading(Path(self.name)):
            found = require("mne", "signals").find_events(self.raw, shortest_event=1, verbose="error")
        onsets = (found[:, 0] - self.raw.first_samp) / self.rate
        return pd.DataFrame({"event": found[:, 2].astype(str), "onset": onsets, "duration": 0.0})


def channel_key(name: str) -> str:
    return re.sub(r"^(eeg|emg|eog|ecg) +|[. ]+$", "", name.strip().casefold())


def of_raw(x: Any) -> Samples | None:
    """If `x` is a Raw object, a list of them, or a dict of them by name."""
    given = x if isinstance(x, Mapping) else dict(enumerate(x, 1)) if isinstance(x, list | tuple) else {1: x}
    if {hasattr(raw, "ch_names") for raw in given.values()} != {True}:
        return None
    if odd := [raw for raw in given.values() if not hasattr(raw, "n_times")]:
        raise InputError(
            "Give Epochs or Raw objects, not "
            f"{type(x if odd[0] is x else odd[0]).__name__}{' in a list' * (odd[0] is not x)}."
        )
    names = {key: Path(raw.filenames[0]).name if raw.filenames[0] else str(key) for key, raw in given.items()}
    if isinstance(x, Mapping) or len(set(names.values())) < len(names):
        names = {key: str(key) for key in given}
    return _uncut([Recording(names[key], raw, _entities(names[key])) for key, raw in given.items()])


def without_derivatives(folder: Path, files: list[Path]) -> list[Path]:
    """Of a BIDS folder, the subjects' own recordings. Of any other, all."""
    if not (folder / "dataset_description.json").is_file():
        return files
    return [f for f in files if f.name.startswith("sub-") and not _NOT_RAW_DATA & set(f.relative_to(folder).parts)]


def read_recordings(folder: Path, files: Sequence[Path]) -> Samples:
    if not files:
        raise InputError(f"{folder} has no recording in any of these formats: {listing(SUFFIXES)}.")
    recordings, read = [], dict[Path, None]()
    for path in counting(
        sorted(files, key=lambda path: (path.parent, path.name.partition(".")[0])), len(files), "Opening recordings"
    ):
        if path.resolve() not in read:  # MNE splits a large FIF file, and reads on from its first part.
            recordings.append(recording := _opened(path, path.relative_to(folder)))
            read |= dict.fromkeys(Path(part).resolve() for part in (path, *filter(None, recording.raw.filenames)))
    samples = _uncut(recordings, tuple(read))
    if short := [each.name for each in recordings if each.is_cut_short]:
        return samples.noting(f"Warning: these end before their headers say, and may be cut short: {listing(short)}.")
    return samples


def _opened(path: Path, name: Path) -> Recording:
    mne, columns = (
        require("mne", "signals"),
        _entities(path.name) | {"folder": (*name.parts[:-1], path.resolve().parent.name)[0]},
    )
    root = next((home for home in path.absolute().parents[:4] if (home / "dataset_description.json").is_file()), None)
    with reading(path), mne.use_log_level("error"):
        if root is None or "subject" not in columns:
            return Recording(name.as_posix(), mne.io.read_raw(path), columns)
        bids = require("mne_bids", "signals")
        raw = bids.read_raw_bids(bids.get_bids_path_from_fname(path.absolute(), check=False).update(root=root))
        return Recording(name.as_posix(), raw, _participant(root, columns["subject"]) | columns)


def _entities(name: str) -> dict[str, Any]:
    found = dict(re.findall(r"(?:^|_)([a-z]+)-([A-Za-z0-9+]+)", name))
    return {column: found[key] for key, column in _ENTITIES.items() if key in found and "sub" in found}


def _participant(root: Path, subject: str) -> dict[str, Any]:
    """The subject's row of participants.tsv."""
    if not (path := root / "participants.tsv").is_file():
        return {}
    table = pd.read_csv(path, sep="\t", dtype=str, index_col="participant_id", encoding="utf-8-sig")
    return {str(k): v for k, v in table.loc[key].dropna().items()} if (key := f"sub-{subject}") in table.index else {}


def _uncut(recordings: Sequence[Recording], files: tuple[Path, ...] = ()) -> Samples:
    """By default the nuisance is the widest grouping that tells them apart."""
    shared = pd.DataFrame([{**each.columns, "file": each.name} for each in recordings])
    nuisances = tuple(n for n in ("subject", "session", "folder", "file") if n in shared and shared[n].nunique() > 1)
    columns: dict[str, Any] = dict.fromkeys(("event", *shared.columns, "onset"), ())
    return Samples(
        np.empty((0, 0, 0)),
        columns,
        spelling=Spelling(),
        files=files,
        recordings=tuple(recordings),
        label="event",
        nuisances=nuisances,
    )
