"""The last step of a stack, which is fitted to held-out predictions."""

from typing import TYPE_CHECKING

from torch import Tensor, nn

from autobayes.parsing.labels import Codes
from autobayes.tasks.metric import Labels

if TYPE_CHECKING:
    from autobayes.tasks.objective import Objective


class Calibration(nn.Module):
    """Takes a meta-learner's output to a prediction. This one leaves it as it is."""

    def __init__(self, width: int) -> None:
        super().__init__()

    @property
    def method(self) -> str:
        """What it does, to end a sentence of the report's methods."""
        return ""

    @staticmethod
    def admitted(predictions: Tensor) -> Tensor:
        """Members' predictions as a meta-learner gets them."""
        return predictions

    @staticmethod
    def link(predictions: Tensor) -> Tensor:
        """A prediction as a meta-learner gives it, such as logits for probabilities."""
        return predictions

    @staticmethod
    def unlink(outputs: Tensor) -> Tensor:
        """The inverse of `link`, along the last axis."""
        return outputs

    def fit(self, outputs: Tensor, y: Labels, unit: Codes, objective: "Objective") -> None:
        """Fill buffers from a meta-learner's outputs for held-out rows. `unit` is each row's group."""

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs
