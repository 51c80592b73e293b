import json
import os
import signal
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy

import autobayes
from autobayes.errors import InputError
from autobayes.features.front_ends import FRONT_ENDS
from autobayes.learners.linear import SOLVERS
from autobayes.search import strategies
from autobayes.search.driver import search
from autobayes.search.jobs import Workbench
from autobayes.search.settings import SearchSettings
from autobayes.store.database import TrialStore
from autobayes.store.folder import RunFolder
from autobayes.tensors.hardware import cpu_workers
from autobayes.training.schedule import TimeBudget
from tests.helpers import dataset, people, recordings

X, Y, S = people()
DATA = dataset(X, Y, s=S)


@pytest.fixture
def run(tmp_path, tiny_space):
    def run(data=DATA, name="run", on_trial=None, **settings):
        folder = RunFolder(tmp_path / name)
        predictor = search(data, SearchSettings(**{"space": tiny_space} | settings), folder, on_trial=on_trial)
        return predictor, TrialStore(folder.database).trials()

    return run


def test_labels_that_only_follow_the_subject_score_at_chance(run):
    s, estimates = np.repeat(np.arange(40), 15), []
    for rng in map(np.random.default_rng, range(6)):
        data = dataset(rng.normal(rng.normal(size=(40, 20))[s], 0.05), rng.permutation(40)[s] % 2, s=s)
        estimates.append(run(data, f"draw{len(estimates)}", trials=8, space="default")[0].manifest.summary.estimate)
    accuracies = [estimate.accuracy for estimate in estimates]
    # One draw has a standard deviation of 8 points or more, and their mean one of about 4.
    assert 0.38 < np.mean(accuracies) < 0.58
    # The first draw's members are reliably wrong, so a stacker that could invert them would report over 70%.
    assert 0.1 < min(accuracies) <= max(accuracies) < 0.58
    flattered, _ = run(data, "random", trials=2, space="default", split="random")
    assert flattered.manifest.summary.estimate.accuracy > 0.99
    assert not flattered.manifest.summary.unseen_groups


def test_hundreds_of_trials_on_noise_estimate_chance_and_the_folder_stays_bounded(run, tmp_path):
    (space := tmp_path / "short.yaml").write_text("settings: {length: 0.02, replicas: 1, width: 8, batch_size: 16}")
    rng = np.random.default_rng(0)
    data = dataset(rng.normal(size=(1200, 4)), rng.integers(2, size=1200), s=np.arange(1200) % 20)
    predictor, trials = run(data, trials=200, space=str(space))
    assert [trial.status for trial in trials] == ["finished"] * 200
    assert predictor.manifest.summary.estimate.accuracy == pytest.approx(0.5, abs=0.045)
    with sqlite3.connect(tmp_path / "run/trials.sqlite") as database:
        kept = dict(database.execute("select kind, count(*) from tensors group by kind"))
    assert kept == {"predictions": 200, "weights": 20}


def test_the_same_seed_gives_the_same_ensemble(run):
    (first, trials), (second, again) = run(trials=20, name="a"), run(trials=20, name="b")
    assert [(t.settings, t.block_losses) for t in trials] == [(t.settings, t.block_losses) for t in again]
    np.testing.assert_array_equal(first.predict(X), second.predict(X))


def test_an_interrupt_leaves_an_ensemble_and_the_same_call_resumes(run):
    def interrupt(trial):
        if trial.id == 1:
            os.kill(os.getpid(), signal.SIGINT)

    predictor, before = run(trials=12, on_trial=interrupt)
    assert 2 <= len(before) < 12
    assert (predictor.predict(X).argmax(1) == Y).mean() > 0.9
    _, after = run(trials=12)
    assert after[: len(before)] == before
    assert len({str(trial.recipe) for trial in after}) == 12


def test_a_spent_budget_still_gives_model_a(run):
    predictor, trials = run(budget=0.001)
    assert [trial.graph for trial in trials] == ["A"]
    assert predictor.manifest.summary.estimate.accuracy > 0.6


def test_a_bad_trial_fails_alone(run, monkeypatch):
    monkeypatch.setattr(SOLVERS.get("discriminant"), "solve", lambda *_: 1 / 0)
    predictor, trials = run(trials=4)
    assert [trial.status for trial in trials] == ["finished", "failed", "finished", "failed"]
    assert trials[1].error == "ZeroDivisionError: division by zero"
    assert (predictor.manifest.summary.trials, predictor.manifest.summary.failed) == (2, 2)


def test_another_search_is_refused_by_name_and_nothing_changes(run, tmp_path):
    run(trials=1)
    files = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    with pytest.raises(InputError, match="other seed: it had 0, and this has 1"):
        run(trials=1, seed=1)
    with pytest.raises(InputError, match="other data"):
        run(dataset(X + 1, Y, s=S), trials=1)
    with pytest.raises(InputError, match="something other than a run"):
        run(name=".", trials=1)
    assert files == {path: path.read_bytes() for path in files}


def test_during_a_search_a_second_is_refused_and_a_reader_works(run, tmp_path):
    seen = []

    def meanwhile(trial):
        with pytest.raises(InputError, match="Another search is running"):
            run(trials=2)
        seen.append(len(TrialStore(tmp_path / "run/trials.sqlite").trials()))

    run(trials=2, on_trial=meanwhile)
    assert seen == [1, 2]


def test_a_large_image_set_screens_heads_then_trains_the_best_two(run, monkeypatch, tmp_path):
    monkeypatch.setattr(strategies, "_LARGE_IMAGE_SET", 1000)
    source = autobayes.data.named.DATASETS.get("digits")()
    samples = source.load(tmp_path, "train")
    predictor, trials = run(dataset(samples.x, samples.columns["digit"], s=samples.columns["scanner"]), trials=11)
    assert [trial.stage for trial in trials] == ["full"] + ["screen"] * 8 + ["full"] * 2
    heads = sorted(trials[1:9], key=lambda trial: trial.loss)
    assert len({head.graph for head in heads}) == 8
    assert [(t.graph, t.settings["encoder"]) for t in trials[9:]] == [(head.graph, "conv") for head in heads[:2]]
    test = source.load(tmp_path, "test")
    assert (predictor.predict(test.x).argmax(1) == test.columns["digit"]).mean() > 0.8


def test_several_nuisances_latents_and_measurements_with_missing_values(run):
    rng = np.random.default_rng(0)

    def partly(values):
        return np.where(rng.random(len(Y)) < 0.2, np.nan, values)

    data = dataset(X, partly(Y), {"telling": [0, 1]}, s=partly(S), age=partly(20.5 + 3 * S), sex=S % 2)
    predictor, trials = run(data, trials=22, latents=3)
    assert [trial.error for trial in trials] == [None] * 22
    assert [nuisance.node_type for nuisance in data.nuisances] == ["categorical", "gaussian", "categorical"]
    assert {probe["nuisance"] for probe in trials[2].measurements["leakage"]} == {"S1", "S2", "S3"}
    assert predictor.manifest.summary.estimate.accuracy > 0.9


def test_stress_generalises_to_new_subjects(run, real_data):
    with np.load(real_data / "suite/stress.npz") as file:
        x, y, s = file["x"], file["y"], file["s"]
    predictor, _ = run(dataset(x, y, s=s), trials=2, space="default")
    assert 0.62 < predictor.manifest.summary.estimate.accuracy < 0.75


def test_a_larger_budget_extends_a_finished_run_and_the_same_one_does_not(run):
    _, first = run(budget=0.001)
    assert run(budget=0.001)[1] == first
    _, extended = run(budget=600, trials=3)
    assert len(extended) == 3 and extended[0] == first[0]
    assert extended[1].elapsed > first[0].elapsed


def test_a_full_disk_stops_the_search_and_keeps_the_finished_trials(run, tmp_path):
    def limit_pages(connection, _):
        connection.execute("pragma max_page_count = 30")

    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", limit_pages)
    try:
        with pytest.raises(InputError, match="disk is full"):
            run(trials=40)
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "connect", limit_pages)
    kept = TrialStore(tmp_path / "run/trials.sqlite").trials()
    assert kept and run(trials=len(kept) + 1)[1][:-1] == kept


