"""The contract for a kind of label."""

from abc import ABC
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BeforeValidator, PlainSerializer
from torch import Tensor

from autobayes.errors import InputError
from autobayes.graphs.nodes import NODES
from autobayes.parsing.labels import Codes, LabelColumn, quantile_bins
from autobayes.plugin import Plugin
from autobayes.registry import Registry
from autobayes.settings import Settings
from autobayes.tasks.calibration import Calibration
from autobayes.tasks.chain import Chain
from autobayes.tasks.head import Head
from autobayes.tasks.metric import Labels, Metric, Predictions, find_metric

if TYPE_CHECKING:
    from autobayes.figures import Chart


class Task(Settings, Plugin, ABC, frozen=True):
    """Encodes the label, and says how it is modelled, scored, combined and shown.

    A subclass must name its `node` and its `metrics`. The other defaults suit a label that is one number, which
    reaches its node type as it is. Whatever `settle` learns of the labels goes into fields, which are saved.
    """

    priority: ClassVar[int] = 0
    node: ClassVar[str]
    """The node type of Y in every graph."""
    metrics: ClassVar[tuple[str, ...]]
    """Those that every estimate reports. The first is the headline, and the default aim of a search."""
    class_metrics: ClassVar[tuple[str, ...]] = ()
    """Those that it also reports for each stratum of the label."""
    head_type: ClassVar[type[Head]] = Head
    calibration_type: ClassVar[type[Calibration]] = Calibration
    chain_type: ClassVar[type[Chain]] = Chain
    usual_mix: ClassVar[str | None] = None
    """The group node that holds a group's labels to their usual mix."""
    shots: ClassVar[str] = "the first {} labelled"
    """What `first_rows` gives, in words."""
    meta_learner: ClassVar[str | None] = None
    """The one that any other must clearly beat. By default it is that of highest priority."""
    storage: ClassVar[torch.dtype] = torch.float32
    """In which each trial's held-out predictions are kept."""
    estimator_type: ClassVar[str | None] = None
    """What scikit-learn calls a model of such a label."""
    flows: ClassVar[bool] = True
    """Whether the label of a long table may change within a window, whose label is then its last sample's."""

    @classmethod
    def name(cls) -> str:
        return TASKS.name_of(cls)

    @classmethod
    def is_kind_of(cls, name: str) -> bool:
        return issubclass(cls, TASKS.get(name))

    # From the user's labels, and back.

    @classmethod
    def recognises(cls, column: LabelColumn) -> bool:
        """Whether these labels mean this task when the user names none. Tasks are asked in order of priority."""
        return False

    @classmethod
    def settle(cls, column: LabelColumn) -> Self:
        """The task for these training labels. Raise InputError if they are unfit."""
        return cls()

    def encode(self, column: LabelColumn) -> Labels:
        """Of training rows or new ones. An unknown label is -1 among codes, and NaN among numbers."""
        return column.numbers()

    def strata(self, y: Labels) -> Codes:
        """Like labels share a stratum, and an unknown one has -1. Strata stand in wherever a step needs classes."""
        return quantile_bins(y)

    @property
    def has_classes(self) -> bool:
        """Whether its strata are the labels themselves."""
        return self.head.node.discrete

    def stratum_names(self, count: int) -> Sequence[object]:
        return [f"eighth {i + 1}" for i in range(count)]

    def notes(self, column: LabelColumn, y: Labels) -> list[str]:
        """What the user should know of the training labels."""
        return []

    def group_notes(self, y: Labels, groups: Codes, nuisance: str) -> list[str]:
        """The same, of how the labels lie among the groups that are held out."""
        return []

    def new_label_notes(self, column: LabelColumn, y: Labels) -> list[str]:
        """The same, of labels that a model is scored on. Raise InputError if none can be."""
        return []

    @property
    def words(self) -> Collection[str]:
        """Those that are labels in a table, whatever else they may mean, such as a class named "total"."""
        return ()

    def decoded(self, y: Labels, p: Predictions) -> tuple[Labels, Predictions]:
        """Labels and predictions as a metric gets them."""
        return y, p

    def point(self, p: Predictions) -> Labels:
        """The one encoded label that each prediction stands for."""
        return p[:, 0]

    def values(self, y: Labels) -> NDArray[Any]:
        """Encoded labels in the user's own values."""
        return y

    def given(self, column: LabelColumn, y: Labels) -> NDArray[Any]:
        """The same for a column's own labels, which it can give exactly."""
        return self.values(y)

    def columns(self, p: Predictions) -> dict[str, NDArray[Any]]:
        """Of a file of predictions."""
        return {"prediction": self.values(self.point(p))}

    def answers(self, p: Predictions) -> dict[str, NDArray[Any]]:
        """The same for a data frame, which can hold the user's own values."""
        return self.columns(p) | {"prediction": self.values(self.point(p))}

    def outputs(self, p: Tensor) -> dict[str, Tensor]:
        """Of an exported model."""
        return {"prediction": p[:, 0]}

    @property
    def unit(self) -> float:
        """The size that counts as 1 when an exported model's outputs are checked."""
        return 1.0

    @property
    def facts(self) -> dict[str, Any]:
        """For an exported model's metadata."""
        return {}

    def from_estimator(self, estimator: Any, x: Any) -> Predictions:
        """The predictions of a scikit-learn estimator that was fitted to `values`."""
        return np.asarray(estimator.predict(x), np.float64).reshape(len(x), -1)

    # Models of the label.

    @property
    def size(self) -> int:
        """Of the label's node."""
        return 1

    @property
    def head(self) -> Head:
        return self.head_type(NODES.get(self.node)(self.size))

    def logits(self, predictions: Tensor) -> Tensor:
        """The scale on which evidence adds up."""
        return self.calibration_type.link(self.calibration_type.admitted(predictions))

    def first_rows(self, y: Labels, count: int, rng: np.random.Generator) -> tuple[Codes, Codes]:
        """Of one group's rows in recorded order: those that a user would label, and the later ones to score."""
        places, count = np.arange(len(y)), min(count, len(y) // 2)
        return places[:count], places[count:]

    def check_known(self, column: LabelColumn) -> None:
        """Raise InputError for labels that a model cannot be calibrated with."""

    # Judging predictions.

    @property
    def reported(self) -> tuple[str, ...]:
        """The metrics of an estimate, where these labels call for more than `metrics`."""
        return self.metrics

    @property
    def group_metrics(self) -> tuple[str, ...]:
        """Those of the report's table of groups."""
        return self.metrics

    def metric(self, name: str) -> Metric:
        """Ready to score this task's predictions."""
        return find_metric(name)

    @property
    def decision(self) -> dict[str, Any]:
        """The `positive` class and the `threshold` of an estimate, where there are any."""
        return {}

    def with_positive(self, name: object) -> Self:
        """With this class as the one that is to be found."""
        raise self._not_two_classes()

    def with_threshold(self, threshold: float) -> Self:
        """One that calls a row positive from this probability on."""
        raise self._not_two_classes()

    def threshold_for(self, sensitivity: float, y: Labels, p: Predictions) -> float:
        """The highest threshold that finds this share of the positive rows, in as few digits as take in no more."""
        raise self._not_two_classes()

    def _not_two_classes(self) -> InputError:
        return InputError(f"A positive class, a threshold and a sensitivity need two classes, not {self.description}.")

    def guess(self, y: Labels) -> Predictions:
        """The best answer that is the same for every row."""
        return np.broadcast_to(self.head.embed(torch.tensor(y)).mean(0).numpy(), (len(y), self.head.width))

    def tie_breaker(self, metric: Metric, y: Labels, p: Predictions) -> float:
        """Added to the metric's error where trials and ensembles are chosen."""
        return 0.0

    def decided(self, metric: Metric, y: Labels, p: Predictions) -> Predictions:
        """A trial's predictions for the labels `y`, as they would be used under this metric."""
        return p

    def mended(self, y: Labels, p: Predictions) -> Predictions:
        """A trial's predictions without the faults that calibration would mend."""
        return p

    def variety(self, p: Predictions) -> NDArray[np.float64]:
        """A few numbers that show, from the predictions for one group, whether its rows span the usual labels."""
        return np.asarray(np.log(p[:, :1].std(0, ddof=int(len(p) > 1), dtype=np.float64) + 0.02))

    def is_right(self, y: Labels, p: Predictions) -> NDArray[np.bool_] | None:
        """For a task in which an answer is either right or wrong."""
        return None

    # Telling the user.

    @property
    def description(self) -> str:
        return self.name()

    def telltale(self, p: Predictions) -> tuple[str, NDArray[Any]]:
        """A number for each row, with its name, in whose spread unusual rows may show."""
        return "Prediction", self.values(self.point(p))

    def charts(self, y: Labels, p: Predictions) -> Iterable["Chart"]:
        """Of held-out predictions, for the report."""
        return ()


TASKS: Registry[Task] = Registry("task", Task)
register_task = TASKS.register


def restored_task(saved: Any) -> Any:
    return saved if isinstance(saved, Task) else TASKS.get(saved["name"]).model_validate(saved["fields"])


def _saved(task: Task) -> dict[str, Any]:
    return {"name": task.name(), "fields": task.model_dump(mode="json")}


SavedTask = Annotated[Task, BeforeValidator(restored_task), PlainSerializer(_saved)]


def choose_task(column: LabelColumn, name: str | None, metric: Metric | None = None) -> type[Task]:
    """The task that is named, or else the one that the metric and the labels point to."""
    if name is not None:
        return TASKS.get(name.strip().lower() if name not in TASKS.available() else name)
    tasks = [task for task in TASKS.available().values() if metric is None or metric.serves(task)]
    return next((task for task in tasks if task.recognises(column)), tasks[0])
