"""The authenticated HTTP operations. Each route's `name` is its OpenAPI operation id."""

from typing import Annotated, Any, cast

import msgspec
import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Path, Request, Response
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from reid_sdk.gallery.query import QueryImages
from reid_sdk.inference.model import Model
from reid_sdk.preprocessing.frame import Frame
from reid_sdk.service import schemas
from reid_sdk.service.metrics import Metrics
from reid_sdk.service.pixel_budget import PixelBudget, group_boxes_by_area
from reid_sdk.service.site import Site
from reid_sdk.service.tokens import TokenScope

ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": schemas.Fault, "description": description}
    for status, description in {
        400: "The input is invalid.",
        401: "The token is missing or invalid.",
        403: "The token has the wrong scope.",
        404: "No crop has that id.",
        408: "The body did not arrive in time.",
        413: "The body is too large.",
        422: "The body does not match the schema, or exceeds a limit.",
        429: "The service is overloaded. Retry.",
        503: "The gallery, the tokens or the audit log are unavailable. Retry.",
    }.items()
}


def _require_scope(scope: TokenScope) -> Any:
    async def get_owner_name(request: Request) -> str:
        if request.user.scope != scope:
            raise HTTPException(
                403, f"A {scope} token is required, got a {request.user.scope} token."
            )
        return str(request.user.name)

    return Depends(get_owner_name)


ReaderName = Annotated[str, _require_scope("read")]
WriterName = Annotated[str, _require_scope("write")]


def create_router(site: Site, metrics: Metrics) -> APIRouter:
    """Return the operations on `site`. Each read or erasure is audited before it has an effect."""
    router = APIRouter(dependencies=[Depends(HTTPBearer())], responses=ERROR_RESPONSES)
    budget = PixelBudget()

    @router.post("/embed", name="embed", response_model=schemas.Vectors)
    def compute_embeddings(body: schemas.Embed) -> Response:
        """Embed each image or box, fused with `text` if it is given, or embed `text` alone."""
        with budget.reserve_pixels(body.images):
            if body.boxes is None:
                embeddings = site.model.embed_query(
                    body.images or None, body.text, modality=body.modality
                )
            else:
                embeddings = _embed_boxes(site.model, body)
        rows = embeddings.astype(float).round(7).tolist()
        return _build_json_response(schemas.Vectors(site.model.manifest.space, rows))

    @router.post("/add", name="add")
    def add_crops(body: schemas.Add, _: WriterName) -> schemas.Added:
        """Store crops, or the boxes of one frame, atomically. It is safe to retry."""
        arguments = body.model_dump(exclude={"images", "key"})
        with budget.reserve_pixels(body.images):
            ids = site.gallery.add(body.images, key=body.compute_idempotency_key(), **arguments)
        metrics.last_add_time.labels(body.camera or "").set_to_current_time()
        return schemas.Added(ids)

    @router.post("/search", name="search", response_model=schemas.Found)
    def search_gallery(body: schemas.Search, name: ReaderName) -> Response:
        """Return the best crop of each of the `top` tracks. A sketch uses the sketch model."""
        arguments = body.model_dump(exclude={"images", "boxes", "modality"})
        with budget.reserve_pixels(body.images):
            images = QueryImages.from_sources(body.images, body.boxes, body.modality)
            gallery = site.gallery if images.is_supported_by(site.model) else site.sketch_gallery
            matches = gallery.search(images, **arguments)
        site.audit.append_entry(
            name,
            "search",
            images=schemas.hash_images(body.images),
            **body.model_dump(exclude={"images"}),
            found=[match.id for match in matches],
        )
        return _build_json_response(
            schemas.Found(
                model=gallery.model.name,
                modality=matches.query_type,
                coverage=matches.coverage,
                threshold=matches.threshold,
                matches=list(matches),
                untimed_count=matches.untimed_count,
            )
        )

    @router.get(
        "/crops/{id}",
        name="crop",
        responses={200: {"content": {"image/jpeg": {}}}},
        response_class=Response,
    )
    def get_crop(id: Annotated[schemas.Number, Path()], name: ReaderName) -> Response:
        """Return a stored crop as a JPEG."""
        jpeg = site.gallery.jpeg(id)
        site.audit.append_entry(name, "crop", id=id)
        return Response(jpeg, media_type="image/jpeg")

    @router.post("/forget", name="forget")
    def forget_crops(body: schemas.Forget, name: WriterName) -> schemas.Erased:
        """Erase crops and their embeddings permanently."""
        arguments = body.model_dump(exclude={"dry_run"})
        site.audit.append_entry(name, "forget_dry_run" if body.dry_run else "forget", **arguments)
        return schemas.Erased(site.gallery.erase(**arguments, dry_run=body.dry_run))

    @router.get("/cameras", name="cameras")
    def list_cameras(name: ReaderName) -> list[schemas.Camera]:
        """Return each camera's crop count, track count and time range."""
        cameras = site.gallery.cameras()
        site.audit.append_entry(name, "cameras")
        return [schemas.Camera(camera, **vars(coverage)) for camera, coverage in cameras.items()]

    @router.get(
        "/metrics",
        name="prometheus",
        responses={200: {"content": {"text/plain": {}}}},
        response_class=Response,
    )
    async def get_metrics(_: ReaderName) -> Response:
        """Return metrics in the Prometheus text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router


def _embed_boxes(model: Model, body: schemas.Embed) -> np.ndarray:
    frame = Frame.from_single_source(body.images, None)
    pixels = cast(np.ndarray, frame.pixels)  # decoded bytes are never on a GPU
    return np.concatenate(
        [
            model.embed_boxes(
                pixels, boxes, color=frame.color, modality=body.modality, text=body.text
            )
            for boxes in group_boxes_by_area(frame.resolve_boxes(body.boxes or []))
        ]
    )


def _build_json_response(body: object) -> Response:
    """msgspec is much faster than FastAPI's encoder. Undecodable bytes in a path are escaped."""
    content = msgspec.json.encode(
        body, enc_hook=lambda path: str(path).encode(errors="backslashreplace").decode()
    )
    return Response(content, media_type="application/json")
