"""From the stored trials to the ensemble that ships, with its estimate."""

import functools
import time
from collections.abc import Sequence

from autobayes.data.dataset import Dataset
from autobayes.ensemble.crossfit import CrossFit
from autobayes.ensemble.estimate import gain, score
from autobayes.ensemble.predictor import Manifest, Member, Predictor
from autobayes.ensemble.results import MemberSummary, Summary
from autobayes.search.rounds import Run
from autobayes.store.records import Trial, ranked
from autobayes.training.trial import Recipe


def assemble(run: Run, data: Dataset, learners: Sequence[str], seconds: float, dataset: str | None) -> Predictor:
    """Meta-learners after the first compete only if their nested fits take less than `seconds`."""
    ledger, split, metric = run.ledger, run.split, run.ledger.metric
    trials = {trial.id: trial for trial in ledger.finished()}
    predictions = functools.cache(ledger.predictions)

    def cross_fit(pool: Sequence[Trial]) -> CrossFit:
        return CrossFit({trial.id: trial.block_losses for trial in pool}, predictions, ledger.y, split.block, metric)

    everything = cross_fit(list(trials.values()))
    learners = everything.affordable(learners, time.monotonic() + seconds)
    chosen = [everything.choose(learners, frozenset({block})) for block in everything.blocks]
    held_out = everything.held_out(chosen)
    plain = [trial for trial in trials.values() if trial.baseline]
    over_a = gain(metric, ledger.y, held_out, cross_fit(plain).held_out(chosen), split.unit) if plain else None

    ensemble = everything.fit(everything.choose(learners), frozenset())
    importances = ensemble.stack.learner.importances()
    shares = (importances / importances.sum()).tolist()
    slots = {slot: trials[trial] for slot, trial in enumerate(ensemble.trials) if shares[slot]}
    tensors = {f"stack.{name}": tensor.contiguous() for name, tensor in ensemble.stack.state_dict().items()}
    for slot, trial in slots.items():
        tensors |= {f"{slot}.{name}": tensor for name, tensor in ledger.weights(trial.id).items()}

    groups = data.nuisances[0] if data.nuisances else None
    finished = [trial for trial in ledger.trials if trial.status == "finished"]
    summary = Summary(
        estimate=score(metric, ledger.y, held_out, split.unit, groups.levels if groups else ()),
        over_model_a=over_a,
        nuisance=groups.name if groups else None,
        validation=split.description,
        unseen_groups=groups is not None and run.settings.split == "group",
        best_graph=ranked(finished)[0].graph,
        meta_learner=ensemble.learner,
        members=tuple(MemberSummary(trial=t.id, graph=t.graph, weight=shares[slot]) for slot, t in slots.items()),
        trials=len(finished),
        failed=len(ledger.trials) - len(finished),
        graphs=len({trial.graph for trial in finished}),
        seconds=ledger.elapsed,
        notes=data.notes + split.notes,
    )
    manifest = Manifest(
        inputs=data.schema,
        label=data.label,
        classes=data.classes,
        nuisances=tuple(nuisance.name for nuisance in data.nuisances),
        training_groups=groups.levels if groups else (),
        dataset=dataset,
        n_folds=split.n_folds,
        n_slots=len(ensemble.trials),
        members=tuple(Member(slot=slot, network=Recipe.model_validate(t.recipe).network) for slot, t in slots.items()),
        summary=summary,
    )
    return Predictor(manifest, tensors)
