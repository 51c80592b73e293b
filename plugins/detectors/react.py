"""Rectified activations (Sun, Guo and Li 2021)."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from autobayes import Activations, ActivationStep, Hyperparameters, Range, State


class ReAct(ActivationStep):
    """Clips the last layer's input at a percentile of its values on the training rows."""

    hyperparameters: ClassVar[Hyperparameters] = {"percentile": Range(1.0, 100.0, 90.0)}

    def fit(self, activations: Activations, labels: Tensor) -> State:
        return {"ceiling": torch.tensor(float(np.percentile(activations.features.numpy(), self.options["percentile"])))}

    def apply(self, activations: Activations, state: State) -> Activations:
        return replace(activations, features=activations.features.minimum(state["ceiling"]))