def test_a_run_in_which_everything_failed_can_be_resumed(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("autobayes.features.scalers.Scaler.fit", lambda *_: 1 / 0)
        with pytest.raises(InputError, match=r"Every trial failed.*ZeroDivisionError"):
            run()
    _, trials = run(trials=16)
    assert next(trial for trial in trials if trial.status == "finished").baseline


def test_a_front_end_that_raises_fails_its_own_trials(run, monkeypatch):
    monkeypatch.setattr(FRONT_ENDS.get("waveform"), "__call__", lambda *_: 1 / 0)
    x, y, s = recordings()
    assert [trial.status for trial in run(dataset(x, y, s=s), trials=3)[1]] == ["finished", "failed", "finished"]


@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_group_beside_a_huge_one_still_gets_a_detector(run, seed):
    rng, s = np.random.default_rng(seed), np.arange(90_000) < 6
    y = np.arange(len(s)) % 2
    predictor, _ = run(dataset(rng.normal(4 * y[:, None], 1, (len(s), 2)), y, s=s), trials=1)
    strange, usual = predictor.ood.scores(predictor.encode(np.array([[40, -40], [0, 0]])))
    assert strange > predictor.manifest.ood.threshold > usual


def test_listed_graphs_share_the_budget(run, monkeypatch):
    allowances, attempt = [], Workbench.attempt
    monkeypatch.setattr(
        Workbench, "attempt", lambda self, job, stop: allowances.append(job.budget) or attempt(self, job, stop)
    )
    run(space="paper", trials=1, budget=1000)
    assert 20 < 32 * allowances[0].training / cpu_workers() <= 1000


def test_listed_graphs_come_first_and_those_left_out_are_named(run, tmp_path):
    (space := tmp_path / "s.yaml").write_text("{graphs: [C, Ez, Fz], settings: {length: 0.1}}")
    predictor, trials = run(space=str(space), trials=3)
    assert [trial.graph for trial in trials] == ["A", "C", "Ez"]
    assert [note for note in predictor.manifest.summary.notes if "Fz" in note and "Ez" not in note]


@pytest.mark.parametrize("plugin", ["solver", "front end"])
def test_the_traceback_of_a_failed_trial_is_in_the_log(run, monkeypatch, tmp_path, plugin):
    def culprit(self, x, *_):
        return 1 / 0 if plugin == "solver" or len(x) == 2 else x[:, 0]

    broken = (SOLVERS.get("discriminant"), "solve") if plugin == "solver" else (FRONT_ENDS.get("waveform"), "__call__")
    monkeypatch.setattr(*broken, culprit)
    x, y, s = recordings()
    assert run(dataset(x, y, s=s), trials=2)[1][1].error == "ZeroDivisionError: division by zero"
    assert ", in culprit" in (tmp_path / "run/search.log").read_text()


def test_a_starved_trial_is_stopped_teaches_nothing_and_is_retried_under_a_larger_budget(run, monkeypatch):
    attempt = Workbench.attempt

    def starving(self, job, stop):
        return attempt(self, replace(job, budget=TimeBudget(training=0)) if job.id == 2 else job, stop)

    monkeypatch.setattr(Workbench, "attempt", starving)
    _, trials = run(trials=4, budget=100)
    assert (trials[2].status, trials[2].error) == ("stopped", "it had time for only 3 of its 60 steps")
    assert run(trials=4, budget=100)[1] == trials
    retried = run(trials=4, budget=200)[1][4:]
    assert [(trial.status, trial.recipe) for trial in retried] == [("finished", trials[2].recipe)]
    assert len(run(trials=4, budget=300)[1]) == 5
    assert len({str(trial.recipe) for trial in run(trials=7, budget=400)[1]}) == 7


def test_a_first_trial_that_was_starved_is_trained_in_full_under_a_larger_budget(run):
    run(budget=0.001)
    first, second = run(budget=600, trials=2)[1]
    assert (first.recipe, first.measurements["steps"], second.measurements["steps"]) == (second.recipe, 20, 60)


def test_a_search_of_format_2_is_resumed(run, tmp_path):
    run(trials=1)
    content = json.loads((path := tmp_path / "run/run.json").read_text())
    content["autobayes_format"], content["identity"]["data"] = (
        2,
        "240 rows with checksum 4fb02f8ce1c9d510",
    )  # From 0.3.0.
    content["identity"] |= {"search space": "checksum of another portfolio"}
    del content["identity"]["task"], content["identity"]["members"]
    path.write_text(json.dumps(content))
    assert len(run(trials=2)[1]) == 2 and json.loads(path.read_text())["autobayes_format"] == 3
