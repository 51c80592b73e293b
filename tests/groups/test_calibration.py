"""Adapting, with labels and without, through the fronts."""

import io
import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import autobayes
from autobayes import AutoBayesClassifier, AutoBayesRegressor, InputError
from autobayes.groups.rows import GivenLabels
from autobayes.search.groups import choosing
from autobayes.testing import check_plugin
from benchmarks.links import simulated

X, Y, S, _ = simulated("class_style", seed=1)
NAMES = np.array(["rest", "walk", "run"])


def table(x, y, s):
    return pd.DataFrame(x, columns=list("abcdef")).assign(state=NAMES[y], person=s)


@pytest.fixture(scope="module")
def model(tiny_space):
    return AutoBayesClassifier(trials=6, adapt=True, space=tiny_space).fit(*simulated("class_style", 0)[:3])


@pytest.fixture(scope="module")
def run(tiny_space, tmp_path_factory):
    path = tmp_path_factory.mktemp("calibration") / "run"
    training = table(*simulated("class_style", 0)[:3])
    AutoBayesClassifier(trials=4, adapt=True, space=tiny_space, out=path).fit(training, "state", "person")
    return path


def each_group(score):
    return np.mean([score(X[g == S], Y[g == S]) for g in np.unique(S)])


def expected(model, scenario):
    return next(point.score for point in model.summary_.adapted.curve if point.scenario == scenario)


def test_the_curve_comes_true(model):
    def with_shots(x, y):
        first = np.concatenate([np.flatnonzero(y[:60] == k)[:5] for k in range(3)])
        return model.adapt(x[first], y[first]).score(x[60:], y[60:])

    found = {
        "5 of each class labelled": each_group(with_shots),
        "all rows": each_group(lambda x, y: model.adapt(x).score(x, y)),
        "20 random rows": each_group(lambda x, y: model.adapt(x[:20]).score(x, y)),
    }
    assert found == pytest.approx({scenario: expected(model, scenario) for scenario in found}, abs=0.04)
    assert 1 - min(found["all rows"], found["5 of each class labelled"]) < 0.65 * (1 - model.score(X, Y))


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(
    "chosen",
    [
        lambda y: y == 0,
        lambda y: y < 2,
        lambda y: (y == 1) | (np.arange(len(y)) < 15),
        lambda y: slice(1),
        lambda y: slice(6),
    ],
    ids=["one class", "two classes", "skewed", "one row", "six rows"],
)
def test_awkward_rows_do_no_harm(model, chosen, labelled):
    adapted = each_group(lambda x, y: model.adapt(x[chosen(y)], y[chosen(y)] if labelled else None).score(x, y))
    assert adapted > model.score(X, Y) - 0.01


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_the_order_of_the_rows_plays_no_part(model, seed):
    rng = np.random.default_rng(seed)
    x, y, order = X[:120], np.where(rng.random(120) < rng.choice([0, 0.2]), Y[:120], np.nan), rng.permutation(120)
    np.testing.assert_array_equal(model.adapt(x, y).predict_proba(X), model.adapt(x[order], y[order]).predict_proba(X))


def test_none_and_nan_mark_a_missing_label_and_an_unseen_one_is_refused(model):
    some, x = [*Y[:9].tolist(), *[None] * 51], X[:60]
    p = model.adapt(x, some).predict_proba(X)
    np.testing.assert_array_equal(p, model.adapt(x, np.array(some, float)).predict_proba(X))
    np.testing.assert_array_equal(model.adapt(x, [None] * 60).predict_proba(X), model.adapt(x).predict_proba(X))
    assert not np.allclose(p, model.adapt(x).predict_proba(X), atol=0.01)
    with pytest.raises(InputError, match="never saw the label '7'"):
        model.adapt(x, [7, *some[1:]])
    with pytest.raises(InputError, match="has 9 values"):
        model.adapt(x, Y[:9])


def test_serving_gives_the_answers_that_validation_scored(tiny_space, monkeypatch):
    seen, play = [], choosing.play

    def spy(model, pool, rows, usual, drawn):
        played = play(model, pool, rows, usual, iter(drawn := list(drawn)))
        seen.append((model, pool, rows, usual, drawn, played))
        return played

    monkeypatch.setattr(choosing, "play", spy)
    gate = AutoBayesClassifier(trials=4, adapt=True, space=tiny_space).fit(X, Y, S).predictor_.weights.group_prior.gate
    (model, pool, rows, usual, drawn, played), count = seen[0], len(seen[0][0].blueprints)
    even = gate.model_copy(
        update={"slopes": torch.zeros(len(gate.slopes), count), "offsets": torch.zeros(4, count), "usual": usual}
    )
    serving = type(model)(model.task, model.blueprints, model.prior.model_copy(update={"gate": even}), model.moments)
    compared = 0
    for _, episode in (each for each in drawn[:14] if len(each[1].labelled)):
        support = np.r_[episode.labelled, episode.unlabelled]
        labels = GivenLabels.of(pool.embedded[support], torch.arange(len(support)) < len(episode.labelled))
        state = serving.condition(rows.take(torch.from_numpy(support)), labels)
        scored = next(each.answers for each in played if each.scored is episode.scored)
        found = serving.predict(rows.take(torch.from_numpy(episode.scored)), state)
        torch.testing.assert_close(found, scored.mean(0), atol=2e-3, rtol=0)
        compared += 1
    assert compared >= 4


