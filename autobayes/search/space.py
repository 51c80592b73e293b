"""Search spaces as users write them: YAML presets and files."""

import functools
from importlib import resources
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field

from autobayes.errors import InputError
from autobayes.graphs.algorithm import Orders
from autobayes.search.settings import MOST_LATENTS
from autobayes.settings import Settings, validated


class Space(Settings, frozen=True):
    description: str = ""
    graphs: list[str] | Literal["all"] = Field(default="all", min_length=1)
    group_graphs: list[str] | Literal["all"] = "all"
    """Those over a group's rows, which compete under --adapt."""
    latents: int = Field(default=1, ge=0, le=MOST_LATENTS)
    orders: Orders = "all"
    explore: float = Field(default=0.25, ge=0, le=1)
    """The share of trials that give an untried graph the best settings so far."""
    patience: int | None = Field(default=100, ge=1)
    """Stop after this many trials without progress, if they are also half of all the trials."""
    meta_learners: list[str] | Literal["all"] = Field(default="all", min_length=1)
    detector: str | None = None
    """By default, the one of highest priority."""
    settings: dict[str, Any] = {}
    portfolio: list[dict[str, Any]] = []


def presets() -> dict[str, str]:
    """Each preset's name and YAML text."""
    files = sorted(resources.files("autobayes_search_spaces").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".yaml"): file.read_text("utf-8") for file in files if file.name.endswith(".yaml")}


@functools.cache
def _preset(name: str) -> Any:
    return yaml.load(presets()[name], getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def load_space(name: str) -> Space:
    """A preset or a file. Keys that it leaves out are those of the default preset."""
    known = presets()
    if name not in known and not Path(name).is_file():
        raise InputError(f"The space {name!r} is neither a file nor one of: {', '.join(known)}.")
    try:
        content = (_preset(name) if name in known else yaml.safe_load(Path(name).read_bytes())) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{name} must hold keys such as `graphs:` and `settings:`.")
    space = validated(Space, _preset("default") | content, name)
    if space.graphs == "all" or "portfolio" in content:
        return space
    # The graphs that were asked for go before a portfolio that was not.
    return space.model_copy(update={"portfolio": [{"graph": graph} for graph in space.graphs] + space.portfolio})
