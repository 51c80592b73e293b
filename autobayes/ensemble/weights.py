"""The tensors of a saved ensemble."""

from torch import Tensor

from autobayes.ensemble.manifest import Use
from autobayes.ensemble.probe import Probe
from autobayes.ensemble.record import Record
from autobayes.features.checkpoints import Checkpoint
from autobayes.groups.saved import GroupPrior, GroupState
from autobayes.ood.scorer import OODSample, OODState
from autobayes.tensors.state import Saved, State


class EnsembleWeights(Saved, frozen=True):
    moments: Tensor
    """Each column's or channel's mean and inverse spread, from which rows can be made up."""
    stacks: dict[Use, State] = {}
    members: dict[int, State] = {}
    """By trial."""
    backbones: dict[str, Checkpoint] = {}
    """By their keys. Each is here once, however many members and folds read it."""
    ood: OODState
    group_prior: GroupPrior = GroupPrior()
    group: GroupState | None = None
    """Of the one group that the ensemble is adapted to."""
    probe: Probe | None = None


class RunSample(Saved, frozen=True):
    """What other detectors, the report and the table of held-out predictions need, and prediction does not."""

    trial: Tensor
    """Whose activations these are."""
    ood: OODSample
    predictions: Tensor
    """The row-wise ensemble's, of held-out rows."""
    labels: Tensor
    units: Tensor
    """Both of every row of the data or, without a `record`, of every prediction."""
    record: Record | None = None
