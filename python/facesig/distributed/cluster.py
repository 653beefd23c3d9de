"""Connects to Ray while any gallery needs it, and shuts down only what it started itself."""

import atexit
import os
import signal
import socket
import threading
from contextlib import ExitStack, suppress
from typing import Any, Self
from urllib.parse import urlsplit
from weakref import WeakSet

import ray

from facesig.distributed import _internals
from facesig.distributed.errors import ClusterError
from facesig.distributed.local import LocalNode

_CONNECT_TIMEOUT = 5  # seconds
_HELLO = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"  # HTTP/2's greeting
_SETTINGS = b"\4"  # the type of its answer


class Session:
    """This process's one connection. Ray allows no more."""

    def __init__(self, address: str | None) -> None:
        self.process, self.asked = os.getpid(), address
        self.users: WeakSet[Cluster] = WeakSet()
        self.actors: dict[int, Any] = {}  # by shard number; open galleries share them
        self.nodes = 1  # over which the actors are spread
        self._ours = not ray.is_initialized()
        with ExitStack() as stack:
            if self._ours:
                if address is None:
                    address = stack.enter_context(LocalNode()).address
                elif address != "auto":
                    _reach(address)
                stack.enter_context(_internals.without_notices())
                _connect(address)
            self._worker = ray.get_runtime_context().get_worker_id()
            self.head: str = ray.get_runtime_context().gcs_address
            self._ports = [_split(self.head)]
            if self.answers():  # Ray would wait for a head that has gone
                self._ports.append(_own_node())
            self._undo = stack.pop_all()

    @property
    def connected(self) -> bool:
        """False once the program has called `ray.shutdown`, even if it has connected again."""
        return ray.is_initialized() and ray.get_runtime_context().get_worker_id() == self._worker

    def answers(self) -> bool:
        """Tell whether the head and our own node are there. Ray exits a process that needs them."""
        try:
            for port in self._ports:
                socket.create_connection(port, _CONNECT_TIMEOUT).close()
        except OSError:
            return False
        return True

    def abandon(self) -> None:
        """End it for all its users. Their next call connects anew."""
        with _lock:
            if self is _session:
                _end()

    def end(self) -> None:
        with self._undo:
            if self.connected:
                for actor in self.actors.values() if self.answers() else ():
                    ray.kill(actor)
                if self._ours:
                    ray.shutdown()


_lock = threading.RLock()
_session: Session | None = None


class Cluster:
    """A handle on the shared Ray session. Closing the last one ends whatever was started.

    Args:
        address: "host:port" or "auto". With None or "local", it is the Ray that this process is
            connected to, or else a new one on this machine.
    """

    def __init__(self, address: str | None = None) -> None:
        if not isinstance(address, str | None):
            raise TypeError(f"address must be a string or None, not {type(address).__name__}")
        self.address = None if address == "local" else address
        if self.address not in (None, "auto"):
            _split(str(address))

    def __reduce__(self) -> tuple[Any, ...]:
        return Cluster, (self.address,)

    def __enter__(self) -> Self:
        self.session()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def session(self) -> Session:
        """Connect, unless that is done."""
        global _session
        if _session is not None and _session.process != os.getpid():
            raise ClusterError(
                "Ray does not work in a forked process: start workers with 'spawn', or open the "
                "folder there with Gallery.open"
            )
        with _lock:
            # Galleries that were dropped without `close` must not tie us to their cluster.
            stale = _session and not _session.users and _session.asked != self.address
            if _session is not None and (stale or not _session.connected):
                _end()
            joining = _session is None or self not in _session.users
            if joining and self.address not in (None, "auto") and ray.is_initialized():
                _require_same(str(self.address), ray.get_runtime_context().gcs_address)
            _session = _session or Session(self.address)
            _session.users.add(self)
            return _session

    def joined(self) -> Session | None:
        """Give the session if this handle uses it, without connecting."""
        session = _session
        usable = session and session.process == os.getpid() and self in session.users
        return session if usable else None

    def close(self) -> None:
        if session := self.joined():
            with _lock:
                session.users.discard(self)
                if not session.users and session is _session:
                    _end()


@atexit.register
def _end() -> None:
    global _session
    session, _session = _session, None
    if session is not None and session.process == os.getpid():
        session.end()


def _connect(address: str) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        _internals.connect(address)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        ray.shutdown()
        raise ClusterError(f"can't use the Ray cluster at {address}: {error}") from error
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _own_node() -> tuple[str, int]:
    nodes = {node["NodeID"]: node for node in ray.nodes()}  # type: ignore[no-untyped-call]
    node = nodes[ray.get_runtime_context().get_node_id()]
    return node["NodeManagerAddress"], node["NodeManagerPort"]


def _split(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError(f"a Ray address is HOST:PORT, 'auto' or 'local', not {address!r}")


def _reach(address: str) -> None:
    try:
        with socket.create_connection(_split(address), _CONNECT_TIMEOUT) as connection:
            # Ray would wait a minute for some other server to become a cluster's head.
            if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
                connection.sendall(_HELLO)
                if connection.recv(4, socket.MSG_WAITALL)[3:] != _SETTINGS:
                    raise ConnectionError("that is some other server's port")
    except OSError as error:
        raise ClusterError(
            f"no Ray cluster answers at {address}: {error.strerror or error}"
        ) from error
    if not _internals.is_a_node():
        raise ClusterError(
            f"to use the Ray cluster at {address}, this machine must be one of its nodes: "
            f"run `ray start --address {address}` here"
        )


def _require_same(wanted: str, connected: str) -> None:
    (host, port), (our_host, our_port) = _split(wanted), _split(connected)
    with suppress(OSError):
        if port == our_port and socket.gethostbyname(host) in (our_host, "127.0.0.1"):
            return
    if wanted != connected:
        raise ClusterError(
            f"this process is connected to the Ray cluster at {connected}, and Ray allows no "
            f"second connection, to {wanted}"
        )
