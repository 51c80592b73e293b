"""A frozen pretrained model as the front end of images."""

import copy
import functools
import inspect
import threading
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from autobayes.errors import InputError
from autobayes.features.checkpoints import Checkpoint
from autobayes.features.disk import remembered
from autobayes.features.front_ends import FrontEnd
from autobayes.plugin import Component

NAME = "backbone"
CHECKPOINTS: dict[str, Checkpoint] = {}
"""Those that searches and runs in this process have loaded, by their keys."""

_PIXELS_AT_ONCE = 2**19
_GPU_FACTOR = 16
_BUILDING = threading.Lock()


def model_of(key: str, device: str = "cpu") -> Any:
    if key not in CHECKPOINTS:
        raise InputError("This run lacks the weights of its backbone. Repeat the search's command to rebuild it.")
    with _BUILDING:
        return _built(key, device)


@functools.lru_cache(4)
def _built(key: str, device: str) -> Any:
    if (checkpoint := CHECKPOINTS[key]).key != key:  # The cache of features goes by that key.
        raise InputError("This run's backbone is not the one that it names. Repeat the search's command to rebuild it.")
    return checkpoint.build().to(device)


def checkpoints_of(front_ends: Iterable[Component]) -> dict[str, Checkpoint]:
    keys = (str(each.options["model"]) for each in front_ends if each.name == NAME)
    return {key: CHECKPOINTS[key] for key in keys}


def checkpoints_read_by(features: Iterable[str]) -> dict[str, Checkpoint]:
    """`features` are keys in a cache, each of which names its front end's model."""
    return {key: checkpoint for key, checkpoint in CHECKPOINTS.items() if any(key in name for name in features)}


def has_blocks(model: Any) -> bool:
    """Whether it is a plain vision transformer, whose last blocks can be run on their own."""
    return (
        hasattr(model, "layernorm")
        and hasattr(getattr(model, "embeddings", None), "cls_token")
        and hasattr(getattr(model, "encoder", None), "layer")
    )


def last_blocks(key: str, count: int) -> nn.Sequential:
    """A copy, from tokens to tokens."""
    model = model_of(key)
    return copy.deepcopy(nn.Sequential(*model.encoder.layer[-count:], model.layernorm))


class Backbone(FrontEnd):
    """The search sets its options: the `model`'s key, the `height` and `width` that it sees, `black` and `white`.

    With `blocks`, it stops before so many last blocks, and gives (rows, features, tokens).
    """

    modalities = ()

    def __call__(self, x: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return self._of_batch(x)
        if self.options.get("blocks"):
            return self.features(x)
        self._prepare(x)
        return remembered(repr(sorted(self.options.items())), self.features, x)

    def _prepare(self, x: Tensor) -> None:
        """Even if the cache has every row, since an export that follows cannot build anything while it traces."""
        model_of(self.options["model"], str(x.device))
        for old, new in zip(x.shape[2:], ("height", "width"), strict=True):
            _resizer(old, self.options[new])

    @torch.no_grad()
    def features(self, x: Tensor) -> Tensor:
        """Computed afresh."""
        most = _PIXELS_AT_ONCE * (_GPU_FACTOR if x.is_cuda else 1) // (self.options["height"] * self.options["width"])
        return torch.cat([self._of_batch(rows) for rows in x.split(max(1, most))])

    def _of_batch(self, x: Tensor) -> Tensor:
        model, pixels = model_of(self.options["model"], str(x.device)), self._pixels(x)
        if blocks := self.options.get("blocks"):
            tokens: Tensor = model.embeddings(pixels, **_any_size(model.embeddings))
            for block in model.encoder.layer[:-blocks]:
                tokens = block(tokens)
            return tokens.mT
        last: Tensor = model(pixel_values=pixels, **_any_size(model)).last_hidden_state
        if last.ndim == 4:
            return last.mean((2, 3))
        has_class_token = any(
            hasattr(getattr(model, "embeddings", None), name) for name in ("cls_token", "class_embedding")
        )
        return last[:, 0] if has_class_token else last.mean(1)

    def _pixels(self, x: Tensor) -> Tensor:
        options, facts = self.options, CHECKPOINTS[self.options["model"]].facts
        down, across = (
            _resizer(old, options[new]).to(x.device) for old, new in zip(x.shape[2:], ("height", "width"), strict=True)
        )
        light: Tensor = (down @ x @ across.T - options["black"]) / (options["white"] - options["black"])
        mean, spread = (x.new_tensor(facts[name]).reshape(-1, 1, 1) for name in ("image_mean", "image_std"))
        return (light.expand(-1, 3, -1, -1) - mean) / spread


def _any_size(module: nn.Module) -> dict[str, bool]:
    return {name: True for name in ["interpolate_pos_encoding"] if name in inspect.signature(module.forward).parameters}


@functools.cache
def _resizer(old: int, new: int) -> Tensor:
    """Bicubic resampling as a (new, old) matrix, since ONNX has no such operation that also smooths."""
    return functional.interpolate(torch.eye(old)[None, None], (new, old), mode="bicubic", antialias=True)[0, 0]
