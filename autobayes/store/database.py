"""The trials of a run, in SQLite. Only the driver writes; anyone may read meanwhile."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import sqlalchemy as sql

from autobayes.errors import InputError
from autobayes.store.migrations.trials import migrated_trial
from autobayes.store.records import Trial

Kind = Literal["predictions", "weights"]

_SCHEMA = sql.MetaData()
_TRIALS = sql.Table(
    "trials",
    _SCHEMA,
    sql.Column("id", sql.Integer, primary_key=True, autoincrement=False),
    *(sql.Column(name, sql.Text) for name in ("graph", "view", "model", "stage", "status", "worker", "error")),
    *(sql.Column(name, sql.Float) for name in ("score", "seconds", "elapsed", "budget")),
    *(sql.Column(name, sql.Boolean) for name in ("baseline", "adaptive")),
    sql.Column("seed", sql.BigInteger),
    *(sql.Column(name, sql.JSON) for name in ("settings", "recipe", "scores", "shown", "block_losses", "measurements")),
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
            stored = _as_stored(connection).c
            for column in (column for column in _TRIALS.c if column.name not in stored):
                connection.execute(sql.text(f"ALTER TABLE {_TRIALS.name} ADD COLUMN {column.name} {column.type}"))

    def add(self, trial: Trial, tensors: Mapping[Kind, bytes], drop_weights: Collection[int] = ()) -> None:
        """Save a trial whole or not at all, and free the weights of trials that it has displaced."""
        fields = trial.model_dump(mode="json")
        with self._transaction() as connection:
            connection.execute(_TRIALS.insert(), {name: fields[name] for name in Trial.model_fields})
            if drop_weights:
                displaced = (_TENSORS.c.kind == "weights") & _TENSORS.c.trial.in_(drop_weights)
                connection.execute(_TENSORS.delete().where(displaced))
            for kind, content in tensors.items():
                connection.execute(_TENSORS.insert(), {"kind": kind, "trial": trial.id, "safetensors": content})

    def trials(self, *, on_random_split: bool = False) -> list[Trial]:
        if not self.path.exists():
            return []
        with self._transaction() as connection:
            if not sql.inspect(connection).has_table(_TRIALS.name):
                return []
            table = _as_stored(connection)
            query = table.select().where((table.c.id < 0) == on_random_split).order_by(table.c.id)
            rows = connection.execute(query).mappings().all()
        return [Trial.model_validate(migrated_trial(dict(row), self.path)) for row in rows]

    def tensors(self, trial: int, kind: Kind) -> bytes:
        query = sql.select(_TENSORS.c.safetensors).where(_TENSORS.c.kind == kind, _TENSORS.c.trial == trial)
        with self._transaction() as connection:
            return bytes(connection.execute(query).scalar_one())


def _as_stored(connection: sql.Connection) -> sql.Table:
    """With the columns that the release which made it gave it."""
    return sql.Table(_TRIALS.name, sql.MetaData(), autoload_with=connection)
