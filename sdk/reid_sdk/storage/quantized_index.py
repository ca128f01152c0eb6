"""An in-memory index of int8 embeddings, in blocks of consecutive crop ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import simsimd

from reid_sdk.retrieval.results import Coverage
from reid_sdk.retrieval.score_normalization import ScoreNormalizer, select_top_k
from reid_sdk.storage.sql_snapshot import SearchRequest, build_coverage
from reid_sdk.utils.thread_pool import BatchExecutor, get_cpu_count

BLOCK_SIZE = 4096  # crop ids
NO_TIME = np.iinfo(np.int64).min
COLUMN_DTYPES = "<i8", "<i8", "<i8", "<i4", "<f4", "?"  # of QuantizedBlock's fields

_executor = BatchExecutor(get_cpu_count(), 8, 64)


@dataclass(frozen=True)
class QuantizedBlock:
    """One row per crop. It is serialized column by column, so loading it copies nothing."""

    crop_ids: np.ndarray
    track_numbers: np.ndarray
    times: np.ndarray
    camera_numbers: np.ndarray
    scales: np.ndarray
    is_infrared: np.ndarray
    codes: np.ndarray  # int8 (n, dim); an embedding is its code times its scale

    @classmethod
    def from_bytes(cls, content: bytes, dim: int) -> QuantizedBlock:
        """Return a view of the output of `serialize_block`."""
        item_sizes = [np.dtype(dtype).itemsize for dtype in COLUMN_DTYPES]
        row_count = len(content) // (sum(item_sizes) + dim)
        boundaries = row_count * np.cumsum(item_sizes)
        *columns, codes = np.split(np.frombuffer(content, np.int8), boundaries)
        typed_columns = map(np.ndarray.view, columns, COLUMN_DTYPES, strict=True)
        return cls(*typed_columns, codes.reshape(row_count, dim))  # type: ignore[call-arg]

    def compute_mask(self, request: SearchRequest) -> np.ndarray:
        """Return a boolean array that selects the rows which pass the filter."""
        mask = np.ones(len(self.crop_ids), bool)
        if request.camera_numbers is not None:
            lookup_table = np.zeros(max(request.camera_numbers, default=0) + 2, bool)
            lookup_table[list(request.camera_numbers)] = True
            mask &= lookup_table.take(self.camera_numbers, mode="clip")  # faster than np.isin
        if request.since is not None:
            mask &= self.times >= request.since
        if request.until is not None:
            mask &= (self.times < request.until) & (self.times != NO_TIME)
        return mask


def serialize_block(row_batches: Iterable[Sequence[Any]]) -> bytes:
    """Serialize rows of id, track number, time, camera number, is_infrared and float32 bytes.

    Rows arrive in small batches, because each thread's allocator retains its peak usage.
    """
    columns = zip(*(_build_columns(rows) for rows in row_batches if rows), strict=True)
    return b"".join(chain.from_iterable(columns))


def compute_coverage(blocks: Sequence[QuantizedBlock], request: SearchRequest) -> Coverage:
    """Return the coverage of the rows that pass the filter. No block may be empty."""
    if not blocks:
        return Coverage(0, 0)
    first_track = min(block.track_numbers.min() for block in blocks)
    last_track = max(block.track_numbers.max() for block in blocks)
    is_covered = np.zeros(last_track + 1 - first_track, bool)
    crop_count, extremes = 0, []
    for block in blocks:
        mask = block.compute_mask(request)
        track_numbers = block.track_numbers[mask]
        is_covered[track_numbers - first_track] = True
        crop_count += len(track_numbers)
        if len(times := block.times[mask & (block.times != NO_TIME)]):
            extremes += [times.min(), times.max()]
    track_count = int(np.count_nonzero(is_covered))
    return build_coverage(
        crop_count, track_count, min(extremes, default=None), max(extremes, default=None)
    )


def count_untimed_crops(blocks: Sequence[QuantizedBlock], request: SearchRequest) -> int:
    """Return the number of crops of the selected cameras that have no time."""
    camera_request = replace(request, since=None, until=None)
    return sum(
        int(np.count_nonzero(is_untimed & block.compute_mask(camera_request)))
        for block in blocks
        if (is_untimed := block.times == NO_TIME).any()
    )


def find_nearest_ids(
    blocks: Sequence[QuantizedBlock],
    request: SearchRequest,
    query: np.ndarray,
    normalizer: ScoreNormalizer,
    count: int,
) -> list[int]:
    """Return the ids of the `count` filtered crops with the best approximate scores."""
    query_codes, query_scale = quantize_embeddings(query[None])

    def scan_blocks(block_indices: range) -> tuple[np.ndarray, np.ndarray]:
        batch = [blocks[index] for index in block_indices]
        scores = np.full((len(batch), BLOCK_SIZE), -np.inf, np.float32)
        for block, block_scores in zip(batch, scores, strict=True):
            if (mask := block.compute_mask(request)).any():
                products = simsimd.cdist(query_codes, block.codes, "dot", out_dtype="float32")
                cosines = np.asarray(products)[0] * block.scales * query_scale
                normalized = normalizer.normalize_scores(cosines, block.is_infrared)
                np.copyto(block_scores[: len(mask)], normalized, where=mask)
        indices = select_top_k(scores.ravel(), min(count, int(np.isfinite(scores).sum())))
        crop_ids = [batch[index // BLOCK_SIZE].crop_ids[index % BLOCK_SIZE] for index in indices]
        return np.array(crop_ids, int), scores.ravel()[indices]

    results = _executor.map(scan_blocks, len(blocks))
    crop_ids, scores = map(np.concatenate, zip(*results, strict=True))
    nearest_ids: list[int] = crop_ids[select_top_k(scores, count)].tolist()
    return nearest_ids


def quantize_embeddings(embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return int8 codes (n, dim) and scales (n,) for embeddings of shape (n, dim)."""
    scales = np.abs(embeddings).max(1) / 127
    return (embeddings / scales[:, None]).round().astype(np.int8), scales


def _build_columns(rows: Sequence[Any]) -> list[np.ndarray]:
    crop_ids, track_numbers, times, camera_numbers, is_infrared, vectors = zip(*rows, strict=True)
    embeddings = np.frombuffer(b"".join(vectors), "<f4").reshape(len(rows), -1)
    codes, scales = quantize_embeddings(embeddings)
    filled_times = [NO_TIME if time is None else time for time in times]
    columns = crop_ids, track_numbers, filled_times, camera_numbers, scales, is_infrared
    return [*map(np.array, columns, COLUMN_DTYPES, strict=True), codes]
