import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from autobayes import Classification, InputError, Objective
from autobayes.evaluation.estimate import estimate
from autobayes.report.classes import rare_text
from benchmarks.intervals import coverage
from tests.helpers import objective


def tied(classes, seed):
    """With every class present, and probabilities that often coincide."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.r_[np.arange(2 * classes) % classes, rng.integers(classes, size=40)])
    p = rng.integers(1, 4, (len(y), classes)) + np.eye(classes)[y]
    return y, p / p.sum(1, keepdims=True), rng


@given(st.integers(2, 5), st.integers(0, 999))
def test_each_metric_of_any_rows_is_scikit_learns(classes, seed):
    y, p, rng = tied(classes, seed)
    kept = rng.random(len(y)) < 0.8
    kept[np.unique(y, return_index=True)[1]] = True
    truth, scores, called = y[kept], p[kept], p[kept].argmax(1)
    average, some = ("binary", slice(1, 2)) if classes == 2 else ("macro", slice(None))
    matrices, own = metrics.multilabel_confusion_matrix(truth, called)[some], np.eye(classes)[truth]
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
        "macro_f1": metrics.f1_score(truth, called, average="macro"),
        "sensitivity": metrics.recall_score(truth, called, average=average),
        "specificity": np.mean(matrices[:, 0, 0] / matrices[:, 0].sum(1)),
        "precision": metrics.precision_score(truth, called, average=average, zero_division=0),
        "auroc": metrics.roc_auc_score(own[:, some], scores[:, some]),
        "average_precision": metrics.average_precision_score(own[:, some], scores[:, some]),
    }
    task = Classification(classes=range(classes))
    assert {name: task.metric(name).statistic(y, p)(kept) for name in expected} == pytest.approx(expected)


@given(st.integers(2, 5), st.integers(0, 999))
def test_each_class_has_its_recall_and_precision_inside_their_intervals(classes, seed):
    y, p, _ = tied(classes, seed)
    found = estimate(objective(classes=classes), y, p, np.arange(len(y)) % 7).classes
    precision, recall, _, rows = metrics.precision_recall_fscore_support(y, p.argmax(1), zero_division=0)
    assert [each.rows for each in found] == rows.tolist()
    for name, expected in (("sensitivity", recall), ("precision", precision)):
        assert [each.scores[name].value or 0 for each in found] == pytest.approx(expected)
        for score in (each.scores[name] for each in found if each.scores[name].interval):
            assert score.interval[0] - 1e-9 <= score.value <= score.interval[1] + 1e-9


@pytest.mark.parametrize("groups", [6, 20, 60])
def test_the_intervals_cover_the_truth(groups):
    assert all(0.9 <= share <= 0.99 for share in coverage(groups))


def test_a_perfect_sensitivity_is_only_as_sure_as_its_positive_rows_allow():
    y, unit = (np.arange(1000) < 8).astype(int), np.arange(1000) % 20
    assert estimate(objective(classes=2), y, np.eye(2)[y], unit).scores["sensitivity"].interval[0] < 0.7
    assert estimate(objective(classes=2), y, np.eye(2)[y], np.sort(unit)).scores["sensitivity"].interval is None


def test_repeating_the_same_predictions_narrows_no_interval():
    y, p, _ = tied(2, 0)
    rows, twice = np.arange(len(y)), np.tile(np.arange(len(y)), 2)
    once = estimate(objective(classes=2), y, p, rows % 9, "abcdefghi")
    again = estimate(objective(classes=2), y[twice], p[twice], twice % 9, "abcdefghi", row=twice)
    assert (again.rows, again.worst_group) == (once.rows, once.worst_group)
    for name, score in once.scores.items():
        assert again.scores[name].interval == pytest.approx(score.interval)


@given(st.floats(0.01, 1), st.integers(0, 999))
def test_the_threshold_is_the_highest_that_reaches_the_sensitivity(wanted, seed):
    (y, p, _), task = tied(2, seed), Classification(classes=("no", "yes"))
    threshold = task.threshold_for(wanted, y, p := p.astype(np.float32))
    assert metrics.recall_score(y, task.with_threshold(threshold).point(p)) >= wanted - 1e-9
    assert metrics.recall_score(y, p[:, 1] > p[p[:, 1] >= threshold, 1].min()) < wanted


@pytest.mark.parametrize(
    ("classes", "positive"),
    [((0, 1), 1), (("no", "yes"), "yes"), (("Disease", "Healthy"), "Disease"), (("case", "control"), "case")],
)
def test_the_positive_class_is_not_the_one_that_is_named_for_absence(classes, positive):
    y, p, _ = tied(2, 0)
    found = estimate(Objective.of(Classification(classes=classes)), y, p, np.arange(len(y)))
    assert found.positive == positive
    assert found.sensitivity == metrics.recall_score(y, p.argmax(1), pos_label=classes.index(positive))


def test_thresholds_need_two_classes_and_a_probability():
    for classes, threshold, cause in ((3, 0.5, "need two classes"), (2, 30, "from 0 to 1"), (2, np.nan, "from 0 to 1")):
        with pytest.raises(InputError, match=cause):
            Classification(classes=range(classes)).with_threshold(threshold)


def test_rare_classes_are_named_with_the_metric_that_would_serve_them():
    y = np.repeat([0, 1, 2], [180, 10, 100])
    p, unit = np.eye(3)[np.where(np.arange(290) < 188, 0, y)], np.arange(290) % 5
    text = rare_text(estimate(objective(), y, p, unit))
    assert "20.0% of the 10 of class 1." in text and "--metric balanced_accuracy" in text
    assert "--metric" not in rare_text(estimate(objective("balanced_accuracy"), y, p, unit))
    assert rare_text(estimate(objective(classes=2), y // 2, np.eye(2)[y // 2], unit)) == ""
