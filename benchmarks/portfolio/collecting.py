"""Run every candidate once on a set, over five folds of whole groups, and keep its held-out predictions and cost."""

import pickle
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from autobayes.data.rows import Rows
from autobayes.data.splits import Split, make_split
from autobayes.learners.choices import DataProfile
from autobayes.search.candidates import draw
from autobayes.search.jobs import Job, Workbench
from autobayes.search.ledger import Ledger
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.sampler import Sampler
from autobayes.search.settings import SearchSettings
from autobayes.search.space import Space
from autobayes.store.database import TrialStore
from autobayes.tasks.objective import Objective
from autobayes.training.schedule import TimeBudget
from benchmarks.protocol import dataset

ENTRIES = {
    str(entry): entry for entry in [{}, *yaml.safe_load(Path(__file__).with_name("candidates.yaml").read_text())]
}
"""The candidates, by their text. The first is model A, with which every search begins."""
TRAINING_SECONDS = 3
"""What a 20 s search allows a trial."""


class Results(NamedTuple):
    """Of one set. The trials and predictions are under their candidates' text."""

    objective: Objective
    modality: str
    y: np.ndarray
    split: Split
    trials: dict
    predictions: dict


def collected(name, home):
    """Candidates that `home` has no result for are run now."""
    data, path = dataset(name), home / f"{name}.pickle"
    (rows, shapes), split = Rows.of(data), make_split(data, "group", 0, folds=5)
    found = Results(Objective.of(data.task), data.schema.modality, data.y[split.rows], split, {}, {})
    found = pickle.loads(path.read_bytes()) if path.exists() else found
    resolved, bench = ResolvedSpace(Space(), DataProfile.of(data, shapes)), Workbench(rows, split, "cpu")
    sampler = Sampler(resolved, 0)
    with tempfile.TemporaryDirectory() as scratch:
        store = TrialStore(Path(scratch, "trials"))
        ledger = Ledger(store, data, split, SearchSettings(), time.monotonic(), lambda *_: None)
        for number, entry in enumerate(ENTRIES.values()):
            if (point := resolved.opening(entry)) and (key := str(entry)) not in found.trials:
                candidate = draw(resolved, sampler.inherited(point) | point)
                job = Job(number, "full", candidate, number, TimeBudget(TRAINING_SECONDS))
                found.trials[key] = trial = ledger.record(job, bench.attempt(job))
                print(name, number, f"{trial.seconds:.1f} s", trial.outcome, trial.title, flush=True)
                if trial.status == "finished":
                    found.predictions[key] = ledger.predictions(number)
            if point:
                sampler.observe(found.trials[str(entry)])
    path.write_bytes(pickle.dumps(found))
    return found._replace(predictions={key: p for key, p in found.predictions.items() if key in ENTRIES})
