"""Published models as points of the search space: a graph, and the settings that make it that model."""

from autobayes.plugin import Value

_PLAIN: dict[str, Value] = {"latent": "deterministic", "censor": "none"}
_CENSORED: dict[str, Value] = {"latent": "deterministic", "censor": "adversary"}
_VARIATIONAL: dict[str, Value] = {"latent": "gaussian", "prior": "standard", "censor": "adversary"}
_NO_ESTIMATOR: dict[str, Value] = {"weight.estimator": 0.0}

POINTS: dict[str, tuple[str, dict[str, Value]]] = {
    "AE": ("B", _PLAIN),
    "cAE": ("Ez", _PLAIN | _NO_ESTIMATOR),
    "A-cAE": ("Ez", _CENSORED | _NO_ESTIMATOR),
    "DA-cAE": ("DA", _CENSORED | {"soft_split": False}),
    "DA-cRAE": ("DA", _CENSORED | {"soft_split": True}),
    "A-CVAE-basic": ("B", _VARIATIONAL),
    "A-CVAE-partial": ("Ez", _VARIATIONAL | _NO_ESTIMATOR),
    "A-CVAE-full": ("Es", _VARIATIONAL),
}
