"""A group's offset from a set encoder, as in adaptive risk minimisation (Zhang et al. 2021)."""

import torch
from torch import Tensor

from autobayes import State, Support, TrainingGroups, effects_of

from .styles import Style, likelihood

_EPISODES, _ROWS, _UNITS = 400, 48, 64
_PENALTY = 0.03
_HALF_TRUSTED = 4.0
"""The rows at which a set's summary counts half."""


class StyleEncoder(Style):
    """Rows pass through a random hidden layer and are averaged. The readout learns from sets of any size and mix."""

    on_request = True
    fewest_groups = 20

    def fit(self, rows: TrainingGroups) -> State:
        generator, (_, classes), width = torch.Generator().manual_seed(0), rows.label.shape, rows.z.shape[1]
        hidden = torch.randn(width, _UNITS, generator=generator) / rows.z.square().sum(1).mean().clamp(min=1e-6).sqrt()
        prior = super().fit(rows) | {"hidden": hidden}
        offsets, sizes = effects_of(rows.z, rows.label.argmax(1), rows.group, classes).offsets, rows.group.bincount()

        groups = torch.randint(len(sizes), (_EPISODES,), generator=generator)
        places = (sizes.cumsum(0) - sizes)[groups, None] + (
            torch.rand(_EPISODES, _ROWS, generator=generator) * sizes[groups, None]
        ).long()
        chances = torch.rand(_EPISODES, classes, 1, generator=generator) ** 2
        weight = (rows.label[places] @ chances).bernoulli(generator=generator)
        summaries = _summary(prior, rows.z[places], rows.prediction[places], weight)
        gram = summaries.T @ summaries
        gram.diagonal().add_(_PENALTY * gram.diagonal().mean() + 1e-6)
        return prior | {"readout": torch.linalg.solve(gram, summaries.T @ offsets[groups])}

    def condition(self, prior: State, support: Support) -> State:
        beliefs = support.logits.softmax(2).lerp(support.label, support.given)
        means = prior["means"] + (_summary(prior, support.z, beliefs, support.weight) @ prior["readout"])[:, None]
        return likelihood(prior, means, (1 + prior["variance"]).expand_as(means))


def _summary(prior: State, z: Tensor, beliefs: Tensor, weight: Tensor) -> Tensor:
    each = torch.cat([z - beliefs @ prior["means"], (z @ prior["hidden"]).tanh(), beliefs - prior["mix"]], 2)
    return (each * weight).sum(1) / (weight.sum(1) + _HALF_TRUSTED)
