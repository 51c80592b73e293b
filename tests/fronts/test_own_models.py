import functools
import json
import shutil
import subprocess
import sys
import threading

import numpy as np
import onnxruntime
import pytest
import skops.io
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import autobayes
from autobayes import AutoBayesClassifier, AutoBayesRegressor, InputError
from autobayes.learners.own.archives import from_tensor
from tests import own_models
from tests.helpers import doses, people, people_table, recordings
from tests.own_models import Shallow, Small, svc

X, Y, S = people()


@pytest.fixture(scope="module")
def every_trial(tmp_path_factory):
    """With a meta-learner that reads every trial."""
    (path := tmp_path_factory.mktemp("space") / "s.yaml").write_text(
        "{meta_learners: [logistic], settings: {length: 0.1}}"
    )
    return str(path)


def scores_of(model):
    return {trial.model: trial.score for trial in model.trials_}


def folds_of(model, s):
    return PredefinedSplit(np.array(model.predictor_.manifest.group_folds)[s])


def test_estimators_score_as_in_scikit_learns_own_cross_validation_on_the_same_folds(tiny_space):
    x, labels = X + np.random.default_rng(0).normal(0, 2, X.shape), np.array(["no", "yes"])[Y]
    members = [svc, KNeighborsClassifier(3), LogisticRegression(class_weight={"yes": 4})]
    model = AutoBayesClassifier(trials=4, space=tiny_space, members=members).fit(x, labels, S)
    for member, own in zip(members, model.summary_.own_models, strict=True):
        expected = (cross_val_predict(member, x, labels, cv=folds_of(model, S)) == labels).mean()
        assert scores_of(model)[own.title] == own.ensemble_gain.baseline == pytest.approx(expected)
        assert own.ensemble_gain.gain == pytest.approx(model.estimate_.accuracy - expected)
    assert model.summary_.own_models[0].title == "StandardScaler > SVC" and not hasattr(svc[-1], "support_")


