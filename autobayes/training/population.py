"""Many networks of one shape, run as one."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state

from autobayes.nets.encoders import ENCODERS
from autobayes.nets.inference import Inference, initialising
from autobayes.nets.spec import NetworkSpec

State = dict[str, Tensor]
"""Weights and buffers by name, with one member along the first axis of each."""

_CELLS_AT_ONCE = 2**19


def is_convolutional(spec: NetworkSpec) -> bool:
    return ENCODERS.get(spec.architecture.encoder.name).convolutional


class Population:
    """Trainable members. One alone runs without `vmap`, and the others see no difference."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        self.size = len(members)
        self.template = members[0]
        if self.size == 1:
            parameters, buffers = dict(self.template.named_parameters()), dict(self.template.named_buffers())
        else:
            parameters, buffers = stack_module_state(list(members))
        self.parameters: list[Tensor] = list(parameters.values())
        self.tensors: State = parameters | buffers

    def __call__(self, batches: Any, **shared: Any) -> Tensor:
        """Each member's output for its own batch. The fields of `batches` have the members first."""
        if self.size == 1:
            output: Tensor = self.template(type(batches)(*(field[0] for field in batches)), **shared)
            return output[None]

        def member(tensors: State, batch: Any) -> Any:
            return functional_call(self.template, tensors, (batch,), shared, tie_weights=False)

        outputs: Tensor = torch.vmap(member, randomness="same")(self.tensors, batches)
        return outputs

    def state(self, prefix: str) -> State:
        """Live views of the tensors of one submodule."""
        return {
            name.removeprefix(prefix): tensor.detach() if self.size > 1 else tensor.detach()[None]
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }


class Committee:
    """Trained inference networks of one shape. A row's output never depends on the other rows."""

    def __init__(self, spec: NetworkSpec, device: torch.device | str = "cpu") -> None:
        with initialising(0):
            self.template = Inference(spec).to(device).eval()
        self.device = device
        self.one_by_one = is_convolutional(spec)
        self.cells_per_row = max(spec.architecture.width, torch.Size(spec.shapes.row).numel())

    @torch.no_grad()
    def __call__(self, state: State, x: Tensor, nodes: tuple[str, ...] = ()) -> Tensor:
        """(members, rows, classes) probabilities, or the embeddings of `nodes`."""
        size = len(next(iter(state.values())))

        def member(tensors: State, rows: Tensor) -> Any:
            return functional_call(self.template, tensors, (rows.to(self.device), nodes), tie_weights=False)

        if self.one_by_one or size == 1:
            chunks = x.split(max(16, _CELLS_AT_ONCE // (8 * self.cells_per_row)))
            alone = ({name: _channels_last(tensor[i]) for name, tensor in state.items()} for i in range(size))
            return torch.stack([torch.cat([member(one, rows) for rows in chunks]) for one in alone])
        chunks = x.split(max(16, _CELLS_AT_ONCE // (size * self.cells_per_row)))
        return torch.cat([torch.vmap(member, in_dims=(0, None))(state, rows) for rows in chunks], 1)


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def select(state: State, members: slice | Tensor) -> State:
    return {name: tensor[members] for name, tensor in state.items()}
