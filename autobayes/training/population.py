"""Many networks of one shape, trained as one. A state has one of them along the first axis of each tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state

from autobayes.tensors.state import State


@dataclass(frozen=True)
class LayerCall:
    """One use of a layer that has weights. Both tensors are (members, rows, ...)."""

    layer: nn.Module
    input: Tensor
    probe: Tensor
    """Zeros that were added to the output, so after the backward pass their `grad` is the output's."""


class Population:
    """Trainable members. One alone runs without `vmap`, and the others see no difference."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        self.size = len(members)
        self.template = members[0]
        if self.size == 1:
            parameters, buffers = dict(self.template.named_parameters()), self.template.state_dict(keep_vars=True)
        else:
            parameters, buffers = stack_module_state(list(members))
        self.names = list(parameters)
        self.parameters: list[Tensor] = list(parameters.values())
        self.tensors: State = parameters | buffers
        self.calls: list[LayerCall] = []
        """The latest forward pass, once `record_calls` has been called."""
        self._recorder: _Recorder | None = None

    def by_member(self, tensor: Tensor) -> Tensor:
        """A view, with the members first, of a parameter or of a tensor of its shape."""
        return tensor if self.size > 1 else tensor[None]

    def owners(self) -> list[tuple[nn.Module, str]]:
        """Each parameter's layer, and its name there."""
        paths = (name.rpartition(".") for name in self.names)
        return [(self.template.get_submodule(path), name) for path, _, name in paths]

    def record_calls(self) -> None:
        self._recorder = _Recorder({layer for layer, _ in self.owners()})

    def __call__(self, batches: Any, **shared: Any) -> Tensor:
        """Each member's output for its own batch. The fields of `batches` have the members first."""
        recorder = self._recorder
        if recorder and not recorder.layout:
            with torch.no_grad():
                self.template(_first(batches), **shared)
        layout = recorder.layout if recorder else []
        probes = [like.new_zeros(()).expand(self.size, *like.shape).requires_grad_() for _, like in layout]

        def member(tensors: State | None, batch: Any, probes: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
            inputs = recorder.begin(probes) if recorder else []
            if tensors is None:
                return self.template(batch, **shared), inputs
            return functional_call(self.template, tensors, (batch,), shared, tie_weights=False), inputs

        if self.size == 1:
            output, inputs = member(None, _first(batches), [probe.squeeze(0) for probe in probes])
            output, inputs = output[None], [x[None] for x in inputs]
        else:
            output, inputs = torch.vmap(member, randomness="same")(self.tensors, batches, probes)
        self.calls = [LayerCall(layer, x, probe) for (layer, _), x, probe in zip(layout, inputs, probes, strict=True)]
        return output

    def state(self, prefix: str, tensors: State | None = None) -> State:
        """Live views of one submodule's tensors, or of other tensors that go by the same names."""
        named = self.tensors if tensors is None else tensors
        return {n.removeprefix(prefix): self.by_member(t.detach()) for n, t in named.items() if n.startswith(prefix)}


class _Recorder:
    """Hooks that learn the order and shapes of the layers' calls in a first pass, and probe them in later ones."""

    def __init__(self, layers: set[nn.Module]) -> None:
        self.layout: list[tuple[nn.Module, Tensor]] = []
        self._probes: list[Tensor] = []
        self._inputs: list[Tensor] = []
        for layer in layers:
            layer.register_forward_hook(self._hook)

    def begin(self, probes: list[Tensor]) -> list[Tensor]:
        self._probes, self._inputs = probes, []
        return self._inputs

    def _hook(self, layer: nn.Module, arguments: tuple[Tensor, ...], output: Any) -> Any:
        if not (isinstance(output, Tensor) and arguments):
            return output
        if not self._probes:
            self.layout.append((layer, output))
            return output
        self._inputs.append(arguments[0].detach())
        return output + self._probes[len(self._inputs) - 1]


def _first(batches: Any) -> Any:
    return type(batches)(*(field[0] for field in batches))