def test_a_regressor_and_a_module_learn_a_number_in_its_own_units(tiny_space, tmp_path):
    x, y, s = doses()
    members = [Ridge(alpha=30), RandomForestRegressor(10), Small]
    model = AutoBayesRegressor(trials=4, space=tiny_space, members=members, out=tmp_path).fit(x, y, s)
    errors = cross_val_predict(members[0], x, y, cv=folds_of(model, s)) - y
    assert scores_of(model)["Ridge(alpha=30)"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert scores_of(model)["Small"] < 1.3 and scores_of(model)["RandomForestRegressor(n_estimators=10)"] < 1.5
    np.testing.assert_array_equal(autobayes.load(tmp_path).predict_interval(x), model.predict_interval(x))


def test_a_pipeline_finds_its_columns_by_name_and_gaps_reach_only_those_that_take_them(tiny_space):
    table = people_table()
    table.loc[::7, "skin"] = np.nan
    by_name = make_pipeline(make_column_transformer(("passthrough", ["heart rate", "skin"])), SVC())
    members = [by_name, HistGradientBoostingClassifier(max_iter=10)]
    model = AutoBayesClassifier(trials=3, space=tiny_space, members=members).fit(table, "state", "subject")
    assert [own.ensemble_gain.baseline > 0.9 for own in model.summary_.own_models] == [True, True]


def test_they_are_searched_saved_and_loaded_in_new_processes(tmp_path, every_trial):
    shutil.copy(own_models.__file__, tmp_path / "mine.py")
    np.savez(tmp_path / "a.npz", x=X, y=Y, s=S)

    def python(*words, status=0):
        done = subprocess.run([sys.executable, "-P", *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr * bool(status)

    members = [word for name in ("svc", "with_function", "Small") for word in ("--member", f"mine:{name}")]
    words = ["search", "a.npz", "--nuisance", "s", "--space", every_trial, "--trials", "5", "--out", "run", *members]
    summary = python("-m", "autobayes", *words)
    assert summary.count("Your model") == 3 and "5 of the trials" in summary and "--plugin mine" in summary
    assert "--plugin mine" in python("-m", "autobayes", "predict", "run", "a.npz", status=2)
    assert (
        json.loads(python("-m", "autobayes", "evaluate", "run", "a.npz", "--plugin", "mine", "--json"))["accuracy"]
        > 0.95
    )
    script = """
import pickle, autobayes, numpy as np, torch
pickle.loads = pickle.load = torch.load = None
model, data = autobayes.load("run", plugins=["mine"]), np.load("a.npz")
print(model.score(data["x"], data["y"]) > 0.95, sorted(model.leaderboard()["model"]))
"""
    titles = ["", "FunctionTransformer > StandardScaler > SVC", "Small", "Small as encoder", "StandardScaler > SVC"]
    assert python("-c", script) == f"True {titles}\n"


def test_a_module_for_signals_is_a_model_and_an_encoder_and_leaves_the_global_generator_alone(tmp_path):
    (space := tmp_path / "s.yaml").write_text(
        "{meta_learners: [logistic], graphs: [Ez], settings: {length: 0.3, learner.module.batch_size: 16}}"
    )
    (x, y, s), (new, new_y, _), before = recordings(groups=2, rows=60), recordings(seed=1), torch.get_rng_state()
    first, second = (
        AutoBayesClassifier(trials=4, space=space, members=[Shallow, SVC()], rate=100).fit(x, y, s) for _ in range(2)
    )
    assert torch.equal(torch.get_rng_state(), before)
    assert {t.title: t.accuracy > 0.85 for t in first.trials_ if t.id} == dict.fromkeys(
        ["A  Shallow", "Ez  Shallow as encoder", "A  statistics  SVC"], True
    )
    np.testing.assert_array_equal(first.predict_proba(new), second.predict_proba(new))
    np.testing.assert_allclose(first.predict_proba(new[:1]), first.predict_proba(new)[:1], atol=1e-5)
    assert first.score(new, new_y) > 0.9


def test_a_module_is_exported_and_an_estimator_says_that_it_cannot_be(tmp_path, every_trial):
    model = AutoBayesClassifier(trials=3, space=every_trial, members=[functools.partial(Small, hidden=8)]).fit(X, Y, S)
    assert len(model.summary_.members) == 3 and "Small(hidden=8)" in scores_of(model)
    model.export(path := tmp_path / "m.onnx", X)
    (p,) = onnxruntime.InferenceSession(path).run(None, {"x": np.float32(X)})
    np.testing.assert_allclose(p, model.predict_proba(X), atol=1e-4)

    model = AutoBayesClassifier(trials=2, space=every_trial, members=[SVC()]).fit(X, Y, S)
    with pytest.raises(
        InputError, match=r"Trial 1 \(SVC\) cannot be exported: it is a scikit-learn estimator.*--distill"
    ):
        model.export(tmp_path / "other.onnx", X)
    assert not (tmp_path / "other.onnx").exists()
    assert model.export(tmp_path / "other.onnx", X, distill=True).distillation.agreement > 0.9


class Needy(torch.nn.Module):
    def __init__(self, depth):
        super().__init__()


class Quitter(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        sys.exit(1)


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (SVC(C=-1), "'C' parameter"),
        (Quitter(), "SystemExit"),
        (Needy, "needs the argument 'depth'"),
        (make_pipeline(FunctionTransformer(lambda x: x), SVC()), "cannot be saved without pickle"),
    ],
)
def test_one_that_fails_fails_alone_and_is_named(tiny_space, member, cause):
    with pytest.warns(UserWarning, match=cause):
        model = AutoBayesClassifier(trials=3, space=tiny_space, members=[svc, member]).fit(X, Y, S)
    assert [own.error is None for own in model.summary_.own_models] == [True, False]
    assert model.score(X, Y) > 0.9


def test_one_that_would_never_end_is_left_behind(tiny_space, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(Quitter, "fit", lambda *_: released.wait(600))
    try:
        with pytest.warns(UserWarning, match="still fitting when its time was up"):
            model = AutoBayesClassifier(budget=8, space=tiny_space, members=[Quitter()]).fit(X, Y, S)
    finally:
        released.set()
    assert model.score(X, Y) > 0.9


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (Ridge(), "is a regressor"),
        (Small(4, 2), "Give the class"),
        (3, "must be a scikit-learn"),
        ("svc", "MODULE:NAME"),
    ],
)
def test_what_is_no_member_is_refused_before_any_folder_exists(tmp_path, member, cause):
    with pytest.raises(InputError, match=cause):
        AutoBayesClassifier(members=[member], out=tmp_path / "run").fit(X, Y, S)
    assert not (tmp_path / "run").exists()


def test_a_search_resumes_with_the_same_members_only(tmp_path, tiny_space):
    def search(trials, member):
        return AutoBayesClassifier(trials=trials, space=tiny_space, members=[member], out=tmp_path).fit(X, Y, S)

    search(2, SVC(C=2))
    assert [trial.model for trial in search(4, SVC(C=2)).trials_].count("SVC(C=2)") == 1
    with pytest.raises(InputError, match="other members"):
        search(5, SVC(C=3))


@pytest.mark.parametrize("function", [shutil.rmtree, np.load, eval])
def test_a_saved_estimator_cannot_call_a_function_that_the_user_has_not_named(function):
    content = skops.io.dumps(FunctionTransformer(function))
    with pytest.raises(InputError, match=f"would use .*{function.__name__}"):
        from_tensor(torch.frombuffer(bytearray(content), dtype=torch.uint8))


def test_a_search_over_parameters_that_asks_for_groups_gets_them(tiny_space):
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 15]}, cv=GroupKFold(2))
    x = X + np.random.default_rng(0).normal(0, 2, X.shape)
    model = AutoBayesClassifier(trials=2, space=tiny_space, members=[search]).fit(x, Y, S)
    expected = cross_val_predict(search, x, Y, cv=folds_of(model, S), params={"groups": S})
    assert model.summary_.own_models[0].ensemble_gain.baseline == pytest.approx((expected == Y).mean())


