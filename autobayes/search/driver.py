"""A whole search: from data and settings to a run folder with an ensemble in it."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from autobayes.data.dataset import Dataset
from autobayes.data.rows import Rows
from autobayes.data.source import Source
from autobayes.data.splits import FOLDS, owners
from autobayes.ensemble.predictor import Predictor
from autobayes.ensemble.probe import ChangedCode
from autobayes.errors import InputError, printable
from autobayes.features.cache import FeatureCache
from autobayes.learners.choices import DataProfile
from autobayes.learners.trial import cache_of
from autobayes.progress import logger
from autobayes.search.assemble import Seconds, assemble
from autobayes.search.embedding import embed
from autobayes.search.executor import InProcess
from autobayes.search.ledger import Ledger
from autobayes.search.plan import SearchPlan, make_plan
from autobayes.search.ray_session import ray_session
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.rounds import Executor, SearchContext
from autobayes.search.sampler import Alternating
from autobayes.search.settings import SearchSettings
from autobayes.search.study import Study
from autobayes.store.database import TrialStore
from autobayes.store.folder import RunFolder
from autobayes.store.migrations.tensors import is_same_data
from autobayes.store.records import Trial

_CLOSING_SECONDS, _LEAST_CLOSING_SECONDS, _CLOSING_SHARE = 2.0, 0.8, 0.04
"""For the estimate, saving, and the interpreter's exit. A short search has less to save."""
_LARGE_CELLS, _LARGE_CLOSING_SECONDS, _LARGE_CLOSING_SHARE = 2**27, 10.0, 0.06
"""The detector and the record of held-out rows read the data again."""
_LEAST_TRAINING_SECONDS = 1.2
"""Where starting has used up a short budget, the first linear models are worth more than the margin at its end."""
_SECONDS_FOR_GRAPHS = 4.0
"""With less time for trials, loading pgmpy would take most of it."""
_RAY_CLOSING_SECONDS = 8.0
"""For Tune to release its workers, and a local Ray's processes to be killed."""


def search(
    data: Dataset,
    settings: SearchSettings,
    folder: RunFolder,
    *,
    members: Any = (),
    started: float | None = None,
    source: Source | None = None,
    on_trial: Callable[[Trial], None] | None = None,
    on_note: Callable[[str], None] | None = None,
) -> Predictor:
    """Search, or resume, in `folder`. The budget counts from `started`, on the clock of `time.monotonic`.

    `members` are the user's own models.
    What the audit and the split have to say is logged, and given to `on_note`, before any training.
    """
    started = time.monotonic() if started is None else started
    settings = settings.model_copy(update={"adapt": True}) if data.timeline else settings
    rows, shapes = Rows.of(data)
    resumed = folder.identity() if folder.manifest.exists() else {}
    plan = make_plan(data, shapes, settings, members, resumed)
    split, identity, earlier_data, cache = plan.split, dict(plan.identity), resumed.get("data"), cache_of(rows)
    if earlier_data and earlier_data != identity["data"] and is_same_data(data, earlier_data):
        identity["data"] = earlier_data

    stop = threading.Event()
    with _executor(settings, stop, cache) as executor, folder.claim(identity), _stop_on_signals(stop):
        log = partial(_log, folder)
        earlier_ensemble = _saved(folder) if folder.ensemble.exists() else None

        def announce(trial: Trial, traceback: str) -> None:
            log(_describe(trial))
            if traceback:
                _append(folder, traceback)
            if on_trial:
                on_trial(trial)

        def tell(note: str) -> None:
            log(note)
            if on_note:
                on_note(note)

        ledger = Ledger(TrialStore(folder.database), data, split, settings, started, announce)
        log(
            f"{len(data.y)} rows of shape {shapes.row}, to predict {data.task.description}; "
            f"{plan.strategy.name} on {split.description}"
        )
        for note in plan.notes:
            tell(note)
        if earlier := len(ledger.trials):
            log(f"Resuming after {earlier} trials")
        stacking, adapting = min(0.03 * settings.budget, 20), min(0.25 * settings.budget, 40) * settings.adapt
        lags = min(0.1 * settings.budget, 5) if data.timeline else 0
        saving = _closing_seconds(data, settings)
        importance = min(0.02 * settings.budget, 2)
        adapting *= 0.5 if data.backbone else 1  # Its features are at hand, and embedding needs the time.
        episodes = adapting * max(1, split.n_blocks / FOLDS)
        end = settings.budget - stacking - episodes - lags - saving - importance * (data.schema.modality == "table")
        if not earlier:
            end = max(end, min(ledger.elapsed + _LEAST_TRAINING_SECONDS, end + _LEAST_CLOSING_SECONDS))
        run = SearchContext(settings, rows, split, ledger, executor, stop, end, cache)
        study = Study.of(ledger, owners(data, settings.split))
        run = replace(run, owed=partial(study.owed, run))
        if data.backbone:
            rows.known.update(embed(rows, data.backbone, settings, stop))
        profile = DataProfile.of(data, shapes, executor.gpu_bytes)
        _train(run, plan, profile)
        if all(trial.adaptive for trial in ledger.finished()):
            if stop.is_set():
                raise KeyboardInterrupt
            raise InputError(f"Every trial failed. The last ended with {ledger.trials[-1].error} (see {folder.log})")
        if len(ledger.trials) == earlier and earlier_ensemble and _is_complete(earlier_ensemble, ledger):
            if earlier_ensemble.manifest.task != data.task:
                folder.save_predictor(earlier_ensemble := earlier_ensemble.rescored(data.task))
            log("Nothing is left to do. A larger --budget extends the search.")
            return earlier_ensemble
        # A repeatable run must not depend on how fast meta-learners happen to be fitted.
        left = run.end + stacking - ledger.elapsed
        for_stacks = left if settings.trials else min(stacking, left) / 2
        seconds = Seconds(for_stacks, run.end + stacking, adapting, importance)
        predictor = assemble(run, data, plan, study, seconds, source or Source())
        for note in predictor.manifest.summary.notes[len(plan.notes) :]:
            tell(note)
        folder.save_predictor(predictor)
        log(f"Saved the ensemble in {folder.path}")
    return predictor


