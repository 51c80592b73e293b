"""MNE Epochs, as objects and as .fif files, and the joining of recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from autobayes.data.samples import Samples
from autobayes.errors import InputError, listing, reading, require


def of_epochs(x: Any) -> Samples:
    """Epochs with their metadata, event names and channels other than triggers. A bad channel is missing."""
    picks = [i for i, kind in enumerate(x.get_channel_types()) if kind != "stim"]
    data = x.get_data(picks, verbose="error").astype(np.float32)  # Drops bad epochs, so it comes before the events.
    channels = tuple(x.ch_names[i] for i in picks)
    bad = [name for name in channels if name in x.info["bads"]]
    if len(bad) == len(channels):
        raise InputError("Every channel of these Epochs is marked as bad.")
    data[:, list(map(channels.index, bad))] = np.nan
    names = {code: name for name, code in x.event_id.items()}
    columns: dict[str, Any] = {"event": np.array([names[code] for code in x.events[:, 2]])}
    if x.metadata is not None:
        columns |= {str(name): values.to_numpy() for name, values in x.metadata.items()}
    notes = (f"Channels that are marked as bad count as missing: {listing(bad)}.",) if bad else ()
    return Samples(data, columns, rate=float(x.info["sfreq"]), channels=channels, notes=notes, start=float(x.tmin))


def read_epochs(paths: Sequence[Path]) -> Samples:
    """The column "file" holds each file's name, for studies that keep a file a subject."""
    events = {path: _opened(path).events for path in paths}  # Not the Epochs, each of which keeps its files open.
    recordings = {}
    for path in paths:
        with reading(path):
            if not any(_continues(path, whole, events) for whole in paths):
                samples = of_epochs(_opened(path))
                recordings[path] = replace(samples, columns={"file": path.name} | samples.columns)
    notes = dict.fromkeys(f"{path.name}: {note}" for path, samples in recordings.items() for note in samples.notes)
    return joined(recordings, [listing(notes, 3)] if notes else ())


def kind_of_fif(path: Path) -> str:
    """Such as raw, epochs, evoked or ica."""
    mne = require("mne", "signals")
    with reading(path), mne.use_log_level("error"):
        # To MNE, almost any damaged file holds an empty list of projectors.
        if (kind := mne.what(path)) == "unknown" or (kind == "proj" and not mne.read_proj(path)):
            mne.read_epochs(path, preload=False)  # For the cause.
    return str(kind)


def _opened(path: Path) -> Any:
    with reading(path):
        return require("mne", "signals").read_epochs(path, preload=False, verbose="error")


def _continues(part: Path, whole: Path, events: Mapping[Path, Any]) -> bool:
    """MNE saves large Epochs in several files, and reads on from any of them to the last."""
    rest = len(events[whole]) - len(events[part])
    if rest <= 0 or not np.array_equal(events[whole][rest:], events[part]):
        return False
    ours, theirs = (_opened(path).get_data(item=[i], verbose="error") for path, i in ((whole, rest), (part, 0)))
    return bool(np.array_equal(ours, theirs, equal_nan=True))


def joined(recordings: Mapping[Path, Samples], notes: Sequence[str] = ()) -> Samples:
    """The recordings' rows in one. A column may be one value for a whole recording."""
    (first_path, first), *_ = recordings.items()
    arrays = []
    for path, samples in recordings.items():
        x = np.asarray(samples.x)
        if samples.rate != first.rate:
            raise InputError(f"{path} is sampled at {samples.rate} Hz, and {first_path} at {first.rate}. Resample.")
        if first.rate and abs((samples.start or 0) - (first.start or 0)) * first.rate >= 0.5:
            raise InputError(
                f"The epochs of {path} start at {samples.start:g} s, and those of {first_path} at {first.start:g} s. "
                "Crop them to the same tmin and tmax."
            )
        if odd := set(samples.channels) ^ set(first.channels):
            raise InputError(f"{path} and {first_path} differ in the channels {listing(sorted(odd))}.")
        if x.shape[1:] != first.x.shape[1:]:
            raise InputError(f"{path} has rows of shape {x.shape[1:]}, and {first_path} of {first.x.shape[1:]}.")
        arrays.append(
            x if samples.channels == first.channels else x[:, list(map(samples.channels.index, first.channels))]
        )
    names = dict.fromkeys(name for samples in recordings.values() for name in samples.columns)
    columns = {
        name: np.concatenate(
            [np.broadcast_to(np.array(s.columns.get(name), object), len(s.x)) for s in recordings.values()]
        )
        for name in names
    }
    return replace(first, x=np.concatenate(arrays, dtype=np.float32), columns=columns, notes=tuple(notes))