def test_counts_reach_an_estimator_exactly(tiny_space, monkeypatch):
    seen, fit, y = set(), PoissonRegressor.fit, np.random.default_rng(0).poisson(np.exp(X[:, 0] / 2))
    monkeypatch.setattr(PoissonRegressor, "fit", lambda self, x, y: seen.update(y) or fit(self, x, y))
    AutoBayesRegressor(trials=2, space=tiny_space, members=[PoissonRegressor()]).fit(X, y, S)
    assert seen == set(y)


class Fourier(torch.nn.Module):
    """Its directions are a plain attribute, and it gives one logit for two classes."""

    wave = staticmethod(torch.sin)

    def __init__(self, n_inputs):
        super().__init__()
        self.directions, self.last = torch.randn(n_inputs, 64) / 2, torch.nn.Linear(64, 1)

    def forward(self, x):
        return self.last(self.wave(x @ self.directions))[:, 0]


def test_a_modules_plain_tensors_are_saved_and_a_change_in_its_code_is_refused(tmp_path, every_trial, monkeypatch):
    def search(trials):
        return AutoBayesClassifier(trials=trials, space=every_trial, members=[Fourier], out=tmp_path).fit(X, Y, S)

    assert scores_of(search(2))["Fourier"] > 0.9 and autobayes.load(tmp_path).score(X, Y) > 0.9
    monkeypatch.setattr(Fourier, "wave", staticmethod(torch.cos))
    for attempt in (lambda: autobayes.load(tmp_path), lambda: search(4)):
        with pytest.raises(InputError, match=r"Fourier does not give the answers.*code has changed"):
            attempt()


def test_different_classes_of_one_name_are_refused():
    with pytest.raises(InputError, match="different classes of one name"):
        AutoBayesClassifier(members=[type("Net", (Small,), {}) for _ in range(2)]).fit(X, Y, S)


def test_they_get_their_turn_where_graphs_are_screened(monkeypatch, tmp_path):
    monkeypatch.setattr("autobayes.search.strategies._LARGE_IMAGE_SET", 1000)
    (space := tmp_path / "s.yaml").write_text("settings: {length: 0.1, encoder.conv.channels: 8}")
    y, s = np.arange(400) % 2, np.arange(400) // 20
    x = np.random.default_rng(0).normal(y[:, None, None] * np.eye(8), 0.5)
    model = AutoBayesClassifier(trials=7, space=space, members=[SVC(), Small]).fit(x, y, s)
    trials = sorted(model.trials_, key=lambda trial: trial.id)
    assert [(t.stage, t.model) for t in trials] == [
        *(("full", name) for name in ("conv", "SVC", "Small")),
        *[("screen", "")] * 2,
        *[("full", "conv")] * 2,
    ]
    assert all(own.ensemble_gain.baseline > 0.9 for own in model.summary_.own_models)
