"""The HTTP endpoint: /metrics, /healthz and /readyz. It only reads."""

from __future__ import annotations

import errno
import gzip
import logging
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import msgspec

from daemon.observe.metrics import CONTENT_TYPE, Metrics
from daemon.observe.view import View, health_of
from forefault.errors import ForefaultError
from forefault.settings.service import MetricsSettings
from forefault.times import now

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 64


class Endpoint(ThreadingTCPServer):
    """Not `HTTPServer`, which looks up its own name as it binds and so stalls on a network without DNS."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = MOST_CONNECTIONS

    def __init__(self, settings: MetricsSettings, view: Callable[[], View]) -> None:
        self.address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        super().__init__((settings.host, settings.port), _Request)
        self.view = view
        self._open: list[socket.socket] = []
        self.metrics = Metrics(view)
        self.thread = threading.Thread(target=self.serve_forever, args=[5], name="endpoint", daemon=True)

    @property
    def port(self) -> int:
        return self.server_address[1]

    @property
    def alive(self) -> bool:
        return self.thread.is_alive()

    def process_request(self, request: Any, client_address: Any) -> None:
        """The oldest connection makes way, so stuck clients neither use up file handles nor shut others out."""
        self._open = [*(other for other in self._open if other.fileno() >= 0), request]
        if len(self._open) > MOST_CONNECTIONS:
            with suppress(OSError):
                self._open.pop(0).shutdown(socket.SHUT_RDWR)
        super().process_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            log.exception("A request to the metrics endpoint failed.")


@contextmanager
def serve(settings: MetricsSettings, view: Callable[[], View]) -> Iterator[Endpoint]:
    """Answer requests from other threads for the length of the block."""
    try:
        endpoint = Endpoint(settings, view)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            advice = "Give each daemon on this machine a metrics.port of its own"
        else:
            advice = "Check metrics.host and metrics.port"
        where = f"{settings.host}:{settings.port}"
        raise ForefaultError(f"Cannot serve metrics on {where}: {error.strerror}. {advice}.") from None
    with endpoint:
        endpoint.thread.start()
        try:
            yield endpoint
        finally:
            with suppress(OSError):
                endpoint.socket.shutdown(socket.SHUT_RDWR)  # Wakes its thread.
            endpoint.shutdown()


class _Request(BaseHTTPRequestHandler):
    server: Endpoint
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._answer(HTTPStatus.OK, CONTENT_TYPE, self.server.metrics.render(now()))
        elif path in ("/healthz", "/readyz"):
            health = health_of(self.server.view(), now())
            good = health.alive if path == "/healthz" else health.ready
            status = HTTPStatus.OK if good else HTTPStatus.SERVICE_UNAVAILABLE
            self._answer(status, "application/json", msgspec.json.encode(health) + b"\n")
        else:
            self._answer(HTTPStatus.NOT_FOUND, "text/plain", b"Forefault serves /metrics, /healthz and /readyz.\n")

    do_HEAD = do_GET

    def _answer(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body, compresslevel=1)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def version_string(self) -> str:
        return "forefault"

    def log_message(self, format: str, *arguments: Any) -> None:
        log.debug(format, *arguments)
