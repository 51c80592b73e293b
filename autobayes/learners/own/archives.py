"""A fitted scikit-learn estimator as bytes, through skops. Nothing is pickled."""

import importlib
import re
import sys
import zipfile
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from autobayes.errors import InputError, listing
from autobayes.importing import NAMED_MODULES

_DATA_TYPES = {"numpy.dtype", "collections.OrderedDict", "collections.defaultdict", "functools.partial"}
_OWN: set[str] = set()
"""Types that this process has saved itself."""


def to_tensor(estimator: Any) -> Tensor:
    import skops.io

    content = skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    types = skops.io.get_untrusted_types(data=content)
    if lost := [name for name in types if not _is_importable(name)]:
        raise InputError(
            f"It cannot be saved without pickle, because it holds {listing(lost)}. "
            "Define that with `def` or `class`, at the top level of a module."
        )
    _OWN.update(types)
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def from_tensor(saved: Tensor) -> Any:
    import skops.io

    types = skops.io.get_untrusted_types(data=(content := saved.numpy().tobytes()))
    if doubtful := [name for name in types if not _is_trusted(name)]:
        modules = list(dict.fromkeys(name.rpartition(".")[0] for name in doubtful))
        raise InputError(
            f"This run has a member that would use {listing(doubtful)}. If you trust the run, name its code: "
            f"{' '.join(f'--plugin {module}' for module in modules)}, or load(path, plugins={modules!r})."
        )
    return skops.io.loads(content, trusted=types)


def _is_importable(name: str) -> bool:
    module, _, own = name.rpartition(".")
    return hasattr(sys.modules.get(module), own)


def _is_trusted(name: str) -> bool:
    """Beyond what skops trusts: the user's named modules, scikit-learn's classes, and estimators that are imported."""
    from sklearn.base import BaseEstimator

    module, _, own = name.rpartition(".")
    if name in _OWN or name in _DATA_TYPES:
        return True
    if module in NAMED_MODULES:
        return getattr(getattr(sys.modules[module], own, None), "__module__", None) == module
    if is_sklearn := module.startswith("sklearn.") and not re.search("test|externals|experimental", module):
        with suppress(ImportError):
            importlib.import_module(module)
    found = getattr(sys.modules.get(module), own, None)
    if getattr(found, "__module__", None) != module:
        return False
    if isinstance(found, type):
        return is_sklearn or issubclass(found, BaseEstimator)
    return module.startswith(("sklearn.feature_selection", "sklearn.metrics"))  # Scores, such as f_classif.
