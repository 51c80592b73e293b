import os
import threading
from collections import defaultdict

import numpy as np
import pytest

from autobayes import AutoBayesClassifier
from autobayes.search import executor
from autobayes.search.candidates import Candidate
from autobayes.search.jobs import Job, Workbench
from autobayes.search.shipment import Shipment
from autobayes.search.worker_process import WorkerProcess
from autobayes.training.schedule import Cancelled, TimeBudget
from tests.helpers import dataset, people, prepare

X, Y, S = people()


def job_of(**settings):
    rows, split, recipe = prepare(dataset(X, Y, s=S), {"graph": "A"}, **settings)
    return rows, split, Job(0, "full", Candidate("A", {}, recipe), 0, TimeBudget())


@pytest.fixture
def process():
    worker = WorkerProcess(Shipment.of(*job_of()[:2]), "cpu", 1)
    yield worker
    worker.close()


def test_a_process_gives_a_threads_result_and_can_be_stopped(process):
    (rows, split, job), stop = job_of(length=0.1), threading.Event()
    theirs, ours = process.attempt(job, stop), Workbench(rows, split, "cpu").attempt(job)
    np.testing.assert_allclose(theirs.outcome.predictions, ours.outcome.predictions, atol=1e-4)
    threading.Timer(0.3, stop.set).start()
    with pytest.raises(Cancelled):
        process.attempt(job_of(length=1000)[2], stop)


def test_a_process_that_dies_fails_its_trial_alone(process):
    threading.Timer(0.3, process._process.kill).start()
    assert "status -9" in process.attempt(job_of(length=1000)[2], threading.Event()).error
    assert not process.is_ready


def test_a_long_search_hands_trials_to_a_process_and_leaves_none_behind(monkeypatch, tiny_space):
    used, attempt = [], WorkerProcess.attempt

    def counted(self, job, stop):
        used.append(self._process.pid)
        return attempt(self, job, stop) if len(used) < 3 else stop.set() or attempt(self, job, stop)

    monkeypatch.setattr(executor, "cpu_workers", lambda: 2)
    monkeypatch.setattr(Shipment, "users_code", [])  # Other tests have registered some.
    monkeypatch.setattr(Shipment, "of", lambda rows, split: Shipment(rows, split, defaultdict(dict), {}, {}))
    monkeypatch.setattr(WorkerProcess, "attempt", counted)
    model = AutoBayesClassifier(budget=200, space=tiny_space).fit(X, Y, S)
    assert len(used) >= 3 and model.score(X, Y) > 0.9 and {trial.error for trial in model.trials_} == {None}
    with pytest.raises(ProcessLookupError):
        os.kill(used[0], 0)
