"""Deep nearest neighbours (Sun et al. 2022)."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize

from autobayes import Activations, Detector, Hyperparameters, Range, State


class KNN(Detector):
    """The distance to the k-th nearest training row, with features scaled to unit length."""

    hyperparameters: ClassVar[Hyperparameters] = {"k": Range(1, 1000, 50)}

    def fit(self, activations: Activations, labels: Tensor) -> State:
        return {"bank": normalize(activations.features)}

    def score(self, activations: Activations, state: State) -> Tensor:
        import faiss  # Its OpenMP can clash with torch's, so it loads only when it is needed.

        bank, queries = state["bank"], normalize(activations.features)
        _, places = faiss.knn(queries.numpy(), bank.numpy(), min(self.options["k"], len(bank)))
        # faiss's own distances come from a difference of large terms, which varies with the batch.
        distances: Tensor = (queries - bank[torch.from_numpy(places[:, -1])]).norm(dim=1)
        return distances
