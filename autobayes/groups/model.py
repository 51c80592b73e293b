"""Condition on some rows of a group, then predict any of its rows. Validation and serving both come this way."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from autobayes.graphs.group_nodes import GROUP_NODES, GroupNode, Support
from autobayes.graphs.plates import SHARED_LABEL, Ensemble, GroupBlueprint
from autobayes.groups.gate import SupportFacts
from autobayes.groups.projection import NO_BREADTH
from autobayes.groups.rows import Evidence, GivenLabels, GroupRows, Stacked, Summaries
from autobayes.groups.saved import GroupPrior, GroupState, Posteriors
from autobayes.tasks.task import Task

_ROUNDS = 10
_IMAGINED_ROWS = 2
"""Of each class, so that a lone row, which may be a mistake, does not stand for a whole class."""


@dataclass(frozen=True)
class GroupModel:
    task: Task
    blueprints: tuple[GroupBlueprint, ...]
    """The first has no link across rows."""
    prior: GroupPrior
    moments: Stacked | None = None
    """The ensemble whose members read a group's moments."""

    @cached_property
    def nodes(self) -> dict[str, GroupNode]:
        names = {*self.prior.nodes, *(name for blueprint in self.blueprints for name in blueprint.nodes)}
        return {name: GROUP_NODES.get(name)(self.task) for name in names}

    # One group.

    def condition(self, support: GroupRows, labels: GivenLabels) -> GroupState:
        if not (gate := self.prior.gate):
            return GroupState()
        summaries = self.summaries(support, labels, gate.usual, ["moments"])
        evidence = self.evidence(support, summaries)
        (weights,) = gate.weights(self.facts(support, evidence, labels, gate.usual))
        used = {i: self.blueprints[i] for i in weights.nonzero()[:, 0].tolist()}
        read = {blueprint.ensemble for blueprint in used.values()}
        further = self.summaries(support, labels, gate.usual, read - {"moments"})
        evidence.answers.update(self.evidence(support, further).answers)
        summaries = {name: own for name, own in (summaries | further).items() if name in read}
        posteriors = {i: self.infer(blueprint, evidence, labels) for i, blueprint in used.items()}
        return GroupState(weights={i: float(weights[i]) for i in used}, summaries=summaries, posteriors=posteriors)

    def predict(self, rows: GroupRows, state: GroupState) -> Tensor:
        """(rows, columns). Given the state, each row is predicted on its own."""
        evidence = self.evidence(rows, state.summaries)
        each = (
            w * self.answer(self.blueprints[i], state.posteriors.get(i, {}), evidence)
            for i, w in sorted(state.weights.items())
        )
        return torch.cat(list(each)).sum(0)

    def pooled(self, p: Tensor) -> Tensor:
        """One answer for a whole group, from those for its rows: their mean, unless the label belongs to the group."""
        if SHARED_LABEL not in self.prior.nodes:
            return p.mean(0)
        node, z, logits = self.nodes[SHARED_LABEL], p[None, :, :0], self.task.logits(p[None])
        posterior = node.condition(
            self.prior.nodes[SHARED_LABEL], Support(z, logits, *GivenLabels.none(self.task.head.expected(p)))
        )
        return self.task.calibration_type.unlink(node.update(posterior, z[:, :1], logits[:, :1]))[0, 0]

    def facts(self, support: GroupRows, evidence: Evidence, labels: GivenLabels, usual: Tensor) -> SupportFacts:
        breadth = self.prior.projection.breadth(support.z) if self.prior.projection else NO_BREADTH
        (centred,) = evidence.answers["moments" if self.moments else "rowwise"]
        return SupportFacts.of(self.task, usual, support.rowwise, centred, breadth, labels)

    def summaries(
        self, support: GroupRows, labels: GivenLabels, usual: Tensor, ensembles: Collection[Ensemble]
    ) -> dict[Ensemble, Summaries]:
        """The moments of the support, for those of the ensembles that read them."""
        found: dict[Ensemble, Summaries] = {}
        if self.moments and "moments" in ensembles:
            found["moments"] = self.moments.condition(support.cache)
        if self.moments and "resampled" in ensembles:
            classes = labels.over(support.rowwise.mean(0, keepdim=True))[0].argmax(1)
            found["resampled"] = self.moments.condition(support.cache.part(_at_mix(classes, usual)))
        return found

    def evidence(self, rows: GroupRows, summaries: dict[Ensemble, Summaries]) -> Evidence:
        answers: dict[Ensemble, Tensor] = {"rowwise": rows.rowwise}
        if self.moments:
            answers |= {name: self.moments.predict(rows.cache.afresh(), own) for name, own in summaries.items()}
        return Evidence(rows.z[None], {name: p.mean(0, keepdim=True) for name, p in answers.items()})

    # Any number of groups at once.

    def infer(self, blueprint: GroupBlueprint, support: Evidence, labels: GivenLabels) -> Posteriors:
        """Variational EM: the nodes given the beliefs about the labels, and those beliefs given the nodes."""
        start, posteriors = self.task.logits(support.answers[blueprint.ensemble]), Posteriors()
        logits, nothing_to_infer = start, torch.equal(labels.given, labels.weight)
        for _ in range(1 if nothing_to_infer or not blueprint.nodes else _ROUNDS):
            beliefs, logits = labels.over(self.task.head.expected(self.task.calibration_type.unlink(logits))), start
            for name in blueprint.nodes:
                node, known = self.nodes[name], Support(support.z, logits, beliefs, labels.weight, labels.given)
                posteriors[name] = node.condition(self.prior.nodes.get(name, {}), known)
                logits = node.update(posteriors[name], support.z, logits)
        return posteriors

    def answer(self, blueprint: GroupBlueprint, posteriors: Posteriors, rows: Evidence) -> Tensor:
        """(groups, rows, columns). Where inference has failed, the row-wise answer stands."""
        if not blueprint.nodes:
            return rows.answers[blueprint.ensemble]
        logits = self.task.logits(rows.answers[blueprint.ensemble])
        for name in blueprint.nodes:
            logits = self.nodes[name].update(posteriors[name], rows.z, logits)
        answers = self.task.calibration_type.unlink(logits)
        return answers.where(answers.sum(2, keepdim=True).isfinite(), rows.answers["rowwise"])


def _at_mix(classes: Tensor, usual: Tensor) -> Tensor:
    """As many places as there are rows, drawn systematically so that the classes that occur have their usual shares."""
    ends = (usual / (classes.bincount(minlength=len(usual)) + _IMAGINED_ROWS))[classes].cumsum(0)
    return torch.searchsorted(ends, (torch.arange(len(ends)) + 0.5) * ends[-1] / len(ends))


def needs_labels(links: Iterable[str]) -> bool:
    return any(GROUP_NODES.get(link).needs_labels for link in links)
