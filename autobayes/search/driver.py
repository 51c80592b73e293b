"""A whole search: from data and settings to a run folder with an ensemble in it."""

import hashlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from autobayes.data.dataset import Dataset
from autobayes.data.splits import make_split
from autobayes.ensemble.metrics import find_metric
from autobayes.ensemble.predictor import Predictor
from autobayes.ensemble.stack import META_LEARNERS
from autobayes.errors import InputError
from autobayes.nets.nodes import NODES
from autobayes.search.assemble import assemble
from autobayes.search.candidates import Candidate, draw
from autobayes.search.domain import Domain, Traits
from autobayes.search.executor import InProcess
from autobayes.search.ledger import Ledger
from autobayes.search.rounds import Round, Run
from autobayes.search.sampler import Alternating
from autobayes.search.screening import screen_then_train
from autobayes.search.settings import SearchSettings
from autobayes.search.space import Space, load_space
from autobayes.store.database import TrialStore
from autobayes.store.folder import RunFolder
from autobayes.store.records import Trial
from autobayes.training.batches import as_tensors
from autobayes.training.hardware import find_devices
from autobayes.training.population import is_convolutional

logger = logging.getLogger("autobayes")

_CLOSING_SECONDS = 1.5
"""For the estimate, saving, and the interpreter's exit."""


def search(
    data: Dataset,
    settings: SearchSettings,
    folder: RunFolder,
    *,
    started: float | None = None,
    dataset: str | None = None,
    on_trial: Callable[[Trial], None] | None = None,
) -> Predictor:
    """Search, or resume, in `folder`. The budget counts from `started`, on the clock of `time.monotonic`."""
    started = time.monotonic() if started is None else started
    # Everything that can be refused is checked before the folder is touched.
    space = load_space(settings.space)
    space = space if settings.latents is None else space.model_copy(update={"latents": settings.latents})
    learners = _meta_learners(space)
    devices = find_devices(settings.device)
    split = make_split(data, settings.split, settings.seed)
    rows, shapes = as_tensors(data)
    if settings.adapt and not (data.nuisances and NODES.get(data.nuisances[0].node_type).discrete):
        raise InputError("Adapting needs groups to adapt to. Name their column with --nuisance.")
    domains = [Domain(space, Traits.of(data, shapes), adaptive=a) for a in (False, True)[: 1 + settings.adapt]]
    identity = data.fingerprint() | settings.model_dump(include={"seed", "metric", "split", "adapt"})
    identity["search space"] = "checksum " + hashlib.sha256(space.model_dump_json().encode()).hexdigest()[:16]

    with folder.claim(identity), _stop_on_signals() as stop:
        log = partial(_log, folder)

        def announce(trial: Trial) -> None:
            log(_describe(trial))
            if on_trial:
                on_trial(trial)

        ledger = Ledger(TrialStore(folder.database), data, split, find_metric(settings.metric), started, announce)
        log(f"{len(data.y)} rows of shape {shapes.row}, {shapes.n_classes} classes; {split.description}")
        if ledger.trials:
            log(f"Resuming after {len(ledger.trials)} trials")
        stacking = min(0.03 * settings.budget, 20) * (1 + settings.adapt)
        executor = InProcess(devices, stop, in_order=settings.trials is not None)
        run = Run(settings, rows, split, ledger, executor, stop, settings.budget - stacking - _CLOSING_SECONDS)
        _train(run, domains)
        if all(trial.adaptive for trial in ledger.finished()):
            if stop.is_set():
                raise KeyboardInterrupt
            raise InputError(f"Every trial failed. The first ended with {ledger.trials[0].error}")
        predictor = assemble(run, data, learners, min(stacking, run.end + stacking - ledger.elapsed), dataset)
        folder.save_predictor(predictor)
        log(f"Saved an ensemble of {len(predictor.manifest.members)} trials")
    return predictor


def _train(run: Run, domains: list[Domain]) -> None:
    settings = run.settings
    sampler = Alternating(domains, settings.seed, run.ledger.at("full"), may_stall=settings.trials is None)
    if run.split.n_folds == 1 and is_convolutional(draw(domains[0], {"graph": "A"}).recipe.network):
        screen_then_train(run, domains[0], sampler.samplers[False])

    def longest(candidate: Candidate) -> float:
        return run.settings.budget / (4 if domains[0].traits.modality == "image" else 7)

    Round(run, sampler.propose, run.end, longest, observe=sampler.observe).play()


def _meta_learners(space: Space) -> list[str]:
    """The space's meta-learners, simplest first."""
    if space.meta_learners == "all":
        return list(META_LEARNERS.available())
    return sorted(space.meta_learners, key=lambda name: -META_LEARNERS.get(name).priority)


def _describe(trial: Trial) -> str:
    outcome = f"{trial.status}: {trial.error}" if trial.accuracy is None else f"accuracy {trial.accuracy:.2%}"
    kind = "head " if trial.stage == "screen" else "trial"
    what = f"{trial.graph}  {trial.view}".rstrip()
    return f"[{trial.elapsed:5.0f} s] {kind} {trial.id:>3}  {outcome}  in {trial.seconds:5.1f} s  {what}"


def _log(folder: RunFolder, line: str) -> None:
    logger.info(line)
    with folder.log.open("a", encoding="utf-8") as file:
        print(line, file=file)


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM ends training, and the finished trials are stacked. A second is as usual."""
    stop = threading.Event()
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
        yield stop
    finally:
        restore()
