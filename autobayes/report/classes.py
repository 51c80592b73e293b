"""What happens to each class, in words."""

from autobayes.errors import listing
from autobayes.evaluation.results import ClassScores, Estimate
from autobayes.tasks.classification.probabilities import as_class_metric
from autobayes.tasks.metric import find_metric

_MOST_NAMED = 12
_RARE = 0.2
"""A class's rows, over those of the commonest."""
_POOR_RECALL = 0.8


def _recall(each: ClassScores) -> float:
    return each.scores["sensitivity"].value or 0


def recall_text(estimate: Estimate) -> str:
    """Of many classes, the worst come first."""
    classes = estimate.classes if len(estimate.classes) <= _MOST_NAMED else sorted(estimate.classes, key=_recall)
    return listing((f"{each.label}: {_recall(each):.1%}" for each in classes), _MOST_NAMED)


def rare_text(estimate: Estimate) -> str:
    """Under heavy imbalance, which accuracy hides."""
    commonest = max((each.rows for each in estimate.classes), default=0)
    if not (rare := sorted((each for each in estimate.classes if each.rows < _RARE * commonest), key=_recall)):
        return ""
    found = listing(f"{_recall(each):.1%} of the {each.rows:,} of class {each.label!r}" for each in rare)
    text = f"The model finds {found}."
    if _recall(rare[0]) >= _POOR_RECALL or as_class_metric(find_metric(estimate.metric)).prior_powers[0]:
        return text
    by_threshold = ", or predict with --sensitivity" * (estimate.positive == rare[0].label)
    return (
        f"{text} To serve them, search with --metric balanced_accuracy, under which each class counts "
        f"alike{by_threshold}."
    )
