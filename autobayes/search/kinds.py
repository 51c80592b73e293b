"""Every kind of plugin."""

from typing import Any

from autobayes.data.named import DATASETS
from autobayes.ensemble.stack import META_LEARNERS
from autobayes.features.front_ends import ADAPTERS, FRONT_ENDS
from autobayes.graphs.group_nodes import GROUP_NODES
from autobayes.graphs.nodes import NODES
from autobayes.learners.learner import LEARNERS
from autobayes.learners.linear import SOLVERS
from autobayes.nets.augmentations import AUGMENTATIONS
from autobayes.nets.censors import CENSORS
from autobayes.nets.encoders import ENCODERS
from autobayes.ood.detectors import ACTIVATION_STEPS, DETECTORS
from autobayes.registry import Registry
from autobayes.tasks.metric import METRICS
from autobayes.tasks.task import TASKS
from autobayes.training.optimizers import OPTIMIZERS

REGISTRIES: tuple[Registry[Any], ...] = (
    TASKS,
    METRICS,
    LEARNERS,
    NODES,
    GROUP_NODES,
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
