"""Start a private Ray on this machine, or join a cluster."""

import logging
import os
import secrets
import signal
import site
import socket
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from autobayes.errors import InputError, require
from autobayes.tensors.hardware import usable_cores

_CONNECT_SECONDS = 5
_JOIN_SECONDS = 15
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def private_settings(scratch: Path) -> dict[str, str]:
    """The environment in which a Ray listens on loopback only, needs a token, and contacts nothing.

    Ray asks the cloud metadata addresses where it is, even with usage statistics off, unless its home has a
    bootstrap file. So its processes get `scratch` as their home, which also keeps the real one clean.
    """
    (scratch / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    return {
        "HOME": str(scratch),
        "RAY_TMPDIR": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": str(platformdirs.user_cache_path()),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextmanager
def privately() -> Iterator[None]:
    """Whatever Ray starts inside is private, and is disconnected afterwards."""
    ray = require("ray", "ray")
    constants, tokens = ray._private.ray_constants, ray._raylet.AuthenticationTokenLoader.instance()
    # Socket paths end at 107 bytes, so the folder must be short.
    with tempfile.TemporaryDirectory(prefix="ab", dir="/tmp" if os.name == "posix" else None) as scratch:
        listens_outward, constants.ENABLE_RAY_CLUSTER = constants.ENABLE_RAY_CLUSTER, False  # Read at import.
        try:
            with environment(private_settings(Path(scratch))):
                _reload_authentication(ray, tokens)
                try:
                    yield
                finally:
                    ray.shutdown()
        finally:
            constants.ENABLE_RAY_CLUSTER = listens_outward
            _reload_authentication(ray, tokens)


def _reload_authentication(ray: Any, tokens: Any) -> None:
    """Ray's core reads the mode and the token from the environment only once."""
    ray._raylet.Config.initialize("")
    tokens.reset_cache()


@contextmanager
def ray_session(address: str) -> Iterator[None]:
    """A connection to Ray. One that the user's script has made, and any cluster, is left as it was."""
    ray = require("ray", "ray")
    if ray.is_initialized():
        if address == "local":
            raise InputError('This process is connected to Ray already. Pass ray="auto" to use that cluster.')
        yield
    elif address == "local":
        with privately(), _keeping_sigterm():
            # Without "TPU": 0, Ray would ask the metadata service about any TPUs that it found.
            with _sheltered():
                ray.init("local", num_cpus=usable_cores(), resources={"TPU": 0}, include_dashboard=False, **_QUIET)
            yield
    else:
        _join(ray, address)
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def _sheltered() -> Iterator[None]:
    """Processes started inside ignore SIGTERM. Schedulers send it to them all, and Ray must last until the end."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _join(ray: Any, address: str) -> None:
    if address != "auto":
        host, _, port = address.rpartition(":")
        if "/" in address or not (host and port.isdigit() and int(port) < 2**16):
            raise InputError(
                f"--ray takes local, auto or the head's HOST:PORT, not {address!r}. "
                "From outside a cluster, submit the command with `ray job submit`."
            )
        try:
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        except OSError as error:
            raise InputError(f"Cannot reach a Ray cluster at {address} ({error}). Is its head running?") from None
    errors: list[Exception] = []

    def connect() -> None:
        try:
            ray.init(address, **_QUIET)
        except Exception as error:
            errors.append(error)

    # Ray retries for many minutes and has no time limit of its own.
    joining = threading.Thread(target=connect, daemon=True)
    joining.start()
    joining.join(_JOIN_SECONDS)
    if joining.is_alive():
        raise InputError(f"No Ray head answered at {address} in {_JOIN_SECONDS} s. Run this on a node of the cluster.")
    if errors:
        ray.shutdown()
        raise InputError(f"Cannot join the Ray cluster at {address}: {' '.join(str(errors[0]).split())}")
