"""What a fitted estimator says of its own search, and the files that it writes."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from autobayes.ensemble.applying import training_samples
from autobayes.errors import InputError
from autobayes.estimators.predicting import Predicting
from autobayes.evaluation.results import Summary
from autobayes.parsing.cells import find_column
from autobayes.report.text import summary_lines
from autobayes.store.outputs import Outputs
from autobayes.store.records import Trial

if TYPE_CHECKING:
    from autobayes.export.exporting import Export


class Reporting(Predicting):
    summary_: Summary
    trials_: list[Trial]
    _outputs: Outputs

    def held_out(self, *, per_group: bool = False) -> pd.DataFrame:
        """Each training row's prediction by models that never saw it, with its row number, fold, groups and truth.

        Where each group has one label, `per_group` gives a row for each group's decision.
        """
        check_is_fitted(self)
        return self.predictor_.held_out(per_group=per_group).table(self.predictor_.manifest.ood.threshold)

    def importance(self, X: Any = None) -> pd.DataFrame:
        """How much each column, channel or band matters on held-out groups, and how much it tells of the group.

        A search measures it where that is quick. Otherwise it needs the training rows X, and is then kept for the
        report and for `save`.
        """
        from autobayes.ensemble.importance import require_measurable

        check_is_fitted(self)
        self._measure_importance(X)
        if not (found := self.predictor_.manifest.importance):
            require_measurable(self.predictor_)
            raise InputError("This needs the rows that the model was trained on: call importance(X).")
        table = pd.DataFrame([each.model_dump() for each in found.inputs])
        ends = np.array([each or (np.nan, np.nan) for each in table.pop("interval")])
        table.insert(3, "lower", ends[:, 0])
        table.insert(4, "upper", ends[:, 1])
        return table

    def _measure_importance(self, X: Any = None) -> None:
        from autobayes.ensemble.importance import if_possible

        manifest, run = self.predictor_.manifest, self._outputs.run
        self.predictor_ = if_possible(
            self.predictor_, lambda: training_samples(manifest, run) if X is None else self._samples(X)
        )

    def leaderboard(self) -> pd.DataFrame:
        """A row for each trial, best first, and a column for each of its scores and settings."""
        check_is_fitted(self)
        facts = {"id", "graph", "view", "model", "stage", "status", "baseline", "adaptive", "score", "seconds", "error"}
        members = {member.trial: member.weight for member in self.summary_.members}
        rows = [
            t.model_dump(include=facts)
            | {"loss": t.loss if t.block_losses else None, "leakage": t.leakage and t.leakage[0]}
            | {"parameters": t.measurements.get("parameters"), "weight": members.get(t.id, 0.0)}
            | {f"param_{name}": value for name, value in t.settings.items()}
            for t in self.trials_
        ]
        return pd.DataFrame(rows)

    def report(
        self,
        path: str | os.PathLike[str],
        figures: str | os.PathLike[str] | None = None,
        tables: str | os.PathLike[str] | None = None,
    ) -> None:
        """Write the HTML report. The folders `figures` and `tables` get each of those, as SVG and as CSV."""
        from autobayes.report.page import build_report

        check_is_fitted(self)
        self._measure_importance()
        page = build_report(self.predictor_, self.trials_, Path(path).stem)
        page.save(self._outputs, Path(path), *(Path(home) if home else None for home in (figures, tables)))

    def export(
        self, path: str | os.PathLike[str], X: Any = None, y: Any = None, nuisance: Any = None, *, distill: bool = False
    ) -> "Export":
        """Write one ONNX file. Distilling needs rows X; with their labels and groups, it also measures the cost."""
        from autobayes.export.exporting import export

        check_is_fitted(self)
        manifest, samples = self.predictor_.manifest, None
        if X is not None:
            samples, given = self._samples(X), zip((manifest.label, *manifest.nuisances), (y, nuisance), strict=False)
            columns = {
                name: values for name, values in given if values is not None and not find_column(name, samples.names)
            }
            samples = replace(samples, columns=samples.columns | columns)
        content, result = export(self.predictor_, samples, distill=distill)
        self._outputs.write(Path(path), content)
        return result

    @property
    def _repr_html_(self) -> Callable[[], str]:
        return self._summary_html if hasattr(self, "summary_") else super()._repr_html_

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        return bundle | ({"text/html": self._summary_html()} if hasattr(self, "summary_") else {})

    def _summary_html(self) -> str:
        table = pd.DataFrame(summary_lines(self.summary_)).to_html(header=False, index=False, border=0)
        return f"<b>{type(self).__name__}</b>" + table.replace("<td>", '<td style="text-align: left">')
