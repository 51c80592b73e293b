"""What the estimators of every task share."""

import copy
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d

from autobayes.data.building import Roles, build_dataset
from autobayes.data.files import as_samples
from autobayes.data.measurements import Modality
from autobayes.data.samples import Samples
from autobayes.data.source import Source
from autobayes.ensemble.adapting import adapted_to, require_adaptable
from autobayes.ensemble.applying import per_group, training_samples
from autobayes.ensemble.predictor import Predictor
from autobayes.ensemble.streaming import Stream
from autobayes.errors import InputError
from autobayes.estimators.inputs import name_of_values, nuisance_columns, target_rows, with_columns
from autobayes.evaluation.results import Summary
from autobayes.parsing.cells import find_column
from autobayes.parsing.labels import LabelColumn, as_column
from autobayes.report.text import summary_lines
from autobayes.search.driver import search
from autobayes.search.intake import Intake
from autobayes.search.settings import SearchSettings, count_or_own
from autobayes.settings import validated
from autobayes.store.database import TrialStore
from autobayes.store.folder import RunFolder
from autobayes.store.outputs import Outputs
from autobayes.store.records import ranked
from autobayes.tasks.objective import Objective

if TYPE_CHECKING:
    from autobayes.export.exporting import Export


class AutoBayesEstimator(BaseEstimator):  # type: ignore[misc]
    """Searches Bayesian graphs for a model that works on groups that it was not trained on.

    A subclass names its `task`. Without one, the labels decide, as on the command line.

    Parameters
    ----------
    budget : wall-clock time for `fit`, in seconds or as "90s", "10m" or "2h".
    trials : stop after this many. With the same `random_state`, the result is then repeatable.
    space : a preset's name, or the path of a YAML file.
    latents : how many latent nodes the graphs may have, in place of the space's number.
    measurements : named groups of columns or channels, each to be its own node.
    keep : what the audit must leave as it is: clock columns, a nuisance whose ids stand as written, or "copies".
    adapt : also search graphs over a group's rows, for the method `adapt`.
    rate : a signal's sampling rate in hertz, if it is known.
    epoch, events, window, stride, band : how continuous recordings are cut and filtered, as on the command line.
    backbone : a pretrained model for images, by its name on the hub or its folder, or "none".
    modality : "signal" or "image", where the shape of X leaves doubt.
    metric : what the search aims at. By default it is the task's first: "accuracy", or "rmse".
    members : your own scikit-learn estimators and torch module classes, to run on the same folds and join the stack.
    split : "group" holds out whole groups of the first nuisance; "random" holds out rows.
    folds : a number, "all" to leave out one group at a time, the name of a column, or a scikit-learn splitter.
    repeats : make the estimate from so many different deals of the folds.
    positive : of two classes, the one that sensitivity, precision and thresholds are for.
    device : "auto", "cpu", "cuda", "cuda:N" or "mps".
    gpus_per_trial : 1, or a fraction to share each GPU among trials.
    ray : "local" or a cluster's address, to run the trials on Ray Tune.
    out : a run folder to work in, so that an interrupted `fit` resumes. By default it is temporary.
    random_state : the seed. None means 0.

    Attributes
    ----------
    estimate_ : the cross-fitted scores on held-out groups, such as `estimate_.accuracy` or `estimate_.rmse`.
    summary_ : the estimate, with the gain over model A, the members and notes on the data.
    """

    task: ClassVar[str | None] = None
    predictor_: Predictor
    summary_: Summary
    __metadata_request__fit = dict.fromkeys(
        ("nuisance", "time", "subjects", "X_target_unlabeled", "X_target_labeled", "y_target_labeled"), True
    )

    def __init__(
        self,
        *,
        budget: float | str = 600,
        trials: int | None = None,
        space: str | os.PathLike[str] = "default",
        latents: int | None = None,
        measurements: Mapping[str, Sequence[str | int]] | None = None,
        keep: Sequence[str | int] | None = None,
        adapt: bool = False,
        rate: float | None = None,
        epoch: tuple[float, float] | None = None,
        events: Sequence[str] | None = None,
        window: int | None = None,
        stride: int | None = None,
        band: tuple[float, float] | None = None,
        backbone: str | os.PathLike[str] | None = None,
        modality: Modality | None = None,
        metric: str | None = None,
        members: Sequence[Any] | None = None,
        split: str = "group",
        folds: Any = None,
        repeats: int = 1,
        positive: Any = None,
        device: str = "auto",
        gpus_per_trial: float = 1.0,
        ray: str | None = None,
        out: str | os.PathLike[str] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.budget = budget
        self.trials = trials
        self.space = space
        self.latents = latents
        self.measurements = measurements
        self.keep = keep
        self.adapt = adapt
        self.rate = rate
        self.epoch = epoch
        self.events = events
        self.window = window
        self.stride = stride
        self.band = band
        self.backbone = backbone
        self.modality = modality
        self.metric = metric
        self.members = members
        self.split = split
        self.folds = folds
        self.repeats = repeats
        self.positive = positive
        self.device = device
        self.gpus_per_trial = gpus_per_trial
        self.ray = ray
        self.out = out
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        nuisance: Any = None,
        time: Any = None,
        *,
        subjects: Any = None,
        X_target_unlabeled: Any = None,
        X_target_labeled: Any = None,
        y_target_labeled: Any = None,
    ) -> Self:
        """Search on rows X, of shape (n, features), (n, channels, time) or images, with labels y.

        X may also be MNE Epochs, Raw objects, or a path that the command line could read. y then names a column.

        `nuisance` is one value a row; a data frame or dict of several, of which the first is held out; or
        the names of columns of X. A name may end in ":NODE_TYPE". None or NaN marks an unknown value.
        `time` is one value a row, or the name of a column. It lets the order of a group's rows count as evidence.

        The other arguments are those that MOABB passes. `subjects` stands for `nuisance`. Given the rows of a target
        group, with labels or without, the model is searched with `adapt=True` and then adapted to that group.
        """
        started = monotonic()
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        target = target_rows(X_target_unlabeled, X_target_labeled, y_target_labeled)
        nuisance, (count, own_folds) = subjects if nuisance is None else nuisance, count_or_own(self.folds)
        options = {name: value for name, value in self.get_params().items() if name in SearchSettings.model_fields}
        options |= {"space": str(self.space), "seed": self.random_state or 0, "folds": count}
        options["backbone"] = self.backbone and str(self.backbone)
        settings = validated(SearchSettings, options | ({"adapt": True} if target else {}))
        samples = as_samples(X, [name for name in (y, nuisance) if isinstance(name, str)])
        label = y if isinstance(y, str) else name_of_values(y, "y", samples)
        nuisances, columns = nuisance_columns(nuisance, samples)
        clock = time if time is None or isinstance(time, str) else name_of_values(time, "time", samples)
        columns |= {label: y} | ({} if clock is None else {clock: time})
        keep = [self.keep] if isinstance(self.keep, str | int) else list(self.keep or ())
        roles = Roles(
            label,
            nuisances,
            (),
            self.measurements or {},
            self.modality,
            self.rate,
            self.window,
            self.stride,
            epoch=self.epoch,
            band=self.band,
            events=[self.events] if isinstance(self.events, str) else self.events or (),
            keep=keep,
            task=self.task,
            metric=settings.metric,
            time=clock,
            folds=own_folds,
            positive=self.positive,
        )
        members = () if self.members is None else self.members
        scratch = None if self.out else tempfile.TemporaryDirectory(prefix="autobayes-")
        folder = RunFolder(scratch.name if scratch else str(self.out))
        data = build_dataset(with_columns(samples, columns), roles, Intake.of(settings, folder, started))
        source = Source.of(Path(X), folder.path, samples.files) if isinstance(X, str | os.PathLike) else None
        self._adopt(
            folder, search(data, settings, folder, members=members, started=started, source=source, on_note=_warn)
        )
        for own in (own for own in self.summary_.own_models if own.error):
            warnings.warn(f"The member {own.title} did not finish: {own.error}", stacklevel=2)
        if scratch:
            scratch.cleanup()
        if target:
            self.predictor_ = self._adapted(*target).predictor_
        return self

    def _adopt(self, folder: RunFolder, predictor: Predictor) -> None:
        """Take the whole run into memory, so that the model outlives its folder and can be pickled."""
        self.predictor_ = predictor
        self.summary_ = predictor.manifest.summary
        self.estimate_ = self.summary_.estimate
        schema = predictor.manifest.inputs
        self.n_features_in_ = schema.given_shape[0]
        if hasattr(self, "feature_names_in_"):
            delattr(self, "feature_names_in_")
        if schema.named and len(schema.columns) == self.n_features_in_:
            self.feature_names_in_ = np.array([column.name for column in schema.columns], object)
        self.trials_ = ranked(TrialStore(folder.database).trials())
        self._identity, self._outputs = folder.identity(), Outputs(predictor.manifest.source, folder.path.resolve())
        self._files = folder.history()

    def _samples(self, X: Any) -> Samples:
        manifest = self.predictor_.manifest
        return as_samples(X, [*manifest.targets(), *manifest.inputs.text_columns], manifest.inputs)

    def predict_frame(self, X: Any) -> pd.DataFrame:
        """What `autobayes predict` writes, which says where each row came from, such as its file and its onset."""
        check_is_fitted(self)
        predictor, samples = self.predictor_, self.predictor_.manifest.conformed(self._samples(X))
        answers, scores = predictor.manifest.task.answers(predictor.predict(samples.x)), predictor.ood_scores(samples.x)
        return pd.DataFrame(
            answers | samples.index | {"ood_score": scores, "is_ood": scores > predictor.ood.own.threshold}
        )

    def predict(self, X: Any) -> NDArray[Any]:
        p, task = self._predictions(X), self.predictor_.manifest.task
        return task.values(task.point(p))

    def score(self, X: Any, y: Any) -> float:
        """By the task's headline metric, with its sign turned if less is better."""
        p, task = self._predictions(X), self.predictor_.manifest.task
        labels, headline = task.encode(LabelColumn("y", as_column(self._labels(X, y), "y", len(p)))), Objective.of(task)
        return headline.metric.sign * headline.score(labels, p)

    def _predictions(self, X: Any) -> NDArray[np.float32]:
        check_is_fitted(self)
        return self.predictor_.predict(self._measurements(X))

    def _labels(self, X: Any, y: Any) -> Any:
        """As in `fit`, y may name a column of X."""
        if not isinstance(y, str):
            return y
        return self.predictor_.manifest.conformed(self._samples(X), y).column(y)[1]

    def ood_score(self, X: Any, detector: str | None = None) -> NDArray[np.float64]:
        """Higher for a more unusual row. `detector` names another than the run's own, such as "react+knn"."""
        check_is_fitted(self)
        return self.predictor_.ood_scores(self._measurements(X), self.predictor_.ood.fitted(detector)).astype(
            np.float64
        )

    def is_ood(self, X: Any, detector: str | None = None) -> NDArray[np.bool_]:
        """Whether each row scores above the threshold that accepts 95% of the rows of held-out groups."""
        return self.ood_score(X, detector) > self.predictor_.ood.fitted(detector).threshold

    def _measurements(self, X: Any) -> Any:
        manifest = self.predictor_.manifest
        x, wanted = manifest.conformed(self._samples(X)).x, self.n_features_in_
        if manifest.inputs.modality == "table" and isinstance(x, np.ndarray) and x.ndim == 2 and x.shape[1] != wanted:
            raise InputError(
                f"X has {x.shape[1]} features, but {type(self).__name__} is expecting {wanted} features as input."
            )
        return x

    def predict_groups(self, X: Any, groups: Any) -> pd.DataFrame:
        """One decision for each group, from all of its rows. `groups` is one value a row, or the name of a column."""
        check_is_fitted(self)
        samples, manifest = self._samples(X), self.predictor_.manifest
        name = groups if isinstance(groups, str) else name_of_values(groups, "group", samples)
        samples = manifest.conformed(with_columns(samples, {name: groups}), name)
        pooled = per_group(self.predictor_, samples, self.predictor_.predict(samples.x), name)
        own = np.asarray(samples.column(name)[1])[[rows[0] for rows in pooled.places]]
        decisions = manifest.task.answers(pooled.p) | {"rows": list(map(len, pooled.places))}
        return pd.DataFrame({pooled.column: own} | decisions)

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

    def stream(self) -> Stream:
        """For one group's rows as they arrive: `stream.update(row)` answers each from it and the earlier ones."""
        check_is_fitted(self)
        return Stream(self.predictor_)

    def _adapted(self, X: Any, y: Any = None, time: Any = None) -> Self:
        check_is_fitted(self)
        manifest, samples = self.predictor_.manifest, self._samples(X)
        require_adaptable(manifest)
        if time is not None and manifest.inputs.time is None:
            raise InputError("This model was searched without a time, so it cannot use one. Give `time` to `fit`.")
        roles = {manifest.label: y} | ({manifest.inputs.time.name: time} if manifest.inputs.time else {})
        samples = manifest.conformed(samples) if samples.recordings else samples
        columns = {
            name: samples.column(v)[1] if isinstance(v, str) else v for name, v in roles.items() if v is not None
        }
        adapted = copy.copy(self)
        adapted.predictor_ = adapted_to(
            self.predictor_, manifest.conformed(with_columns(samples, columns)), labelled=y is not None
        )
        return adapted

    # `adapt` names both an option and a method. Reading the attribute gives the method; `get_params`, the option.
    @property
    def adapt(self) -> Callable[..., Self]:
        """`model.adapt(X, y=None, time=None)` gives a new model for the one group that the rows come from.

        `y` may label all of them or some, with None or NaN for the rest. With their `time`, the new model's answers
        for these very rows also draw on their neighbours.
        """
        return self._adapted

    @adapt.setter
    def adapt(self, enabled: bool) -> None:
        self.__dict__["adapt"] = enabled

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), "adapt": self.__dict__["adapt"]}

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.three_d_array = True
        tags.non_deterministic = True  # The clock can end a search, and sums in float32 vary with the batch.
        return tags

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run folder, which `load` and the command line read. Another run is never overwritten."""
        check_is_fitted(self)
        folder = RunFolder(path)
        with folder.claim(self._identity):
            if folder.database.exists() and ranked(TrialStore(folder.database).trials()) != self.trials_:
                raise InputError(f"{folder.path} holds another search's trials. Choose another place.")
        folder.save_copy(self._identity, self._files, self.predictor_)


def _warn(note: str) -> None:
    if note.startswith("Warning: "):
        warnings.warn(note.removeprefix("Warning: "), stacklevel=5)
