"""Nothing flatters the estimate, and the summary says what was done."""

import json

import numpy as np
import pytest
import torch
from sklearn import metrics

import autobayes
from autobayes import AutoBayesClassifier
from autobayes.evaluation.estimate import estimate
from autobayes.evaluation.results import Gain
from autobayes.learners.trial import run_trial
from autobayes.report.text import summary_lines
from autobayes.report.verdict import verdict
from autobayes.search import selection, strategies
from autobayes.search.groups import choosing, expectations
from autobayes.tasks.classification.task import Classification
from autobayes.tasks.metric import METRICS
from autobayes.tensors.state import part
from tests.helpers import dataset, objective, people, prepare, with_a_fold_changed

X, Y, S = people()


def clustered_noise(seed, groups=30, rows=20, shape=(8,)):
    """Rows that show only their group, with labels that are mostly the group's own."""
    rng, s = np.random.default_rng(seed), np.repeat(np.arange(groups), rows)
    y = np.where(rng.random(len(s)) < 0.9, rng.permutation(groups)[s], rng.integers(2, size=len(s))) % 2
    return rng.normal(rng.normal(size=(groups, *shape))[s], 0.2), y, s


def half_known(s):
    return np.where(np.arange(len(s)) % 2, s, np.nan)


def test_noise_scores_at_chance_with_adapting(tiny_space):
    found = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, y, s = clustered_noise(seed)
        x, y = (rng.normal(size=x.shape), rng.permutation(y)) if seed % 2 else (x, y)
        summary = AutoBayesClassifier(trials=8, space=tiny_space, adapt=True).fit(x, y, half_known(s)).summary_
        found.append((summary.estimate.accuracy, summary.adapted.estimate.accuracy))
    assert np.mean(found, 0) == pytest.approx([0.5, 0.5], abs=0.08)


def test_noise_scores_at_chance_with_screening_though_rows_of_unknown_group_show_every_group(monkeypatch, tmp_path):
    monkeypatch.setattr(strategies, "_LARGE_IMAGE_SET", 1000)
    (space := tmp_path / "s.yaml").write_text(
        "settings: {length: 0.3, encoder.conv.channels: 8, augmentation.*: false}"
    )
    heads, estimates = [], []
    for seed in range(2):
        x, y, s = clustered_noise(seed, groups=60, rows=10, shape=(8, 8))
        model = AutoBayesClassifier(trials=5, space=space).fit(x, y, half_known(s))
        heads += [trial.accuracy for trial in model.trials_ if trial.stage == "screen"]
        estimates.append(model.estimate_.accuracy)
    assert len(heads) == 4 and np.mean(heads) < 0.65 and np.mean(estimates) < 0.65


@pytest.mark.parametrize(
    "point",
    [{"learner": "linear", "scaling": "relevance"}, *({"encoder": e} for e in ("kernel", "forest", "boosting"))],
)
@pytest.mark.parametrize("y", [Y, Y + X[:, 0]], ids=["classes", "numbers"])
def test_a_solved_member_never_sees_its_fold(point, y):
    rows, split, recipe = prepare(dataset(X, y, s=S), {"graph": "A"} | point)
    first, second = (
        run_trial(r, split, recipe, seed=0).weights.shipped for r in (rows, with_a_fold_changed(rows, split))
    )
    torch.testing.assert_close(part(first, 0), part(second, 0), atol=0, rtol=0)
    assert part(first, "0.member") and not torch.equal(first["1.scaler.mean"], second["1.scaler.mean"])


def test_a_detector_never_sees_its_fold(tiny_space):
    first = AutoBayesClassifier(trials=1, space=tiny_space).fit(X, Y, S).predictor_
    is_held_out = np.array(first.manifest.group_folds)[S, None] == 0
    second = AutoBayesClassifier(trials=1, space=tiny_space).fit(np.where(is_held_out, 3 * X + 5, X), Y, S).predictor_
    torch.testing.assert_close(first.weights.ood.detectors[0], second.weights.ood.detectors[0], atol=0, rtol=0)
    assert not torch.equal(*(each.weights.ood.detectors[1]["0.means0"] for each in (first, second)))


def test_rows_of_unknown_group_have_no_say_in_the_threshold_or_the_adapted_estimate(tiny_space, monkeypatch):
    projected, play = [], choosing.play
    monkeypatch.setattr(choosing, "cpu_workers", lambda: 1)
    monkeypatch.setattr(choosing, "play", lambda *a: projected.append(a[2].z) or play(*a))
    x, y, s = clustered_noise(0)
    unknown = np.isnan(half_known(s))
    first, second = (
        AutoBayesClassifier(trials=2, space=tiny_space, adapt=True).fit(rows, y, half_known(s))
        for rows in (x, np.where(unknown[:, None], 2 - 3 * x, x))
    )
    assert first.predictor_.manifest.ood == second.predictor_.manifest.ood
    torch.testing.assert_close(projected[:5], projected[5:], atol=0, rtol=0)
    assert first.summary_.adapted == second.summary_.adapted
    np.testing.assert_array_equal(first.ood_score(x), second.ood_score(x))
    assert not np.allclose(first.predict_proba(x), second.predict_proba(x), atol=0.05)


