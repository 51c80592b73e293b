"""Name, build and call a plain torch module."""

import functools
import inspect
import itertools
import json
import math
import re
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from autobayes.errors import InputError
from autobayes.learners.own.given import find, path_of
from autobayes.tensors.noise import initialising

_RATE = "sfreq"
_ARGUMENTS = {
    "outputs": "n_outputs n_classes num_classes out_features outputs n_out out_dim output_dim output_size",
    "inputs": "n_inputs n_features in_features inputs n_in in_dim input_dim input_size num_features",
    "channels": "n_chans n_channels in_channels in_chans channels num_channels",
    "times": "n_times n_samples length",
    "shape": "shape input_shape",
}
"""The names by which a constructor may ask for each fact."""
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def key_of(module: Any, rate: float | None) -> str:
    """Of a class, or of a `functools.partial` of one with keyword arguments that JSON can hold."""
    module = functools.partial(module)
    arguments = ({_RATE: rate} if rate and _RATE in inspect.signature(module.func).parameters else {}) | module.keywords
    try:
        if module.args:
            raise TypeError("give them by keyword")
        return path_of(module.func) + f" {json.dumps(arguments, sort_keys=True)}" * bool(arguments)
    except TypeError as error:
        raise InputError(f"The arguments of {module.func.__name__} cannot be saved: {error}.") from None


def title_of(key: str) -> str:
    path, _, given = key.partition(" ")
    arguments = ", ".join(f"{name}={value!r}" for name, value in json.loads(given or "{}").items() if name != _RATE)
    return re.split("[:.]", path)[-1] + f"({arguments})" * bool(arguments)


class PlainModule(nn.Module):
    """The user's module, which may draw from torch's global generator, as `nn.Dropout` does."""

    def __init__(self, key: str, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        path, _, given = key.partition(" ")
        if not (isinstance(kind := find(path), type) and issubclass(kind, nn.Module)):
            raise InputError(f"{path} is not a subclass of torch.nn.Module.")
        facts = {
            "outputs": outputs,
            "inputs": math.prod(shape),
            "channels": shape[0],
            "times": shape[-1],
            "shape": shape,
        }
        self.module = kind(**_arguments(kind, facts, json.loads(given or "{}")))
        for layer in self.module.modules():  # A tensor that is a plain attribute would not be saved.
            for name, value in list(vars(layer).items()):
                if isinstance(value, Tensor) and not value.requires_grad:
                    delattr(layer, name)
                    layer.register_buffer(name, value)
        self.seeds = itertools.count(int(torch.randint(2**31, ())))
        with torch.no_grad():  # This also sizes any lazy layers.
            self.width: int = self.eval()(torch.zeros(2, *shape)).shape[1]
        self.train()

    def forward(self, x: Tensor) -> Tensor:
        with initialising(next(self.seeds)) if self.training else nullcontext():
            output = self.module(x)
        return torch.flatten(output[..., None], 1)


def _arguments(kind: type, facts: Mapping[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A size that has a default is a choice of the module's own, unless its name can only mean the data's."""
    meanings = {name: fact for fact, names in _ARGUMENTS.items() for name in names.split()}
    found = {}
    for name, parameter in inspect.signature(kind).parameters.items():
        is_needed = parameter.default is parameter.empty and parameter.kind in _NAMED
        if name in meanings and (is_needed or name not in ("channels", "length")):
            found[name] = facts[meanings[name]]
        elif is_needed and name not in given:
            raise InputError(
                f"{kind.__name__} needs the argument {name!r}. Give it a default, or a value by functools.partial. "
                "These are filled in: n_outputs, n_inputs, n_chans, n_times, input_shape and, with a rate, sfreq."
            )
    return found | given
