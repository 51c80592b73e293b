"""The trials of a run, in SQLite. Only the driver writes; anyone may read meanwhile."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import sqlalchemy as sql

from autobayes.errors import InputError
from autobayes.store.records import Trial

Kind = Literal["predictions", "weights"]

_SCHEMA = sql.MetaData()
_TRIALS = sql.Table(
    "trials",
    _SCHEMA,
    sql.Column("id", sql.Integer, primary_key=True, autoincrement=False),
    *(sql.Column(name, sql.Text) for name in ("graph", "view", "stage", "status", "worker", "error")),
    *(sql.Column(name, sql.Float) for name in ("accuracy", "score", "seconds", "elapsed", "budget")),
    *(sql.Column(name, sql.Boolean) for name in ("baseline", "adaptive")),
    sql.Column("seed", sql.BigInteger),
    *(sql.Column(name, sql.JSON) for name in ("settings", "recipe", "block_losses", "measurements")),
)
_TENSORS = sql.Table(
    "tensors",
    _SCHEMA,
    sql.Column("kind", sql.Text, primary_key=True),
    sql.Column("trial", sql.ForeignKey("trials.id"), primary_key=True),
    sql.Column("safetensors", sql.LargeBinary, nullable=False),
)


class TrialStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        url = sql.URL.create("sqlite", database=str(path))
        self._engine = sql.create_engine(url, poolclass=sql.NullPool, connect_args={"timeout": 60})

    @contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sql.exc.DatabaseError as error:
            raise InputError(f"Cannot use {self.path}: {error.orig}. Trials saved before now are kept.") from None

    def create(self) -> None:
        with self._transaction() as connection:
            _SCHEMA.create_all(connection)

    def add(self, trial: Trial, tensors: Mapping[Kind, bytes], drop_weights: Collection[int] = ()) -> None:
        """Save a trial whole or not at all, and free the weights of trials that it has displaced."""
        with self._transaction() as connection:
            connection.execute(_TRIALS.insert(), trial.model_dump(mode="json"))
            if drop_weights:
                displaced = (_TENSORS.c.kind == "weights") & _TENSORS.c.trial.in_(drop_weights)
                connection.execute(_TENSORS.delete().where(displaced))
            for kind, content in tensors.items():
                connection.execute(_TENSORS.insert(), {"kind": kind, "trial": trial.id, "safetensors": content})

    def trials(self, *, on_random_split: bool = False) -> list[Trial]:
        if not self.path.exists():
            return []
        query = _TRIALS.select().where((_TRIALS.c.id < 0) == on_random_split).order_by(_TRIALS.c.id)
        with self._transaction() as connection:
            if not sql.inspect(connection).has_table(_TRIALS.name):
                return []
            rows = connection.execute(query).mappings().all()
        return [Trial.model_validate(dict(row)) for row in rows]

    def tensors(self, trial: int, kind: Kind) -> bytes:
        query = sql.select(_TENSORS.c.safetensors).where(_TENSORS.c.kind == kind, _TENSORS.c.trial == trial)
        with self._transaction() as connection:
            return bytes(connection.execute(query).scalar_one())
