"""For large image sets: screen graphs as heads on one trunk, then train the best of them end to end."""

from dataclasses import replace

import torch

from autobayes.data.rows import InMemory
from autobayes.features.cache import FeatureCache
from autobayes.learners.networks.settings import NetworkSettings
from autobayes.nets.encoders import ENCODERS
from autobayes.search.candidates import Candidate, draw
from autobayes.search.hyperparameters import Point
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.rounds import Round, SearchContext
from autobayes.search.sampler import Sampler
from autobayes.store.records import Trial, ranked

_TRUNK_SHARE = 0.1
_SCREENING_SHARE = 0.08
_OWN_SHARE = 0.3
_SCREENED_GRAPHS = 16
_FINALISTS = 2
_ROWS_AT_ONCE = 2**14
_ENOUGH_STEPS = 3500


def screen_then_train(run: SearchContext, sampler: Sampler) -> None:
    """Each round is skipped, or shortened, where an interrupted search has done its work."""
    ledger, resolved = run.ledger, sampler.resolved
    trunks = 1 + ledger.wants_repeat
    at_once = min(trunks, run.executor.workers)
    if not ledger.at("full"):
        first = iter([sampler.propose()])
        seconds = _TRUNK_SHARE * (run.end - ledger.elapsed)
        until, longest = ledger.elapsed + seconds, seconds / -(-trunks // at_once)
        Round(run, lambda: next(first, None), until, lambda _: longest, observe=sampler.observe).play(most=at_once)
    _try_own_models(run, sampler)
    trained = [trial for trial in ledger.at("full") if sampler.is_searched(trial)]
    trunk = next((trial for trial in trained if trial.status == "finished"), None)
    if trunk is None or len(trained) > _FINALISTS:
        return
    if len(trained) == 1 and resolved.variables.nuisances:
        _screen(run, resolved, trunk)

    done = [trial.graph for trial in trained[1:]]
    best = ranked(ledger.finished("screen"))[:_FINALISTS] or [trunk] * _FINALISTS
    best = [trial for trial in best if trial is trunk or trial.graph not in done][: _FINALISTS - len(done)]
    side_by_side = min(len(best), run.executor.workers) or 1
    longest = (run.end - ledger.elapsed) / (-(-len(best) // side_by_side) or 1)
    # A finalist is its head's graph and loss weights, on the trunk's encoder and training settings.
    own = _without_graph(trunk) | ({} if run.settings.trials else _grown(run, trunk, longest * at_once / side_by_side))
    finalists = iter([replace(draw(resolved, head.settings | own), graph=head.graph) for head in best])
    Round(run, lambda: next(finalists, None), run.end, lambda _: longest, observe=sampler.observe).play(
        most=side_by_side
    )


def _try_own_models(run: SearchContext, sampler: Sampler) -> None:
    """They are next among the sampler's openings."""
    tried = sum(not sampler.is_searched(trial) and trial.status != "failed" for trial in run.ledger.at("full"))
    if (count := len(sampler.resolved.own) - tried) > 0:
        proposals, seconds = (sampler.propose() for _ in range(count)), _OWN_SHARE * (run.end - run.ledger.elapsed)
        longest = seconds / -(-count // run.executor.workers)
        own = Round(
            run, lambda: next(proposals, None), run.ledger.elapsed + seconds, lambda _: longest, observe=sampler.observe
        )
        own.play(most=count)


def _grown(run: SearchContext, trunk: Trial, seconds: float) -> Point:
    """The options of the largest encoder that could take enough steps in `seconds` at the trunk's speed."""
    settings = NetworkSettings.model_validate(run.ledger.recipe(trunk.id).settings)
    encoder = settings.architecture.encoder.name
    affordable = trunk.measurements["steps"] * seconds / trunk.seconds / min(settings.training.steps, _ENOUGH_STEPS)
    sizes = [options for cost, options in ENCODERS.get(encoder).larger if cost <= affordable]
    return {f"encoder.{encoder}.{name}": value for options in sizes[-1:] for name, value in options.items()}


def _without_graph(trunk: Trial) -> Point:
    of_graph = ("graph", "link.", "rank.", "stage.")
    return {name: value for name, value in trunk.settings.items() if not name.startswith(of_graph)}


def _screen(run: SearchContext, resolved: ResolvedSpace, trunk: Trial) -> None:
    """The trunk never saw the held-out groups, so heads on its features are scored honestly."""
    ledger, raw = run.ledger, resolved.profile.shapes
    if run.stop.is_set() or ledger.counted >= (run.settings.trials or float("inf")):
        return
    scored, count = ledger.scored(trunk.id), len(run.rows.label)
    stretches = (run.rows.take(slice(start, start + _ROWS_AT_ONCE)).x for start in range(0, count, _ROWS_AT_ONCE))
    features = torch.cat([scored.features(FeatureCache(x)) for x in stretches])
    width = features.shape[1] // (len(raw.parts) or 1)
    parts = tuple(tuple(range(i * width, (i + 1) * width)) for i in range(len(raw.parts)))
    shapes = raw.model_copy(update={"row": (features.shape[1],), "parts": parts})
    settings = resolved.space.settings | {
        "encoder": "dense",
        "depth": trunk.settings["depth"],
        "replicas": 1,
        "learner": "network",
        "scaling": "standard",
    }
    space = resolved.space.model_copy(update={"settings": settings, "explore": 1.0})
    heads = Sampler(ResolvedSpace(space, replace(resolved.profile, modality="table", shapes=shapes)), run.settings.seed)
    seen = {trial.graph for trial in ledger.at("screen")}
    listed = 0 if space.graphs == "all" else len(space.graphs)
    room = (run.settings.trials or 10**9) - 1 - _FINALISTS - len(resolved.own)

    def untried() -> Candidate | None:
        for _ in range(4 * _SCREENED_GRAPHS if len(seen) < min(listed or _SCREENED_GRAPHS, max(room, 1)) else 0):
            if (candidate := heads.propose()) and candidate.graph not in seen:
                seen.add(candidate.graph)
                return candidate
        return None

    until = ledger.elapsed + _SCREENING_SHARE * run.end
    longest = _SCREENING_SHARE * run.end * run.executor.workers / max(8, 1.5 * listed)
    Round(run, untried, until, lambda _: longest, "screen", heads.observe).play(run.rows.reading(InMemory(features)))
