"""Covariances of spatially filtered signals, read in the tangent space at their mean (Barachant et al. 2012)."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from autobayes import (
    Batch,
    Choice,
    DataProfile,
    Fitting,
    Learner,
    Member,
    Modality,
    ParametricMember,
    Range,
    Settings,
    State,
    means_by,
    part,
    prefixed,
    searched,
)

from ..matrices import logarithm, matrix_function, shrunk, upper_triangle
from ..solvers import Discriminant
from ..spectra import bands_of, spectrum_of

_SHRINKAGE, _SHRINKAGE_OF_MEAN = 0.1, 1e-4
"""Of a row's covariance, which rests on few samples, and of the mean of many."""
_FEWEST_SAMPLES, _MOST_CHANNELS, _MOST_FILTERS, _MOST_POINTS = 32, 256, 12, 48
_BANK = (4, 8, 13, 20, 30, 45)
"""Band edges in hertz."""
_USUAL_RATE = 160.0


class TangentSettings(Settings, frozen=True):
    filters: int = searched(Choice(4, 2, 6))
    """Spatial filters for each class."""
    shrinkage: float = searched(Range(0.02, 0.9, 0.5, log=True))
    """Of the discriminant."""


class _TangentMember(ParametricMember):
    def __init__(self, state: State, learner: "_Tangent") -> None:
        super().__init__(state, learner.task.head)
        self.learner, self.filters = learner, [part(state, i) for i in range(len(state["whitening"]))]

    def parameters(self, x: Tensor) -> Tensor:
        covariances = self.learner.covariances(self.learner.views(x), self.filters)
        vectors = _tangent_vectors(covariances, self.state["whitening"])
        return functional.linear(vectors, self.state["weight"], self.state["bias"])


class _Tangent(Learner):
    tasks = ("classification",)
    modalities: ClassVar[tuple[Modality, ...]] = ("signal",)
    settings_type = TangentSettings
    settings: TangentSettings

    @classmethod
    def suits(cls, profile: DataProfile) -> bool:
        channels, length = profile.shapes.row[0], profile.shapes.row[-1]
        return 1 < channels <= _MOST_CHANNELS and length >= _FEWEST_SAMPLES and not profile.shapes.parts

    @abstractmethod
    def views(self, x: Tensor) -> list[Tensor]:
        """Signals of (rows, channels, samples), each of which gets its own filters and tangent space."""

    @abstractmethod
    def filters(self, view: Tensor, labels: Tensor) -> State: ...

    @abstractmethod
    def filtered(self, view: Tensor, filters: State) -> Tensor: ...

    def covariances(self, views: Sequence[Tensor], filters: Sequence[State]) -> Tensor:
        """(rows, views, filters, filters)."""
        each = (self.filtered(view, own).double() for view, own in zip(views, filters, strict=True))
        scatter = torch.stack([signals @ signals.mT for signals in each], 1)
        return shrunk(scatter, _SHRINKAGE) + 1e-9 * torch.eye(scatter.shape[-1])

    def fit(self, rows: Batch, fitting: Fitting) -> Member:
        views = self.views(rows.x)
        filters = [self.filters(view, rows.label) for view in views]
        covariances = self.covariances(views, filters)
        # The exponential of the mean logarithm is close to the Riemannian mean, and needs no iteration.
        whitening = torch.linalg.matrix_exp(-logarithm(covariances).double().mean(0) / 2)
        solver = Discriminant(shrinkage=self.settings.shrinkage)
        weight, bias = solver.solve(_tangent_vectors(covariances, whitening), rows.label, self.task.size)
        state = {name: tensor for i, own in enumerate(filters) for name, tensor in prefixed(i, own).items()}
        return self.load(state | {"whitening": whitening, "weight": weight, "bias": bias})

    def load(self, state: State) -> Member:
        return _TangentMember(state, self)

    def _leading(self, of_classes: Tensor, background: Tensor) -> Tensor:
        """For each class's covariance, the filters that pass the most of it against the background's."""
        whitening = matrix_function(shrunk(background.double(), _SHRINKAGE_OF_MEAN), torch.rsqrt).nan_to_num(0, 0, 0)
        each = max(1, min(self.settings.filters, min(_MOST_FILTERS, len(background)) // len(of_classes)))
        vectors = torch.linalg.eigh(whitening @ of_classes.double() @ whitening).eigenvectors[..., -each:]
        filters: Tensor = (vectors.mT @ whitening).float()
        return filters[:_MOST_FILTERS]


def _tangent_vectors(covariances: Tensor, whitening: Tensor) -> Tensor:
    logs = logarithm(whitening @ covariances @ whitening)
    return upper_triangle(logs * (2**0.5 - (2**0.5 - 1) * torch.eye(logs.shape[-1]))).flatten(1)


class XDawn(_Tangent):
    """For evoked responses: xDAWN's filters (Rivet et al. 2009), and each row's covariance with the classes' means."""

    def views(self, x: Tensor) -> list[Tensor]:
        slow = functional.avg_pool1d(x, -(-x.shape[-1] // _MOST_POINTS))
        return [slow - slow.mean(-1, keepdim=True)]

    def filters(self, view: Tensor, labels: Tensor) -> State:
        evoked = means_by(view.flatten(1), labels)[0].unflatten(1, view.shape[1:])
        filters = self._leading(evoked @ evoked.mT, (view @ view.mT).mean(0))
        return {"filters": filters.flatten(0, 1), "templates": (filters @ evoked[: len(filters)]).flatten(0, 1)}

    def filtered(self, view: Tensor, filters: State) -> Tensor:
        return torch.cat([filters["templates"].expand(view.shape[0], -1, -1), filters["filters"] @ view], 1)


class FilterBank(_Tangent):
    """For rhythms: in each band, the common spatial patterns (Ang et al. 2008) or, of few channels, all of them."""

    def views(self, x: Tensor) -> list[Tensor]:
        edges = [hertz / (self.preprocessing.rate or _USUAL_RATE) for hertz in _BANK]
        # By Parseval's theorem, a band's Fourier coefficients have the covariance of the filtered signal.
        return [band.flatten(2) for band in bands_of(spectrum_of(x), x.shape[-1], edges)]

    def filters(self, view: Tensor, labels: Tensor) -> State:
        if view.shape[1] <= _MOST_FILTERS:
            return {"filters": torch.eye(view.shape[1])}
        covariances = (view @ view.mT).flatten(1)
        covariances /= covariances.norm(dim=1, keepdim=True).clamp(min=1e-12)  # Or artefacts would choose the filters.
        of_classes = means_by(covariances, labels)[0].unflatten(1, (view.shape[1], -1))
        return {"filters": self._leading(of_classes, of_classes.mean(0)).flatten(0, 1)}

    def filtered(self, view: Tensor, filters: State) -> Tensor:
        return filters["filters"] @ view
