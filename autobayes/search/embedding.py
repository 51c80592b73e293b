"""Choose a backbone, its resolution and the rows to embed, by its measured speed and the budget. Then embed them."""

import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.data.dataset import Dataset, Embedding
from autobayes.data.rows import Rows
from autobayes.errors import InputError
from autobayes.features.backbone import CHECKPOINTS, NAME, Backbone, has_blocks, model_of
from autobayes.features.checkpoints import DEFAULT, Unavailable, load_checkpoint, title_of
from autobayes.features.preprocessing import Preprocessing
from autobayes.plugin import Component
from autobayes.progress import counting, logger
from autobayes.search.hyperparameters import flattened
from autobayes.search.quick_trial import ROWS, QuickTrial
from autobayes.search.settings import SearchSettings
from autobayes.search.space import load_space
from autobayes.tensors.hardware import cpu_workers, find_devices, thread_pool
from autobayes.tensors.moments import without_gaps
from autobayes.tensors.noise import sample_of

_SIDES, _MOST_ENLARGED = (224, 196, 168, 140, 112), 4.5
_SHARE, _SHARE_IF_ADAPTING, _OTHER_SECONDS = 0.74, 0.68, 8.0
"""Of the time that is left, for embedding."""
_ENOUGH_ROWS, _ROWS_A_CLASS, _FEWEST_ROWS = 600, 30, 60
"""Beyond these, resolution is worth more than further rows."""
_TIME_TO_TUNE = 8
"""Times that of embedding."""
_PHOTOGRAPH, _TRIAL_SIDE = 64, 112
_MUST_LEAVE, _MUST_LEAVE_OF_A_SAMPLE = 0.9, 0.6
"""The share of the pixels' error. A backbone must do better if it cannot embed every row."""
_BATCH, _GPU_BATCH = 8, 256
_FROM_SCRATCH = (
    "Warning: no pretrained backbone is used, so networks start from scratch, which does far worse on photographs."
)


@dataclass(frozen=True)
class Offer:
    embedding: Embedding | None = None
    rows: float = math.inf
    """That there is time to embed."""
    notes: tuple[str, ...] = ()


def chosen_backbone(data: Dataset, settings: SearchSettings, earlier: Mapping[str, Any], deadline: float) -> Offer:
    asked, name = settings.backbone, settings.backbone or os.environ.get("AUTOBAYES_BACKBONE") or DEFAULT
    if name.lower() == "none" or not _suits(data, asked) or (earlier.get("backbone") == "none" and not asked):
        return Offer()
    is_photograph = min(data.x.shape[2:]) >= _PHOTOGRAPH and _has_colour(data)
    trial = None if asked or earlier or is_photograph else QuickTrial(data)
    if not asked and (_sets_the_network(settings) or (trial and not trial.is_worth(settings.budget))):
        return Offer()
    try:
        checkpoint = load_checkpoint(name)
    except Unavailable as cause:
        if earlier.get("embedding"):
            raise
        return Offer(notes=(f"{_FROM_SCRATCH} {cause}",))
    CHECKPOINTS[checkpoint.key] = checkpoint
    embedder = _Embedder(data, checkpoint.key, title_of(name), _device(settings))
    if options := earlier.get("embedding"):
        return embedder.offer_of(Component(NAME, options | {"model": checkpoint.key}), deadline)
    offer = partial(embedder.offer, deadline, adapting=settings.adapt or data.timeline is not None)
    return _if_better(trial, embedder, offer) if trial else offer()


def _if_better(trial: QuickTrial, embedder: "_Embedder", offered: Callable[[], Offer]) -> Offer:
    logger.info(f"Trying {embedder.name} on up to {ROWS} pictures")
    backbone = Backbone(None, **embedder.front_end(_TRIAL_SIDE).options)
    ours, offer = trial.error(lambda x: backbone(x.to(embedder.device)).cpu()), offered()
    found = f"In a quick trial, its error was {ours:.0%}, against {trial.pixel_error:.0%} from the pixels."
    if ours < trial.pixel_error * (_MUST_LEAVE if offer.rows >= len(trial.data.y) else _MUST_LEAVE_OF_A_SAMPLE):
        return replace(offer, notes=(f"{offer.notes[0]} {found}",))
    verdict = f"The backbone {embedder.name} is not worth its time here."
    return Offer(notes=(f"{verdict} {found} To use it anyway, name it with --backbone.",))


def _suits(data: Dataset, asked: str | None) -> bool:
    suits = data.schema.modality == "image" and data.x.shape[1] in (1, 3) and not data.parts
    if asked and not suits:
        raise InputError("A backbone reads whole grey or colour images, and these rows are not. Leave out --backbone.")
    return suits


