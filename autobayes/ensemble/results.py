"""What a search and an evaluation report, as plain data."""

from typing import Literal

from pydantic import BaseModel

Interval = tuple[float, float]


class GroupScore(BaseModel, frozen=True):
    group: str
    rows: int
    accuracy: float


class Scores(BaseModel, frozen=True):
    """Intervals are at 95%, and take groups rather than rows as the independent units."""

    accuracy: float
    interval: Interval | None
    metric: str
    score: float | None
    """The metric's value. None where it is undefined, as AUROC is on one class."""
    score_interval: Interval | None
    rows: int
    groups: int
    worst_group: GroupScore | None


class Gain(BaseModel, frozen=True):
    """An ensemble against a baseline, paired over groups."""

    baseline: float | None
    gain: float
    interval: Interval | None
    verdict: Literal["helped", "did not matter", "hurt"]


class MemberSummary(BaseModel, frozen=True):
    trial: int
    graph: str
    weight: float


class Adaptation(BaseModel, frozen=True):
    """What to expect after adapting to all the unlabelled rows of a new group."""

    estimate: Scores
    over_rowwise: Gain
    members: tuple[MemberSummary, ...]
    """Empty when adapting did not clearly help, in which case it leaves predictions as they are."""


class Summary(BaseModel, frozen=True):
    estimate: Scores
    over_model_a: Gain | None
    """None when there was nothing to compare: only model A finished, or it never did."""
    adapted: Adaptation | None
    nuisance: str | None
    validation: str
    unseen_groups: bool
    """Whether whole groups were held out."""
    best_graph: str
    meta_learner: str
    members: tuple[MemberSummary, ...]
    trials: int
    failed: int
    graphs: int
    seconds: float
    notes: tuple[str, ...]


class Evaluation(Scores, frozen=True):
    notes: tuple[str, ...] = ()
