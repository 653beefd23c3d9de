"""Ray is started and ended as a good guest would, and a wrong address is a clear error."""

import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from child import run_code
from cli_runner import run
from facesig.distributed import ClusterError, ShardedGallery

OWN_CLUSTER = """
import os, signal
import ray, psutil
import facesig as fs
from facesig.distributed import LocalNode, ShardedGallery
from facesig.errors import GalleryError

# As under `uv run`, where Ray would upload the working folder for its workers.
from ray._private.runtime_env import uv_runtime_env_hook as uv
uv._get_uv_run_cmdline, uv.hook = lambda: ["uv", "run"], lambda _: exit("uploaded")

def family():
    return psutil.Process().children(recursive=True)

before = signal.getsignal(signal.SIGTERM)
gallery = ShardedGallery.open("people", create=True, shards=1)
gallery.add(fs.Signatures([[1, 0]]), labels="Ada")
assert gallery.identify(fs.Signatures([[1, 0]]), threshold=0.5) == ["Ada"]

started = family()
assert not any("dashboard.py" in " ".join(process.cmdline()) for process in started)
assert started[0].environ()["RAY_USAGE_STATS_ENABLED"] == "0"
sockets = [s for process in [psutil.Process(), *started] for s in process.net_connections()]
hosts = {end.ip.removeprefix("::ffff:") for s in sockets for end in (s.laddr, s.raddr) if end}
assert hosts and hosts <= {"127.0.0.1", "::1"}, hosts
logs = ray._private.worker.global_worker.node.temp_dir

gallery.close()
assert not ray.is_initialized() and not os.path.exists(logs)
assert not [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]

ShardedGallery.open("new", create=True)  # never closed, which must not tie us to its cluster
with LocalNode(cpus=1) as node:
    gallery = ShardedGallery.open("people", address=node.address)
try:
    gallery.search(fs.Signatures([[1, 0]] * 20_000))  # enough for Ray's object store
except GalleryError as error:
    print("no longer answers" in str(error))
assert not ray.is_initialized()
assert signal.getsignal(signal.SIGTERM) == before
"""


@pytest.fixture
def dead_address():
    """A port of ours on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def test_our_own_cluster_is_silent_private_and_gone_at_the_end(dead_address):
    """Then another cluster goes while it is in use, which Ray would answer by exiting."""
    done = run_code(OWN_CLUSTER, env={"RAY_ADDRESS": dead_address})
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_an_address_where_nothing_answers(folder, dead_address):
    with pytest.raises(ClusterError, match=f"no Ray cluster answers at {dead_address}"):
        ShardedGallery.open(folder, create=True, address=dead_address)
    assert not folder.exists()
    result = run("reshard", folder, 2, "--ray", dead_address)
    assert (result.code, "does not exist" in result.err) == (1, True)


def test_an_address_where_something_else_answers(folder):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(ClusterError, match="some other server"):
            ShardedGallery.open(folder, create=True, address=f"127.0.0.1:{server.server_port}")


@pytest.mark.parametrize(
    "wrong", [{"address": "host"}, {"address": "ray://host:1"}, {"address": ""}, {"shards": 0}]
)
def test_bad_arguments_start_nothing(folder, wrong):
    with pytest.raises(ValueError, match=r"HOST:PORT|shards must"):
        ShardedGallery.open(folder, create=True, **wrong)
    assert not folder.exists()


def test_one_gpu_cannot_be_chosen_for_the_workers(folder, data, dead_address):
    result = run("enroll", folder, data / "orl/s1", "--ray", dead_address, "--device", "cuda:1")
    assert result.code == 1 and "use 'auto'" in result.err
    assert not folder.exists()
