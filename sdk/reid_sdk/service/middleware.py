"""ASGI middleware, one class for each check that precedes a route."""

import asyncio
import json
import logging
from abc import ABC, abstractmethod
from time import perf_counter

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reid_sdk.errors import ReidError
from reid_sdk.service.metrics import Metrics
from reid_sdk.service.tokens import TokenStore

logger = logging.getLogger(__name__)

PUBLIC_PATHS = {"", "/", "/health", "/openapi.json"}
MAX_ACCEPTED_REQUESTS = 64
MAX_BODY_BYTES = 16 << 20
MAX_BUFFERED_BYTES = 128 << 20  # of all accepted requests together
MAX_JSON_VALUES = 20_000
BODY_TIMEOUT_SECONDS = 30
MAX_DETAIL_LENGTH = 2000
RETRY_HEADERS = {"Retry-After": "1"}
SECURITY_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"default-src 'self'; img-src 'self' blob:; "
     b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
]  # fmt: skip


def build_error_response(
    status: int, detail: str, headers: dict[str, str] | None = None
) -> Response:
    """Return a `{"detail": ...}` response. ASCII escapes keep a lone surrogate encodable."""
    content = json.dumps({"detail": detail[:MAX_DETAIL_LENGTH]})
    return Response(content, status, headers, "application/json")


class HttpMiddleware(ABC):
    """Base class that passes lifespan and WebSocket scopes through unchanged."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self.handle_request if scope["type"] == "http" else self.app)(scope, receive, send)

    @abstractmethod
    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one HTTP request, usually by calling `self.app`."""


class MetricsMiddleware(HttpMiddleware):
    """Counts and times responses by route."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        super().__init__(app)
        self._metrics = metrics

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time, status = perf_counter(), 500

        async def record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, record_status)
        finally:
            route = getattr(scope.get("route"), "path", "")
            self._metrics.request_count.labels(route, status).inc()
            self._metrics.request_seconds.labels(route).observe(perf_counter() - start_time)


class SecurityHeadersMiddleware(HttpMiddleware):
    """Forbids caching, framing and external resources."""

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def add_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *SECURITY_HEADERS]
            await send(message)

        await self.app(scope, receive, add_headers)


class AuthMiddleware(HttpMiddleware):
    """Requires a bearer token outside the public paths, and sets `scope["user"]` to its owner."""

    def __init__(self, app: ASGIApp, tokens: TokenStore) -> None:
        super().__init__(app)
        self._tokens = tokens

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_response = None if _is_public(scope) else self._authenticate_request(scope)
        await (error_response or self.app)(scope, receive, send)

    def _authenticate_request(self, scope: Scope) -> Response | None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        try:
            owner = self._tokens.find_owner(token.strip()) if scheme.lower() == "bearer" else None
        except (ReidError, OSError) as error:
            logger.warning("%s", error)
            return build_error_response(503, "tokens.json cannot be read. See the server log.")
        if owner is None:
            detail = "A valid token is required, as Authorization: Bearer TOKEN."
            return build_error_response(401, detail, {"WWW-Authenticate": "Bearer"})
        scope["user"] = owner
        return None


class AdmissionMiddleware(HttpMiddleware):
    """Responds with 429 when too many requests, or too many body bytes, are in progress."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        super().__init__(app)
        self._request_count = self._buffered_bytes = 0
        metrics.accepted_requests.set_function(lambda: self._request_count)

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        if _is_public(scope):
            return await self.app(scope, receive, send)
        # GET has a higher limit, so that /metrics stays available under overload.
        limit = MAX_ACCEPTED_REQUESTS * (1 if scope["method"] == "POST" else 2)
        if self._request_count >= limit:
            detail = f"{self._request_count} requests are already in progress. Retry."
            return await build_error_response(429, detail, RETRY_HEADERS)(scope, receive, send)
        byte_count = 0

        async def count_bytes() -> Message:
            nonlocal byte_count
            message = await receive()
            chunk_size = len(message.get("body", b""))
            if self._buffered_bytes + chunk_size > MAX_BUFFERED_BYTES:
                detail = f"Requests in progress hold {MAX_BUFFERED_BYTES >> 20} MB. Retry."
                raise HTTPException(429, detail, RETRY_HEADERS)
            byte_count += chunk_size
            self._buffered_bytes += chunk_size
            return message

        self._request_count += 1
        try:
            return await self.app(scope, count_bytes, send)
        finally:
            self._request_count -= 1
            self._buffered_bytes -= byte_count


class BodyLimitsMiddleware(HttpMiddleware):
    """Limits a body's size, number of JSON values and upload time, before it is parsed.

    Starlette's own body limit is not used, because its response has no `detail`.
    """

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        if _is_public(scope):  # these routes never read a body
            return await self.app(scope, receive, send)
        declared_size = int(Headers(scope=scope).get("content-length", 0))
        deadline = asyncio.get_running_loop().time() + BODY_TIMEOUT_SECONDS
        byte_count = value_count = 0

        async def receive_within_limits() -> Message:
            nonlocal byte_count, value_count
            _check_body_size(declared_size)
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                detail = f"The body must arrive within {BODY_TIMEOUT_SECONDS} seconds."
                raise HTTPException(408, detail) from None
            chunk = message.get("body", b"")
            _check_body_size(byte_count := byte_count + len(chunk))
            # One of these bytes precedes each value in a container. Parsing "[[],[],...]" would
            # take 20 times the body's size.
            value_count += sum(map(chunk.count, b",[{"))
            if value_count > MAX_JSON_VALUES:
                detail = f"The body must have at most {MAX_JSON_VALUES:,} JSON values."
                raise HTTPException(422, detail)
            return message

        return await self.app(scope, receive_within_limits, send)


def _check_body_size(byte_count: int) -> None:
    if byte_count > MAX_BODY_BYTES:
        raise HTTPException(
            413, f"The body must be at most {MAX_BODY_BYTES >> 20} MB. Send fewer images."
        )


def _is_public(scope: Scope) -> bool:
    path, prefix = scope["path"], scope.get("root_path", "")
    if f"{path}/".startswith(f"{prefix}/"):  # a proxy may have removed the prefix already
        path = path.removeprefix(prefix)
    return path in PUBLIC_PATHS or path.startswith("/static/")