def test_guessing_stands_beside_the_estimate_and_the_verdict_says_when_it_is_not_beaten(cli, tmp_path, tiny_space):
    y = (np.arange(2010) % 201 == 0) * 1
    np.savez(tmp_path / "a.npz", x=np.random.default_rng(0).normal(size=(2010, 4)), y=y, s=np.arange(2010) // 335)
    words = [
        "search",
        tmp_path / "a.npz",
        "--nuisance",
        "s",
        "--trials",
        1,
        "--space",
        tiny_space,
        "--out",
        tmp_path / "run",
    ]
    first = cli(*words)
    assert "guessing gets 99.50%" in first.out and "does not clearly beat guessing" in first.out
    assert first.err.index("imbalanced") < first.err.index("trial   0")
    assert json.loads(cli(*words, "--json").out)["guessing"] == pytest.approx(200 / 201)
    assert "guessing gets 99.50%" in cli("evaluate", tmp_path / "run", tmp_path / "a.npz").out
    manifest = autobayes.load(tmp_path / "run").predictor_.manifest
    assert verdict(manifest.summary, manifest.task)[0][0].endswith("does not clearly beat guessing.")


def test_guessing_is_scored_in_the_runs_metric():
    y = np.repeat([0, 1, 2], [20, 70, 10])
    p, commonest = np.random.default_rng(0).dirichlet([1, 1, 1], 100), np.ones(100, int)
    assert {
        name: estimate(objective(name), y, p, np.arange(100) % 5).guessing
        for name, metric in METRICS.serving(Classification).items()
        if metric.is_aim
    } == pytest.approx(
        {
            "accuracy": 0.7,
            "balanced_accuracy": 1 / 3,
            "macro_f1": metrics.f1_score(y, commonest, average="macro"),
            "auroc": 0.5,
            "average_precision": 1 / 3,
            "log_loss": metrics.log_loss(y, np.tile([0.2, 0.7, 0.1], (100, 1))),
        }
    )


def test_auroc_ranks_rows_within_their_fold_whatever_each_folds_scale():
    rng, block = np.random.default_rng(0), np.repeat(np.arange(4), [30, 50, 40, 80])
    y = rng.integers(2, size=200)
    logits = rng.normal(y)
    pairs = [y[block == b].sum() * (1 - y[block == b]).sum() for b in range(4)]
    expected = np.average([metrics.roc_auc_score(y[block == b], logits[block == b]) for b in range(4)], weights=pairs)
    p = torch.tensor(np.c_[0 * y, logits * (1 + block) + 2 * block]).softmax(1).numpy()
    found = estimate(objective("auroc", 2), y, p, np.arange(200) // 10, fold=block)
    assert (found.auroc_within_folds, found.auroc) == pytest.approx((expected, metrics.roc_auc_score(y, p[:, 1])))
    # Where a fold has one class, as with a diagnosis for each of few people, all the rows must be compared.
    assert estimate(objective("auroc", 2), y, p, y, fold=y).score == pytest.approx(metrics.roc_auc_score(y, p[:, 1]))


def test_the_ensembles_auroc_is_level_with_its_first_trials(real_data):
    with np.load(real_data / "suite/parkinsons_voice.npz") as file:
        x, y, s = file["x"], file["y"], file["s"]
    for seed in range(3):
        model = AutoBayesClassifier(trials=8, metric="auroc", random_state=seed).fit(x, y, s)
        assert model.summary_.of_rows.score > min(model.trials_, key=lambda trial: trial.id).score - 0.04


@pytest.mark.parametrize(
    ("found", "wins", "word"),
    [
        ("did not matter", True, "probably helped"),
        ("did not matter", False, "did not matter"),
        ("helped", False, "helped"),
    ],
)
def test_the_verdict_on_adapting_agrees_with_the_advice(cli, tmp_path, tiny_space, monkeypatch, found, wins, word):
    judge, gain = choosing.adapted_estimate, Gain(baseline=0.8, gain=0.1, interval=(0, 0.2), verdict=found)
    monkeypatch.setattr(choosing, "adapted_estimate", lambda *a, is_used: judge(*a, is_used=wins))
    monkeypatch.setattr(expectations, "gain", lambda *_: gain)
    np.savez(tmp_path / "a.npz", x=X, y=Y, s=S)
    options = ["--nuisance", "s", "--adapt", "--trials", 2, "--space", tiny_space, "--out", tmp_path / "run"]
    summary, advice = cli("search", tmp_path / "a.npz", *options).out.split("Next:")
    assert f"adapting {word}" in summary and ("--adapt-by" in advice) == word.endswith("helped")


def test_graphs_that_hurt_are_not_shipped(tiny_space, monkeypatch):
    monkeypatch.setattr(selection, "gain", lambda *_: Gain(baseline=0.9, gain=-0.1, interval=(-0.2, 0), verdict="hurt"))
    model = AutoBayesClassifier(trials=3, space=tiny_space).fit(X, Y, S)
    assert {member.trial for member in model.summary_.members} <= {t.id for t in model.trials_ if t.baseline}
    assert dict(summary_lines(model.summary_))["Gain over model A"].endswith("so the ensemble has only model A")


def test_every_figure_of_the_summary_names_its_metric(tiny_space):
    summary = AutoBayesClassifier(trials=6, space=tiny_space, metric="macro_f1", adapt=True).fit(X, Y, S).summary_
    titles = [metric.title.lower() for metric in METRICS.serving(Classification).values()]
    with_figures = [
        " ".join(line).lower()
        for line in (*summary_lines(summary), *verdict(summary, objective().task))
        if "%" in "".join(line)
    ]
    assert len(with_figures) > 8 and all(any(title in line for title in titles) for line in with_figures)
