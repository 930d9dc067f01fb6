"""Serving the HTTP routes on a thread."""

import asyncio
import logging
import socket
import ssl
import threading

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from kda.node import faults
from kda.node.settings import Settings

_log = logging.getLogger(__name__)


class WebServer:
    """Binds the HTTP port. Raises OSError if it cannot."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        config = uvicorn.Config(
            app,
            http=_impatient(settings.idle_seconds),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # uvicorn counts the connection that it is deciding on.
            limit_concurrency=settings.max_http_connections + 1,
            timeout_graceful_shutdown=2,
        )
        config.load()
        if settings.http_tls:
            config.ssl = settings.http_tls.context(listening=True)
            config.ssl.sslobject_class = _Handshaker
        family = socket.AF_INET6 if ":" in settings.http_host else socket.AF_INET
        listener = socket.create_server((settings.http_host, settings.http_port), family=family)
        self.port = int(listener.getsockname()[1])
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop listening, and give open requests a moment to finish."""
        self._server.should_exit = True
        self._thread.join()


class _Handshaker(ssl.SSLObject):
    """asyncio drops a client whose handshake fails, and says nothing."""

    def do_handshake(self) -> None:
        try:
            super().do_handshake()
        except ssl.SSLError as error:
            if error.errno == ssl.SSL_ERROR_SSL:
                _log.warning("An HTTP connection failed. %s", faults.describe(error))
            raise


def _impatient(seconds: float) -> type[H11Protocol]:
    """uvicorn waits for ever for a request's head, so silent peers could hold every connection."""

    class Protocol(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self.loop.call_later(seconds, self._check, None)

        def _check(self, earlier: object) -> None:
            if self.cycle is earlier and (self.cycle is None or self.cycle.response_complete):
                # An orderly close would wait for a silent peer to end TLS.
                self.transport.abort()
            elif not self.transport.is_closing():
                self.loop.call_later(seconds, self._check, self.cycle)

    return Protocol
