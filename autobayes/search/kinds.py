"""Every kind of plugin."""

from typing import Any

from autobayes.data.named import DATASETS
from autobayes.ensemble.stack import META_LEARNERS
from autobayes.nets.augmentations import AUGMENTATIONS
from autobayes.nets.censors import CENSORS
from autobayes.nets.encoders import ENCODERS
from autobayes.nets.front_ends import ADAPTERS, FRONT_ENDS
from autobayes.nets.nodes import NODES
from autobayes.ood.detectors import ACTIVATION_STEPS, DETECTORS
from autobayes.registry import Registry
from autobayes.training.optimizers import OPTIMIZERS
from autobayes.training.solvers import SOLVERS

REGISTRIES: tuple[Registry[Any], ...] = (
    NODES,
    FRONT_ENDS,
    ADAPTERS,
    ENCODERS,
    CENSORS,
    OPTIMIZERS,
    SOLVERS,
    AUGMENTATIONS,
    META_LEARNERS,
    DETECTORS,
    ACTIVATION_STEPS,
    DATASETS,
)
