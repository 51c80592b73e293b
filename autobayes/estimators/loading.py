"""Open a run folder as a fitted estimator."""

import os
from collections.abc import Iterable
from pathlib import Path

from autobayes.estimators.base import AutoBayesEstimator
from autobayes.estimators.bundled import AutoBayesClassifier, AutoBayesRegressor
from autobayes.importing import import_plugins
from autobayes.store.folder import RunFolder


def load(path: str | os.PathLike[str], *, plugins: Iterable[str] = ()) -> AutoBayesEstimator:
    """Nothing is unpickled. Only installed plugins are imported, and the modules that `plugins` names."""
    import_plugins([plugins] if isinstance(plugins, str) else plugins)
    folder = RunFolder(Path(path))
    identity, predictor = folder.identity(), folder.load_predictor()
    kinds = (AutoBayesClassifier, AutoBayesRegressor)
    kind = next((kind for kind in kinds if predictor.manifest.task.is_kind_of(kind.task)), AutoBayesEstimator)
    model = kind(random_state=identity["seed"], **{name: identity[name] for name in ("metric", "split", "adapt")})
    model._adopt(folder, predictor)
    return model
