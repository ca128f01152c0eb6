"""The resources that a service holds open."""

from contextlib import ExitStack
from os import PathLike, fspath
from pathlib import Path
from typing import Self

from reid_sdk.errors import ReidError
from reid_sdk.gallery.gallery import Gallery
from reid_sdk.inference.model import Model
from reid_sdk.service.audit import AuditLog
from reid_sdk.service.maintenance import MaintenanceWorker
from reid_sdk.service.retention import RetentionPolicy
from reid_sdk.service.tokens import TokenStore, get_default_state_directory

MAX_KEEP_DAYS = 36_500


class Site:
    """A gallery with its models, tokens and audit log. As a context manager, it runs maintenance.

    Args:
        location: A gallery file, which is created if missing, or a postgresql:// URL.
        model: A shipped model's name, or a model directory.
        sketch_model: The model for sketch queries, if `model` takes none. None or "" disables it.
        device: "auto", "cpu", "cuda" or "cuda:N".
        state: The directory for the tokens and the audit log. The default is beside a gallery
            file, or "reid-service" in the working directory for PostgreSQL.
        keep_days: Erase crops that are older than this many days. None keeps them indefinitely.

    Raises:
        ReidError: An argument is invalid, or the gallery or a model cannot be opened.
    """

    def __init__(
        self,
        location: str | PathLike[str],
        *,
        model: str | PathLike[str] = "gsc",
        sketch_model: str | PathLike[str] | None = "sketch",
        device: str = "auto",
        state: str | PathLike[str] | None = None,
        keep_days: float | None = None,
    ) -> None:
        if Path(location).is_dir():
            raise ReidError(
                f"`location` must be a gallery file or a postgresql:// URL, got the directory "
                f"{location}. Index its crops into a gallery first."
            )
        if keep_days is not None and not 0 < keep_days <= MAX_KEEP_DAYS:
            raise ReidError(
                f"`keep_days` must be above 0 and at most {MAX_KEEP_DAYS:,}, got {keep_days}."
            )
        # Separate threads, so that hours of embedding cannot delay an erasure.
        self._workers = (
            MaintenanceWorker("erasure", self._run_erasure),
            MaintenanceWorker("embedding", self._embed_backlog),
        )
        with ExitStack() as resources:

            def open_gallery(model: Model) -> Gallery:
                gallery = Gallery.open(location, model, progress=self._report_progress)
                return resources.enter_context(gallery)

            self.model = Model(model, device)
            self.gallery = self.sketch_gallery = open_gallery(self.model)
            if sketch_model and "sketch" not in self.model.manifest.modalities:
                self.sketch_gallery = open_gallery(Model(sketch_model, device))
            state = Path(state or get_default_state_directory(fspath(location)))
            state.mkdir(0o700, parents=True, exist_ok=True)
            self.tokens, self.audit = TokenStore(state), AuditLog(state)
            self.retention = (
                RetentionPolicy(self.gallery, keep_days, state, self.audit) if keep_days else None
            )
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        for worker in self._workers:
            worker.start()
            self._resources.callback(worker.stop)
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def is_healthy(self) -> bool:
        """Whether all maintenance is running and succeeding."""
        return all(worker.is_healthy for worker in self._workers)

    def _run_erasure(self) -> None:
        try:
            if self.retention:
                self.retention.expire_crops()
        finally:
            self.gallery.finish_erasure()

    def _embed_backlog(self) -> None:
        """Embed crops that were added with another model, so that no search waits for it."""
        self.gallery.sync()
        self.sketch_gallery.sync()

    def _report_progress(self, completed_count: int, total_count: int) -> None:
        for worker in self._workers:
            worker.report_progress()
