"""Adapt a saved ensemble to one group, from rows that may have labels and times."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.data.measurements import rows_of, spaced
from autobayes.data.samples import Samples
from autobayes.data.timeline import Timeline, has_time, timeline_of
from autobayes.ensemble.manifest import Manifest
from autobayes.ensemble.predictor import Predictor
from autobayes.errors import InputError
from autobayes.groups.lags import chain_of, under_drift
from autobayes.groups.recording import Recording, digests_of
from autobayes.groups.rows import GivenLabels
from autobayes.groups.saved import TimePlan
from autobayes.parsing.labels import Codes
from autobayes.tasks.chain import Links
from autobayes.tasks.metric import Labels

_MOST_ROWS, _MOST_LABELLED = 2000, 1000


class NothingMeasured(InputError):
    pass


def require_adaptable(manifest: Manifest) -> None:
    if manifest.summary.adapted is None:
        raise InputError("This model was searched without adaptation. Search again with --adapt (adapt=True).")


def timeline_in(samples: Samples, manifest: Manifest, groups: Codes) -> Timeline | None:
    """If the search named a time column, and these samples have it."""
    clock = manifest.inputs.time
    return timeline_of(samples, clock, groups) if clock and has_time(samples, clock.name) else None


def adapted_to(predictor: Predictor, samples: Samples, *, labelled: bool) -> Predictor:
    """To conformed samples, which are all of one group."""
    manifest, labels = predictor.manifest, None
    if labelled:
        manifest.task.check_known(samples.labels(manifest.label))
        labels = manifest.labels_of(samples)
    timeline = timeline_in(samples, manifest, np.zeros(len(samples.x), np.int64))
    return adapted(predictor, samples.x, labels, timeline)


@torch.no_grad()
def adapted(
    predictor: Predictor, x: Any, labels: tuple[Labels, NDArray[np.bool_]] | None, timeline: Timeline | None
) -> Predictor:
    """`labels` are encoded, with which of them are known. Without a timeline, the order of the rows plays no part."""
    require_adaptable(predictor.manifest)
    head, (digests, is_measured) = (
        predictor.manifest.task.head,
        predictor.by_piece(_described, x, "Reading rows").T.copy(),
    )
    y, known = labels or (np.zeros(len(x), np.int64), np.zeros(len(x), bool))
    y = np.where(known, y, 0)
    order = np.lexsort((y, digests))
    order = order[is_measured[order] > 0]
    if not len(order):
        raise NothingMeasured("No row has a measurement, so there is nothing to adapt to.")
    kinds = (order[known[order]], _MOST_LABELLED), (order[~known[order]], _MOST_ROWS)
    some = np.concatenate([rows[spaced(len(rows), most)] for rows, most in kinds])
    given = GivenLabels.of(head.embed(torch.from_numpy(y[some])), torch.from_numpy(known[some]))
    state = predictor.group_model.condition(predictor.seen(predictor.encode(rows_of(x, some))), given)
    state = state.model_copy(update={"labelled": torch.from_numpy(digests[known])})
    if timeline is None or predictor.manifest.groups.smoothing == TimePlan():
        return predictor.for_group(state)
    if not (linked := timeline.links(order := timeline.ordered(np.arange(len(x))))).any():
        return predictor.for_group(state)
    given = GivenLabels.of(head.embed(torch.from_numpy(y[order])), torch.from_numpy(known[order]))
    smoothed = _smoothed(predictor.for_group(state), rows_of(x, order), given, torch.from_numpy(linked))
    recording = Recording(digests=torch.from_numpy(digests), answers=smoothed[np.argsort(order)])
    return predictor.for_group(state.model_copy(update={"recording": recording}))


def _described(rows: Tensor) -> NDArray[np.int64]:
    """Each row's digest, beside whether it has any measurement."""
    return np.column_stack([digests_of(rows), rows.flatten(1).isfinite().any(1)])


def _smoothed(predictor: Predictor, x: Any, labels: GivenLabels, linked: Tensor) -> Tensor:
    """Of rows in order of time."""
    model, plan = predictor.group_model, predictor.manifest.groups.smoothing

    def features(rows: Tensor) -> NDArray[np.float32]:
        return torch.cat([predictor.seen(stretch).z for stretch in predictor.stretches(rows)]).numpy()

    p = torch.from_numpy(predictor.by_piece(predictor.of_encoded, x, "Predicting"))[None]
    if plan.style:
        z = torch.from_numpy(predictor.by_piece(features, x, "Following the drift"))
        p = under_drift(model, plan, z[None], p, labels, 1 - predictor.group.weights.get(0, 0))
    if not plan.chain:
        return p[0]
    p = p.lerp(p - model.task.head.expected(p) + labels.label, labels.given)
    return chain_of(model, [plan.chain]).smoothed(p[None], Links.of(linked[None, :, None], labels.given))[0, 0]
