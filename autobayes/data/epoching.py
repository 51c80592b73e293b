"""Cut continuous recordings into rows: as a user asks for training, and in the same way for new ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from autobayes.data.recordings import Recording, channel_key
from autobayes.data.samples import Samples
from autobayes.data.schema import Epoching, Schema
from autobayes.data.stretches import Conditioning, Stretches
from autobayes.errors import InputError, listing

_FEWEST_SAMPLES = 8
_MARKER = 1.5
"""Samples. BrainVision gives a mere marker the duration of one."""


def cut_for_training(samples: Samples, plan: Epoching, rate: float | None = None) -> Samples:
    """At the commonest sampling rate unless one is given, and with the channels that every recording has."""
    recordings = samples.recordings
    rate = rate or Counter(each.rate for each in recordings).most_common(1)[0][0]
    _check(plan, rate, recordings)
    shared = set.intersection(*(set(each.channels) for each in recordings))
    if not (channels := tuple(name for key, name in recordings[0].channels.items() if key in shared)):
        raise InputError(
            f"No channel is in every recording. {recordings[0].name} has {listing(recordings[0].channels.values())}."
        )
    if lost := sorted({name for each in recordings for key, name in each.channels.items() if key not in shared}):
        samples = samples.noting(
            f"Warning: these channels are left out, since some recordings lack them: {listing(lost)}."
        )
    return _cut(samples, plan, Conditioning(rate, channels, plan.band), [_chosen(each, plan) for each in recordings])


def cut_for_model(samples: Samples, schema: Schema) -> Samples:
    """A recording with no usable events is cut into consecutive rows from its start to its end."""
    if not ((plan := schema.epoching) and schema.rate):
        raise InputError(
            "This is a continuous recording (Raw), but the model was trained on rows that were cut elsewhere. "
            "Cut it in the same way, with mne.Epochs, and give those."
        )
    events, notes = list[pd.DataFrame | None](), []
    for each in samples.recordings:
        if absent := [name for name in schema.channels if not {channel_key(name), name} & set(each.channels)]:
            raise InputError(f"The model needs channels that {each.name} lacks: {listing(absent)}.")
        own = _chosen(each, plan)
        if plan.epoch and own is not None and own.empty:
            own = each.events if len(each.events) else None
            notes.append(
                f"{each.name} has none of the events {listing(plan.events)}, so it is cut at the others."
                if plan.events and own is not None
                else f"{each.name} has no events, so it is cut into consecutive rows."
            )
        is_too_short = plan.window and own is not None and not (own["duration"] * schema.rate >= plan.window).any()
        events.append(None if is_too_short else own)
    return _cut(samples.noting(*notes), plan, Conditioning(schema.rate, schema.channels, plan.band), events)


def _check(plan: Epoching, rate: float, recordings: Sequence[Recording]) -> None:
    names = sorted({name for each in recordings for name in each.events["event"]})
    if (plan.epoch is None) == (plan.window is None):
        raise InputError(
            "A continuous recording (Raw) must be cut. Give either --epoch TMIN TMAX, in seconds around each event, or "
            f"--window N, in samples at {rate:g} Hz. Its events are: {listing(names) or 'none'}."
        )
    if plan.epoch and plan.stride:
        raise InputError("A stride needs a window (--window N).")
    if plan.epoch and not (np.isfinite(plan.epoch).all() and (plan.epoch[1] - plan.epoch[0]) * rate >= 1):
        raise InputError(
            f"An epoch runs from TMIN to a later TMAX, in seconds; got {plan.epoch[0]:g} and {plan.epoch[1]:g}."
        )
    if plan.window is not None and (plan.window < _FEWEST_SAMPLES or (plan.stride is not None and plan.stride < 1)):
        raise InputError(
            f"The window is in samples, and needs at least {_FEWEST_SAMPLES}, with a stride of at least 1. At "
            f"{rate:g} Hz, one second is --window {rate:.0f}."
        )
    if plan.band and not (0 <= plan.band[0] < min(plan.band[1], rate / 2)):
        raise InputError(
            f"A band runs from LOW to a greater HIGH, in hertz, with LOW under {rate / 2:g}; got {plan.band[0]:g} "
            f"and {plan.band[1]:g}."
        )
    if unknown := [name for name in plan.events if name not in names]:
        raise InputError(
            f"No recording has the event {listing(map(repr, unknown))}. They have: {listing(names, 20) or 'none'}."
        )


def _chosen(recording: Recording, plan: Epoching) -> pd.DataFrame | None:
    """The events to cut at or within. None stands for the whole recording."""
    events = recording.events
    if plan.events:
        return events[events["event"].isin(plan.events)]
    return events if plan.epoch or (events["duration"] * recording.rate > _MARKER).any() else None


def _cut(samples: Samples, plan: Epoching, to: Conditioning, events: Sequence[pd.DataFrame | None]) -> Samples:
    first, last = (round(time * to.rate) for time in plan.epoch) if plan.epoch else (0, (plan.window or 0) - 1)
    length, recordings = last - first + 1, samples.recordings
    tables = [
        _rows(each, own, plan, to, first, length).assign(which=i)
        for i, (each, own) in enumerate(zip(recordings, events, strict=True))
    ]
    rows = pd.concat(tables, ignore_index=True)
    kept = rows[~rows["is_bad"] & ~rows["is_outside"]]
    if kept.empty:
        cause = (
            "they have no events"
            if rows.empty and plan.epoch
            else "every one overlaps a bad stretch or an end"
            if len(rows)
            else f"no annotation or recording lasts {length} samples"
        )
        raise InputError(f"The recordings give no rows, because {cause}.")
    counts = {
        "rows overlap stretches that are marked as bad, and are left out": (rows["is_bad"] & ~rows["is_outside"]).sum(),
        "epochs reach past an end of their recording, and are left out": rows["is_outside"].sum(),
        f"recordings are resampled to {to.rate:g} Hz": sum(each.rate != to.rate for each in recordings),
        "recordings give no rows": len(recordings) - kept["which"].nunique(),
        "recordings have channels that are marked as bad, which count as missing": sum(
            bool(each.raw.info["bads"]) for each in recordings
        ),
    }
    which = kept["which"].to_numpy(np.int64)
    shared = pd.DataFrame([{**each.columns, "file": each.name} for each in recordings]).iloc[which]
    columns = {
        str(name): values.to_numpy() for table in (shared, kept[["event", "onset"]]) for name, values in table.items()
    }
    return replace(
        samples.noting(*(f"{count} {what}." for what, count in counts.items() if count)),
        x=Stretches(recordings, to, which, kept["start"].to_numpy(np.int64), length),
        columns=columns,
        index={name: columns[name] for name in ("file", "onset")},
        rate=to.rate,
        channels=to.channels,
        start=first / to.rate if plan.epoch else None,
        recordings=(),
        epoching=plan,
    )


def _rows(
    recording: Recording, events: pd.DataFrame | None, plan: Epoching, to: Conditioning, first: int, length: int
) -> pd.DataFrame:
    """Each row's event, onset and first sample, and whether it must be left out.

    An epoch starts `first` samples after its onset.
    """
    total, stride = to.length(recording), plan.stride or length
    if events is None:
        starts = np.arange(0, total - length + 1, stride)
        rows = pd.DataFrame({"event": None, "onset": (starts - first) / to.rate, "start": starts})
    elif plan.epoch:
        rows = events[["event", "onset"]].assign(start=(events["onset"] * to.rate).round().astype(np.int64) + first)
    else:
        begins, ends = (
            (times * to.rate).round().clip(0, total).to_numpy(np.int64)
            for times in (events["onset"], events["onset"] + events["duration"])
        )
        each = [np.arange(begin, end - length + 1, stride) for begin, end in zip(begins, ends, strict=True)]
        starts = np.concatenate([np.empty(0, np.int64), *each])
        rows = pd.DataFrame(
            {
                "event": events["event"].to_numpy().repeat(list(map(len, each))),
                "onset": starts / to.rate,
                "start": starts,
            }
        )
    bad, seconds = recording.bad, rows["start"].to_numpy() / to.rate
    begun = np.searchsorted(np.sort(bad["onset"]), seconds + length / to.rate)
    over = np.searchsorted(np.sort(bad["onset"] + bad["duration"]), seconds, "right")
    return rows.assign(
        onset=rows["onset"].round(6),
        is_bad=begun > over,
        is_outside=(rows["start"] < 0) | (rows["start"] + length > total),
    )
