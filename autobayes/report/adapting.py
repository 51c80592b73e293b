"""What links across rows are worth, in plain words."""

from typing import TYPE_CHECKING

from autobayes.errors import listing
from autobayes.evaluation.results import Adaptation, Expectation
from autobayes.report.scores import Lines, difference_text
from autobayes.tasks.metric import Metric

if TYPE_CHECKING:
    from autobayes.ensemble.predictor import Predictor

_MOST = 0.6
_HEADINGS = {"unlabelled": "without labels", "labelled": "with labels", "in time": "in time"}


def change(point: Expectation) -> float:
    return 0.0 if point.score is None or point.rowwise is None else point.score - point.rowwise


def expected_text(point: Expectation, metric: Metric) -> str:
    return f"{metric.text(point.score)} ({difference_text(change(point), metric).removesuffix(' points')})"


def structure_text(adapted: Adaptation, nuisance: str | None, metric: Metric) -> str:
    """Which links mattered, and how few rows bring most of what they give."""
    if not adapted.findings:
        return "No link between the rows of a group clearly mattered."
    sentence = f"The {nuisance} groups {' and '.join(finding.meaning for finding in adapted.findings)}"
    *some, whole = [point for point in adapted.curve if point.kind == "unlabelled"]
    if all(finding.is_lag for finding in adapted.findings):
        return f"{sentence}."
    if not adapted.over_rowwise.verdict.endswith("helped"):
        labelled = [point for point in adapted.curve if point.kind == "labelled" and metric.sign * change(point) > 0]
        return sentence + (", and it takes some labelled rows to make use of that." if labelled else ".")
    enough = (point for point in some if metric.sign * change(point) >= _MOST * metric.sign * change(whole))
    if (point := next(enough, None)) and point.rows < whole.rows:
        return f"{sentence}, and {point.rows} unlabelled rows bring most of what all of a group's rows would."
    return f"{sentence}, and it takes most of a group's unlabelled rows to make use of that."


def curve_lines(adapted: Adaptation, metric: Metric) -> Lines:
    """In brackets is the change from row-wise prediction on the same rows."""
    title = metric.title[0].upper() + metric.title[1:]
    lines = [
        (f"{title} {heading}", "; ".join(f"{point.scenario}: {expected_text(point, metric)}" for point in points))
        for kind, heading in _HEADINGS.items()
        if (points := [point for point in adapted.curve if point.kind == kind])
    ]
    if awkward := [point for point in adapted.curve if point.kind == "awkward"]:
        worst = min(awkward, key=lambda point: metric.sign * change(point))
        lines.append((f"{title} at worst", f"{worst.scenario}: {expected_text(worst, metric)}"))
    return lines


def graph_shares(predictor: "Predictor") -> dict[str, float]:
    """Of an adapted model, the greatest first."""
    shares = sorted(predictor.group.weights.items(), key=lambda item: -item[1])
    return {predictor.manifest.groups.blueprints[i].name: share for i, share in shares}


def adapted_lines(predictor: "Predictor") -> Lines:
    shares = listing((f"{share:.0%} {name}" for name, share in graph_shares(predictor).items()), 6)
    unused = "none: on held-out groups, rows like these did not help"
    smoothed = [("In time", "these rows' own answers also draw on their neighbours")] * bool(predictor.group.recording)
    return [("Graphs", unused if predictor.group.is_rowwise else shares), *smoothed]
