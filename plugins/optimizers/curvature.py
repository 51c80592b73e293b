"""Mean squared per-example gradients, from what each layer read and the gradient of what it wrote."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from autobayes import LayerCall, Population

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
_VALUES_AT_ONCE = 2**21


def squared_gradients(population: Population) -> list[Tensor]:
    """For each parameter, after a recorded backward pass of a loss that is a mean over rows.

    Where a term couples rows, as batch statistics do, a row's gradient is the part that flows back through that row.
    """
    calls = defaultdict(list)
    for call in population.calls:
        if call.probe.grad is not None:
            calls[call.layer].append(call)
    owned: dict[nn.Module, dict[str, Tensor]] = defaultdict(dict)
    for (layer, name), parameter in zip(owners := population.owners(), population.parameters, strict=True):
        owned[layer][name] = population.by_member(parameter.detach())
    found = {layer: _of_layer(layer, owned[layer], uses) for layer, uses in calls.items()}
    rows = population.calls[0].input.shape[1]
    return [
        # A weight that is used outside its own layer's call cannot be traced, and gets the batch's estimate.
        found[layer][name].view_as(p) if layer in found else rows * (p * 0 if p.grad is None else p.grad).square()
        for (layer, name), p in zip(owners, population.parameters, strict=True)
    ]


def _delta(call: LayerCall) -> Tensor:
    assert call.probe.grad is not None
    return call.probe.grad


def _of_layer(layer: nn.Module, weights: dict[str, Tensor], uses: Sequence[LayerCall]) -> dict[str, Tensor]:
    rows = uses[0].input.shape[1]  # Each delta is 1 / rows of the example's own.
    if isinstance(layer, nn.Linear) and len(uses) == 1 and uses[0].input.ndim == 3:
        squares = _delta(uses[0]).float().square()
        return {"weight": (squares.mT @ uses[0].input.float().square()).mul_(rows), "bias": squares.sum(1).mul_(rows)}
    sums = {name: weight.new_zeros(weight.shape) for name, weight in weights.items()}
    for member in range(len(uses[0].input)):
        own = {name: weight[member] for name, weight in weights.items()}
        step = rows if isinstance(layer, BATCH_NORMS) else 1 + _VALUES_AT_ONCE // sum(map(torch.numel, own.values()))
        for some in (slice(start, start + step) for start in range(0, rows, step)):
            parts = [_per_example(layer, own, use.input[member, some], _delta(use)[member, some]) for use in uses]
            for name, total in sums.items():
                gradients = sum((part[name] for part in parts[1:]), parts[0][name]).float()
                total[member].add_(gradients.square().sum(0), alpha=rows)
    return sums


def _per_example(layer: nn.Module, weights: dict[str, Tensor], x: Tensor, delta: Tensor) -> dict[str, Tensor]:
    """Each weight's gradients, with the rows first."""
    x = x.to(delta.dtype)
    if isinstance(layer, BATCH_NORMS):
        scaled = functional.batch_norm(x, None, None, training=True, eps=layer.eps) * delta
        return {name: t[..., None].flatten(2).sum(-1) for name, t in (("weight", scaled), ("bias", delta))}
    is_plain = type(layer) is nn.Conv2d and (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros")
    if is_plain and isinstance(layer, nn.Conv2d) and not isinstance(layer.padding, str):
        return {"weight": _convolution(layer, x, delta), "bias": delta.sum((2, 3))}

    def product(weights: dict[str, Tensor], row: Tensor, row_delta: Tensor) -> Tensor:
        output: Tensor = torch.func.functional_call(_Unhooked(layer), weights, (row[None],), tie_weights=False)
        return (output[0] * row_delta).sum()

    named = {f"layer.{name}": weight for name, weight in weights.items()}
    gradients = torch.vmap(torch.func.grad(product), (None, 0, 0))(named, x.float(), delta.float())
    return {name.removeprefix("layer."): gradient for name, gradient in gradients.items()}


def _convolution(layer: nn.Conv2d, x: Tensor, delta: Tensor) -> Tensor:
    """One product a row, of its deltas with its patches. Channels stay last, so that patches copy in long runs."""
    (height, width), (top, side) = layer.kernel_size, map(int, layer.padding)
    pixels = functional.pad(x.permute(0, 2, 3, 1), (0, 0, side, side, top, top))
    patches = pixels.unfold(1, height, layer.stride[0]).unfold(2, width, layer.stride[1]).movedim(3, 5)
    products = delta.flatten(2) @ patches.reshape(len(x), delta[0, 0].numel(), -1)
    return torch.unflatten(products, 2, (height, width, -1)).movedim(4, 2)


class _Unhooked(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.layer.forward(x)
        return output
