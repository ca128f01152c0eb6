"""A model's graphs on the CPU."""

import os
from collections.abc import Sequence
from weakref import WeakSet

import numpy as np

from reid_sdk.inference.device import CPU
from reid_sdk.inference.manifest import (
    FUSION_GRAPH,
    IMAGE_GRAPH,
    TEXT_GRAPH,
    ModelDirectory,
    get_modality_graph_name,
)
from reid_sdk.inference.onnx_session import OnnxSession
from reid_sdk.inference.session import Batch, Tokens
from reid_sdk.preprocessing.frame import Frame
from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_sdk.utils.thread_pool import get_cpu_count

RUN_SIZE = 4  # crops in one run; the activations of more would not fit the L2 cache
MAX_JOB_SIZE = 32
PIXELS_PER_OPERATOR_THREAD = 128 * 64  # of the input; with fewer, synchronization costs the gain


class CpuSession:
    """Each graph loads when it is first needed, so an image query never loads a text graph.

    Callers run side by side on single-threaded graphs, which scales better than threads inside
    operators. Those are used only when a call has nothing to split.
    """

    device = CPU

    def __init__(self, directory: ModelDirectory, threads: int) -> None:
        self.precision = directory.manifest.precision
        fixed_size = directory.manifest.batch  # a smaller job would be mostly padding
        self.max_batch_size = fixed_size or MAX_JOB_SIZE
        self.job_sizes = fixed_size or 1, self.max_batch_size
        self.concurrency = max(threads, get_cpu_count())
        self._directory = directory
        pixel_count = directory.manifest.height * directory.manifest.width
        useful_thread_count = max(pixel_count // PIXELS_PER_OPERATOR_THREAD, 1)
        self._operator_threads = min(threads, get_cpu_count(), useful_thread_count)
        self._graphs: dict[tuple[str, int], OnnxSession] = {}  # by file hash and thread count
        self._image_files = {IMAGE_GRAPH: directory.read_file(IMAGE_GRAPH)}
        self._modality_files = {
            name: directory.read_file(name)
            for name in map(get_modality_graph_name, MODALITIES)
            if name in directory.manifest.files
        }
        _sessions.add(self)

    def should_crop_on_device(self, frame: Frame, box_count: int) -> bool:
        return False

    def encode_images(self, batches: Sequence[Batch], *, use_all_threads: bool) -> np.ndarray:
        arrays = [batch.resize_on_host().images for batch in batches]
        images = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        modalities = [modality for batch in batches for modality in batch.modalities]
        threads = self._operator_threads if use_all_threads else 1
        if len(distinct := set(modalities)) == 1:
            return self._encode_modality(images, modalities[0], threads)
        embeddings = np.empty((len(images), self._directory.manifest.dim), np.float32)
        for modality in distinct:
            rows = [row for row, each in enumerate(modalities) if each == modality]
            embeddings[rows] = self._encode_modality(images[rows], modality, threads)
        return embeddings

    def encode_texts(self, tokens: Tokens) -> np.ndarray:
        ids, mask = tokens
        return self._load_graph(TEXT_GRAPH).run(["vectors"], {"ids": ids, "mask": mask})[0]

    def encode_fused(self, batch: Batch, tokens: Tokens) -> np.ndarray:
        modalities = np.array([MODALITIES.index(each) for each in batch.modalities], np.int64)
        inputs = {"images": batch.resize_on_host().images, "modalities": modalities}
        feature_map, parts = self._load_graph(IMAGE_GRAPH).run(["feature_map", "parts"], inputs)
        text = self.encode_texts(tokens).repeat(len(batch) // len(tokens[0]), axis=0)
        inputs = {"feature_map": feature_map, "parts": parts, "text": text}
        return self._load_graph(FUSION_GRAPH).run(["vectors"], inputs)[0]

    def _encode_modality(self, images: np.ndarray, modality: Modality, threads: int) -> np.ndarray:
        manifest = self._directory.manifest
        is_specialized = (name := get_modality_graph_name(modality)) in self._modality_files
        graph = self._load_graph(name if is_specialized else IMAGE_GRAPH, threads)
        size, embeddings = manifest.batch or RUN_SIZE, []
        for start in range(0, len(images), size):
            inputs = {"images": images[start : start + size]}
            if manifest.batch:  # the last image is repeated as padding
                inputs["images"] = images.take(range(start, start + size), 0, mode="clip")
            if not is_specialized:
                inputs["modalities"] = np.full(len(inputs["images"]), MODALITIES.index(modality))
            embeddings += graph.run(["vectors"], inputs)
        return np.concatenate(embeddings)[: len(images)]

    def _load_graph(self, name: str, threads: int = 1) -> OnnxSession:
        key = self._directory.manifest.files.get(name, name), threads
        if graph := self._graphs.get(key):
            return graph
        content = (self._image_files | self._modality_files).get(name)
        graph = OnnxSession(
            content or self._directory.read_file(name),
            threads=threads,
            external_files=self._image_files if name in self._modality_files else None,
        )
        return self._graphs.setdefault(key, graph)

    def release_thread_pools(self) -> None:
        """onnxruntime's threads do not survive a fork, and a child would wait for them forever."""
        self._graphs = {key: graph for key, graph in self._graphs.items() if key[1] == 1}


_sessions: WeakSet[CpuSession] = WeakSet()


def _prepare_fork() -> None:
    for session in _sessions:
        session.release_thread_pools()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare_fork)
