"""A task with the metric that it is judged by. It takes labels and predictions as the engine holds them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autobayes.errors import InputError
from autobayes.parsing.labels import Codes
from autobayes.tasks.metric import METRICS, Labels, Metric, Predictions, Statistic
from autobayes.tasks.task import Task


@dataclass(frozen=True)
class Objective:
    task: Task
    metric: Metric

    @classmethod
    def of(cls, task: Task, metric: str | None = None) -> "Objective":
        """By default, with the task's headline metric."""
        found = task.metric(metric or task.metrics[0])
        aims = [name for name, plugin in METRICS.serving(type(task)).items() if plugin.is_aim]
        if found.name not in aims:
            raise InputError(f"A search for {task.name()} cannot aim at {found.name}. Use one of: {', '.join(aims)}.")
        return cls(task, found)

    @cached_property
    def reported(self) -> list["Objective"]:
        """Under each metric that an estimate reports, the headline first."""
        names = dict.fromkeys([*self.task.reported, self.metric.name])
        return [Objective(self.task, self.task.metric(name)) for name in names]

    @property
    def headline(self) -> "Objective":
        return self.reported[0]

    def statistic(self, y: Labels, p: Predictions) -> Statistic:
        return self.metric.statistic(*self.task.decoded(y, p))

    def score(self, y: Labels, p: Predictions) -> float:
        return self.statistic(y, p)(slice(None))

    @property
    def of_trials(self) -> list["Objective"]:
        """The headline and the aim, by which each trial is scored."""
        return list({o.metric.name: o for o in (self.headline, self)}.values())

    def trial_scores(self, y: Labels, p: Predictions) -> dict[str, float | None]:
        """None where one is undefined."""
        decided = self.task.decided(self.metric, y, p)
        scores = {o.metric.name: o.score(y, decided) for o in self.of_trials}
        return {name: None if np.isnan(value) else value for name, value in scores.items()}

    def error(self, y: Labels, p: Predictions) -> float:
        """Predictions that the metric cannot score are worse than guessing. Labels that it cannot score count as 0."""
        if np.isnan(error := self.metric.error(*self.task.decoded(y, p))):
            return 2 * float(np.nan_to_num(self.metric.error(*self.task.decoded(y, self.task.guess(y)))))
        return error

    def loss(self, y: Labels, p: Predictions) -> float:
        return self.error(y, p) + self.task.tie_breaker(self.metric, y, p)

    def block_losses(self, y: Labels, p: Predictions, block: Codes) -> tuple[float, ...]:
        """A trial's loss in each block, once the faults are mended that the stack would mend."""
        blocks, mended = [block == b for b in range(block.max() + 1)], np.empty_like(p)
        for rows in blocks:
            mended[rows] = self.task.mended(y[rows], p[rows])
        decided = self.task.decided(self.metric, y, mended)
        return tuple(self.loss(y[rows], decided[rows]) for rows in blocks)
