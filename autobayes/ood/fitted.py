"""A detector that is fitted to each fold's activations, without the groups that set its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from autobayes.ood.activations import Activations
from autobayes.ood.detectors import Chain
from autobayes.ood.metrics import OODScores, threshold_of
from autobayes.tensors.state import Saved, State

_LEAST_SHARE = 0.05


class FoldSample(Saved, frozen=True):
    """What is kept of a fold's activations."""

    training: Tensor
    labels: Tensor
    held_out: Tensor
    others: Tensor


@dataclass(frozen=True)
class FoldActivations:
    """What a fold's detector is fitted to, and judged by."""

    training: Activations
    strata: Tensor
    held_out: Activations

    def sample(self) -> FoldSample:
        assert self.held_out.others
        kept = (self.training.features, self.held_out.features, self.held_out.others())
        training, held_out, others = (values.clamp(-6e4, 6e4).half() for values in kept)
        return FoldSample(training=training, labels=self.strata.short(), held_out=held_out, others=others)

    @classmethod
    def of(cls, sample: FoldSample, last_layer: Activations) -> "FoldActivations":
        training = replace(last_layer, features=sample.training.float())
        return cls(
            training,
            sample.labels.long(),
            replace(training, features=sample.held_out.float(), others=sample.others.float),
        )


@dataclass(frozen=True)
class FittedDetector:
    chain: Chain
    states: list[State]
    threshold: float
    held_out: OODScores
    """The scores of held-out rows, fold after fold."""
    folds: Sequence[int]
    """Those that score rows and set the threshold."""

    @classmethod
    def on(cls, folds: Sequence[FoldActivations], chain: Chain) -> "FittedDetector":
        """A fold that holds out nearly all the rows has seen too few to know what is usual, and has no say."""
        states = [chain.fit(fold.training, fold.strata) for fold in folds]
        scores = {i: chain.score(f.held_out, states[i]) for i, f in enumerate(folds) if len(f.held_out.features)}
        enough = _LEAST_SHARE * max(len(folds[i].strata) for i in scores)
        informed = [i for i, fold in enumerate(folds) if len(fold.strata) >= enough]
        threshold = threshold_of(torch.cat([scores[i] for i in informed if i in scores]).numpy())
        return cls(chain, states, threshold, torch.cat(list(scores.values())).numpy(), informed)

    def score(self, by_fold: Sequence[Activations]) -> Tensor:
        return torch.stack([self.chain.score(by_fold[i], self.states[i]) for i in self.folds]).mean(0)


def other_opinions(own: Tensor, members: Sequence[Tensor]) -> Tensor:
    """(rows, models, columns) from the tapped trial's further models in a fold, and the other trials' means."""
    return torch.stack([*own, *members], 1)[:, 1:]
