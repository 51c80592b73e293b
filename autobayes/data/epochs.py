"""MNE Epochs, as objects and as .fif files, and the joining of recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from autobayes.data.samples import Samples
from autobayes.errors import InputError, listing, reading, require


def as_samples(x: Any) -> Samples:
    """Epochs with their metadata, event names and channels other than triggers; anything else as it is."""
    if not (hasattr(x, "event_id") and hasattr(x, "get_data")):
        return x if isinstance(x, Samples) else Samples(x)
    picks = [i for i, kind in enumerate(x.get_channel_types()) if kind != "stim"]
    data = x.get_data(picks, verbose="error").astype(np.float32)  # Drops bad epochs, so it comes before the events.
    names = {code: name for name, code in x.event_id.items()}
    columns: dict[str, Any] = {"event": np.array([names[code] for code in x.events[:, 2]])}
    if x.metadata is not None:
        columns |= {str(name): values.to_numpy() for name, values in x.metadata.items()}
    return Samples(data, columns, rate=float(x.info["sfreq"]), channels=tuple(x.ch_names[i] for i in picks))


def read_epochs(paths: Sequence[Path]) -> Samples:
    """The column "file" holds each file's name, for studies that keep a file a subject."""
    mne, recordings = require("mne", "signals"), {}
    for path in paths:
        with reading(path):
            samples = as_samples(mne.read_epochs(path, verbose="error"))
        recordings[path] = replace(samples, columns={"file": path.name} | samples.columns)
    return joined(recordings)


def joined(recordings: Mapping[Path, Samples], notes: Sequence[str] = ()) -> Samples:
    """The recordings' rows in one. A column may be one value for a whole recording."""
    (first_path, first), *_ = recordings.items()
    arrays = []
    for path, samples in recordings.items():
        x = np.asarray(samples.x)
        if samples.rate != first.rate:
            raise InputError(f"{path} is sampled at {samples.rate} Hz, and {first_path} at {first.rate}. Resample.")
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
