"""A methods paragraph, from what the run did, with the works that it cites."""

from collections import Counter
from collections.abc import Iterator, Sequence

from autobayes.data.schema import Schema
from autobayes.ensemble.predictor import Predictor
from autobayes.errors import listing
from autobayes.report.blocks import Block, Paragraph
from autobayes.report.data import data_text
from autobayes.store.records import Trial
from autobayes.tasks.metric import find_metric

_WORKS = {
    "Akiba et al. 2019": (
        "Akiba T, Sano S, Yanase T, Ohta T, Koyama M (2019). Optuna: a next-generation hyperparameter optimization "
        "framework. KDD, 2623-2631."
    ),
    "Breiman 2001": "Breiman L (2001). Random forests. Machine Learning 45, 5-32.",
    "Caruana et al. 2004": (
        "Caruana R, Niculescu-Mizil A, Crew G, Ksikes A (2004). Ensemble selection from libraries of models. ICML."
    ),
    "Demir et al. 2020": (
        "Demir A, Koike-Akino T, Wang Y, Erdogmus D (2020). AutoBayes: automated Bayesian graph exploration for "
        "nuisance-robust inference. arXiv:2007.01255."
    ),
    "Guo et al. 2017": (
        "Guo C, Pleiss G, Sun Y, Weinberger KQ (2017). On calibration of modern neural networks. ICML, 1321-1330."
    ),
    "Lei et al. 2018": (
        "Lei J, G'Sell M, Rinaldo A, Tibshirani RJ, Wasserman L (2018). Distribution-free predictive inference for "
        "regression. JASA 113, 1094-1111."
    ),
    "Miller 1974": "Miller RG (1974). The jackknife: a review. Biometrika 61, 1-15.",
    "Paszke et al. 2019": (
        "Paszke A, Gross S, Massa F, et al. (2019). PyTorch: an imperative style, high-performance deep learning "
        "library. NeurIPS."
    ),
    "Wilson 1927": (
        "Wilson EB (1927). Probable inference, the law of succession, and statistical inference. JASA 22, 209-212."
    ),
}
_STACKS = {
    "shrunk": (
        "a weighted mean, in which each had its own temperature and the weights lay halfway between those of forward "
        "selection (Caruana et al. 2004) and equal ones"
    ),
    "greedy": "a weighted mean, chosen by forward selection (Caruana et al. 2004)",
    "average": "their mean",
}


def methods_section(predictor: Predictor, trials: Sequence[Trial]) -> Iterator[Block]:
    steps = (
        _preparation(predictor.manifest.inputs),
        _search(predictor, trials),
        _validation(predictor),
        _statistics(predictor),
    )
    text = " ".join(
        [data_text(predictor.manifest, predictor.sample), *(sentence for step in steps for sentence in step)]
    )
    yield Paragraph(text)
    yield from (Reference(work) for key, work in _WORKS.items() if key in text)


class Reference(Paragraph):
    kind = "reference"


def _preparation(schema: Schema) -> Iterator[str]:
    if (plan := schema.epoching) and plan.band:
        yield "The recordings were filtered from {:g} to {:g} Hz, with a zero-phase FIR filter.".format(*plan.band)
    if plan and plan.epoch:
        events = f" ({listing(plan.events)})" * bool(plan.events)
        yield (
            f"Each row ran from {plan.epoch[0]:g} to {plan.epoch[1]:g} s after an event{events}, with no baseline "
            "removed."
        )
    if schema.stride:
        yield f"Each row was a window, and windows began {schema.stride} samples apart."
    if plan:
        yield "Rows that overlapped a stretch marked as bad were left out."
    if schema.text_columns:
        yield f"These columns were encoded as categories: {listing(schema.text_columns)}."
    if schema.modality == "table":
        yield "Any missing value was filled with its column's mean in the training rows."
    if schema.time:
        yield f"Rows were ordered by {schema.time.name}, which only the results that are marked as in time make use of."


