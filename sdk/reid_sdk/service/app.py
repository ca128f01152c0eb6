"""Assembly of the ASGI application: routes, static files, middleware and error responses."""

import logging
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles

from reid_sdk.errors import MissingCropError, ReidError, StoreError
from reid_sdk.service.metrics import Metrics
from reid_sdk.service.middleware import (
    AdmissionMiddleware,
    AuthMiddleware,
    BodyLimitsMiddleware,
    MetricsMiddleware,
    SecurityHeadersMiddleware,
    build_error_response,
)
from reid_sdk.service.routes import create_router
from reid_sdk.service.schemas import Health
from reid_sdk.service.site import Site

logger = logging.getLogger(__name__)

STATIC_DIRECTORY = Path(__file__).with_name("static")
MAX_REPORTED_ERRORS = 5


def application(site: Site) -> FastAPI:
    """Create the ASGI application for `site`. It can be mounted under any path prefix.

    Args:
        site: The resources to serve. Enter it as a context manager first: that starts the
            maintenance without which /health fails.

    Returns:
        The application. FastAPI's documentation pages are off, because they load external scripts.
    """
    app = FastAPI(
        title="reid-sdk",
        version=version("reid-sdk"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    metrics = Metrics(site)
    app.include_router(create_router(site, metrics))

    @app.get("/health", name="health", responses={503: {"model": Health}})
    async def get_health(response: Response) -> Health:
        """Report whether retention, erasure and background embedding are running."""
        is_healthy = site.is_healthy
        response.status_code = 200 if is_healthy else 503
        return Health("ok" if is_healthy else "failing")

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def get_page() -> Response:
        return FileResponse(STATIC_DIRECTORY / "index.html")

    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    app.add_exception_handler(ReidError, _handle_reid_error)
    app.add_exception_handler(RequestValidationError, _handle_validation_error)
    app.add_exception_handler(404, _handle_unknown_path)
    app.add_exception_handler(Exception, _handle_unexpected_error)
    # Innermost first. No body is read before its request is authenticated and admitted.
    app.add_middleware(BodyLimitsMiddleware)
    app.add_middleware(AdmissionMiddleware, metrics)
    app.add_middleware(AuthMiddleware, site.tokens)
    app.add_middleware(SecurityHeadersMiddleware)
    app.add_middleware(MetricsMiddleware, metrics)
    return app


async def _handle_reid_error(_: Request, error: Exception) -> Response:
    if isinstance(error, StoreError):
        logger.warning("%s", error)
        return build_error_response(503, str(error))
    return build_error_response(404 if isinstance(error, MissingCropError) else 400, str(error))


async def _handle_validation_error(_: Request, error: Exception) -> Response:
    """FastAPI's default response would echo the request's images."""
    assert isinstance(error, RequestValidationError)
    messages = (
        f"{'.'.join(map(str, item['loc']))}: {item['msg']}"
        for item in error.errors()[:MAX_REPORTED_ERRORS]
    )
    return build_error_response(422, "; ".join(messages))


async def _handle_unknown_path(request: Request, _: Exception) -> Response:
    """Redirect a bare path prefix, because the page's relative URLs need the trailing slash."""
    if request.scope["path"] == request.scope.get("root_path"):
        return RedirectResponse(f"./{request.scope['path'].rpartition('/')[2]}/")
    return build_error_response(404, "Not Found")


async def _handle_unexpected_error(_: Request, error: Exception) -> Response:
    return build_error_response(500, f"Internal error: {type(error).__name__}. See the server log.")
