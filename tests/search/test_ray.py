"""Real Ray processes, always started through the product's private launcher."""

import os
import socket
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import ray
from ray._common.usage import usage_lib
from ray.cluster_utils import Cluster

import autobayes
from autobayes.search import ray_session
from autobayes.search.driver import search
from autobayes.search.ray_executor import OnRay
from autobayes.search.settings import SearchSettings
from autobayes.store.database import TrialStore
from autobayes.store.folder import RunFolder
from tests.helpers import dataset, people
from tests.own_models import Small, svc

X, Y, S = people()
DATA = dataset(X, Y, s=S)


def run(folder, on_trial=None, data=DATA, members=(), **settings):
    predictor = search(data, SearchSettings(**settings), RunFolder(folder), members=members, on_trial=on_trial)
    return predictor, TrialStore(RunFolder(folder).database)


def test_the_launchers_settings_stop_the_metadata_look_up(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: asked.append(True) or "stub")

    def look_up():  # As Ray's usage module does at start-up.
        return usage_lib.get_cluster_config_to_report(str(Path("~/ray_bootstrap_config.yaml").expanduser()))

    monkeypatch.setenv("HOME", str(tmp_path))
    with ray_session.privately():
        assert (look_up().cloud_provider, asked) == ("local", [])
    look_up()
    assert asked == [True]


def listening():
    """The local addresses of all listening TCP sockets."""
    rows = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()[1:]]
    return {row[1] for row in rows if row[3] == "0A"}


@pytest.mark.skipif(not Path("/proc/net/tcp6").exists(), reason="reads Linux's table of sockets")
def test_a_local_ray_is_private_matches_in_process_and_leaves_nothing(tmp_path, monkeypatch, scratch_plugins):
    @autobayes.register_augmentation("halve")
    class Halve(autobayes.Augmentation):
        def forward(self, x, generator):
            return x / 2

    (space := tmp_path / "space.yaml").write_text("settings: {length: 0.2, replicas: 1, augmentation.halve: true}")
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    before, variables, opened, modes = listening(), dict(os.environ), set(), set()

    def inspect(trial):
        opened.update(listening() - before)
        modes.add(ray._raylet.get_authentication_mode())

    class Local(Small):
        """The workers cannot import it."""

    options = {"trials": 4, "space": str(space), "device": "cpu", "members": [Local, svc]}
    _, remote = run(tmp_path / "ray", inspect, ray="local", **options)
    _, local = run(tmp_path / "here", **options)
    assert [t.error for t in remote.trials()] == [None] * 4
    assert all(remote.tensors(i, kind) == local.tensors(i, kind) for i in (0, 1) for kind in ("predictions", "weights"))
    assert all(remote.tensors(i, "predictions") == local.tensors(i, "predictions") for i in (2, 3))
    assert opened and all(address.split(":")[0].endswith("0100007F") for address in opened)
    assert modes == {ray._raylet.AuthenticationMode.TOKEN}
    assert not ray.is_initialized() and not opened & listening()
    assert list(home.iterdir()) == [] and variables.items() <= os.environ.items()
    assert ("RAY_AUTH_TOKEN" in os.environ) == ("RAY_AUTH_TOKEN" in variables)


@pytest.fixture
def cluster():
    """Two nodes on loopback, each with a core and a logical GPU."""
    with ray_session.privately():
        node = {"num_cpus": 1, "num_gpus": 1, "resources": {"TPU": 0}, "object_store_memory": 2**29}
        cluster = Cluster(True, head_node_args=node | {"include_dashboard": False})
        cluster.second = cluster.add_node(**node)
        try:
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def meet(tmp_path_factory, scratch_plugins):
    meeting = tmp_path_factory.mktemp("meeting")

    @autobayes.register_augmentation("meet")
    class Meet(autobayes.Augmentation):
        """Waits for the other worker. Tune would sooner reuse the first for every short trial than start it."""

        def fit(self, x, y, groups):
            (meeting / str(os.getpid())).touch()
            deadline = time.monotonic() + 60
            while len(list(meeting.iterdir())) < 2 and time.monotonic() < deadline:
                time.sleep(0.1)

        def forward(self, x, generator):
            return x


def test_a_node_dies_and_no_trial_is_lost_or_counted_twice(cluster, tmp_path, tmp_path_factory, meet):
    workers, killed_after = set(), []
    space = tmp_path_factory.mktemp("space") / "s.yaml"
    space.write_text(
        "meta_learners: [greedy]\nsettings: {length: 0.2, replicas: 1, width: 16, augmentation.meet: true}"
    )

    def on_trial(trial):
        workers.add(trial.worker)
        # When the head reports, the other node is in the middle of a trial.
        if len(workers) == 2 and cluster.second.node_id[:8] not in trial.worker and not killed_after:
            cluster.remove_node(cluster.second, allow_graceful=False)
            killed_after.append(trial.id)

    predictor, store = run(tmp_path, on_trial, trials=40, space=str(space), ray=cluster.address)
    trials = store.trials()
    assert killed_after[0] < 38
    assert [trial.id for trial in trials] == list(range(40))
    assert [trial.error for trial in trials if trial.status == "failed"] == []
    assert "stopped" in {trial.status for trial in trials}
    assert len(workers) == 2 and all(" gpu " in worker for worker in workers)
    assert (predictor.predict(X).argmax(1) == Y).mean() > 0.9

    ray.init(cluster.address)  # The cluster was left running.
    assert OnRay("cpu", 1, threading.Event()).gpus == 0
    assert OnRay("cuda", 0.5, threading.Event()).gpus == 0.5


def test_large_data_travels_through_the_object_store_and_gpus_are_shared(tmp_path, meet):
    (space := tmp_path / "space.yaml").write_text(
        "settings: {length: 0.02, replicas: 1, depth: 0, augmentation.meet: true}"
    )
    rng = np.random.default_rng(0)
    data = dataset(rng.random((110_000, 256), np.float32), rng.integers(2, size=110_000), s=np.arange(110_000) % 5)
    with ray_session.privately():
        ray.init("local", num_cpus=4, num_gpus=2, resources={"TPU": 0}, include_dashboard=False)
        assert [OnRay("auto", share, threading.Event()).workers for share in (1, 0.5)] == [2, 4]
        _, store = run(tmp_path / "run", data=data, trials=6, space=str(space), ray="auto")
        assert ray.is_initialized()
    assert data.x.nbytes > 100 * 2**20
    assert {trial.worker[-5:] for trial in store.trials()} == {"gpu 0", "gpu 1"}
    assert "failed" not in {trial.status for trial in store.trials()}


def test_a_missing_gpu_or_another_version_is_a_clear_error(cluster, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ray, "__version__", "0.0.1")
        with pytest.raises(autobayes.InputError, match=r"Version mismatch.*0\.0\.1"):
            run(tmp_path / "run", ray=cluster.address)
    monkeypatch.setattr(ray, "nodes", lambda: [{"Alive": True, "Resources": {"CPU": 2}}])
    with pytest.raises(autobayes.InputError, match="has no GPU"):
        run(tmp_path / "run", ray=cluster.address, device="cuda")
    assert not (tmp_path / "run").exists()


def test_an_unreachable_cluster_is_a_clear_error(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(autobayes.InputError, match="Cannot reach a Ray cluster"):
            run(tmp_path / "run", ray=f"127.0.0.1:{closed.getsockname()[1]}")
    assert not (tmp_path / "run").exists()
