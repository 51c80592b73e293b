"""For large image sets: screen graphs as heads on one trunk, then train the best of them end to end."""

from dataclasses import replace

from autobayes.nets.encoders import ENCODERS
from autobayes.search.candidates import Candidate, draw
from autobayes.search.domain import Domain
from autobayes.search.hyperparameters import Point
from autobayes.search.rounds import Round, Run
from autobayes.search.sampler import Sampler
from autobayes.store.records import Trial, ranked
from autobayes.training.committee import Committee, means
from autobayes.training.population import select
from autobayes.training.trial import Recipe

_TRUNK_SHARE = 0.1
_SCREENING_SHARE = 0.08
_SCREENED_GRAPHS = 16
_FINALISTS = 2
_ENOUGH_STEPS = 3500


def screen_then_train(run: Run, domain: Domain, sampler: Sampler) -> None:
    """Each of the three rounds is skipped, or shortened, where an interrupted search has done its work."""
    ledger = run.ledger
    trunks = 1 + ledger.wants_repeat
    at_once = min(trunks, run.executor.workers)
    if not ledger.at("full"):
        first = iter([sampler.propose()])
        seconds = _TRUNK_SHARE * (run.end - ledger.elapsed)
        until, longest = ledger.elapsed + seconds, seconds / -(-trunks // at_once)
        Round(run, lambda: next(first, None), until, lambda _: longest, observe=sampler.observe).play(most=at_once)
    if not ledger.finished() or len(ledger.at("full")) > _FINALISTS:
        return
    trunk = ledger.finished()[0]
    if len(ledger.at("full")) == 1 and domain.variables.nuisances:
        _screen(run, domain, trunk)

    done = [trial.graph for trial in ledger.at("full")[1:]]
    best = ranked(ledger.finished("screen"))[:_FINALISTS] or [trunk] * _FINALISTS
    best = [trial for trial in best if trial is trunk or trial.graph not in done][: _FINALISTS - len(done)]
    side_by_side = min(len(best), run.executor.workers) or 1
    longest = (run.end - ledger.elapsed) / (-(-len(best) // side_by_side) or 1)
    # A finalist is its head's graph and loss weights, on the trunk's encoder and training settings.
    own = _own(trunk) | ({} if run.settings.trials else _grown(trunk, longest * at_once / side_by_side))
    finalists = iter([replace(draw(domain, head.settings | own), graph=head.graph) for head in best])
    Round(run, lambda: next(finalists, None), run.end, lambda _: longest, observe=sampler.observe).play(
        most=side_by_side
    )


def _grown(trunk: Trial, seconds: float) -> Point:
    """The options of the largest encoder that could take enough steps in `seconds` at the trunk's speed."""
    recipe = Recipe.model_validate(trunk.recipe)
    encoder = recipe.network.architecture.encoder.name
    affordable = trunk.measurements["steps"] * seconds / trunk.seconds / min(recipe.training.steps, _ENOUGH_STEPS)
    sizes = [options for cost, options in ENCODERS.get(encoder).larger if cost <= affordable]
    return {f"encoder.{encoder}.{name}": value for options in sizes[-1:] for name, value in options.items()}


def _own(trunk: Trial) -> Point:
    """The trunk's settings, without its graph."""
    of_graph = ("graph", "link.", "rank.", "stage.")
    return {name: value for name, value in trunk.settings.items() if not name.startswith(of_graph)}


def _screen(run: Run, domain: Domain, trunk: Trial) -> None:
    """The trunk never saw the held-out groups, so heads on its features are scored honestly."""
    ledger, network = run.ledger, Recipe.model_validate(trunk.recipe).network
    if run.stop.is_set() or ledger.counted >= (run.settings.trials or float("inf")):
        return
    measurements = network.blueprint.variables.measurements
    first = Committee(network, means(select(ledger.scored_weights(trunk.id), slice(1))))
    features = first.predict(run.rows.x, measurements)[0]
    width = features.shape[1] // len(measurements)
    parts = tuple(tuple(range(i * width, (i + 1) * width)) for i in range(len(network.shapes.parts)))
    shapes = network.shapes.model_copy(update={"row": (features.shape[1],), "parts": parts})

    settings = domain.space.settings | {
        "encoder": "dense",
        "depth": trunk.settings["depth"],
        "replicas": 1,
        "solver": "none",
        "scaling": "standard",
    }
    space = domain.space.model_copy(update={"settings": settings, "explore": 1.0})
    heads = Sampler(Domain(space, replace(domain.traits, modality="table", shapes=shapes)), run.settings.seed)
    seen = {trial.graph for trial in ledger.at("screen")}
    listed = 0 if space.graphs == "all" else len(space.graphs)
    room = (run.settings.trials or 10**9) - 1 - _FINALISTS

    def untried() -> Candidate | None:
        for _ in range(4 * _SCREENED_GRAPHS if len(seen) < min(listed or _SCREENED_GRAPHS, max(room, 1)) else 0):
            if (candidate := heads.propose()) and candidate.graph not in seen:
                seen.add(candidate.graph)
                return candidate
        return None

    until = ledger.elapsed + _SCREENING_SHARE * run.end
    longest = _SCREENING_SHARE * run.end * run.executor.workers / max(8, 1.5 * listed)
    Round(run, untried, until, lambda _: longest, "screen", heads.observe).play(run.rows._replace(x=features))
