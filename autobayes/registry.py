"""One registry for every kind of plugin, fed by entry points and by decorators."""

import functools
import warnings
from collections.abc import Callable
from importlib import metadata
from typing import TYPE_CHECKING, Any, cast

from autobayes.errors import InputError, listing
from autobayes.plugin import Component, Plugin

if TYPE_CHECKING:
    from autobayes.tasks.task import Task


class PluginWarning(UserWarning):
    """An installed plugin could not be loaded, and is left out."""


@functools.cache
def _installed() -> Any:
    return metadata.entry_points()


class Registry[P: Plugin]:
    """The subclasses of `base` by name. Those in the entry-point group load when first asked for."""

    def __init__(self, kind: str, base: Callable[..., P]) -> None:
        self.kind = kind
        self.base = cast(type[P], base)
        self._classes: dict[str, type[P]] = {}
        self._broken: dict[str, str] = {}

    @functools.cached_property
    def _entry_points(self) -> dict[str, metadata.EntryPoint]:
        found: dict[str, metadata.EntryPoint] = {}
        for point in _installed().select(group=f"autobayes.{self.kind}s"):
            if found.setdefault(point.name, point).value != point.value:
                raise self._clash(point.name, found[point.name].value, point.value)
        return found

    def register[C: type](self, name: str) -> Callable[[C], C]:
        """A class decorator that adds a plugin under `name`. A name that is taken is an error."""

        def add(cls: C) -> C:
            owner = None
            if name in self._entry_points:
                owner = self._entry_points[name].value
            elif name in self._classes:
                owner = _path(self._classes[name])
            # The same definition may come again, as when a notebook cell is rerun.
            if owner not in (None, _path(cls)):
                raise self._clash(name, str(owner), _path(cls))
            self._classes[name] = self._checked(cls)
            return cls

        return add

    def get(self, name: str) -> type[P]:
        if name in self._entry_points and name not in self._classes and name not in self._broken:
            try:
                self._classes[name] = self._checked(self._entry_points[name].load())
            except Exception as error:
                self._broken[name] = f"The {self.kind} plugin {name!r} is broken: {error!r}."
        if name in self._broken:
            raise InputError(self._broken[name])
        if name not in self._classes:
            raise InputError(
                f"There is no {self.kind} plugin {name!r} (found: {listing(self._names(), 16)}). "
                "Install its package, or import the module that registers it (--plugin MODULE)."
            )
        return self._classes[name]

    def create(self, component: Component, *arguments: Any) -> P:
        return self.get(component.name)(*arguments, **component.options)

    def name_of(self, cls: type) -> str:
        installed = (name for name, point in self._entry_points.items() if point.value == _path(cls))
        if names := [name for name, known in self._classes.items() if known is cls] or list(installed):
            return names[0]
        raise InputError(f"{cls.__name__} has no name as a {self.kind}. Decorate it with register_{self.kind}(NAME).")

    def serving(self, task: "type[Task]") -> dict[str, type[P]]:
        return {name: plugin for name, plugin in self.available().items() if plugin.serves(task)}

    def available(self) -> dict[str, type[P]]:
        """Every plugin that loads, highest priority first. A broken one warns."""
        found = {}
        for name in self._names():
            try:
                found[name] = self.get(name)
            except InputError as error:
                warnings.warn(f"{error} It is left out.", PluginWarning, stacklevel=1)
        return dict(sorted(found.items(), key=lambda item: -item[1].priority))

    def by_hand(self) -> dict[str, type[P]]:
        """The plugins that came through `register` alone, and so exist in this process only."""
        return {name: cls for name, cls in self._classes.items() if name not in self._entry_points}

    def _names(self) -> list[str]:
        return sorted({*self._entry_points, *self._classes})

    def _checked(self, cls: object) -> type[P]:
        if not (isinstance(cls, type) and issubclass(cls, self.base)):
            raise TypeError(f"A {self.kind} plugin must subclass {self.base.__name__}; got {cls!r}.")
        return cls

    def _clash(self, name: str, first: str, second: str) -> InputError:
        return InputError(f"Two {self.kind} plugins are named {name!r}: {first} and {second}. Rename one.")


def _path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"