def test_the_command_writes_a_run_that_predicts_reports_and_exports(run, cli, tmp_path):
    hers = table(X, Y, S)[:120]
    given = hers.assign(state=hers["state"].where(hers.index < 15))
    given.to_csv(path := tmp_path / "hers.csv", index=False)
    result = json.loads(cli("adapt", run, path, "--out", out := tmp_path / "hers", "--json").out)
    assert (result["rows"], result["labelled"]) == (120, 15) and sum(result["graphs"].values()) == pytest.approx(1)
    p = autobayes.load(run).adapt(given, "state").predict_proba(hers)
    np.testing.assert_allclose(pd.read_csv(io.StringIO(cli("predict", out, path).out)).filter(like="p_"), p, atol=1e-5)
    assert cli("report", out).status == cli("export", out).status == 0
    page = (out / "report.html").read_text()
    assert "adapted to one group" in page and "5 of each class labelled" in page and "own way of showing" in page
    (exported,) = onnxruntime.InferenceSession(out / "model.onnx").run(None, {"x": np.float32(X[:120])})
    np.testing.assert_allclose(exported, p, atol=1e-4)

    hers.to_csv(whole := tmp_path / "whole.csv", index=False)
    assert json.loads(cli("evaluate", out, whole, "--json").out)["rows"] == 105
    assert "these very rows" in cli("evaluate", out, path).err
    table(X, Y, S)[:200].to_csv(two := tmp_path / "two.csv", index=False)
    assert "adapted to one person" in cli("predict", out, two).err

    cli("adapt", run, path, "--out", tmp_path / "blind", "--unlabelled")
    blind = autobayes.load(tmp_path / "blind").predict_proba(hers)
    np.testing.assert_allclose(blind, autobayes.load(run).adapt(hers).predict_proba(hers), atol=1e-5)
    assert "destroy" in cli("report", out, "--out", path).err


def test_the_command_refuses_several_groups_and_a_folder_in_use(run, cli, tmp_path):
    table(X, Y, S)[:200].to_csv(path := tmp_path / "two.csv", index=False)
    assert "person 0, 1" in cli("adapt", run, path, "--out", tmp_path / "new").err and not (tmp_path / "new").exists()
    assert "needs its own folder" in cli("adapt", run, path, "--out", run).err


def test_five_labels_give_a_groups_baseline_and_narrower_intervals_that_still_cover(tiny_space):
    model = AutoBayesRegressor(trials=4, adapt=True, space=tiny_space).fit(*simulated("baseline", 0, groups=40)[:3])
    x, y = (values.reshape(40, 120, -1) for values in simulated("baseline", 1, groups=40)[:2])
    each = [model.adapt(rows[:5], labels[:5, 0]) for rows, labels in zip(x, y, strict=True)]
    errors = np.array([own.predict(rows[5:]) for own, rows in zip(each, x, strict=True)]) - y[:, 5:, 0]
    ends = np.array([own.predict_interval(rows[5:]) for own, rows in zip(each, x, strict=True)])
    assert np.sqrt(np.mean(errors**2)) == pytest.approx((0.49 + 1 / (1 + 5 / 0.49)) ** 0.5, rel=0.12)
    assert np.mean((ends[..., 0] < y[:, 5:, 0]) & (y[:, 5:, 0] < ends[..., 1])) == pytest.approx(0.9, abs=0.06)
    assert np.diff(ends).mean() < 0.8 * np.diff(model.predict_interval(x[0])).mean()
    assert [finding.link for finding in model.summary_.adapted.findings] == ["baseline"]


@pytest.mark.parametrize("link", ["none", "style", "class_style", "mix"])
def test_the_verdict_names_the_link_that_was_simulated(link, tiny_space):
    model = AutoBayesClassifier(trials=4, adapt=True, space=tiny_space).fit(*simulated(link, 3)[:3])
    assert [finding.link for finding in model.summary_.adapted.findings] == [link] * (link != "none")


def test_on_noise_every_scenario_scores_at_chance(tiny_space):
    curve = AutoBayesClassifier(trials=4, space=tiny_space).fit(*simulated("noise", 0)).summary_.adapted.curve
    # Where 80% of the rows are of one drawn class, the score of any guess depends on the draws.
    chance = [point.rowwise if point.scenario.startswith("80%") else 1 / 3 for point in curve]
    assert len(curve) == 17 and [point.score for point in curve] == pytest.approx(chance, abs=0.06)


def test_a_registered_group_node_is_searched_saved_and_named(scratch_plugins, tiny_space, tmp_path):
    @autobayes.register_node("swap")
    class Swap(autobayes.GroupNode):
        """Some groups have their two classes the other way round."""

        child, finding, needs_labels, tasks = "Y", "swap the classes", True, ("classification",)

        def fit(self, rows):
            return {}

        def condition(self, prior, support):
            agreement = ((2 * support.label - 1) * support.logits * support.given).sum((1, 2), keepdim=True)
            return {"sign": 4 * agreement.tanh()}

        def update(self, posterior, z, logits):
            return posterior["sign"] * logits

    check_plugin("group_node", "swap")
    rng, s = np.random.default_rng(0), np.repeat(np.arange(40), 60)
    x = rng.normal(size=(len(s), 2))
    y = ((x[:, 0] > 0) ^ (s % 4 == 0)).astype(int)
    (space := tmp_path / "space.yaml").write_text("group_graphs: [swap>Y]")
    model = AutoBayesClassifier(trials=1, adapt=True, space=space).fit(x, y, s)
    model.adapt(x[:10], y[:10]).save(tmp_path / "hers")
    assert model.score(x[10:60], y[10:60]) < 0.2 and autobayes.load(tmp_path / "hers").score(x[10:60], y[10:60]) > 0.8
    assert [finding.meaning for finding in model.summary_.adapted.findings] == ["swap the classes"]
