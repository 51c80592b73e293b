"""All that a worker in another process needs, before its first job."""

from dataclasses import dataclass
from typing import Any

from autobayes.data.rows import Rows
from autobayes.data.splits import Split
from autobayes.features.backbone import CHECKPOINTS, checkpoints_read_by
from autobayes.features.checkpoints import Checkpoint
from autobayes.learners.own.given import GIVEN
from autobayes.search.jobs import Workbench
from autobayes.search.kinds import REGISTRIES
from autobayes.tensors.hardware import prepare_thread


@dataclass(frozen=True)
class Shipment:
    rows: Rows
    split: Split
    plugins: dict[str, dict[str, type]]
    """Those that the driver registered by hand."""
    given: dict[str, Any]
    checkpoints: dict[str, Checkpoint]

    @classmethod
    def of(cls, rows: Rows, split: Split) -> "Shipment":
        plugins = {registry.kind: registry.by_hand() for registry in REGISTRIES}
        return cls(rows, split, plugins, dict(GIVEN), checkpoints_read_by(rows.known))

    @property
    def users_code(self) -> list[Any]:
        """The classes and models in it that no installed package provides."""
        return [*(cls for own in self.plugins.values() for cls in own.values()), *self.given.values()]

    def unpacked(self, device: str, cores: int) -> Workbench:
        for registry in REGISTRIES:
            for name, cls in self.plugins[registry.kind].items():
                registry.register(name)(cls)
        GIVEN.update(self.given)
        CHECKPOINTS.update(self.checkpoints)
        prepare_thread(cores)
        return Workbench(self.rows, self.split, device)
