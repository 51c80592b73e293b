"""The run folder: a manifest, a database of trials, the ensemble and a log. Nothing in it is pickled."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from autobayes.errors import InputError

if TYPE_CHECKING:
    from autobayes.ensemble.predictor import Predictor

FORMAT = 2


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.manifest = self.path / "run.json"
        self.database = self.path / "trials.sqlite"
        self.ensemble = self.path / "ensemble.safetensors"
        self.log = self.path / "search.log"
        self.sample = self.path / "sample.safetensors"
        self.files = (self.manifest, self.database, self.ensemble, self.sample, self.log)
        self._lock = self.path / ".lock"

    def identity(self) -> dict[str, Any]:
        """The data and settings that this folder's search had."""
        try:
            content = json.loads(self.manifest.read_bytes())
            version, identity = content["autobayes_format"], dict(content["identity"])
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(f"{self.path} is not a run folder. `autobayes search --out` makes one.") from None
        if version != FORMAT:
            advice = "Search again, into a new folder" if version == 1 else "Upgrade autobayes"
            raise InputError(f"{self.path} has format {version}; this version reads {FORMAT}. {advice}.")
        return identity

    @contextmanager
    def claim(self, identity: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder for writing. It must be new, empty, or a run with the same identity."""
        ours = (self._lock, _draft(self.manifest))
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
                content = {"autobayes_format": FORMAT, "identity": identity}
                write_atomically(self.manifest, json.dumps(content, indent=2).encode())
            yield
        finally:
            lock.release()

    def _check(self, identity: Mapping[str, Any]) -> None:
        stored = self.identity()
        for name, value in json.loads(json.dumps(identity)).items():
            if stored.get(name) != value:
                raise InputError(
                    f"{self.path} holds a search with other {name}: it had {stored.get(name)}, and this has "
                    f"{value}. Choose another place (--out), or repeat the first command to resume it."
                )

    def save_predictor(self, predictor: "Predictor") -> None:
        import safetensors.torch

        metadata = {"manifest": predictor.manifest.model_dump_json()}
        if predictor.sample:
            write_atomically(self.sample, safetensors.torch.save(predictor.sample))
        write_atomically(self.ensemble, safetensors.torch.save(predictor.tensors, metadata))

    def load_predictor(self) -> "Predictor":
        self.identity()
        if not self.ensemble.is_file():
            raise InputError(f"The search in {self.path} has not finished. Repeat its command to resume it.")
        import safetensors.torch

        from autobayes.ensemble.manifest import Manifest
        from autobayes.ensemble.predictor import Predictor

        try:
            with safetensors.safe_open(self.ensemble, "pt") as file:
                manifest = Manifest.model_validate_json(file.metadata()["manifest"])
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, ValueError, LookupError, TypeError):
            raise InputError(
                f"The ensemble in {self.path} is damaged. Repeat the search's command to rebuild it."
            ) from None
        sample = {}
        with suppress(FileNotFoundError, safetensors.SafetensorError):  # Whatever needs it says that it is missing.
            sample = safetensors.torch.load(self.sample.read_bytes())
        predictor = Predictor(manifest, tensors, sample)
        _ = predictor.watch  # A missing plugin is reported now, not at the first prediction.
        return predictor


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.part")


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash, the file is either as it was or complete."""
    draft = _draft(path)
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
