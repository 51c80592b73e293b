"""How a model's last numbers, the parameters of the label's node, are scored and become a prediction."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from autobayes.graphs.nodes import NodeType


class LabelScaler(nn.Module):
    """Puts the labels of one fold on the scale that its network learns. This one leaves them as they are."""

    def fit(self, labels: Tensor) -> None:
        """Fill buffers from a fold's known labels."""

    def forward(self, labels: Tensor) -> Tensor:
        return labels

    def inverse(self, predictions: Tensor) -> Tensor:
        """Buffers and predictions may both have a further first axis, of networks."""
        return predictions


class Head:
    """The defaults follow from the node type alone. Every tensor has the rows first, and methods run under `vmap`."""

    scaler: ClassVar[type[LabelScaler]] = LabelScaler
    smooths: ClassVar[bool] = False
    """Whether `loss` makes use of label smoothing."""

    def __init__(self, node: NodeType) -> None:
        self.node = node

    @property
    def width(self) -> int:
        """The columns of a prediction. The mean of several predictions must be one too."""
        return self.node.width

    def predict(self, parameters: Tensor) -> Tensor:
        return self.node.expect(parameters)

    def observed(self, labels: Tensor) -> Tensor:
        """Labels in the shape that the node type takes."""
        return labels if self.node.discrete else labels[:, None].float()

    def embed(self, labels: Tensor) -> Tensor:
        return self.node.embed(self.observed(labels))

    def expected(self, predictions: Tensor) -> Tensor:
        """The columns that estimate the label's embedding."""
        return predictions[..., : self.node.width]

    def loss(self, parameters: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
        return self.node.score(parameters, self.observed(labels))

    def imitation_loss(self, parameters: Tensor, predictions: Tensor) -> Tensor:
        """For each row, how far the parameters are from giving another model's predictions."""
        return (self.predict(parameters) - predictions).square().mean(-1)

    def label_mix(self, labels: Tensor, groups: Tensor, n_groups: int) -> Tensor:
        """p(y|s) / p(y) for `under_mix`, in a row for each group. A row of zeros must change nothing."""
        return torch.zeros(n_groups, self.node.n_parameters)

    def under_mix(self, parameters: Tensor, mix: Tensor) -> Tensor:
        """The parameters of p(y|x, s), from those of p(y|x) and the label mix of each row's group."""
        return parameters + mix

    def constant(self, labels: Tensor) -> Tensor:
        """The parameters that boosting starts from."""
        return torch.zeros(self.node.n_parameters)

    def newton(self, parameters: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Minus the gradient of each row's loss, and the curvature that boosting divides it by."""
        gradient = torch.func.grad(lambda at: self.loss(at, labels).sum())(parameters)
        return -gradient, torch.ones_like(gradient)

    def parameters_for(self, mean: Tensor, votes: int) -> Tensor:
        """Those whose expected embedding is the mean of so many votes. Forests serve a task that defines this."""
        raise NotImplementedError

    @staticmethod
    def doubt(logits: Tensor) -> Tensor:
        """For each row, a sign that it is unusual, which a model's own answer gives."""
        return torch.zeros_like(logits[:, 0])
