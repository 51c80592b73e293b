"""A third task and a further learner, written through public names alone."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import mean_poisson_deviance
from sklearn.neighbors import NearestCentroid

import autobayes
from autobayes.testing import check_plugin
from tests.helpers import people


@pytest.fixture
def counts(scratch_plugins):
    @autobayes.register_node("poisson")
    class Poisson(autobayes.NodeType):
        roles = ()

        def embed(self, value):
            return value

        def expect(self, parameters):
            return parameters.clamp(max=8).exp()

        def sample(self, parameters, generator):
            return self.expect(parameters)

        def score(self, parameters, value):
            return (self.expect(parameters) - value * parameters).mean(-1)

    @autobayes.register_metric("deviance")
    class Deviance(autobayes.Metric):
        title, tasks = "Poisson deviance", ("counts",)

        def score(self, y, p):
            return mean_poisson_deviance(y, p[:, 0].clip(1e-6))

    @autobayes.register_task("counts")
    class Counts(autobayes.Task):
        node, metrics = "poisson", ("deviance",)

    class CountModel(autobayes.AutoBayesEstimator):
        task = "counts"

    return CountModel


def visits(seed):
    x = np.random.default_rng(seed).normal(size=(900, 3))
    rate = np.exp(0.5 + 0.7 * x[:, 0])
    return x, np.random.default_rng(seed + 9).poisson(rate), np.arange(900) % 15, rate


def test_a_third_task_is_searched_saved_loaded_reported_and_exported(counts, tmp_path, cli):
    check_plugin("task", "counts")
    (x, y, s, _), (new_x, new_y, new_s, rate) = visits(0), visits(1)
    model = counts(trials=12, adapt=True).fit(x, y, nuisance=s)
    assert {(t.status, t.settings["learner"]) for t in model.trials_} == {
        ("finished", "network"),
        ("finished", "boosting"),
    }
    assert mean_poisson_deviance(new_y, model.predict(new_x)) < 1.1 * mean_poisson_deviance(new_y, rate)
    assert model.estimate_.guessing_deviance == pytest.approx(mean_poisson_deviance(y, np.full(900, y.mean())))

    model.save(run := tmp_path / "run")
    np.testing.assert_array_equal(autobayes.load(run).predict(new_x), model.predict(new_x))
    np.savez(path := tmp_path / "new.npz", x=new_x, y=new_y, s=new_s)
    written = pd.read_csv(io.StringIO(cli("predict", run, path).out))
    np.testing.assert_allclose(written["prediction"], model.predict(new_x), rtol=1e-5)
    scores = json.loads(cli("evaluate", run, path, "--json").out)
    assert scores["deviance"] == pytest.approx(mean_poisson_deviance(new_y, model.predict(new_x)), rel=1e-5)
    assert cli("report", run).status == cli("export", run).status == 0
    assert "Poisson deviance on a new group" in (run / "report.html").read_text()
    words = ["--task", "counts", "--nuisance", "s", "--trials", 1, "--out", tmp_path / "other"]
    assert "Poisson deviance on unseen groups" in cli("search", path, *words).out


def test_a_run_names_the_task_that_it_lacks(counts, tmp_path, monkeypatch):
    counts(trials=1, out=tmp_path).fit(*visits(0)[:3])
    monkeypatch.delitem(autobayes.register_task.__self__._classes, "counts")
    with pytest.raises(autobayes.InputError, match="no task plugin 'counts'"):
        autobayes.load(tmp_path)


def test_a_further_learner_is_searched_saved_loaded_and_exported(scratch_plugins, tmp_path):
    class Centroids(autobayes.Member):
        def predict(self, x):
            return (-self.state["sharpness"] * (x[:, None] - self.state["means"]).square().sum(2)).softmax(1)

    class CentroidSettings(autobayes.Settings):
        sharpness: float = autobayes.searched(autobayes.Range(0.1, 10.0, default=1.0, log=True))

    @autobayes.register_learner("centroid")
    class Centroid(autobayes.Learner):
        tasks, settings_type = ("classification",), CentroidSettings

        def fit(self, rows, fitting):
            means = torch.stack([rows.x[rows.label == c].mean(0) for c in range(self.task.size)])
            return Centroids({"means": means, "sharpness": torch.tensor(self.settings.sharpness)})

        def load(self, state):
            return Centroids(state)

    check_plugin("learner", "centroid")
    (x, y, s), new = people(), people(seed=1)[0]
    (space := tmp_path / "s.yaml").write_text("{settings: {learner: centroid}, portfolio: []}")
    model = autobayes.AutoBayesClassifier(trials=4, space=space, out=tmp_path / "run").fit(x, y, nuisance=s)
    board = model.leaderboard()
    assert set(board["model"]) == {"centroid"} and board["param_learner.centroid.sharpness"].nunique() == 4
    oracle = NearestCentroid().fit((x - x.mean(0)) / x.std(0), y).predict((new - x.mean(0)) / x.std(0))
    assert (model.predict(new) == oracle).mean() > 0.97
    loaded = autobayes.load(tmp_path / "run")
    np.testing.assert_array_equal(loaded.predict_proba(new), model.predict_proba(new))
    assert loaded.is_ood(new + np.array([0, 0, 40, 0])).all()
    assert loaded.export(tmp_path / "m.onnx", new).largest_difference < 1e-5

    (space := tmp_path / "free.yaml").write_text("{settings: {length: 0.02, replicas: 1}, portfolio: [], explore: 0}")
    free = autobayes.AutoBayesClassifier(trials=40, space=space).fit(x, y, nuisance=s)
    assert "centroid" in set(free.leaderboard()["model"])
