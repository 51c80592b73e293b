"""The report's section on the data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from autobayes.ensemble.manifest import Manifest
from autobayes.ensemble.weights import RunSample
from autobayes.parsing.cells import free_name
from autobayes.parsing.labels import UNKNOWN
from autobayes.report.blocks import Block, Note, Number, Paragraph, Row, Table
from autobayes.report.scores import count

MOST_GROUPS = 2000
"""In a table."""
_MOST_CLASSES = 20


def data_section(manifest: Manifest, sample: RunSample | None) -> Iterator[Block]:
    yield Paragraph(data_text(manifest, sample))
    yield from map(Note, manifest.summary.notes)
    if not manifest.summary.notes:
        yield Paragraph("The audit found no clocks, copied rows, respelled ids or columns that give the label away.")
    if not (sample and sample.record):
        return
    task, y = manifest.task, sample.labels.numpy()
    known = task.strata(y) != UNKNOWN
    labels = pd.Series(task.values(y[known]), np.flatnonzero(known), object).reindex(range(len(y)))
    rows = pd.DataFrame({"unit": sample.units.numpy(), "label": labels})
    if task.has_classes:
        yield _classes(manifest, rows)
    if manifest.nuisances:
        yield _groups(manifest, rows[(rows["unit"] != UNKNOWN) & (rows["unit"] < MOST_GROUPS)])


def data_text(manifest: Manifest, sample: RunSample | None) -> str:
    schema, task = manifest.inputs, manifest.task
    row = {
        "table": count(len(schema.columns), "column"),
        "signal": f"{count(len(schema.places), 'channel')} of {schema.given_shape[-1]} samples"
        + (f" at {schema.rate:g} Hz" if schema.rate else ""),
        "image": f"an image of shape {schema.given_shape}",
    }[schema.modality]
    text = f"The label was {manifest.label} ({task.description}), and each row had {row}."
    if not (sample and sample.record):
        return text
    y, units = sample.labels.numpy(), sample.units.numpy()
    groups = "."
    if manifest.nuisances:
        sizes = np.bincount(units[units != UNKNOWN])
        spread = f"median {np.median(sizes):,.10g}, range {sizes.min():,} to {sizes.max():,}"
        groups = f" from {len(sizes):,} {manifest.nuisances[0]} groups (rows in a group: {spread})."
    if not task.has_classes:
        values = task.values(y[task.strata(y) != UNKNOWN])
        text += (
            f" The label's mean was {values.mean():.4g} (SD {values.std(ddof=1):.4g}, range {values.min():.4g} to "
            f"{values.max():.4g})."
        )
    return f"The data had {len(y):,} rows{groups} {text}"


def _classes(manifest: Manifest, rows: pd.DataFrame) -> Table:
    def described(own: pd.DataFrame) -> Row:
        share, groups = len(own) / rows["label"].count(), own["unit"][own["unit"] != UNKNOWN].nunique()
        counts: Row = {"Rows": len(own), "Share": Number(share, f"{share:.1%}")}
        return {**counts, "Groups that have it": groups} if manifest.nuisances else counts

    table = [{"Class": str(label), **described(own)} for label, own in rows.groupby("label")]
    return Table("classes", "Rows by class", "", table)


def _groups(manifest: Manifest, rows: pd.DataFrame) -> Table:
    by_group, task = rows.groupby("unit")["label"], manifest.task
    if not task.has_classes:
        moments = rows["label"].astype(float).groupby(rows["unit"]).agg(["mean", "std"])
        details = moments.set_axis(["Mean label", "SD"], axis=1).map(
            lambda v: Number(None, "") if pd.isna(v) else Number(v, f"{v:.4g}")
        )
    elif task.size <= _MOST_CLASSES:
        details = by_group.value_counts().unstack(fill_value=0).rename(columns=lambda label: f"Class {label}")
    else:
        details = by_group.nunique().to_frame("Classes")
    details = details.reindex((sizes := by_group.size()).index, fill_value=0)
    name = free_name(manifest.nuisances[0], ["Rows", *details.columns])
    table = [
        {name: manifest.training_groups[unit], "Rows": size, **{str(k): v for k, v in own.items()}}
        for unit, size, own in zip(sizes.index, sizes.tolist(), details.to_dict("records"), strict=True)
    ]
    caption = f"The first {MOST_GROUPS:,} groups." * (len(manifest.training_groups) > MOST_GROUPS)
    return Table("rows-by-group", "Rows by group", caption, table)