def _search(predictor: Predictor, trials: Sequence[Trial]) -> Iterator[str]:
    manifest, summary, run = predictor.manifest, predictor.manifest.summary, predictor.manifest.provenance
    how = ""
    if run:
        others = ", ".join(f"{name} {version}" for name, version in run.versions.items() if name != "autobayes")
        how = (
            f" {run.versions['autobayes']} ({others}; seed {run.seed}, search space '{run.space}', budget "
            f"{run.budget:g} s)"
        )
    yield (
        f"Models were searched with autobayes{how}, which implements AutoBayes (Demir et al. 2020) on PyTorch (Paszke "
        "et al. 2019) and Optuna (Akiba et al. 2019)."
    )
    if manifest.nuisances:
        yield (
            f"It treated {listing(manifest.nuisances)} as "
            f"{'a nuisance' if len(manifest.nuisances) == 1 else 'nuisances'}."
        )
    learners = Counter(str(trial.settings.get("learner", "network")) for trial in trials if trial.status == "finished")
    kinds = ", ".join(f"{count} {name}" for name, count in learners.most_common())
    aim = find_metric(summary.estimate.metric).title
    yield (
        f"In {summary.seconds:.0f} s, {summary.trials} models of {summary.graphs} Bayesian "
        f"graph{'s' * (summary.graphs != 1)} were fitted{f' ({kinds})' * bool(kinds)}, aiming at {aim}."
    )
    stack = _STACKS.get(summary.meta_learner, f"a {summary.meta_learner} meta-learner")
    final = f"combined {len(summary.members)} of them by {stack}" if len(summary.members) > 1 else "was one of them"
    views = {
        view
        for recipe in manifest.members.values()
        for step in recipe.preprocessing.front_ends
        for view in [step.name.replace("_", " ")]
    }
    calibration = predictor.stacks["rowwise"].calibration.method
    yield f"The final model {final}{f', and {calibration}' * bool(calibration)}."
    for checkpoint in predictor.weights.backbones.values():
        yield f"The backbone was the pretrained {checkpoint.facts['name']}."
    if views:
        yield f"Its members read these fixed features: {listing(sorted(views))}."


def _validation(predictor: Predictor) -> Iterator[str]:
    manifest, summary, run = predictor.manifest, predictor.manifest.summary, predictor.manifest.provenance
    unseen = f"its {summary.nuisance}" if summary.unseen_groups else "it"
    yield (
        f"Performance was estimated on {summary.validation}. Each row was predicted by models that were fitted without "
        f"{unseen}, as were the choice and weighting of those models."
    )
    if run and run.refitted_folds:
        yield (
            f"The search compared its models on {manifest.n_folds} folds, and the chosen ones were then fitted again "
            f"to {run.refitted_folds} further folds for the estimate."
        )
    if run and run.searched_rows < (summary.of_rows or summary.estimate).rows and not run.refitted_folds:
        yield f"Models were compared on a sample of {run.searched_rows:,} rows."
    yield "The audit of the data and the proposal of hyperparameters saw every fold."
    if summary.of_rows:
        yield (
            f"Each {summary.nuisance} had one label, so its rows' predictions were pooled into one decision, by their "
            "mean or, where that was clearly better on the other folds, by attention."
        )
    if (positive := summary.estimate.positive) is not None:
        threshold = 0.5 if summary.estimate.threshold is None else summary.estimate.threshold
        yield f"The positive class was {positive!r}, predicted from a probability of {threshold} on."
    if summary.adapted and summary.adapted.curve:
        yield (
            "Adaptation to a new group was assessed on the search's folds, by giving the model some of each "
            f"held-out {summary.nuisance}'s own rows, with "
            "or without their labels, and comparing its predictions with the unadapted ones on the same rows."
        )


def _statistics(predictor: Predictor) -> Iterator[str]:
    manifest, summary = predictor.manifest, predictor.manifest.summary
    units = f"{summary.nuisance} groups" if summary.nuisance else "rows"
    shares = ", with Wilson's form for any proportion (Wilson 1927)"
    has_shares = any(find_metric(name).is_fraction for name in summary.estimate.scores)
    yield (
        "Scores were computed over all held-out predictions together. Their 95% intervals came from a jackknife over "
        f"{units} (Miller 1974){shares * has_shares}."
    )
    if found := manifest.importance:
        times = "once" if found.shuffles == 1 else f"{found.shuffles} times"
        yield (
            f"Importance was measured by permuting each input {times} among {found.rows:,} held-out rows "
            "(Breiman 2001)."
        )
