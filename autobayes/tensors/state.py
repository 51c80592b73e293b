"""Tensors by name, as they are saved."""

import functools
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

State = dict[str, Tensor]
"""Weights and buffers by name."""


class Saved(BaseModel, frozen=True, arbitrary_types_allowed=True):
    """A typed tree of tensors and floats, which goes into a file as one flat state."""

    def flat(self) -> State:
        def leaves(node: Any, path: tuple[object, ...]) -> Iterator[tuple[str, Tensor]]:
            if isinstance(node, float):
                node = torch.tensor(node, dtype=torch.float64)
            if isinstance(node, Tensor):
                yield "/".join(map(str, path)), node.contiguous()
            for name, child in node.items() if isinstance(node, dict) else ():
                yield from leaves(child, (*path, name))

        return dict(leaves(self.model_dump(), ()))

    @classmethod
    def from_flat(cls, state: State) -> Self:
        tree: dict[str, Any] = {}
        for path, tensor in state.items():
            *branches, leaf = path.split("/")
            functools.reduce(lambda node, name: node.setdefault(name, {}), branches, tree)[leaf] = tensor
        return cls.model_validate(tree)


def select(state: State, members: slice | Tensor) -> State:
    return {name: tensor[members] for name, tensor in state.items()}


def part(state: State, prefix: object) -> State:
    """The tensors whose names start with the prefix and a dot, under the rest of their names."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in state.items() if name.startswith(start)}


def prefixed(prefix: object, state: State) -> State:
    return {f"{prefix}.{name}": tensor.contiguous() for name, tensor in state.items()}


def concatenated(states: Sequence[State]) -> State:
    """States of the same names and shapes, one after another along the first axis."""
    return {name: torch.cat([state[name] for state in states]) for name in states[0]}


def shared_tensor(array: np.ndarray) -> Tensor:
    """A tensor on the array's own memory, which may be read-only: nothing here writes to it."""
    if not array.flags.writeable:  # torch would warn of it, and DLPack takes it only from NumPy 2.1 on.
        interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    return torch.from_numpy(array)
