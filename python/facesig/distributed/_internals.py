"""All that facesig needs of Ray beyond its public API. It is why `pyproject.toml` caps the version.

Ray has environment variables for some of these settings, but reads them once, when it is imported.
So they serve a process that we start, and not the user's own.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import ray
from ray._private import ray_constants, services, worker
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.node import Node
from ray._private.parameter import RayParams


def connect(address: str) -> None:
    """Join a running cluster, and send nothing else anywhere."""
    with (
        # Or Ray swaps a loopback address for ours, found by a socket towards a public server.
        _changed(ray_constants, "ENABLE_RAY_CLUSTER", False),
        _changed(ray_constants, "NUM_REDIS_GET_RETRIES", 1),  # or it tries for minutes
        # Or under `uv run` it uploads the working folder.
        _changed(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, _skip_env_hook=True)


def without_notices() -> AbstractContextManager[None]:
    """Keep the cluster's notices, such as an actor's death, off standard output."""
    return _changed(worker, "_worker_logs_enabled", False)


def is_a_node() -> bool:
    """Tell whether a Ray node runs on this machine."""
    return bool(services.find_node_ids())  # type: ignore[no-untyped-call]


def start_node(
    *, join: str | None, cpus: int, object_store: int, folder: str
) -> tuple[str, Callable[[], None]]:
    """Start a node on loopback. Give its cluster's address, and a call that leaves the cluster."""
    head = join is None
    ensure_token_if_auth_enabled(create_token_if_missing=head)  # as `ray.init` does
    parameters = RayParams(
        gcs_address=join,
        num_cpus=cpus,
        node_ip_address="127.0.0.1",
        resources={"TPU": 0},  # or on a TPU machine Ray would ask the cloud about it
        object_store_memory=object_store,
        temp_dir=folder,
        include_dashboard=False,
        include_log_monitor=False,  # type: ignore[arg-type]
        no_monitor=True,
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
    )
    node = _QuietNode(parameters, head=head, shutdown_at_exit=False, ray_init_cluster=head)
    leave = partial(node.kill_all_processes, check_alive=False, allow_graceful=True)
    return node.gcs_address, leave


class _QuietNode(Node):
    def start_api_server(self, *arguments: Any, **options: Any) -> None:
        """Leave out the process that runs the dashboard and the usage reports."""


@contextmanager
def _changed(module: object, name: str, value: object) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)
