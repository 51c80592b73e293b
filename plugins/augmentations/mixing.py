"""PixMix (Hendrycks et al. 2022), and StyleMix, whose mixing picture is a restyled copy of the image itself."""

from abc import abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor

from autobayes import Augmentation, Choice, Hyperparameters, Range, Text, uniform

from .images import warped
from .stylisers import AdaIN, fourier_transfer

_PICTURES = 128
_DARKEST = 1e-3


def _shuffled(count: int, generator: torch.Generator) -> Tensor:
    return uniform((count,), generator).argsort()


def _basic(x: Tensor, generator: torch.Generator) -> Tensor:
    """The first half is turned, sheared and moved. The others are posterised, solarised or stretched in contrast."""
    moved, toned = x.tensor_split(2)
    coarse, inverted, stretched = toned.tensor_split(3)
    levels = 2 ** (2 + 3 * uniform((len(coarse), 1, 1, 1), generator)).floor()
    limits = 0.7 + 0.3 * uniform((len(inverted), 1, 1, 1), generator)
    low, high = stretched.amin((2, 3), keepdim=True), stretched.amax((2, 3), keepdim=True)
    return torch.cat(
        [
            warped(moved, 0.3 * uniform((len(moved), 2, 3), generator) - 0.15) if len(moved) else moved,
            (coarse * levels).floor() / levels,
            inverted + (inverted > limits) * (1 - 2 * inverted),
            (stretched - low) / (high - low).clamp(min=_DARKEST),
        ]
    )


