"""Records whose scores can also be read, in Python and in JSON, under their metrics' names."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, model_serializer


class NamedScores(BaseModel, frozen=True):
    def by_name(self) -> Mapping[str, float | None]:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not self.__dict__:
            raise AttributeError(name)
        if name not in (scores := self.by_name()):
            raise AttributeError(f"{type(self).__name__} has no {name!r}. Its scores are: {', '.join(scores)}.")
        return scores[name]

    @model_serializer(mode="wrap")
    def _with_names(self, fields: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        return dict(self.by_name()) | fields(self)
