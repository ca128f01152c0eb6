"""Connection-level limits that uvicorn does not have."""

import asyncio
import os
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 64 << 10
TLS_HANDSHAKE_TIMEOUT_SECONDS = 10
ACCEPT_BATCH_SIZE = 32


class ServerEventLoop(asyncio.EventLoop):
    """Sets the options of `create_server` that uvicorn does not expose."""

    async def create_server(self, *arguments: Any, **options: Any) -> asyncio.Server:
        # asyncio accepts `backlog` connections in one iteration, which could exhaust the file
        # descriptors before an idle connection is aborted. The kernel's queue keeps its length.
        backlog, options["backlog"] = options["backlog"], ACCEPT_BATCH_SIZE
        if options["ssl"]:
            options["ssl_handshake_timeout"] = TLS_HANDSHAKE_TIMEOUT_SECONDS
        server = await super().create_server(*arguments, **options)
        options["sock"].listen(backlog)
        return server


class TimeoutHttpProtocol(HttpToolsProtocol):
    """Aborts a connection that neither completes a request's headers nor reads its response."""

    idle_timeout_seconds: float = 20
    # The rest of the file descriptors are for the gallery, the tokens and the audit log.
    max_connections = os.sysconf("SC_OPEN_MAX") * 3 // 4 if hasattr(os, "sysconf") else 384

    _idle_timer: asyncio.TimerHandle | None = None
    _header_byte_count: int | None = 0  # None from the end of the headers to the end of the body

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_idle_timer()
        if len(self.connections) > self.max_connections:
            self._abort_longest_idle_connection()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_idle_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._header_byte_count is not None:
            self._header_byte_count += len(data)
        super().data_received(data)
        if (self._header_byte_count or 0) > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers must be at most {MAX_HEADER_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._header_byte_count = None
        if not self.flow.write_paused:
            self._cancel_idle_timer()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_byte_count = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline:
            self._start_idle_timer()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start_idle_timer()

    def resume_writing(self) -> None:
        super().resume_writing()
        if not self.cycle.response_complete:
            self._cancel_idle_timer()

    def _start_idle_timer(self) -> None:
        self._cancel_idle_timer()
        self._idle_timer = self.loop.call_later(self.idle_timeout_seconds, self.transport.abort)

    def _cancel_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
            self._idle_timer = None

    def _abort_longest_idle_connection(self) -> None:
        deadlines = {
            connection: connection._idle_timer.when()
            for connection in self.connections
            if isinstance(connection, TimeoutHttpProtocol) and connection._idle_timer
        }
        connection = min(deadlines, key=deadlines.__getitem__)
        connection._cancel_idle_timer()
        connection.transport.abort()
