"""What to try next: model A, then the portfolio, then Optuna's proposals mixed with untried graphs."""

import heapq
import random
import warnings
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import cast

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from autobayes.graphs.census import MOST_LISTED_NODES, distinct_designs
from autobayes.learners.learner import LEARNERS, Recipe
from autobayes.nets.augmentations import AUGMENTATIONS
from autobayes.plugin import Choice, Hyperparameter, Value
from autobayes.search.candidates import Candidate, draw
from autobayes.search.hyperparameters import Point
from autobayes.search.portfolio import Portfolio
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.settings import SearchSettings
from autobayes.store.records import Trial

_BASELINE_SHARE = 0.12
"""Model A keeps being tuned too, or beating it would show nothing."""
_NEIGHBOUR_SHARE, _PARENTS, _REDRAWN = 0.7, 5, 0.2
_ATTEMPTS = 200
_WIDEST_INHERITED = 1024
_MOST_REMEMBERED = 200
_PROGRESS = 0.995
"""A loss counts as progress when it is below this share of the best so far."""


class Sampler:
    def __init__(self, resolved: ResolvedSpace, seed: int, earlier: Sequence[Trial] = (), budget: float = 0) -> None:
        """The `earlier` trials that were starved of time are tried again first, if the `budget` has grown."""
        self.resolved = resolved
        self.rng = random.Random(f"{seed} {len(earlier)}")
        self._history: list[Trial] = []
        self._study: optuna.Study | None = None
        self._told = 0
        self.best: Trial | None = None
        """Of the trials that compiled a graph, since only their settings carry over to other graphs."""
        self._recipes: set[Hashable] = set()
        self._blueprints: set[Hashable] = set()
        self._observed = self._last_progress = 0
        self._progress_loss = float("inf")
        tried = [trial for trial in earlier if trial.status != "failed"]  # What failed may work on a second go.
        again = [trial for trial in tried if trial.deserves_retry(budget)]
        self._first = chain(
            [self._plain, *resolved.own],
            (trial.settings | {"graph": trial.settings.get("graph", trial.graph)} for trial in again),
        )
        self._portfolio = Portfolio(resolved.portfolio, tried[1:])
        for trial in tried:
            if not trial.deserves_retry(budget):
                self._is_new(Recipe.model_validate(trial.recipe))
            self.observe(trial)

    def renew_patience(self) -> None:
        self._observed = self._last_progress = 0

    @property
    def stalled(self) -> bool:
        patience = self.resolved.space.patience
        return patience is not None and self._observed - self._last_progress >= max(patience, self._observed / 2)

    def propose(self) -> Candidate | None:
        """A candidate that has not been proposed before, or None when the space seems to have none left."""
        if found := next((candidate for candidate in self._attempts() if self._is_new(candidate.recipe)), None):
            self._portfolio.begun(found)
        return found

    def observe(self, trial: Trial) -> None:
        self._observed += 1
        self._portfolio.observe(trial)
        if trial.status != "finished" or trial.starved:
            return
        if self._is_worth_repeating(trial) and (self.best is None or trial.loss < self.best.loss):
            self.best = trial
        if trial.loss < _PROGRESS * self._progress_loss:
            self._progress_loss, self._last_progress = trial.loss, self._observed
        if self.is_searched(trial):
            self._history.append(trial)

    def is_searched(self, trial: Trial) -> bool:
        """A user's own model runs once, as it is."""
        return not any(point["learner"] == trial.settings["learner"] for point in self.resolved.own)

    def _is_worth_repeating(self, trial: Trial) -> bool:
        """On other graphs. A network that learns from raw rows is slow, so it must also lead the other learners."""
        name = str(trial.settings["learner"])
        if name not in self.resolved.values("learner") or not LEARNERS.get(name).compiles_graphs:
            return False
        is_slow = Recipe.model_validate(trial.recipe).build(self.resolved.profile.task).learns_features
        return not is_slow or all(trial.loss < other.loss for other in self._history)

    def _informed_study(self) -> optuna.Study:
        """TPE slows with every trial that it knows, so a long search keeps only the best and the latest."""
        if self._study is None or len(self._history) > _MOST_REMEMBERED:
            if len(self._history) > _MOST_REMEMBERED:
                older, latest = self._history[: -_MOST_REMEMBERED // 2], self._history[-_MOST_REMEMBERED // 2 :]
                self._history = heapq.nsmallest(_MOST_REMEMBERED // 4, older, key=lambda trial: trial.loss) + latest
            self._study, self._told = _new_study(self.rng.getrandbits(32)), 0
        space = self.resolved.open
        for trial in self._history[self._told :]:
            params = {name: value for name, value in trial.settings.items() if name in space and value in space[name]}
            distributions = {name: _distribution(space[name]) for name in params}
            self._study.add_trial(optuna.create_trial(params=params, distributions=distributions, value=trial.loss))
        self._told = len(self._history)
        return self._study

    def _is_new(self, recipe: Recipe) -> bool:
        identity = (recipe.blueprint.key, recipe.model_dump_json(exclude={"blueprint"}))
        is_new = identity not in self._recipes
        self._recipes.add(identity)
        self._blueprints.add(recipe.blueprint.key)
        return is_new

    def _attempts(self) -> Iterator[Candidate]:
        resolved = self.resolved
        for point in self._first:
            yield draw(resolved, point)
        yield from self._portfolio.candidates(lambda point: draw(resolved, self.inherited(point) | point))
        if resolved.space.graphs == "all" and self.rng.random() < resolved.space.explore:
            yield from self._untried_graphs()
        tunes_baseline = (
            resolved.space.graphs == "all" and not resolved.adaptive and self.rng.random() < _BASELINE_SHARE
        )
        fixed = self._neighbour() if self.rng.random() < _NEIGHBOUR_SHARE else {}
        yield self._suggested(fixed | self._plain if tunes_baseline else fixed)
        for _ in range(_ATTEMPTS):
            yield draw(resolved, {}, self._at_random)

    def _neighbour(self) -> Point:
        """Most of the settings of the best trial of one of the best families. With so many, TPE alone starts blind."""
        leaders = {trial.family: trial for trial in sorted(self._history, key=lambda trial: -trial.loss)}
        parents = heapq.nsmallest(_PARENTS, leaders.values(), key=lambda trial: trial.loss)
        settings = self.rng.choice(parents).settings if parents else {}
        return {name: value for name, value in settings.items() if self.rng.random() > _REDRAWN}

    def inherited(self, point: Point) -> Point:
        """What an opening takes from the best trials so far, unless it names its own."""
        found: Point = {}
        if self.best and point["graph"] != "A":
            found |= {name: value for name, value in self.best.settings.items() if name.startswith("augmentation.")}
        for names in (("front_end", "second_front_end"), ("adapter", "alignment"), ("scaling",), ("missingness",)):
            trials = [trial for trial in self._history if names[0] in trial.settings and _is_narrow(trial)]
            if trials and not set(names) & set(point):
                best = min(trials, key=lambda trial: trial.loss)
                found |= {name: value for name, value in best.settings.items() if name.startswith(names)}
        return found

    @cached_property
    def _plain(self) -> Point:
        with_groups = [name for name, plugin in AUGMENTATIONS.available().items() if plugin.uses_groups()]
        return {"graph": "A"} | {f"augmentation.{name}": False for name in with_groups}

    @cached_property
    def _listed(self) -> list[Point] | None:
        """The genes of every distinct network, if there are few enough to list in a moment."""
        genome = self.resolved.genome
        if len(genome.variables.nodes) + (genome.orders == "all") > MOST_LISTED_NODES:
            return None
        designs = distinct_designs(genome.variables, genome.orders)
        self.rng.shuffle(designs)
        return [genome.encode(design) for design in designs]

    def _untried_graphs(self) -> Iterator[Candidate]:
        """The best settings so far on other graphs: from the list, or else mutations of the best graph."""
        genome = self.resolved.genome
        best = {name: value for name, value in (self.best.settings if self.best else {}).items() if name != "graph"}
        for _ in range(_ATTEMPTS):
            if self._listed == []:
                return
            genes = self._listed.pop() if self._listed else genome.mutate(best, self.rng)
            if genome.express(genes).blueprint.key not in self._blueprints:
                yield draw(self.resolved, best | genes)

    def _suggested(self, fixed: Point) -> Candidate:
        study = self._informed_study()
        asked = study.ask()
        candidate = draw(self.resolved, fixed, partial(_suggest, asked))
        # Results reach the study through `observe` alone, so a resumed search learns just the same.
        study.tell(asked, state=optuna.trial.TrialState.FAIL)
        return candidate

    def _at_random(self, name: str, hyperparameter: Hyperparameter) -> Value:
        h = hyperparameter
        if isinstance(h, Choice):
            return self.rng.choice(h.values)
        share = self.rng.random()
        value: float = h.low * (h.high / h.low) ** share if h.log else h.low + (h.high - h.low) * share
        return round(value) if h.whole else value


def _is_narrow(trial: Trial) -> bool:
    """Thousands of features suit a linear model, and would starve a network that took them over."""
    return not trial.recipe["preprocessing"]["front_ends"] or trial.recipe["shapes"]["row"][0] <= _WIDEST_INHERITED


def _new_study(seed: int) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            return optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True))
    finally:
        optuna.logging.set_verbosity(verbosity)