def _closing_seconds(data: Dataset, settings: SearchSettings) -> float:
    seconds = min(_CLOSING_SECONDS, _LEAST_CLOSING_SECONDS + _CLOSING_SHARE * settings.budget)
    seconds += min(_LARGE_CLOSING_SECONDS, _LARGE_CLOSING_SHARE * settings.budget) * (data.x.size > _LARGE_CELLS)
    return seconds + (_RAY_CLOSING_SECONDS if settings.ray else 0)


def _saved(folder: RunFolder) -> Predictor | None:
    """A damaged ensemble is rebuilt, but not from trials that were fitted with other code."""
    try:
        return folder.load_predictor()
    except ChangedCode:
        raise
    except InputError:
        return None


def _is_complete(predictor: Predictor, ledger: Ledger) -> bool:
    finished = sum(trial.status == "finished" for trial in ledger.trials)
    summary = predictor.manifest.summary
    lacks_episodes = summary.adapted is not None and not summary.adapted.curve
    is_recorded = predictor.sample is not None and predictor.sample.record is not None
    is_as_asked = summary.validation == ledger.split.description
    return is_recorded and is_as_asked and summary.trials == finished and not lacks_episodes


@contextmanager
def _executor(settings: SearchSettings, stop: threading.Event, cache: FeatureCache) -> Iterator[Executor]:
    if settings.ray is None:
        in_order = settings.trials is not None
        with closing(
            InProcess(settings.device, settings.gpus_per_trial, stop, in_order=in_order, cache=cache)
        ) as local:
            yield local
        return
    with ray_session(settings.ray):
        from autobayes.search.ray_executor import OnRay

        yield OnRay(settings.device, settings.gpus_per_trial, stop)


def _train(run: SearchContext, plan: SearchPlan, profile: DataProfile) -> None:
    settings, reads_moments = run.settings, any(design.order == "moments" for design in plan.group_designs)
    spaces = [ResolvedSpace(plan.space, profile, adaptive=a, own=plan.own) for a in (False, True)[: 1 + reads_moments]]
    if plan.space.graphs == "all" and not settings.trials and run.end - run.ledger.elapsed < _SECONDS_FOR_GRAPHS:
        for space in spaces:
            space.portfolio.sort(key=lambda point: point["graph"] != "A")
    sampler = Alternating(spaces, settings, run.ledger.at("full"))
    if any(trial.budget < settings.budget for trial in run.ledger.trials[-1:]):
        sampler.renew_patience()
    plan.strategy.train(run, sampler)


def _describe(trial: Trial) -> str:
    kind = "head " if trial.stage == "screen" else "trial"
    return f"[{trial.elapsed:5.0f} s] {kind} {trial.id:>3}  {trial.outcome}  in {trial.seconds:5.1f} s  {trial.title}"


def _log(folder: RunFolder, line: str) -> None:
    logger.info(line := printable(line))  # Notes quote the user's text.
    _append(folder, line)


def _append(folder: RunFolder, text: str) -> None:
    with folder.log.open("a", encoding="utf-8") as file:
        print(text, file=file)


@contextmanager
def _stop_on_signals(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM ends training, and the finished trials are stacked. A second is as usual."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM) if in_main_thread}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def request_stop(*_: object) -> None:
        stop.set()
        restore()

    for number in previous:
        signal.signal(number, request_stop)
    try:
        yield
    finally:
        restore()
