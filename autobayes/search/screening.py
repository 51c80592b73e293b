"""For large image sets: screen graphs as heads on one trunk, then train the best of them end to end."""

from dataclasses import replace

from autobayes.search.candidates import Candidate, draw
from autobayes.search.domain import Domain
from autobayes.search.rounds import Round, Run
from autobayes.search.sampler import Sampler
from autobayes.store.records import Trial, ranked
from autobayes.training.population import Committee, select
from autobayes.training.trial import Recipe

_TRUNK_SHARE = 0.2
_SCREENING_SHARE = 0.12
_SCREENED_GRAPHS = 16
_FINALISTS = 2


def screen_then_train(run: Run, domain: Domain, sampler: Sampler) -> None:
    """Each of the three rounds is skipped, or shortened, where an interrupted search has done its work."""
    ledger = run.ledger
    if not ledger.at("full"):
        first = iter([sampler.propose()])
        until = ledger.elapsed + _TRUNK_SHARE * (run.end - ledger.elapsed)
        Round(run, lambda: next(first, None), until, lambda _: until, observe=sampler.observe).play(most=1)
    if not ledger.finished() or len(ledger.at("full")) > _FINALISTS:
        return
    trunk = ledger.finished()[0]
    if len(ledger.at("full")) == 1:
        _screen(run, domain, trunk)

    done = {trial.graph for trial in ledger.at("full")[1:]}
    best = [trial for trial in ranked(ledger.finished("screen"))[:_FINALISTS] if trial.graph not in done]
    # A finalist is its head's graph and loss weights, on the trunk's encoder and training settings.
    finalists = iter([replace(draw(domain, head.settings | _own(trunk)), graph=head.graph) for head in best])
    turns = -(-len(best) // run.executor.workers) or 1
    longest = (run.end - ledger.elapsed) / turns
    Round(run, lambda: next(finalists, None), run.end, lambda _: longest, observe=sampler.observe).play(
        most=len(best) or 1
    )


def _own(trunk: Trial) -> dict[str, bool | int | float | str]:
    """The trunk's settings, without its graph."""
    of_graph = ("graph", "link.", "rank.", "stage.")
    return {name: value for name, value in trunk.settings.items() if not name.startswith(of_graph)}


def _screen(run: Run, domain: Domain, trunk: Trial) -> None:
    """The trunk never saw the held-out groups, so heads on its features are scored honestly."""
    ledger, network = run.ledger, Recipe.model_validate(trunk.recipe).network
    until = ledger.elapsed + _SCREENING_SHARE * run.end
    if run.stop.is_set() or len(ledger.trials) >= (run.settings.trials or float("inf")):
        return
    measurements = network.blueprint.variables.measurements
    features = Committee(network)(select(ledger.weights(trunk.id), slice(1)), run.rows.x, measurements)[0]
    width = features.shape[1] // len(measurements)
    parts = tuple(tuple(range(i * width, (i + 1) * width)) for i in range(len(network.shapes.parts)))
    shapes = network.shapes.model_copy(update={"row": (features.shape[1],), "parts": parts})

    settings = domain.space.settings | {"encoder": "dense", "depth": trunk.settings["depth"], "replicas": 1}
    space = domain.space.model_copy(update={"settings": settings, "explore": 1.0})
    heads = Sampler(Domain(space, replace(domain.traits, modality="table", shapes=shapes)), run.settings.seed)
    seen = {trial.graph for trial in ledger.at("screen")}
    room = (run.settings.trials or 10**9) - 1 - _FINALISTS

    def untried() -> Candidate | None:
        for _ in range(4 * _SCREENED_GRAPHS if len(seen) < min(_SCREENED_GRAPHS, max(room, 1)) else 0):
            if (candidate := heads.propose()) and candidate.graph not in seen:
                seen.add(candidate.graph)
                return candidate
        return None

    longest = _SCREENING_SHARE * run.end * run.executor.workers / 8
    Round(run, untried, until, lambda _: longest, "screen", heads.observe).play(run.rows._replace(x=features))