def _sets_the_network(settings: SearchSettings) -> bool:
    """Whether the user's space asks for what only a network on the pixels can have."""
    limits = dict(flattened(load_space(settings.space).settings))
    return any(name.startswith(("encoder", "augmentation")) for name in limits)


def _has_colour(data: Dataset) -> bool:
    some = data.x[sample_of(np.arange(len(data.y)), 32, 0)]
    return bool((some != some[:, :1]).any())


def _device(settings: SearchSettings) -> str:
    return find_devices("auto" if settings.ray and settings.device != "cpu" else settings.device)[0]


@dataclass(frozen=True)
class _Embedder:
    data: Dataset
    key: str
    name: str
    device: str

    def front_end(self, side: int) -> Component:
        """With about `side` squared pixels, in whole patches and in the pictures' own proportions."""
        patch, pixels = getattr(model_of(self.key).config, "patch_size", 1), self.data.schema.pixels
        assert pixels
        shape = np.array(self.data.x.shape[2:]).clip(max=4 * min(self.data.x.shape[2:]))
        height, width = (patch * (shape * side / shape.prod() ** 0.5 / patch).round().clip(1)).astype(int).tolist()
        return Component(
            NAME, {"model": self.key, "height": height, "width": width, "black": pixels.black, "white": pixels.white}
        )

    def seconds_a_row(self, front_end: Component) -> float:
        """As `embed` will take to read and embed one, with every worker busy."""
        backbone, workers = Backbone(None, **front_end.options), _workers(self.device)
        batch = np.arange(_BATCH if self.device == "cpu" else _GPU_BATCH) % len(self.data.y)

        def of(rows: NDArray[np.int64]) -> Tensor:
            return backbone.features(without_gaps(torch.from_numpy(self.data.x[rows]).to(self.device))).cpu()

        with thread_pool(workers) as threads:
            for rows in (batch[:1], batch):
                start = time.monotonic()
                list(threads.map(of, [rows] * workers))
        return (time.monotonic() - start) / (workers * len(batch))

    def offer(self, deadline: float, *, adapting: bool) -> Offer:
        """At the highest resolution at which there is time for enough rows."""
        data = self.data
        sides = [side for side in _SIDES if side <= _MOST_ENLARGED * max(data.x.shape[2:])] or [_SIDES[-1]]
        costs = self.seconds_a_row(self.front_end(sides[0])) * np.square(np.divide(sides, sides[0]))
        seconds = (_SHARE_IF_ADAPTING if adapting else _SHARE) * (deadline - time.monotonic() - _OTHER_SECONDS)
        enough = min(len(data.y), max(_ENOUGH_ROWS, _ROWS_A_CLASS * data.task.size))
        chosen = next((i for i, cost in enumerate(costs) if cost * enough <= seconds), len(sides) - 1)
        offer = self.offer_of(self.front_end(sides[chosen]), deadline, costs[chosen])
        return replace(offer, rows=max(_FEWEST_ROWS, seconds / costs[chosen]))

    def offer_of(self, front_end: Component, deadline: float, cost: float | None = None) -> Offer:
        seconds = len(self.data.y) * (cost or self.seconds_a_row(front_end))
        can_tune = has_blocks(model_of(self.key)) and _TIME_TO_TUNE * seconds <= deadline - time.monotonic()
        note = "Pictures go through the pretrained {name}, at {height} x {width} pixels.".format(
            name=self.name, **front_end.options
        )
        return Offer(Embedding(name=self.name, front_end=front_end, can_tune=can_tune), notes=(note,))


def _workers(device: str) -> int:
    return cpu_workers() if device == "cpu" else 1


def embed(rows: Rows, embedding: Embedding, settings: SearchSettings, stop: threading.Event) -> dict[str, Tensor]:
    """Every row's features, under their key in a cache. What is done stays on disk, even if this is stopped."""
    device, backbone = _device(settings), Backbone(None, **embedding.front_end.options)
    count, size = rows.source.shape[0], _BATCH if device == "cpu" else _GPU_BATCH

    def of(start: int) -> Tensor:
        if stop.is_set():
            raise KeyboardInterrupt
        return backbone(without_gaps(rows.source.take(slice(start, start + size)).to(device))).cpu()

    with thread_pool(_workers(device)) as threads:
        pieces = list(counting(threads.map(of, range(0, count, size)), count, "Embedding pictures"))
    return {Preprocessing().key(embedding.front_end): torch.cat(pieces)}
