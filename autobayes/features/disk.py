"""Features on disk, by each row's content and the model that made them. The least recently used make room."""

import hashlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import numpy as np
import torch
from torch import Tensor

from autobayes.errors import InputError
from autobayes.tensors.scratch import cache_folder

_GIGABYTES = 2.0
_ROOM_MADE = 0.1
"""The share of the rows that go once the limit is passed."""


def most_bytes() -> float:
    try:
        return float(os.environ.get("AUTOBAYES_CACHE_GB") or _GIGABYTES) * 2**30
    except ValueError:
        raise InputError("AUTOBAYES_CACHE_GB must be a number, such as 2, or 0 for no cache.") from None


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    cache_folder().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache_folder() / "features.sqlite", timeout=10)) as connection, connection:
        connection.executescript(
            "PRAGMA auto_vacuum = FULL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, used REAL, content BLOB);"
            "CREATE INDEX IF NOT EXISTS by_use ON features (used);"
        )
        yield connection


def remembered(model: str, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The (rows, features) that `function` gives. A cache that cannot be read or written only costs time."""
    if not (limit := most_bytes()):
        return function(x)
    salt, found = f"{model} {x.shape[1:]}".encode(), dict[bytes, bytes]()
    keys = [hashlib.sha256(salt + row.tobytes()).digest()[:16] for row in x.cpu().numpy()]
    with suppress(sqlite3.Error, OSError), _database() as database:
        for key in keys:
            found |= database.execute(
                "UPDATE features SET used = ? WHERE key = ? RETURNING key, content", (time.time(), key)
            )
    if new := [i for i, key in enumerate(keys) if key not in found]:
        fresh = {keys[i]: row.tobytes() for i, row in zip(new, function(x[new]).cpu().numpy(), strict=True)}
        found |= fresh
        with suppress(sqlite3.Error, OSError), _database() as database:
            database.executemany(
                "INSERT OR REPLACE INTO features VALUES (?, ?, ?)", [(k, time.time(), v) for k, v in fresh.items()]
            )
            _shrink(database, limit)
    return torch.from_numpy(np.stack([np.frombuffer(found[key], np.float32) for key in keys])).to(x.device)


def _shrink(database: sqlite3.Connection, limit: float) -> None:
    size = (
        "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
        "pragma_page_size"
    )
    oldest = "SELECT key FROM features ORDER BY used LIMIT (SELECT 1 + CAST(? * COUNT(*) AS INT) FROM features)"
    while database.execute(size).fetchone()[0] > limit:
        if not database.execute(f"DELETE FROM features WHERE key IN ({oldest})", (_ROOM_MADE,)).rowcount:
            return
