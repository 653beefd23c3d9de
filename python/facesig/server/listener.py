"""Opens the port, and runs the application on Uvicorn until a signal ends it."""

import asyncio
import logging
import signal
import socket
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from facesig.errors import FacesigError
from facesig.server import limits
from facesig.server.access import Access
from facesig.server.app import application
from facesig.server.service import FaceService

logger = logging.getLogger(__name__)

_LAST_SECONDS = 8  # for the requests in progress at a signal; `docker stop` kills after 10
# The workflows' warnings name people, and the others' remarks on bad requests may quote them.
_SILENCED = ("facesig.workflows", "python_multipart", "uvicorn")


class _Connection(H11Protocol):
    """Closes a connection whose next request's headers are late. Uvicorn would wait for ever."""

    _timer: asyncio.TimerHandle

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer()

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._start_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _start_timer(self) -> None:
        self._timer = self.loop.call_later(limits.SEND_SECONDS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.abort()


def serve(service: FaceService, access: Access, port: int) -> None:
    """Answer requests until SIGTERM or Ctrl-C, and then finish those in progress."""
    for name in _SILENCED:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    config = uvicorn.Config(
        application(service, access),
        http=_Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=limits.SEND_SECONDS,
        timeout_graceful_shutdown=_LAST_SECONDS,
    )
    server = uvicorn.Server(config)
    # Uvicorn passes each signal on to the handler before its own, which must not make it a failure.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    with _listening(access.host, port) as listener:
        host, port = listener.getsockname()[:2]
        logger.info("serving at http://%s:%d", f"[{host}]" if ":" in host else host, port)
        server.run([listener])


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = f"can't listen on {host}, port {port}: {error.strerror}"
        raise FacesigError(f"{cause}. Give another --host or --port") from error
    # Connections inherit this. Without it, each reply's body waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
