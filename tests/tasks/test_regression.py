import io
import json
import re

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import autobayes
from autobayes import AutoBayesClassifier, AutoBayesRegressor, InputError, Regression
from autobayes.data.building import Roles, build_dataset
from autobayes.data.files import read_file
from autobayes.data.samples import Samples
from autobayes.evaluation.estimate import estimate
from autobayes.tasks.objective import Objective
from autobayes.tasks.regression.intervals import ConformalIntervals
from tests.helpers import dataset, doses, recordings

(X, Y, S), (NEW_X, NEW_Y, NEW_S) = doses(groups=20), doses(groups=100, seed=1)
TABLE = pd.DataFrame(X.round(3), columns=["a", "b", "c"]).assign(subject=S, dose=Y.round(3))
NUMBERS = Regression(centre=0, spread=1)


@pytest.fixture(scope="module")
def model(tiny_space):
    return AutoBayesRegressor(trials=9, space=tiny_space).fit(X, Y, nuisance=S)


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    (path := tmp_path_factory.mktemp("space") / "s.yaml").write_text("settings: {learner: linear}")
    return str(path)


def covered(model, x, y):
    lower, upper = model.predict_interval(x).T
    return (lower <= y) & (y <= upper)


def test_it_comes_near_the_noise_and_its_estimate_and_intervals_come_true(model):
    rmse = metrics.root_mean_squared_error(NEW_Y, model.predict(NEW_X))
    assert rmse == pytest.approx(1.25**0.5, rel=0.05)
    assert model.estimate_.score == model.estimate_.rmse == pytest.approx(rmse, rel=0.07)
    assert model.summary_.guessing == pytest.approx(Y.std())
    assert covered(model, NEW_X, NEW_Y).mean() == pytest.approx(0.9, abs=0.03)
    assert model.score(NEW_X, NEW_Y) == pytest.approx(metrics.r2_score(NEW_Y, model.predict(NEW_X)))
    assert {t.settings["learner"] for t in model.trials_ if t.rmse < 1.6} == {"network", "linear", "forest"}
    np.testing.assert_allclose(model.predict_interval(NEW_X[3:4]), model.predict_interval(NEW_X)[3:4], atol=1e-4)


@given(st.integers(0, 999), st.sampled_from([1e-200, 1.0, 1e200]))
def test_metrics_agree_with_scikit_learn_in_any_units(seed, unit):
    rng = np.random.default_rng(seed)
    y, means = rng.normal(size=(2, 50))
    objective = Objective.of(Regression(centre=3 * unit, spread=2 * unit))
    found = estimate(objective, y, means[:, None] + [0, -1, 1], np.arange(50) % 5, "abcde")
    assert (found.rmse / unit, found.mae / unit, found.r2, found.coverage) == pytest.approx(
        (
            2 * metrics.root_mean_squared_error(y, means),
            2 * metrics.mean_absolute_error(y, means),
            metrics.r2_score(y, means),
            np.mean(abs(y - means) <= 1),
        )
    )
    assert found.worst_group.group == "abcde"[((y - means) ** 2).reshape(10, 5).mean(0).argmax()]


@pytest.mark.parametrize(("groups", "offset"), [(5, 3.0), (12, 3.0), (40, 0.0)])
def test_intervals_hold_nine_new_rows_in_ten_however_few_the_groups(groups, offset):
    rng, held = np.random.default_rng(0), []
    for _ in range(150):
        unit = np.repeat(np.arange(groups + 20), 20)
        means = rng.normal(0, 9, len(unit))
        y = means + offset * rng.normal(size=groups + 20)[unit] + rng.exponential(size=len(unit)) - 1
        outputs, seen = torch.tensor(means[:, None] + [0, -1, 1]).float(), unit < groups
        (intervals := ConformalIntervals(3)).fit(outputs[seen], y[seen], unit[seen], Objective.of(NUMBERS))
        _, lower, upper = intervals(outputs[~seen]).numpy().T
        held.append(np.mean((lower <= y[~seen]) & (y[~seen] <= upper)))
    assert np.mean(held) == pytest.approx(0.9, abs=0.035)


def test_intervals_are_wider_where_the_noise_is(tmp_path):
    rng, s = np.random.default_rng(0), np.arange(6000) % 100
    x = rng.normal(size=(6000, 2))
    y = x[:, 0] + np.where(x[:, 1] > 0, 2.0, 0.3) * rng.normal(size=6000)
    model = AutoBayesRegressor(trials=1).fit(x[:3000], y[:3000], s[:3000])
    inside, is_noisy = covered(model, x[3000:], y[3000:]), x[3000:, 1] > 0
    assert (inside[is_noisy].mean(), inside[~is_noisy].mean()) == pytest.approx((0.9, 0.9), abs=0.05)


