"""What a search and an evaluation report, as plain data."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, computed_field

from autobayes.named_scores import NamedScores
from autobayes.plugin import Value

Interval = tuple[float, float]
InputFinding = Literal["matters", "matters, and tells the group", "tells the group", "only tells the group", ""]


class Score(BaseModel, frozen=True):
    value: float | None
    """None where it is undefined, as AUROC is on one class."""
    interval: Interval | None = None
    guessing: float | None = None
    """For giving every row the same answer: the commonest class, or the mean."""


class GroupScore(NamedScores, frozen=True):
    group: str
    rows: int
    metric: str
    score: float

    def by_name(self) -> Mapping[str, float]:
        return {self.metric: self.score}


class ClassScores(BaseModel, frozen=True):
    """One class against the rest. Its sensitivity is its recall."""

    label: Value
    rows: int
    groups: int
    scores: dict[str, Score]


class Estimate(NamedScores, frozen=True):
    """Intervals are at 95%, and take groups rather than rows as the independent units."""

    metric: str
    """The one that the search aimed at."""
    scores: dict[str, Score]
    """By the metrics' names. The first is the task's headline, by which groups are scored."""
    rows: int
    groups: int
    worst_group: GroupScore | None
    group_range: Interval | None
    """Where the headline score of one new group lies, nine times in ten."""
    classes: tuple[ClassScores, ...] = ()
    positive: Value | None = None
    """Of two classes, the one that sensitivity, specificity, precision and average precision speak of."""
    threshold: float | None = None

    def by_name(self) -> Mapping[str, float | None]:
        guesses = {f"guessing_{name}": score.guessing for name, score in self.scores.items()}
        return {name: score.value for name, score in self.scores.items()} | guesses

    @property
    def headline(self) -> str:
        return next(iter(self.scores))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def interval(self) -> Interval | None:
        return self.scores[self.headline].interval

    @computed_field  # type: ignore[prop-decorator]
    @property
    def score(self) -> float | None:
        return self.scores[self.metric].value

    @computed_field  # type: ignore[prop-decorator]
    @property
    def score_interval(self) -> Interval | None:
        return self.scores[self.metric].interval

    @computed_field  # type: ignore[prop-decorator]
    @property
    def guessing(self) -> float | None:
        return self.scores[self.metric].guessing


class Gain(BaseModel, frozen=True):
    """An ensemble against a baseline, paired over groups."""

    baseline: float | None
    gain: float
    interval: Interval | None
    verdict: Literal["helped", "probably helped", "did not matter", "hurt"]
    """Only adapting "probably helped": its interval holds zero, but some of its graphs won across the groups."""


class RandomSplitGap(BaseModel, frozen=True):
    """The headline score of one trial of model A under both kinds of split."""

    grouped: float
    random: float


class MemberSummary(BaseModel, frozen=True):
    trial: int
    graph: str
    weight: float


class OwnModelResult(BaseModel, frozen=True):
    """One of the user's own models, on the same folds."""

    title: str
    trial: int | None = None
    error: str | None = None
    ensemble_gain: Gain | None = None
    """The ensemble against it. The baseline is the model's own score."""


class Expectation(BaseModel, frozen=True):
    """The score, by the search's metric, after one kind and amount of calibration, on held-out groups."""

    scenario: str
    kind: Literal["unlabelled", "labelled", "awkward", "in time"]
    rows: int
    """In a typical group's support."""
    groups: int
    score: float | None
    rowwise: float | None
    """On the same rows."""


class Finding(BaseModel, frozen=True):
    """A link across rows without which the best graph was clearly worse."""

    link: str
    """A group node's name, or the lag Y>Y or style>style."""
    meaning: str
    """As in "the groups differ in style"."""

    @property
    def is_lag(self) -> bool:
        return ">" in self.link


class Adaptation(BaseModel, frozen=True):
    """What to expect after adapting to a new group. The estimate is for all of its rows, without labels."""

    estimate: Estimate
    over_rowwise: Gain
    members: tuple[MemberSummary, ...]
    """Of the ensemble that reads a group's moments, if any graph is in use."""
    graphs: tuple[str, ...] = ()
    """Those with links across rows that are in use, with labels or without."""
    is_used: bool = False
    """Whether any is used without labels. Otherwise such rows leave predictions as they are."""
    curve: tuple[Expectation, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def has_lags(self) -> bool:
        return any(finding.is_lag for finding in self.findings)


class Summary(BaseModel, frozen=True):
    estimate: Estimate
    of_rows: Estimate | None = None
    """Where the label belongs to the group, `estimate` counts groups, and this is for single rows."""
    over_guessing: Gain | None = None
    over_model_a: Gain | None
    """None when there was nothing to compare: only model A finished, or it never did."""
    flattery: RandomSplitGap | None
    adapted: Adaptation | None
    own_models: tuple[OwnModelResult, ...] = ()
    task: str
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


class Evaluation(Estimate, frozen=True):
    per: str | None = None
    """The column whose groups were each decided once, and count as its rows."""
    notes: tuple[str, ...] = ()


class Provenance(BaseModel, frozen=True):
    """What a methods section needs, beyond the summary."""

    seed: int
    budget: float
    space: str
    refitted_folds: int
    """Folds of the estimate that only the ensemble's members were fitted to."""
    searched_rows: int
    """By which trials and stacks were judged."""
    meta_learners: tuple[str, ...]
    versions: dict[str, str]


class InputImportance(BaseModel, frozen=True):
    name: str
    kind: Literal["column", "channel", "band"]
    importance: float
    """How much worse the score gets when its values are swapped with those of other rows."""
    interval: Interval | None
    tells_group: float | None
    """The share of its variance, beyond the label's, that lies between groups."""
    finding: InputFinding


class Importance(BaseModel, frozen=True):
    """On held-out rows, the greatest first."""

    metric: str
    rows: int
    shuffles: int
    inputs: tuple[InputImportance, ...]
