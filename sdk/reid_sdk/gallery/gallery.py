"""A searchable collection of person crops."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

import msgspec
from numpy.typing import ArrayLike
from PIL import Image

from reid_sdk.errors import ReidError
from reid_sdk.gallery import calibration, inputs
from reid_sdk.gallery.inputs import OneOrEach
from reid_sdk.gallery.query import Query, QueryImages
from reid_sdk.gallery.search import search_snapshot
from reid_sdk.inference.model import Model
from reid_sdk.preprocessing.image_io import Color, Images
from reid_sdk.preprocessing.modality import ModalityOrAuto
from reid_sdk.retrieval.filters import SearchFilter
from reid_sdk.retrieval.results import Coverage, Matches, TrackId
from reid_sdk.retrieval.thresholds import Thresholds
from reid_sdk.storage import open_sql_store
from reid_sdk.storage.base import Store
from reid_sdk.storage.directory import DirectoryStore
from reid_sdk.storage.records import RecordingCrop, SampledCrop, embed_crops, hash_key
from reid_sdk.utils.progress import ProgressCallback, ignore_progress
from reid_sdk.utils.timestamps import to_microseconds
from reid_sdk.utils.validation import validate_name

if TYPE_CHECKING:
    from reid_sdk.storage.sql import SqlStore

MAX_FALSE_POSITIVE_RATE = 0.5


class Gallery:
    """Person crops in a directory, a SQLite file or a PostgreSQL database. Use `Gallery.open`.

    Threads can share a gallery, and each search sees a consistent snapshot. A directory supports
    only `search`, `crop`, `sync`, `skipped` and `len`. Any method raises `StoreError` if the disk
    or the server fails.

    Attributes:
        name: The location, without credentials.
        is_directory: Whether the gallery is a directory of crops.
    """

    def __init__(self, store: Store, progress: ProgressCallback = ignore_progress) -> None:
        self._store, self._progress = store, progress
        self.name, self.is_directory = store.name, isinstance(store, DirectoryStore)
        self._session_id = os.urandom(8).hex()

    @classmethod
    def open(
        cls,
        location: str | PathLike[str],
        model: Model | None = None,
        *,
        create: bool = True,
        progress: ProgressCallback | None = None,
    ) -> Self:
        """Open a gallery, and migrate it if an earlier release wrote it.

        Args:
            location: A directory of crops, a SQLite file or a postgresql:// URL.
            model: The model for `add`, `search`, `sync` and `calibrate`.
            create: Whether to create a missing gallery.
            progress: Called with the completed and total counts while crops are embedded or expire.

        Raises:
            ReidError: If `location` is not a gallery, or has a newer format.
        """
        progress = progress or ignore_progress
        if Path(location).is_dir():
            return cls(DirectoryStore(Path(location), model, progress), progress)
        return cls(open_sql_store(location, model, create=create, progress=progress), progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release connections and memory."""
        self._store.close()

    def __len__(self) -> int:
        """Return the number of crops. For a directory, this is as of the last search."""
        return self._store.count_crops()

    @property
    def model(self) -> Model:
        """The model that the gallery was opened with."""
        return self._store.model

    @property
    def skipped(self) -> list[str]:
        """An error message for each file that the last search of a directory could not read."""
        return self._store.list_skipped_files()

    def search(
        self,
        images: Images | QueryImages | None = None,
        text: str | None = None,
        *,
        like: Sequence[int] = (),
        top: int = 10,
        camera: str | Iterable[str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        modality: ModalityOrAuto = "auto",
        color: Color | None = None,
    ) -> Matches:
        """Find the tracks that are most similar to one person.

        Args:
            images: Crops of the person, which are pooled into one query.
            text: A description of the person.
            like: Ids of stored crops to pool with `images`.
            top: The maximum number of matches.
            camera: The camera or cameras to search.
            since: The start of the period to search, inclusive.
            until: The end of the period, exclusive. A period excludes crops with no time.
            modality: The modality of `images`.
            color: The channel order of arrays in `images`.

        Returns:
            The best crop of each of the `top` best tracks.

        Raises:
            MissingCropError: If an id in `like` is not in the gallery.
            ReidError: If an argument is invalid, or the model's backlog requires `sync`.
        """
        if not isinstance(top, int) or top < 1:
            raise ReidError(f"`top` must be an integer of at least 1, got {top!r}.")
        search_filter = SearchFilter.from_arguments(camera, since, until)
        stored_crops = list(map(self._store.load_crop, inputs.validate_crop_ids(like)))
        query = Query.from_inputs(self.model, images, text, modality, color, stored_crops)
        thresholds = self.get_thresholds()
        with self._store.open_snapshot(search_filter) as snapshot:
            return search_snapshot(snapshot, query, top, thresholds)

    def crop(self, id: int) -> Image.Image:
        """Return the crop with this id, or raise `MissingCropError`."""
        return self._store.load_crop(*inputs.validate_crop_ids([id]))[0]

    def jpeg(self, id: int) -> bytes:
        """Return the stored JPEG of the crop with this id, or raise `MissingCropError`."""
        return self._get_sql_store("jpeg").load_encoded_crop(*inputs.validate_crop_ids([id])).jpeg

    def sample_crops(self, max_count: int) -> Iterator[SampledCrop]:
        """Lazily yield up to `max_count` crops, spread evenly over the gallery."""
        return self._get_sql_store("sample_crops").sample_crops(max_count)

    def cameras(self) -> dict[str | None, Coverage]:
        """Return each camera's coverage. Crops without a camera are under None."""
        return self._get_sql_store("cameras").get_camera_coverage()

    def add(
        self,
        images: Images,
        *,
        boxes: ArrayLike | None = None,
        camera: OneOrEach[str] = None,
        time: OneOrEach[datetime] = None,
        track: OneOrEach[TrackId] = None,
        source: str | None = None,
        path: OneOrEach[str | PathLike[str]] = None,
        offset: OneOrEach[float] = None,
        key: OneOrEach[str] = None,
        box: OneOrEach[Sequence[float]] = None,
        frame_size: OneOrEach[Sequence[int]] = None,
        modality: ModalityOrAuto = "auto",
        color: Color | None = None,
    ) -> list[int]:
        """Store crops atomically. From `camera` to `frame_size`, pass one value or one per crop.

        Args:
            images: Crops of people or, with `boxes`, one frame.
            boxes: Shape (n, 4), as x1, y1, x2, y2 in pixels.
            camera: The camera's name.
            time: The capture time, with a time zone.
            track: The tracker's id: a string, or an integer in [0, 2**64).
            source: One name for the tracker's run, within which track ids are unique.
            path: The crop's file or video.
            offset: The position in that video, in seconds.
            key: An idempotency key. A crop whose key was ever added is not stored again.
            box: Where an already cut crop was in its frame, as x1, y1, x2, y2 in pixels.
            frame_size: The width and height of that frame.
            modality: The modality of every crop, or "auto" to detect each.
            color: The channel order of arrays in `images`.

        Returns:
            Each crop's id.

        Raises:
            UnreadableImageError: If an image cannot be decoded, or a crop is a whole frame.
            ReidError: If an argument is invalid.
        """
        store, model = self._get_sql_store("add"), self.model
        if source is not None:
            validate_name("source", source)
        if boxes is None:
            crops = inputs.load_crops(images, modality, color, has_boxes=box is not None)
        elif box is None and frame_size is None:
            crops, box, frame_size = inputs.extract_frame_crops(images, boxes, modality, color)
        else:
            raise ReidError("Pass `boxes` for a frame, or `box` and `frame_size` for crops.")
        with closing(inputs.CropBuffer()) as buffer:
            buffer.extend(crops)
            metadata = inputs.build_metadata(
                len(buffer),
                camera=camera,
                time=time,
                track=track,
                path=path,
                offset=offset,
                key=key,
                box=box,
                frame_size=frame_size,
            )
            if boxes is not None:
                inputs.check_distinct_tracks(metadata)
            return store.add_crops(
                source or f"{self._session_id} {os.getpid()}",
                buffer,
                metadata,
                embed_crops(model, buffer),
                verify_tracks=source is None,
            )

    def sync(self) -> None:
        """Embed the crops that have no embedding for this model. It can be interrupted."""
        self._store.embed_backlog()

    def forget(self, ids: Iterable[int], *, tracks: bool = False, dry_run: bool = False) -> int:
        """Erase crops, and everything derived from them.

        Args:
            ids: Crop ids. Those that are not in the gallery are ignored.
            tracks: Whether to erase the crops' whole tracks.
            dry_run: Whether only to count the crops.

        Returns:
            The number of crops.

        Raises:
            IncompleteErasureError: If a reader keeps the deleted bytes in the gallery's files.
        """
        store, crop_ids = self._get_sql_store("forget"), inputs.validate_crop_ids(ids)
        if dry_run:
            return len(store.find_existing_ids(crop_ids, tracks))
        return store.forget_crops(crop_ids, tracks)

    def expire(self, before: datetime, *, dry_run: bool = False) -> int:
        """Erase every crop older than `before`. An untimed crop dates from when it was added.

        Returns:
            The number of crops, which with `dry_run` are only counted.

        Raises:
            IncompleteErasureError: If a reader keeps the deleted bytes in the gallery's files.
        """
        store, cutoff = self._get_sql_store("expire"), to_microseconds("before", before)
        return len(store.find_expired_ids(cutoff)) if dry_run else store.expire_crops(cutoff)

    def erase(
        self,
        ids: Sequence[int] = (),
        *,
        tracks: bool = False,
        before: datetime | None = None,
        dry_run: bool = False,
    ) -> int:
        """Call `forget` if `ids` is given, or `expire` if `before` is, and return its count.

        Raises:
            ReidError: Unless exactly one of the two is given, and `tracks` only with `ids`.
        """
        if bool(len(ids)) == (before is not None) or (tracks and before):
            raise ReidError("Pass either `ids`, with or without `tracks`, or `before`.")
        if before:
            return self.expire(before, dry_run=dry_run)
        return self.forget(ids, tracks=tracks, dry_run=dry_run)

    def finish_erasure(self) -> None:
        """Complete any erasure that was interrupted or blocked. With none, it only reads.

        Raises:
            IncompleteErasureError: If a reader still keeps deleted bytes in the gallery's files.
        """
        self._get_sql_store("finish_erasure").finish_erasure()

    def calibrate(self, labelled: Path | None = None, *, rate: float = 0.05) -> Thresholds:
        """Estimate and store the thresholds that decide `Match.passes`.

        Args:
            labelled: A directory of labeled crops. None uses the gallery's simultaneous tracks.
            rate: The fraction of searches for an absent person in which an impostor may pass.

        Raises:
            ReidError: If `rate` is out of range, or the data is too small to measure it.
        """
        store = self._get_sql_store("calibrate")
        if not 0 < rate <= MAX_FALSE_POSITIVE_RATE:
            raise ReidError(f"`rate` must be in (0, {MAX_FALSE_POSITIVE_RATE}], got {rate}.")
        if labelled:
            samples = calibration.score_labeled_crops(Path(labelled), self.model, self._progress)
        else:
            self.sync()
            tracks = store.load_timed_tracks(calibration.MAX_TRACK_COUNT)
            samples = calibration.score_simultaneous_tracks(tracks)
        thresholds = calibration.fit_thresholds(samples, rate)
        if not thresholds.by_query_type:
            missing = "people" if labelled else "tracks seen by one camera at the same moment"
            raise ReidError(
                f"{labelled or self.name} has too few {missing} to measure `rate={rate}`. "
                "Pass more people in `labelled`, or a higher `rate`."
            )
        store.set_thresholds(msgspec.json.encode(thresholds).decode())
        return thresholds

    def get_thresholds(self) -> Thresholds | None:
        """Return the last calibration for this model, or None."""
        encoded = None if self.is_directory else self._get_sql_store("calibrate").get_thresholds()
        return msgspec.json.decode(encoded, type=Thresholds) if encoded else None

    def backup(self, out: Path) -> None:
        """Copy a SQLite gallery to the new file `out`, while others use it."""
        self._get_sql_store("backup").backup(Path(out))

    def get_receipts(self, keys: Iterable[str]) -> list[str | None]:
        """Return for each key the id of the crop added with it, or its `set_receipt` value."""
        return self._get_sql_store("index").get_receipts(list(map(hash_key, keys)))

    def set_receipt(self, key: str, value: str) -> None:
        """Store `value`, such as an indexing checkpoint, under `key`."""
        self._get_sql_store("index").set_receipt(hash_key(key), value)

    def list_recording_crops(self, recording_id: str) -> list[RecordingCrop]:
        """Return the stored and erased crops whose `source` starts with `recording_id + " "`."""
        return self._get_sql_store("index").list_recording_crops(recording_id)

    def update_recording(
        self, recording_id: str, *, camera: str | None, start: datetime | None, path: Path
    ) -> None:
        """Correct a recording's crops atomically, keeping their ids.

        Args:
            recording_id: As for `list_recording_crops`.
            camera: The camera's name.
            start: Each crop's time becomes this plus its offset. None leaves times unchanged.
            path: The video's path.
        """
        self._get_sql_store("index").update_recording(
            recording_id,
            inputs.validate_camera(camera),
            None if start is None else to_microseconds("start", start),
            os.fsencode(path),
        )

    def set_camera(self, ids: Iterable[int], camera: str | None) -> None:
        """Set the camera of these crops' whole tracks. Missing ids are ignored."""
        store = self._get_sql_store("index")
        store.set_camera(inputs.validate_crop_ids(ids), inputs.validate_camera(camera))

    def remove_superseded_crops(self, ids: Iterable[int]) -> None:
        """Erase crops that indexing has replaced. Unlike `forget`, leave no tombstones."""
        store = self._get_sql_store("index")
        store.forget_crops(inputs.validate_crop_ids(ids), False, leave_tombstones=False)

    def has_unlocated_erasures(self) -> bool:
        """Return whether indexed crops were erased in format 1, which left no tombstones."""
        return self._get_sql_store("index").has_unlocated_erasures()

    def _get_sql_store(self, operation: str) -> SqlStore:
        if self.is_directory:
            raise ReidError(
                f"{operation} requires a SQLite or PostgreSQL gallery, "
                f"but {self.name} is a directory of crops."
            )
        return cast("SqlStore", self._store)
