"""What a search and an evaluation report, as plain data."""

from typing import Literal

from pydantic import BaseModel, computed_field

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
    guessing: float | None = None
    """The metric's value for always answering the commonest class."""
    guessing_accuracy: float | None = None
    rows: int
    groups: int
    worst_group: GroupScore | None
    group_range: Interval | None
    """Where the accuracy of one new group lies, nine times in ten."""


class Gain(BaseModel, frozen=True):
    """An ensemble against a baseline, paired over groups."""

    baseline: float | None
    gain: float
    interval: Interval | None
    verdict: Literal["helped", "probably helped", "did not matter", "hurt"]
    """Only adapting "probably helped": its interval holds zero, but it won across the folds and is used."""


class Flattery(BaseModel, frozen=True):
    """The accuracy of one trial of model A under both kinds of split."""

    grouped: float
    random: float


class MemberSummary(BaseModel, frozen=True):
    trial: int
    graph: str
    weight: float


class Adaptation(BaseModel, frozen=True):
    """What to expect after adapting to all the unlabelled rows of a new group."""

    estimate: Scores
    over_rowwise: Gain
    members: tuple[MemberSummary, ...]
    """Empty unless adapting helped, or probably did. Otherwise it leaves predictions as they are."""


class Summary(BaseModel, frozen=True):
    estimate: Scores
    over_guessing: Gain | None = None
    over_model_a: Gain | None
    """None when there was nothing to compare: only model A finished, or it never did."""
    flattery: Flattery | None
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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def guessing(self) -> float | None:
        return self.estimate.guessing


class Evaluation(Scores, frozen=True):
    notes: tuple[str, ...] = ()


class Detection(BaseModel, frozen=True):
    """One detector on one set of unusual rows. All figures are fractions."""

    set: str
    detector: str
    auroc: float
    fpr95: float
    auin: float
    fnr: float
    """The share of usual rows that the run's threshold rejects."""
    flagged: float
    """The share of this set that it rejects."""
    accuracy: float | None
    end_to_end_accuracy: float | None
