"""Know a row again by its content."""

import hashlib

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from autobayes.tensors.state import Saved


def digests_of(rows: Tensor) -> NDArray[np.int64]:
    each = (hashlib.blake2b(row, digest_size=8).digest() for row in rows.flatten(1).contiguous().numpy())
    return np.frombuffer(b"".join(each), np.int64).copy()


class Recording(Saved, frozen=True):
    """The answers for a finished recording's own rows, each of which drew on its neighbours in time."""

    digests: Tensor
    answers: Tensor

    def recalled(self, digests: NDArray[np.int64], p: NDArray[np.float32]) -> NDArray[np.float32]:
        """`p`, with the recording's answer for each row that is one of its own. Equal rows pair up in order."""
        places = _numbered(self.digests.numpy()).get_indexer(_numbered(digests))
        return np.where(places[:, None] >= 0, self.answers[torch.from_numpy(places)].numpy(), p)


def _numbered(digests: NDArray[np.int64]) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([digests, pd.Series(digests).groupby(digests).cumcount()])