def test_labels_that_only_follow_the_subject_do_not_beat_guessing(tiny_space):
    s, ratios = np.repeat(np.arange(40), 10), []
    for rng in map(np.random.default_rng, range(4)):
        x, y = rng.normal(rng.normal(size=(40, 10))[s], 0.05), rng.normal(size=40)[s]
        summary = AutoBayesRegressor(trials=6, space=tiny_space).fit(x, y, s).summary_
        ratios.append(summary.estimate.rmse / summary.guessing)
        assert summary.over_guessing.verdict != "helped"
    assert 0.98 < np.mean(ratios) < 1.12


@pytest.mark.parametrize(("level", "unit"), [(1.7e9, 1.0), (0, 1e-12), (0, -1e25)])
def test_the_labels_level_and_units_do_not_matter(linear, level, unit):
    plain, moved = (AutoBayesRegressor(trials=2, space=linear).fit(X, y, S) for y in (Y, level + unit * Y))
    np.testing.assert_allclose((moved.predict(NEW_X) - level) / unit, plain.predict(NEW_X), atol=0.01)


def test_rows_without_a_label_are_not_scored(linear):
    model = AutoBayesRegressor(trials=1, space=linear).fit(X, [None if i % 4 == 0 else y for i, y in enumerate(Y)], S)
    assert (model.estimate_.rows, model.estimate_.rmse) == (600, pytest.approx(1.12, abs=0.12))


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (np.full(800, 2.5), "is constant, at 2.5"),
        (np.r_[Y[:4], np.inf, Y[5:]], "infinite in row 5"),
        ([*Y[:-1], "high"], "row 800 holds 'high'"),
        (np.full(800, np.nan), "known for 0"),
    ],
)
def test_an_unfit_target_is_refused(y, cause):
    with pytest.raises(InputError, match=cause):
        AutoBayesRegressor(trials=1).fit(X, y, S)


def test_fractions_mean_regression_and_whole_numbers_stay_classes_with_a_note():
    assert dataset(X, Y, s=S).task.name() == dataset(X, Y.round(), task="regression", s=S).task.name() == "regression"
    whole = dataset(X, (3 * Y).round(), s=S)
    assert whole.task.name() == "classification" and any("--task regression" in note for note in whole.notes)
    assert not any("--task" in note for note in dataset(X, (Y / 2).round(), s=S).notes)
    with pytest.raises(InputError, match="AutoBayesRegressor"):
        AutoBayesClassifier().fit(X, Y, S)
    with pytest.raises(InputError, match=r"cannot aim at auroc\. Use one of: mae, r2, rmse"):
        AutoBayesRegressor(metric="auroc").fit(X, Y, S)


def test_a_column_that_is_the_label_in_other_units_is_flagged():
    notes = dataset(TABLE[["a", "b"]].assign(grams=Y / 1000), Y, s=S).notes
    assert [note for note in notes if note.startswith("Warning") and note.endswith("grams.")]


@pytest.mark.parametrize(("separator", "decimal"), [",.", ";,"])
def test_a_copy_of_the_label_a_row_of_dashes_and_a_totals_row_are_left_out_of_a_file(tmp_path, separator, decimal):
    table = TABLE.assign(again=TABLE["dose"])
    table = pd.concat([table, table.sum().to_frame().T.assign(subject="Total")])
    table.to_csv(path := tmp_path / "a.csv", sep=separator, decimal=decimal, float_format="%.4f", index=False)
    header, rest = path.read_text().split("\n", 1)
    path.write_text("\n".join([header, separator.join("-" * 3 + " " + "-" * 2), rest]))
    data = build_dataset(read_file(path, ["dose", "subject"]), Roles("dose", ["subject"]))
    assert list(data.schema.places) == ["a", "b", "c"]
    np.testing.assert_allclose(data.given, TABLE["dose"], rtol=1e-12)


def test_every_command_serves_a_number(cli, tmp_path, tiny_space):
    TABLE.to_csv(path := tmp_path / "a.csv", index=False, sep=";", decimal=",")
    run, options = tmp_path / "run", ["--label", "dose", "--nuisance", "subject", "--trials", 5, "--space", tiny_space]
    assert "RMSE on unseen groups" in cli("search", path, *options, "--out", run).out
    summary, model = json.loads(cli("search", path, *options, "--out", run, "--json").out), autobayes.load(run)
    assert (summary["estimate"]["score"], summary["guessing"]) == pytest.approx(
        (model.estimate_.rmse, Y.std()), rel=1e-3
    )

    written = pd.read_csv(io.StringIO(cli("predict", run, path).out))
    assert list(written) == ["prediction", "lower", "upper", "ood_score", "is_ood"]
    expected = np.c_[model.predict(TABLE), model.predict_interval(TABLE)]
    np.testing.assert_allclose(written.iloc[:, :3], expected)
    scores = json.loads(cli("evaluate", run, path, "--json").out)
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(TABLE["dose"], written["prediction"]))
    assert json.loads(cli("leaderboard", run, "--json").out)[0]["rmse"] == model.leaderboard()["rmse"][0] < 1.3

    assert cli("export", run).status == 0
    outputs = onnxruntime.InferenceSession(run / "model.onnx").run(
        ["prediction", "lower", "upper"], {"x": np.float32(TABLE.iloc[:, :3])}
    )
    np.testing.assert_allclose(np.stack(outputs, 1), expected, atol=1e-4)
    cost = json.loads(cli("export", run, "--distill", "--json").out)["distillation"]
    assert cost["agreement"] < 0.2 and cost["rmse"] == pytest.approx(cost["ensemble_rmse"], rel=0.03)
    _, lower, upper = onnxruntime.InferenceSession(run / "model.onnx").run(None, {"x": np.float32(NEW_X)})
    assert np.mean((lower <= NEW_Y) & (upper >= NEW_Y)) == pytest.approx(0.9, abs=0.04)

    TABLE.assign(c=TABLE["c"] + 12).to_csv(tmp_path / "far.csv", index=False)
    detections = json.loads(cli("ood", run, "--out-of", tmp_path / "far.csv", "--json").out)
    assert detections[0]["auroc"] > 0.99 and "msp" not in {d["detector"] for d in detections}
    assert cli("report", run).status == 0
    page = (run / "report.html").read_text()
    assert f"Expect {model.estimate_.rmse:.3f} RMSE" in page and "True against predicted" in page
    assert "accuracy" not in re.sub(r"data:image[^\"]*", "", page).lower().replace("probe&#39;s accuracy", "")