def mixing_weights(count: int, beta: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Half of the time Beta(beta, 1) and Beta(1, beta); otherwise 1 + Beta(1, beta) and -Beta(1, beta)."""
    u, v, coin = uniform((3, count, 1, 1, 1), generator)
    u, v = 1 - u ** (1 / beta), 1 - v ** (1 / beta)
    sign = torch.where(coin < 0.5, -1, 1)
    return 1 + sign * u, -sign * v


def added(x: Tensor, other: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """a x + b other, on the scale from -1 to 1."""
    return torch.addcmul(torch.addcmul((1 - a - b) / 2, a, x), b, other).clamp(0, 1)


def multiplied(x: Tensor, other: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """(2 x)^a (2 other)^b / 2."""
    logs = torch.addcmul(a * x.mul(2).clamp(min=1e-20).log(), b, other.mul(2).clamp(min=_DARKEST).log())
    return (logs.exp() / 2).clamp(0, 1)


class _Mixing(Augmentation):
    """Rows take their random parts by shuffling, not by a coin each, so that no row is computed both ways."""

    modalities = ("image",)
    hyperparameters: ClassVar[Hyperparameters] = {"beta": Range(1.5, 8.0, 3.0, log=True), "rounds": Choice(4, 2)}
    low: Tensor
    span: Tensor

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        self.register_buffer("low", torch.zeros(shape[0], 1, 1))
        self.register_buffer("span", torch.ones(shape[0], 1, 1))

    def fit(self, x: Tensor, y: Tensor, groups: Tensor) -> None:
        self.low[:, 0, 0] = x.amin((0, 2, 3))
        self.span[:, 0, 0] = (x.amax((0, 2, 3)) - x.amin((0, 2, 3))).clamp(min=1e-6)

    def pixels(self, x: Tensor) -> Tensor:
        return ((x - self.low) / self.span).clamp(0, 1)

    def mixed(self, x: Tensor, groups: Tensor | None, generator: torch.Generator) -> Tensor:
        rounds = self.options["rounds"]
        # With the rows in random order, giving the first ones the most rounds draws from 0 to k evenly.
        counts = [count for done in range(rounds) if (count := len(x) * (rounds - done) // (rounds + 1))]
        if not counts:
            return x
        order = _shuffled(len(x), generator)
        images = self.pixels(x.index_select(0, order))
        pictures = self.pictures(images, None if groups is None else groups[order], counts[0], generator)
        rows, finished = _shuffled(len(x), generator), []
        kept, changed = images.index_select(0, rows).tensor_split(2)
        mixed = torch.cat([kept, _basic(changed, generator)])
        for count in counts:
            places = rows.argsort()
            finished.append(mixed.index_select(0, places[count:]))
            rows, ways = _shuffled(count, generator), _shuffled(count, generator)
            restyled, fresh = rows.tensor_split(2)
            others = torch.cat([pictures.index_select(0, restyled), _basic(images.index_select(0, fresh), generator)])
            rows, results = rows[ways], []
            for combine, own, half in zip(
                (added, multiplied), places[rows].tensor_split(2), ways.tensor_split(2), strict=True
            ):
                weights = mixing_weights(len(half), self.options["beta"], generator)
                results.append(combine(mixed.index_select(0, own), others.index_select(0, half), *weights))
            mixed = torch.cat(results)
        mixed = torch.cat([mixed.index_select(0, rows.argsort()), *reversed(finished)])
        return torch.addcmul(self.low, mixed, self.span).index_select(0, order.argsort())

    @abstractmethod
    def pictures(self, images: Tensor, groups: Tensor | None, count: int, generator: torch.Generator) -> Tensor:
        """The mixing pictures of the first `count` images."""

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        return self.mixed(x, None, generator)


class PixMix(_Mixing):
    """Its mixing pictures are fractals: coloured bands along the contours of noise with a power-law spectrum."""

    fractals: Tensor

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        channels, height, width = shape
        frequency = torch.fft.fftfreq(height)[:, None].hypot(torch.fft.rfftfreq(width)).clamp(min=1 / max(shape))
        spectrum = torch.fft.rfft2(torch.randn(_PICTURES, 1, height, width))
        field = torch.fft.irfft2(spectrum / frequency ** (1 + 1.5 * torch.rand(_PICTURES, 1, 1, 1)), (height, width))
        field = field / field.square().mean((2, 3), keepdim=True).sqrt()
        bands, phases = 6 * torch.rand(2, _PICTURES, channels, 1, 1)
        self.register_buffer("fractals", 0.5 + 0.5 * torch.sin(bands * field + phases))

    def pictures(self, images: Tensor, groups: Tensor | None, count: int, generator: torch.Generator) -> Tensor:
        return self.fractals[(_PICTURES * uniform((count,), generator)).long()]


def style_sources(groups: Tensor | None, rows: int, generator: torch.Generator) -> Tensor:
    """For each row of a batch another one, from another group if the batch has any."""
    preference = uniform((rows, rows), generator) - 2 * torch.eye(rows, device=generator.device)
    if groups is not None:
        preference = preference + ((groups != groups[:, None]) & (groups >= 0))
    return preference.argmax(1)


class StyleMix(_Mixing):
    """With the training-free styliser. Styles come from the training batch, so never from a held-out group."""

    def restyled(self, content: Tensor, style: Tensor) -> Tensor:
        return fourier_transfer(content, style)

    def pictures(self, images: Tensor, groups: Tensor | None, count: int, generator: torch.Generator) -> Tensor:
        return self.restyled(
            images[:count], images.index_select(0, style_sources(groups, len(images), generator)[:count])
        )

    def augment(self, x: Tensor, groups: Tensor, generator: torch.Generator) -> Tensor:
        return self.mixed(x, groups, generator)


class NeuralStyleMix(StyleMix):
    """With an AdaIN network that is trained on each fold's own images, or loaded from `file`."""

    on_request = True
    hyperparameters: ClassVar[Hyperparameters] = {**StyleMix.hyperparameters, "steps": Choice(300), "file": Text("")}

    def __init__(self, shape: tuple[int, ...], **options: Any) -> None:
        super().__init__(shape, **options)
        self.styliser = AdaIN(shape[0])

    def fit(self, x: Tensor, y: Tensor, groups: Tensor) -> None:
        super().fit(x, y, groups)
        if self.options["file"]:
            self.styliser.load(self.options["file"])
        else:
            self.styliser.fit(self.pixels(x), self.options["steps"])

    def restyled(self, content: Tensor, style: Tensor) -> Tensor:
        return self.styliser.forward(content, style)
