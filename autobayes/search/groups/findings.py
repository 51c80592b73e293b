"""Which links mattered: each is judged by the best graph with it, against the best without."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from autobayes.data.splits import Indices
from autobayes.evaluation.results import Finding
from autobayes.graphs.group_nodes import GROUP_NODES
from autobayes.graphs.plates import GroupBlueprint
from autobayes.groups.episodes import ALL_ROWS
from autobayes.search.groups.comparing import sure_gain
from autobayes.search.groups.weighing import Results

_CONFIDENCE = 0.99
_WORTH_NAMING = 0.05
"""Of the row-wise loss."""


def matters(losses: NDArray[np.floating], unit: Indices, has_link: Sequence[bool], lacks_link: Sequence[bool]) -> bool:
    """From (episodes, graphs) losses, of which the first column is the row-wise one."""
    if not (any(has_link) and any(lacks_link)):
        return False
    best, rival = (own[:, own.mean(0).argmin(), None] for own in (losses[:, has_link], losses[:, lacks_link]))
    is_large = (rival - best).mean() > _WORTH_NAMING * losses[:, 0].mean()
    return bool(is_large and sure_gain(rival - best, unit, _CONFIDENCE)[0] > 0)


def findings(results: Results, blueprints: Sequence[GroupBlueprint]) -> list[Finding]:
    """A node also holds the hypothesis of the one that it extends, which is then not named beside it."""
    nodes = {link: GROUP_NODES.get(link) for blueprint in blueprints for link in blueprint.links}
    held = [
        {nodes[n].finding for link in b.links for n in (link, nodes[link].extends) if n in nodes} for b in blueprints
    ]
    losses = results.halfway.numpy()
    occasions = (
        np.array([e.scenario == ALL_ROWS for e in results.played]),
        np.array([e.scenario.kind == "labelled" for e in results.played]),
    )
    found: dict[str, str] = {}
    for name, node in nodes.items():
        has = [node.finding in own for own in held]
        if any(matters(losses[e], results.unit[e], has, [not h for h in has]) for e in occasions if e.any()):
            found.setdefault(node.finding, name)
    lesser = {nodes[name].extends for name in found.values()}
    return [Finding(link=name, meaning=meaning) for meaning, name in found.items() if name not in lesser]
