"""The built-in HTTP server."""

import asyncio
import logging
import socket
import ssl
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from PIL import PngImagePlugin

from reid_sdk.errors import ReidError
from reid_sdk.service.app import application
from reid_sdk.service.connection import ServerEventLoop, TimeoutHttpProtocol
from reid_sdk.service.site import Site

logger = logging.getLogger(__name__)

LISTEN_BACKLOG = 2048
MAX_PNG_TEXT_BYTES = 4 << 20


class HttpServer:
    """Serves a site with uvicorn. The constructor binds the port, so that a conflict fails early.

    Args:
        site: The resources to serve.
        host: The address to listen on.
        port: The TCP port, or 0 for any free one.
        certificate: A PEM certificate, which enables TLS.
        key: Its PEM private key, unless `certificate` contains it.

    Raises:
        ReidError: The certificate cannot be loaded, or the address cannot be bound.
    """

    def __init__(
        self,
        site: Site,
        host: str = "127.0.0.1",
        port: int = 8000,
        certificate: Path | None = None,
        key: Path | None = None,
    ) -> None:
        if key and not certificate:
            raise ReidError(f"`key` requires `certificate`, got only the key {key}.")
        config = uvicorn.Config(
            application(site),
            backlog=LISTEN_BACKLOG,
            http=TimeoutHttpProtocol,
            ssl_certfile=certificate,
            ssl_keyfile=key,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
        )
        try:
            config.load()
        except (OSError, ssl.SSLError) as error:
            raise ReidError(
                f"`certificate` and `key` must be matching PEM files, got {certificate} and {key}: "
                f"{error}."
            ) from None
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family, backlog=LISTEN_BACKLOG)
        except OSError as error:
            raise ReidError(
                f"Cannot listen on `host={host}` and `port={port}`: {error.strerror}."
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port, *_ = self._socket.getsockname()
        if not (certificate or ip_address(address).is_loopback):
            logger.warning("Without `certificate`, tokens and crops are sent unencrypted.")
        url_host = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if certificate else 'http'}://{url_host}:{port}"
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until `stop`, SIGTERM or SIGINT, then finish every accepted request."""
        # With Pillow's default, each 64 kB file may decompress to 64 MB of metadata.
        PngImagePlugin.MAX_TEXT_MEMORY = MAX_PNG_TEXT_BYTES
        asyncio.run(self._server.serve([self._socket]), loop_factory=ServerEventLoop)

    def stop(self) -> None:
        """Begin a graceful shutdown. It is safe to call from a signal handler or another thread."""
        self._server.should_exit = True
