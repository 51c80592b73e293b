"""Put a study's predictions beside the user's own row numbers, folds and ids."""

import numpy as np
import torch
from torch import Tensor

from autobayes.data.dataset import Dataset
from autobayes.data.splits import Indices
from autobayes.ensemble.record import Probed, Record, SavedColumn
from autobayes.groups.recording import digests_of
from autobayes.search.groups.shared_label import decisions
from autobayes.search.rounds import SearchContext
from autobayes.search.study import Study
from autobayes.tasks.metric import Predictions
from autobayes.tensors.noise import sample_of

_PROBED_ROWS, _PROBED_CELLS = 4000, 2**24


def record_of(
    run: SearchContext, data: Dataset, study: Study, held_out: Predictions, p: Predictions, ood: Tensor
) -> Record:
    """`held_out` are for the split's scored rows, and `p` for the study's rows."""
    split, names = run.split, np.array([fold.name for fold in study.folds], object)
    if all(name.isdecimal() and len(name) < 10 and name == str(int(name)) for name in names):
        names = names.astype(np.int64)
    truth = data.given if data.labelled.all() else np.where(data.labelled, data.given, np.array(None))
    return Record(
        rows=torch.from_numpy(study.rows),
        folds=torch.from_numpy(study.numbers),
        fold_names=SavedColumn.of("fold", names),
        ood=ood,
        truth=SavedColumn.of("truth", truth),
        nuisances={i: SavedColumn.of(each.name, each.given) for i, each in enumerate(data.nuisances)},
        origin={i: SavedColumn.of(*column) for i, column in enumerate(data.origin.items())},
        decided=None if split.draws is None else decisions(data, study, held_out, p),
        probed=_probed(run, np.intersect1d(split.rows, study.rows)),
    )


def _probed(run: SearchContext, rows: Indices) -> Probed:
    rows = sample_of(rows, max(16, min(_PROBED_ROWS, _PROBED_CELLS // run.rows.cells)), 0)
    digests, folds = digests_of(run.rows.take(rows).x), run.split.fold[rows]
    return Probed(rows=torch.from_numpy(rows), digests=torch.from_numpy(digests), folds=torch.from_numpy(folds))
