"""All that can be settled, or refused, before a search touches its folder."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from autobayes.data.dataset import Dataset
from autobayes.data.rows import Shapes
from autobayes.data.splits import FOLDS, Split
from autobayes.ensemble.stack import META_LEARNERS
from autobayes.errors import InputError, listing
from autobayes.graphs.group_nodes import GROUP_NODES
from autobayes.graphs.nodes import NODES
from autobayes.graphs.plates import GroupDesign, group_designs, parse_group_design, searched_nodes
from autobayes.learners.choices import DataProfile
from autobayes.learners.own.members import OwnModel, own_models
from autobayes.ood.detectors import Chain
from autobayes.search.resolved import ResolvedSpace
from autobayes.search.settings import SearchSettings
from autobayes.search.space import Space, load_space
from autobayes.search.strategies import Strategy, choose_strategy
from autobayes.tasks.objective import Objective
from autobayes.tasks.task import Task


@dataclass(frozen=True)
class SearchPlan:
    space: Space
    strategy: Strategy
    split: Split
    own: list[OwnModel]
    meta_learners: list[str]
    """The default first, and then the simplest."""
    detector: Chain
    group_designs: list[GroupDesign]
    notes: tuple[str, ...]
    identity: dict[str, Any]
    """What a search must find unchanged in order to resume."""


def make_plan(
    data: Dataset, shapes: Shapes, settings: SearchSettings, members: Any = (), earlier: Mapping[str, Any] = {}
) -> SearchPlan:
    """`earlier` is the identity of the search that is resumed."""
    space = load_space(settings.space)
    space = space if settings.latents is None else space.model_copy(update={"latents": settings.latents})
    metric, own = Objective.of(data.task, settings.metric).metric, own_models(members, data.task, data.schema.rate)
    meta_learners, notes = _meta_learners(space, data.task)
    usual_stack = "average" if data.has_shared_label else data.task.meta_learner  # Few labels cannot tune weights.
    meta_learners.sort(key=lambda name: name != usual_stack)
    strategy = choose_strategy(data, settings)
    split = strategy.split(data, settings)
    if earlier and "folds" not in earlier:
        split = _as_always(data, settings, strategy)
    if settings.adapt and not (data.nuisances and NODES.get(data.nuisances[0].node_type).discrete):
        raise InputError("Adapting, and so --time, needs groups to adapt to. Name their column with --nuisance.")
    ResolvedSpace(space, DataProfile.of(data, shapes), own=own)
    identity = data.fingerprint() | settings.model_dump(include={"seed", "split", "adapt"})
    usual = load_space("default").portfolio  # It may change with a release, and a run must still resume.
    described = space.model_copy(update={"portfolio": [e for e in space.portfolio if e not in usual]}).model_dump_json()
    identity |= {
        "metric": metric.name,
        "folds": data.folds.checksum if data.folds else len(split.study) // settings.repeats,
        "positive class": getattr(metric, "positive", None),
        "members": [model.key for model in own],
        "search space": "checksum " + hashlib.sha256(described.encode()).hexdigest()[:16],
    }
    detector = Chain.for_task(space.detector, data.task)
    designs, all_notes = (
        _group_designs(space, data, split) if settings.adapt else [],
        (*data.notes, *split.notes, *notes),
    )
    return SearchPlan(space, strategy, split, own, meta_learners, detector, designs, all_notes, identity)


def _group_designs(space: Space, data: Dataset, split: Split) -> list[GroupDesign]:
    """A plugin that does not serve the task leaves its link to the moments, which need no model of the label."""
    shared = split.draws is not None
    designs = list(group_designs([] if shared else searched_nodes(), shared_label=shared, lags=bool(data.timeline)))
    if space.group_graphs != "all":
        listed = [parse_group_design(text) for text in space.group_graphs]
        if None in listed:
            raise InputError(f"{space.group_graphs[listed.index(None)]!r} in group_graphs has no link across rows.")
        designs = [design for design in designs if design in (designs[0], *listed)]
    return [
        design
        for design in designs
        if all(
            GROUP_NODES.get(node).serves(type(data.task))
            for node in (*design.blueprint().nodes, design.graph.mix)
            if node
        )
    ]


def _meta_learners(space: Space, task: Task) -> tuple[list[str], list[str]]:
    """Those of the space that serve the task, and notes."""
    serving = list(META_LEARNERS.serving(type(task)))
    if space.meta_learners == "all":
        return serving, []
    if listed := [name for name in space.meta_learners if META_LEARNERS.get(name).serves(type(task))]:
        return sorted(listed, key=lambda name: -META_LEARNERS.get(name).priority), []
    return serving, [f"None of the space's meta-learners serves {task.name()}, so these compete: {listing(serving)}."]


def _as_always(data: Dataset, settings: SearchSettings, strategy: Strategy) -> Split:
    """The split of a run that does not record its folds."""
    if data.folds or settings.folds not in (None, FOLDS):
        raise InputError(f"That folder holds a search with {FOLDS} folds. Choose another place (--out).")
    return strategy.split(data, settings.model_copy(update={"folds": FOLDS}))
