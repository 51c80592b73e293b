"""The conformance suite for plugin authors: `check_plugin("node", "ordinal")` raises if a contract is broken."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from autobayes.data.building import Roles, build_dataset
from autobayes.data.dataset import Dataset
from autobayes.data.measurements import Modality
from autobayes.data.named import DATASETS, dataset_folder
from autobayes.data.rows import Rows
from autobayes.data.samples import Samples
from autobayes.data.splits import make_split
from autobayes.ensemble.stack import Stack
from autobayes.features.cache import FeatureCache
from autobayes.graphs.group_nodes import GROUP_NODES, Support, TrainingGroups
from autobayes.graphs.nodes import NODES
from autobayes.learners.choices import DataProfile
from autobayes.learners.trial import run_trial
from autobayes.ood.activations import Activations
from autobayes.ood.detectors import DETECTORS, Chain
from autobayes.ood.metrics import auroc
from autobayes.plugin import Choice, Plugin, Value
from autobayes.search.candidates import draw
from autobayes.search.kinds import REGISTRIES
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.space import Space
from autobayes.tasks.classification.task import Classification
from autobayes.tasks.metric import METRICS
from autobayes.tasks.objective import Objective
from autobayes.tasks.task import TASKS
from autobayes.tensors.noise import initialising

_ROWS = 120
_SHAPES: dict[Modality, tuple[int, ...]] = {"table": (5,), "signal": (3, 64), "image": (3, 12, 10)}


def check_plugin(kind: str, name: str, *, device: str = "cpu", **options: Value) -> None:
    """Check a registered plugin. `kind` is as `autobayes plugins` prints it. `options` can make a costly one cheap.

    One that takes part in trials is trained on `device`.
    """
    plugin = {registry.kind: registry for registry in REGISTRIES}[kind].get(name)
    for option, hyperparameter in plugin.hyperparameters.items():
        _require(hyperparameter.default in hyperparameter, f"the default of {option!r} lies outside its range")
    _CHECKS.get(kind, partial(_check_in_trials, given=options, device=device))(kind, name, plugin)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


def _example(modality: Modality, nuisance: str = "categorical", task: str = "classification") -> Dataset:
    """Two labels that differ in level and in loudness, which almost any model can learn."""
    rng = np.random.default_rng(0)
    y, s = np.arange(_ROWS) % 2, np.arange(_ROWS) // 2 % 2
    per_row = y.reshape(-1, *[1] * len(_SHAPES[modality]))
    x = rng.normal(3 * per_row, 0.5 + per_row, (_ROWS, *_SHAPES[modality]))
    return build_dataset(Samples(x, {"y": y, "s": s}), Roles("y", [f"s:{nuisance}"], task=task))


def _first_task(plugin: type[Plugin]) -> str:
    return next(name for name, task in TASKS.available().items() if plugin.serves(task))


def _extremes(kind: str, name: str, plugin: type[Plugin]) -> Iterator[dict[str, Value]]:
    for option, h in plugin.hyperparameters.items():
        for value in h.values[1:] if isinstance(h, Choice) else (h.low, h.high):
            yield {f"{kind}.{name}.{option}": value}


def _check_in_trials(
    kind: str, name: str, plugin: type[Plugin], given: Mapping[str, Value], device: str = "cpu"
) -> None:
    kind = getattr(plugin, "stage", kind)
    chosen: dict[str, Value] = {f"{kind}.{name}": True} if kind == "augmentation" else {kind: name}
    chosen |= {f"{kind}.{name}.{option}": value for option, value in given.items()}
    modalities: tuple[Modality, ...] = getattr(plugin, "modalities", ("table",))
    for modality in modalities:
        _check_training(_example(modality, task=_first_task(plugin)), chosen, device=device)
    for options in _extremes(kind, name, plugin):
        _check_training(_example(modality, task=_first_task(plugin)), options | chosen, learns=False, device=device)


def _check_training(data: Dataset, point: Mapping[str, Value], *, learns: bool = True, device: str = "cpu") -> None:
    (rows, shapes), split = Rows.of(data), make_split(data, "group", 0)
    space = Space(settings={"length": 0.15 if learns else 0.01, "batch_size": 32, "replicas": 1})
    resolved = ResolvedSpace(space, DataProfile.of(data, shapes), adaptive="adapter" in point or "alignment" in point)
    # A signal reaches an augmentation as it is only through an encoder that takes no front end.
    raw = data.schema.modality == "signal" and any(name.startswith("augmentation") for name in point)
    usual: dict[str, Value] = {"graph": "Es", "prior": "learned", "encoder": "conv1d" if raw else "dense"}
    recipe = draw(resolved, usual | dict(point)).recipe
    _require(recipe.learner == point.get("learner", recipe.learner), "it does not read the data that it says it does")
    before = torch.get_rng_state()
    outcome = run_trial(rows.to(device), split, recipe, seed=0)
    _require(torch.equal(before, torch.get_rng_state()), "it draws from torch's global generator, not the given one")
    if learns:
        task, y = data.task, data.y[split.rows]
        right = np.mean(np.abs(task.values(task.point(outcome.predictions)) - task.values(y)) < 0.5)
        _require(right > 0.75, f"on its defaults, a model scored {right:.0%} on an easy {data.schema.modality}")
    fitted, batch = recipe.load(data.task, outcome.weights.shipped, split.n_folds), rows.take(slice(8)).x
    summary = fitted.condition(FeatureCache(batch))
    together, alone = (fitted.predict(FeatureCache(batch[:n]), summary)[:, :1] for n in (8, 1))
    _require(torch.allclose(together, alone, atol=1e-4), "a prediction depends on the other rows of its batch")


def _check_task(kind: str, name: str, plugin: type[Plugin]) -> None:
    data = _example("table", task=name)
    _check_training(data, {"graph": "B-mix", "length": 1.0})
    for objective in (each for each in Objective.of(data.task).reported if each.metric.is_aim):
        _require(np.isfinite(objective.score(data.y, data.task.guess(data.y))), "its metrics cannot score its `guess`")
    _require(
        type(data.task).model_validate_json(data.task.model_dump_json()) == data.task, "its fields do not survive JSON"
    )


def _check_metric(kind: str, name: str, plugin: type[Plugin]) -> None:
    data, metric = _example("table", task=_first_task(plugin)), METRICS.get(name)()
    head, y = data.task.head, data.y
    truth = head.embed(torch.from_numpy(y)).expand(-1, head.width).numpy()
    objective = Objective(data.task, metric)
    right, wrong = (objective.score(y, p) for p in (truth, np.roll(truth, 1, 0)))
    _require(metric.sign * right > metric.sign * wrong, "`greater_is_better` does not match its scores")
    _require(metric.bounds[0] <= min(right, wrong) <= max(right, wrong) <= metric.bounds[1], "it leaves its `bounds`")
    _require(
        not metric.is_aim or 0 <= objective.error(y, truth) < objective.error(y, np.roll(truth, 1, 0)),
        "`error` must be at least 0, and less for the better",
    )


def _check_node(kind: str, name: str, plugin: type[Plugin]) -> None:
    node = NODES.get(name)(4)
    generator = torch.Generator().manual_seed(0)
    parameters = torch.randn(6, node.n_parameters, generator=generator).requires_grad_()
    value = torch.arange(6) % 4 if node.discrete else torch.rand(6, 4, generator=generator)
    outputs = {
        "embed": node.embed(value),
        "expect": node.expect(parameters),
        "sample": node.sample(parameters, generator),
    }
    for method, output in outputs.items():
        _require(output.shape == (6, node.width), f"`{method}` must give (rows, width); got {tuple(output.shape)}")
    _require(outputs["sample"].requires_grad, "`sample` must be differentiable in the parameters")
    _require(node.score(parameters, value).shape == (6,), "`score` must give one number a row")
    if "latent" in node.roles:
        _require(node.divergence(parameters, parameters).abs().max() < 1e-5, "`divergence` from itself must be 0")
        from_standard = node.divergence(parameters, torch.zeros(node.n_parameters))
        _require(from_standard.shape == (6,) and from_standard.min() >= 0, "`divergence` must be >= 0 for each row")
        _check_in_trials("latent", name, plugin, {})
    if "nuisance" in node.roles:
        data = _example("table", name)
        partly_known = replace(data.nuisances[0], codes=np.where(np.arange(_ROWS) < 9, -1, data.nuisances[0].codes))
        _check_training(replace(data, nuisances=(partly_known,)), {})


def _check_group_node(kind: str, name: str, plugin: type[Plugin]) -> None:
    task = _example("table", task=_first_task(plugin)).task
    with initialising(0):
        y, group = torch.arange(240) % 2, torch.arange(240) // 40
        label = task.head.embed(y if task.head.node.discrete else y.float()).float()
        z = torch.randn(240, 4) + 3 * y[:, None] + torch.randn(6, 4)[group]
        p = task.head.predict(torch.randn(240, task.head.node.n_parameters))
    node = GROUP_NODES.get(name)(task)
    prior = node.fit(TrainingGroups(z, p, label, group))
    z, logits, label = (each.view(6, 40, -1) for each in (z, task.logits(p), label))
    weight, given = ((torch.arange(40) < count).float().expand(6, -1)[..., None] for count in (30, 10))
    support = Support(z, logits, label, weight, given)
    together = node.update(node.condition(prior, support), z, logits)
    _require(together.shape == logits.shape and together.isfinite().all(), "`update` must give finite logits")
    alone = node.condition(prior, Support(*(each[:1, :30].flip(1) for each in support)))
    _require(
        torch.allclose(node.update(alone, z[:1, 35:36], logits[:1, 35:36]), together[:1, 35:36], rtol=1e-3, atol=1e-3),
        "an answer depends on padding, on the order of the support, or on other groups or rows",
    )


def _check_meta_learner(kind: str, name: str, plugin: type[Plugin]) -> None:
    with initialising(0):
        labels = torch.randint(3, (300,))
        skill = torch.linspace(3, 0, 12)[:, None]
        posteriors = (torch.randn(300, 12, 3) + skill * torch.nn.functional.one_hot(labels)[:, None]).softmax(-1)
        stack, loaded = (Stack(Classification(classes=(0, 1, 2)), name, 12) for _ in range(2))
        stack.learner.fit(posteriors, labels)
    p = stack.eval()(posteriors)
    _require((p.argmax(1) == labels).float().mean() > 0.9, "it is worse than its best member")
    loaded.load_state_dict(stack.state_dict())
    _require(torch.allclose(loaded.eval()(posteriors), p), "what `fit` learned is not all in `state_dict`")
    _require(torch.allclose(stack(posteriors[:1]), p[:1], atol=1e-5), "a prediction depends on the other rows")
    posteriors[:, stack.learner.importances() == 0] = 1 / 3
    _require(torch.allclose(stack(posteriors), p, atol=1e-6), "it reads a member whose importance is 0")


def _check_detector(kind: str, name: str, plugin: type[Plugin]) -> None:
    with initialising(0):
        labels, weight = torch.arange(300) % 3, torch.eye(3, 8)
        features = (4 * weight[labels] + 0.3 * torch.randn(300, 8)).relu()
        strange = (torch.randn(50, 8) + 2 * (1 - weight.sum(0))).relu()
        doubt = torch.randn(50, 2, 3).mul(3).softmax(-1)
    training = Activations(features[:200], weight, torch.zeros(3), (features[:200],))
    usual = replace(training, features=features[200:], earlier=(features[200:],))
    usual = replace(usual, others=usual.opinions.clone)
    unusual = replace(training, features=strange, earlier=(strange,), others=doubt.clone)
    chain = Chain.parse(name if kind == "detector" else f"{name}+{next(iter(DETECTORS.available()))}")
    state = chain.fit(training, labels[:200])
    scores = chain.score(unusual, state)
    _require(scores.shape == (50,) and scores.isfinite().all(), "`score` must give one finite number a row")
    _require(auroc(chain.score(usual, state).numpy(), scores.numpy()) > 0.8, "unusual rows must score the higher")
    alone = replace(training, features=strange[:1], earlier=(strange[:1],), others=doubt[:1].clone)
    _require(torch.allclose(chain.score(alone, state), scores[:1], rtol=1e-3), "a score depends on the other rows")


def _check_dataset(kind: str, name: str, plugin: type[Plugin]) -> None:
    source, folder = DATASETS.get(name)(), dataset_folder(name)
    _require(source.is_present(folder), f"put its files in {folder} first: this check downloads nothing")
    roles = Roles(source.label, source.nuisances)
    data = build_dataset(source.load(folder, "train"), roles)
    if source.has_test_part:
        test = build_dataset(source.load(folder, "test"), roles)
        _require(test.x.shape[1:] == data.x.shape[1:], "its parts differ in shape")


_CHECKS: dict[str, Callable[[str, str, type[Plugin]], None]] = {
    "task": _check_task,
    "metric": _check_metric,
    "node": _check_node,
    "group_node": _check_group_node,
    "meta_learner": _check_meta_learner,
    "detector": _check_detector,
    "activation_step": _check_detector,
    "dataset": _check_dataset,
}
