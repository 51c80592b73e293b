"""Two ways to repaint images in the style of others. Both take and give (rows, channels, height, width) in [0, 1]."""

import os
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from autobayes import InputError, reading

_WIDTHS = (16, 32)
_BATCH, _PATCH = 16, 32


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = x.mean((2, 3), keepdim=True)
    return mean, ((x - mean).square().mean((2, 3), keepdim=True) + 1e-5).sqrt()


def with_moments_of(content: Tensor, style: Tensor) -> Tensor:
    """Adaptive instance normalisation: each channel takes the style's mean and spread."""
    (mean, spread), (style_mean, style_spread) = _moments(content), _moments(style)
    return torch.addcmul(style_mean, content - mean, style_spread / spread)


def fourier_transfer(content: Tensor, style: Tensor) -> Tensor:
    """The content's phases, which hold its shapes, with the style's colours and amplitudes, which hold texture."""
    own, other = (torch.fft.rfft2(x.mean(1, keepdim=True)) for x in (content, style))
    ratio = (other.real.square() + other.imag.square()) / (own.real.square() + own.imag.square() + 1e-8)
    # Only brightness is transformed, which is a third of the work for colour images.
    change = torch.fft.irfft2(own * (ratio.sqrt() - 1), content.shape[2:])
    return with_moments_of(content + change, style).clamp(0, 1)


class AdaIN(nn.Module):
    """Huang and Belongie 2017, with a small encoder that learns by reconstruction in place of a pretrained one.

    Its weights are buffers, so that the optimiser of a network that it serves leaves them alone.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow, wide = _WIDTHS
        for i, sides in enumerate([(channels, narrow), (narrow, wide), (wide, 4 * narrow), (narrow, channels)]):
            layer = nn.Conv2d(*sides, 3)
            self.register_buffer(f"weight{i}", layer.weight.detach())
            self.register_buffer(f"bias{i}", torch.zeros(sides[1]))

    def _layer(self, i: int, x: Tensor, stride: int = 1) -> Tensor:
        return functional.conv2d(x, getattr(self, f"weight{i}"), getattr(self, f"bias{i}"), stride, 1)

    def _encode(self, x: Tensor) -> list[Tensor]:
        fine = self._layer(0, 2 * x - 1).relu()
        return [x, fine, self._layer(1, fine, 2).relu()]

    def _decode(self, features: Tensor, size: Sequence[int]) -> Tensor:
        fine = functional.pixel_shuffle(self._layer(2, features).relu(), 2)[..., : size[0], : size[1]]
        return self._layer(3, fine).float() / 2 + 0.5

    def forward(self, content: Tensor, style: Tensor) -> Tensor:
        features = with_moments_of(self._encode(content)[-1].float(), self._encode(style)[-1].float())
        return self._decode(features, content.shape[2:]).clamp(0, 1)

    def fit(self, images: Tensor, steps: int = 300) -> "AdaIN":
        """The encoder learns only to reconstruct. The decoder also learns to keep content and to match styles."""
        weights = [buffer.requires_grad_() for buffer in self.buffers()]
        optimizer = torch.optim.Adam(weights, 4e-3, fused=True)
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = 4e-3 * min(1, 3 * (1 - step / steps))
            top, left = (int(torch.randint(max(1, side - _PATCH + 1), ())) for side in images.shape[2:])
            x = images[torch.randint(len(images), (_BATCH,)), :, top : top + _PATCH, left : left + _PATCH]
            optimizer.zero_grad()
            levels = self._encode(x)
            (10 * functional.mse_loss(self._decode(levels[-1], x.shape[2:]), x)).backward()
            styles = [level.detach().roll(1, 0) for level in levels]
            target = with_moments_of(levels[-1].detach(), styles[-1])
            painted = self._encode(self._decode(target, x.shape[2:]))
            loss = _relative_error(painted[-1], target)
            for ours, theirs in zip(painted, styles, strict=True):
                loss = loss + _relative_error(torch.cat(_moments(ours)), torch.cat(_moments(theirs)))
            loss.backward(inputs=weights[4:])
            optimizer.step()
        for weight in weights:
            weight.requires_grad_(False).grad = None
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        safetensors.torch.save_file(self.state_dict(), path)

    def load(self, path: str | os.PathLike[str]) -> "AdaIN":
        with reading(Path(path)):
            state = safetensors.torch.load_file(path)
        if {name: t.shape for name, t in state.items()} != {name: t.shape for name, t in self.state_dict().items()}:
            raise InputError(
                f"{path} is not a styliser for images with this number of channels. `AdaIN.save` writes one."
            )
        self.load_state_dict(state)
        return self


def _relative_error(values: Tensor, target: Tensor) -> Tensor:
    return functional.mse_loss(values, target) / (target.square().mean() + 1e-6)