def test_unusual_rows_are_flagged(model):
    assert model.is_ood(NEW_X).mean() < 0.1 < 0.95 < model.is_ood(NEW_X + np.array([0, 0, 12])).mean()
    with pytest.raises(InputError, match="no detector for regression"):
        model.ood_score(NEW_X, "msp")


def test_adapting_removes_a_groups_offset_and_a_narrow_support_does_no_harm(tiny_space):
    def shifted(groups, seed):
        x, y, s = doses(groups, rows=80, seed=seed, offset=0)
        return x + np.random.default_rng(seed).normal(0, 1.5, (groups, 3))[s], y, s

    model, (x, y, s) = AutoBayesRegressor(trials=6, space=tiny_space, adapt=True).fit(*shifted(20, 0)), shifted(20, 1)

    def rmse(support):
        errors = [model.adapt(x[own][support(y[own])]).predict(x[own]) - y[own] for own in (s == g for g in range(20))]
        return np.sqrt(np.mean(np.square(errors)))

    rowwise = metrics.root_mean_squared_error(y, model.predict(x))
    assert rmse(lambda y: slice(None)) == pytest.approx(model.summary_.adapted.estimate.rmse, rel=0.12)
    assert rmse(lambda y: slice(None)) < 0.7 * rowwise
    assert rmse(lambda y: y > np.quantile(y, 0.75)) < 1.15 * rowwise


def test_a_signals_loudness_is_learned(tiny_space):
    x, _, s = recordings(groups=6, rows=30)
    gain = np.random.default_rng(0).uniform(0, 2, len(x))
    assert (
        AutoBayesRegressor(trials=4, space=tiny_space).fit(x * np.exp(gain)[:, None, None], gain, s).estimate_.r2 > 0.8
    )


def test_a_number_that_changes_within_windows_is_taken_at_their_ends():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"emg": rng.normal(size=400), "force": rng.normal(size=400), "subject": np.arange(400) // 200})
    data = build_dataset(Samples(table), Roles("force", ["subject"], window=20))
    np.testing.assert_allclose(data.task.values(data.y), table["force"][19::20])
    np.testing.assert_array_equal(autobayes.windows(table, 20, by=["force", "subject"]).x, data.x)


def test_a_plugins_metric_steers_the_search_in_the_labels_own_units(scratch_plugins, tiny_space):
    @autobayes.register_metric("rmsle")
    class RMSLE(autobayes.Metric):
        title, tasks = "RMSLE", ("regression",)

        def score(self, y, p):
            return np.sqrt(np.mean((np.log(y) - np.log(p[:, 0])) ** 2))

    model = AutoBayesRegressor(trials=5, space=tiny_space, metric="rmsle").fit(X, Y, S)
    assert model.estimate_.score == pytest.approx(1.25**0.5 / 50, rel=0.1)
    assert model.estimate_.score < 1.03 * min(trial.score for trial in model.trials_)


@pytest.mark.parametrize("groups", [2, 3])
def test_with_very_few_groups_the_stack_does_not_learn_their_offsets(linear, groups):
    ratios = []
    for seed in range(5):
        model = AutoBayesRegressor(trials=1, space=linear).fit(*doses(groups, seed=seed, offset=1.5))
        ratios.append(model.estimate_.rmse / model.trials_[0].rmse)
    assert np.mean(ratios) < 1.08


def test_one_member_that_is_clearly_right_is_not_averaged_away(tiny_space):
    model = AutoBayesRegressor(trials=8, space=tiny_space).fit(X, 2 * X[:, 0] - X[:, 1], S)
    np.testing.assert_allclose(model.predict(NEW_X), 2 * NEW_X[:, 0] - NEW_X[:, 1], atol=0.01)
