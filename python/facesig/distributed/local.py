"""Starts Ray nodes that listen on loopback alone, call nobody, and end with their starter.

`ray.init` and `ray start` can't do that. Even with the dashboard and usage reporting off, they run
an API server that asks three clouds' metadata services where it is, and they find their own address
by opening a socket towards a public DNS server.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Self

from facesig import runtime
from facesig.distributed._internals import start_node
from facesig.distributed.errors import ClusterError

_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: the node's address is loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
# These would point a new node at another cluster's parts.
_FOREIGN = ("RAY_ADDRESS", "RAY_REDIS_ADDRESS", "RAY_GCS_SERVER_PORT")
_OBJECT_STORE = 1 << 30  # bytes; only probes, hits and a few batches pass through it
_LONGEST_FOLDER = 20  # characters: Ray's sockets go deep inside, and a socket's path has a limit


class LocalNode:
    """A node on this machine: a new cluster's head, or with `join` one more node of that cluster.

    Args:
        join: the `address` of another `LocalNode`.
        cpus: by default, as many as facesig has threads here.
    """

    def __init__(self, *, join: str | None = None, cpus: int | None = None) -> None:
        settings = join, runtime().threads if cpus is None else cpus
        inherited = {name: value for name, value in os.environ.items() if name not in _FOREIGN}
        with tempfile.TemporaryFile() as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve(*{settings})"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=inherited | _ENVIRONMENT,
                start_new_session=True,  # Ctrl-C is for the starter, who may need Ray to tidy up
            )
            assert self._process.stdout is not None
            try:
                line = self._process.stdout.readline()
            except BaseException:
                self.stop()
                raise
            if not line:
                self.stop()
                errors.seek(0)
                reason = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise ClusterError(f"Ray could not be started: {reason}")
        self.address: str = json.loads(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        """End the node's processes, and delete its logs."""
        if self._process.returncode is None:
            self._process.communicate(b"\n")


def serve(join: str | None, cpus: int) -> None:
    """Run a node until standard input has a line or is closed, as it is if the starter dies."""
    import psutil  # Ray brings its own copy

    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True) as name:
        store, started = min(_OBJECT_STORE, psutil.virtual_memory().available // 8), []
        try:
            address, leave = start_node(join=join, cpus=cpus, object_store=store, folder=name)
            print(json.dumps(address), file=answer, flush=True)
            sys.stdin.readline()
            started = psutil.Process().children(recursive=True)
            if join is not None:  # or the cluster takes a quarter of a minute to notice
                leave()
        finally:
            for process in started + psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(psutil.Process().children(), timeout=10)