def _distribution(h: Hyperparameter) -> BaseDistribution:
    if isinstance(h, Choice):
        return CategoricalDistribution(h.values)
    return IntDistribution(int(h.low), int(h.high), h.log) if h.whole else FloatDistribution(h.low, h.high, h.log)


def _suggest(trial: optuna.Trial, name: str, h: Hyperparameter) -> Value:
    if isinstance(h, Choice):
        return cast(Value, trial.suggest_categorical(name, h.values))
    if h.whole:
        return trial.suggest_int(name, int(h.low), int(h.high), log=h.log)
    return trial.suggest_float(name, h.low, h.high, log=h.log)


class Alternating:
    """The row-wise sampler and, when adapting, the adaptive one, in turns. Each learns from its own trials."""

    def __init__(self, spaces: Sequence[ResolvedSpace], settings: SearchSettings, earlier: Sequence[Trial]) -> None:
        self.samplers = {
            d.adaptive: Sampler(d, settings.seed, [t for t in earlier if t.adaptive == d.adaptive], settings.budget)
            for d in spaces
        }
        self.may_stall = settings.trials is None
        self._turns = deque(self.samplers.values())

    def propose(self) -> Candidate | None:
        while self._turns:
            sampler = self._turns.popleft()
            if not (self.may_stall and sampler.stalled) and (candidate := sampler.propose()):
                self._turns.append(sampler)
                return candidate
        return None

    def observe(self, trial: Trial) -> None:
        self.samplers[trial.adaptive].observe(trial)

    def renew_patience(self) -> None:
        for sampler in self.samplers.values():
            sampler.renew_patience()
