from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics

from autobayes.ensemble.crossfit import CrossFit, shortlist
from autobayes.ensemble.stack import META_LEARNERS
from autobayes.evaluation.estimate import estimate, fallback_blocks, gain
from autobayes.tasks.classification.task import Classification
from autobayes.tasks.metric import METRICS
from tests.helpers import objective

ACCURACY = objective()
LEARNERS = list(META_LEARNERS.available())


def cross_fit(predictions, y, learners=LEARNERS[:1], metric=ACCURACY, **options):
    block = np.arange(len(y)) * 5 // len(y)
    predictions = [np.float32(p) for p in predictions]
    losses = {
        i: SimpleNamespace(block_losses=metric.block_losses(y, p, block), family=i) for i, p in enumerate(predictions)
    }
    return CrossFit(losses, predictions.__getitem__, y, block, block, metric, learners, **options)


def noisy_members(y, skills, rng):
    return [special.softmax(skill * np.eye(3)[y] + rng.normal(size=(len(y), 3)), 1) for skill in skills]


@given(st.integers(0, 999))
def test_metrics_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    y = np.r_[0, 1, 2, rng.choice(3, 60, p=[0.8, 0.15, 0.05])]
    (p,) = noisy_members(y, [1], rng)
    assert {
        name: metric().score(y, p) for name, metric in METRICS.serving(Classification).items() if metric.is_aim
    } == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, p.argmax(1)),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, p.argmax(1)),
            "macro_f1": metrics.f1_score(y, p.argmax(1), average="macro"),
            "auroc": metrics.roc_auc_score(y, p, multi_class="ovr"),
            "average_precision": metrics.average_precision_score(y, p),
            "log_loss": metrics.log_loss(y, p),
        }
    )


def test_hundreds_of_noise_members_estimate_chance_though_the_best_looks_skilled():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    members = noisy_members(y, [0] * 500, rng)
    assert max(ACCURACY.score(y, p) for p in members) > 0.4
    assert ACCURACY.score(y, cross_fit(members, y, LEARNERS[:3]).held_out()) == pytest.approx(1 / 3, abs=0.055)


def test_a_blocks_labels_have_no_say_in_its_own_probabilities():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=250)
    members = noisy_members(y, np.linspace(0, 1, 30), rng)
    other = np.r_[(y[:50] + 1) % 3, y[50:]]
    first, second = (cross_fit(members, labels, LEARNERS[:4]).held_out() for labels in (y, other))
    np.testing.assert_array_equal(first[:50], second[:50])
    assert not np.allclose(first[50:], second[50:])


def test_greedy_selection_matches_a_brute_force_search():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    members, chosen = np.array(noisy_members(y, [2, 1.8, 1, 0.1], rng)), []
    for _ in range(16):
        chosen.append(min(range(4), key=lambda m: ((members[[*chosen, m]].mean(0) - np.eye(3)[y]) ** 2).sum()))
    learner = META_LEARNERS.get("greedy")(4, 3)
    learner.task = ACCURACY.task
    learner.fit(torch.tensor(members).float().transpose(0, 1), torch.tensor(y))
    assert learner.importances().tolist() == (np.bincount(chosen, minlength=4) / 16).tolist()


def test_a_richer_learner_is_chosen_when_it_clearly_helps():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=3000)
    members = noisy_members(y, [2, 0, 0, 0, 0, 0, 0, 0], rng)
    assert cross_fit(members, y, ["average", "greedy"]).best().learner == "greedy"
    assert cross_fit(members, y, ["average", "logistic"]).best().learner == "logistic"
    assert cross_fit(members, y, ["average", "logistic"], deadline=0).best().learner == "average"
    assert cross_fit(members, y, ["average", "greedy"], deadline=0).best().learner == "greedy"


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(6000, 3))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    stack = cross_fit([special.softmax(2 * logits, 1)], y).best().stack
    assert (stack.calibration.temperature / stack.learner.sharpness).item() == pytest.approx(2, rel=0.06)


@pytest.mark.parametrize("name", ["balanced_accuracy", "macro_f1"])
def test_a_balanced_metric_moves_the_decisions_to_the_best_threshold(name):
    rng, metric = np.random.default_rng(0), objective(name, 2)
    y = (rng.random(20000) < 0.03).astype(int)
    log_odds = 1.5 * rng.normal(1.5 * y - 0.75) + special.logit(0.03)
    p = special.softmax(np.c_[0 * log_odds, log_odds], 1)
    best = max(metric.score(y, np.c_[np.full(len(y), cut), log_odds]) for cut in np.arange(-5, 1, 0.25))
    assert metric.score(y, p) < best - 0.05
    assert metric.score(y, cross_fit([p], y, metric=metric).held_out()) > best - 0.015


def with_accuracies(accuracies, rows, rng):
    unit = np.repeat(np.arange(len(accuracies)), rows)
    return np.zeros(len(unit), int), np.eye(2)[(rng.random(len(unit)) > accuracies[unit]).astype(int)], unit


def test_the_interval_covers_the_mean_over_groups():
    rng = np.random.default_rng(0)
    intervals = [estimate(ACCURACY, *with_accuracies(rng.beta(7, 3, 12), 100, rng)).interval for _ in range(300)]
    assert 0.92 <= np.mean([low <= 0.7 <= high for low, high in intervals]) <= 0.98


def test_the_gain_is_a_paired_t_interval_and_the_worst_group_is_named():
    rng = np.random.default_rng(0)
    y, p, unit = with_accuracies(np.array([0.9, 0.8, 0.55, 0.85, 0.95, 0.9]), 200, rng)
    _, baseline, _ = with_accuracies(np.array([0.8, 0.6, 0.45, 0.7, 0.9, 0.7]), 200, rng)
    found = gain(ACCURACY, y, p, baseline, unit)
    oracle = stats.ttest_rel(p[:, 0].reshape(6, -1).mean(1), baseline[:, 0].reshape(6, -1).mean(1))
    assert found.interval == pytest.approx(tuple(oracle.confidence_interval()))
    assert (found.verdict, gain(ACCURACY, y, baseline, p, unit).verdict) == ("helped", "hurt")
    assert gain(ACCURACY, y, p, p, unit).verdict == "did not matter"
    assert estimate(ACCURACY, y, p, unit, "abcdef").worst_group.group == "c"


@given(st.lists(st.tuples(st.floats(0.1, 0.3), st.integers(0, 3)), min_size=25, max_size=70))
def test_a_trial_that_leaves_the_shortlist_never_returns(trials):
    everything, kept = {}, {}
    for i, (loss, family) in enumerate(trials):
        everything[i] = kept[i] = SimpleNamespace(block_losses=[loss], family=family)
        kept = {j: kept[j] for j in shortlist(kept)}
    assert list(kept) == shortlist(everything)


def test_a_block_has_no_say_in_whether_it_falls_back_on_the_baseline():
    unit = np.repeat(np.arange(10), 20)
    y, block, baseline = np.zeros(200, int), unit // 2, np.tile([1.0, 0.0], (200, 1))
    wrong = np.arange(200) % 20 < 4
    everywhere, in_one_block = (np.eye(2)[rows.astype(int)] for rows in (wrong, block == 0))
    assert fallback_blocks(ACCURACY, y, everywhere, baseline, unit, block) == [0, 1, 2, 3, 4]
    assert 0 not in fallback_blocks(ACCURACY, y, in_one_block, baseline, unit, block)
