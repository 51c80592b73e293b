"""The run folder: a manifest, a database of trials, the ensemble and a log. Nothing in it is pickled."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from autobayes.errors import InputError
from autobayes.store import outputs
from autobayes.store.migrations.trials import migrated_identity
from autobayes.store.outputs import draft_of, write_atomically

if TYPE_CHECKING:
    from autobayes.ensemble.predictor import Predictor

FORMAT, OLDEST_FORMAT = 3, 2


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.manifest, self.database = self.path / outputs.MANIFEST, self.path / outputs.DATABASE
        self.ensemble, self.sample = self.path / outputs.ENSEMBLE, self.path / outputs.SAMPLE
        self.log = self.path / outputs.LOG
        self._lock = self.path / ".lock"

    def identity(self) -> dict[str, Any]:
        """The data and settings that this folder's search had."""
        try:
            content = json.loads(self.manifest.read_bytes())
            version, identity = content["autobayes_format"], dict(content["identity"])
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(f"{self.path} is not a run folder. `autobayes search --out` makes one.") from None
        if version not in range(OLDEST_FORMAT, FORMAT + 1):
            advice = "Search again, into a new folder" if version == 1 else "Upgrade autobayes"
            raise InputError(f"{self.path} has format {version}; this version reads up to {FORMAT}. {advice}.")
        return migrated_identity(identity)

    @contextmanager
    def claim(self, identity: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder for writing. It must be new, empty, or a run with the same identity."""
        ours = (self._lock, draft_of(self.manifest))
        if self.path.is_file() or (
            self.path.is_dir() and not self.manifest.exists() and any(p not in ours for p in self.path.iterdir())
        ):
            raise InputError(f"{self.path} holds something other than a run. Choose another place (--out).")
        if self.manifest.exists():
            self._check(identity)
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._lock)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another search is running in {self.path}. Wait, or choose another --out.") from None
        try:
            if self.manifest.exists():
                self._check(identity)
            else:
                self._write_identity(identity)
            yield
        finally:
            lock.release()

    def _check(self, identity: Mapping[str, Any]) -> None:
        stored = self.identity()
        for name, value in json.loads(json.dumps(identity)).items():
            if stored.get(name) not in (None, value):
                raise InputError(
                    f"{self.path} holds a search with other {name}: it had {stored.get(name)}, and this has "
                    f"{value}. Choose another place (--out), or repeat the first command to resume it."
                )

    def _write_identity(self, identity: Mapping[str, Any]) -> None:
        content = {"autobayes_format": FORMAT, "identity": identity}
        write_atomically(self.manifest, json.dumps(content, indent=2).encode())

    def save_predictor(self, predictor: "Predictor") -> None:
        from autobayes.store.tensors import packed

        self._write_identity(self.identity())  # An earlier release's folder takes this format with its new ensemble.
        if predictor.sample:
            write_atomically(self.sample, packed(predictor.sample.flat()))
        metadata = {"format": str(FORMAT), "manifest": predictor.manifest.model_dump_json()}
        write_atomically(self.ensemble, packed(predictor.weights.flat(), metadata))

    def history(self) -> dict[str, bytes]:
        """The trials and the log, by their files' names."""
        return {path.name: path.read_bytes() for path in (self.database, self.log) if path.exists()}

    def save_copy(self, identity: Mapping[str, Any], history: Mapping[str, bytes], predictor: "Predictor") -> None:
        """Of a run that was searched elsewhere. No other run is overwritten, and an adapted model replaces no model."""
        with self.claim(identity):
            if self.ensemble.exists() and (predictor.weights.group or self.load_predictor().weights.group):
                raise InputError(f"{self.path} holds a model already. An adapted model needs its own folder.")
            for name, content in history.items():
                write_atomically(self.path / name, content)
            self.save_predictor(predictor)

    def load_predictor(self) -> "Predictor":
        self.identity()
        if not self.ensemble.is_file():
            raise InputError(f"The search in {self.path} has not finished. Repeat its command to resume it.")
        from autobayes.ensemble.manifest import Manifest
        from autobayes.ensemble.predictor import Predictor
        from autobayes.ensemble.probe import check_probe
        from autobayes.ensemble.weights import EnsembleWeights, RunSample
        from autobayes.store.migrations.tensors import migrated_ensemble
        from autobayes.store.tensors import Damaged, unpacked
        from autobayes.tasks.task import restored_task

        kept, sample = {}, None
        with suppress(FileNotFoundError, Damaged):  # Whatever needs the sample says that it is missing.
            kept = unpacked(self.sample.read_bytes())[0]
        try:
            tensors, metadata = unpacked(self.ensemble.read_bytes())
            version = int(metadata["format"]) if len(metadata) > 1 else OLDEST_FORMAT
            content, tensors, kept = migrated_ensemble(version, json.loads(metadata["manifest"]), tensors, kept)
            manifest = Manifest.model_validate(content | {"task": restored_task(content["task"])})
            weights = EnsembleWeights.from_flat(tensors)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError):
            raise InputError(
                f"The ensemble in {self.path} is damaged. Repeat the search's command to rebuild it."
            ) from None
        if kept.get("trial") == manifest.ood.trial:  # A crash may have left the sample of another ensemble.
            sample = RunSample.from_flat(kept)
        predictor = Predictor(manifest, weights, sample)
        _ = (
            predictor.ood,
            predictor.stacks,
            predictor.group_model.nodes,
        )  # A missing plugin is reported now, not at the first prediction.
        check_probe(predictor)
        return predictor
