"""The settings that the estimators of every task share, and their fitting, adapting and saving."""

import copy
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, column_or_1d

from autobayes.data.building import Roles, build_dataset
from autobayes.data.files import as_samples
from autobayes.data.measurements import Modality
from autobayes.data.source import Source
from autobayes.ensemble.adapting import adapted_to, require_adaptable
from autobayes.ensemble.predictor import Predictor
from autobayes.errors import InputError
from autobayes.estimators.inputs import name_of_values, nuisance_columns, target_rows, with_columns
from autobayes.estimators.reporting import Reporting
from autobayes.search.driver import search
from autobayes.search.intake import Intake
from autobayes.search.settings import SearchSettings, count_or_own
from autobayes.settings import validated
from autobayes.store.database import TrialStore
from autobayes.store.folder import RunFolder
from autobayes.store.outputs import Outputs
from autobayes.store.records import ranked


class AutoBayesEstimator(Reporting):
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
