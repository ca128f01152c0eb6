"""A model's graphs on a GPU, at a few batch sizes, over preallocated buffers."""

from collections.abc import Sequence
from threading import Lock
from typing import Any

import numpy as np

from reid_sdk.inference.device import Device
from reid_sdk.inference.device_crop import DeviceCropper
from reid_sdk.inference.io_binding import BoundGraph, Buffer, Stream
from reid_sdk.inference.manifest import (
    FP16_IMAGE_GRAPH,
    FUSION_GRAPH,
    IMAGE_GRAPH,
    TEXT_GRAPH,
    ModelDirectory,
)
from reid_sdk.inference.onnx_session import REMEDIES, OnnxSession
from reid_sdk.inference.session import Batch, BoxBatch, Tokens
from reid_sdk.preprocessing.device_array import DeviceArray
from reid_sdk.preprocessing.frame import Frame
from reid_sdk.preprocessing.modality import MODALITIES

BATCH_SIZES = 1, 8, 32, 64, 128, 256
MAX_BATCH_PIXELS = 256 * 128 * 64  # bounds the activations of a model with a larger input
JOB_SIZES = 8, 32
# Resizing one box on the host takes about as long as uploading this much of a frame.
UPLOAD_BYTES_PER_BOX = 500_000
DTYPES = {"tensor(uint8)": np.uint8, "tensor(int64)": np.int64, "tensor(float)": np.float32}


class CudaSession:
    """Each graph has one onnxruntime session and one CUDA graph for each batch size.

    cuDNN plans for one shape at a time, so a session that ran another shape would invalidate its
    capture. The graphs pass their results through shared device buffers.
    """

    concurrency = 1

    def __init__(
        self,
        directory: ModelDirectory,
        device: Device,
        stream: Stream,
        batch_sizes: Sequence[int] = BATCH_SIZES,
    ) -> None:
        self.device, self._directory, self._stream = device, directory, stream
        manifest = directory.manifest
        # TensorRT would choose FP16 for the pooling too, where it overflows.
        prefers_fp16 = device.backend != "tensorrt" or manifest.precision == "int8"
        has_fp16 = prefers_fp16 and FP16_IMAGE_GRAPH in manifest.files
        self._image_graph = FP16_IMAGE_GRAPH if has_fp16 else IMAGE_GRAPH
        self.precision = "fp16" if has_fp16 else manifest.precision
        size_limit = max(MAX_BATCH_PIXELS // (manifest.height * manifest.width), 1)
        sizes = [size for size in batch_sizes if size <= size_limit]
        self._batch_sizes = [manifest.batch] if manifest.batch else sizes
        self.max_batch_size = self._batch_sizes[-1]
        self.job_sizes = (
            min(JOB_SIZES[0], self.max_batch_size),
            min(JOB_SIZES[1], self.max_batch_size),
        )
        self._auxiliary_device = Device(device.name.replace("tensorrt", "cuda"))
        self._buffers: dict[str, Buffer] = {}
        self.graphs: dict[tuple[str, int], BoundGraph] = {}  # by file name and batch size
        self._lock = Lock()
        with stream.activate():
            for size in self._batch_sizes:
                self._load_graph(self._image_graph, size)
            self._cropper = DeviceCropper(self._auxiliary_device, stream)

    def should_crop_on_device(self, frame: Frame, box_count: int) -> bool:
        if frame.pixels.dtype != np.uint8:
            return False
        if isinstance(frame.pixels, DeviceArray):
            return frame.pixels.device_index == self.device.index
        return box_count * UPLOAD_BYTES_PER_BOX > frame.pixels.nbytes

    def encode_images(self, batches: Sequence[Batch], *, use_all_threads: bool) -> np.ndarray:
        count = sum(map(len, batches))
        with self._lock, self._stream.activate():
            self._write_images(batches)
            self._load_graph(self._image_graph, count).enqueue()
            return self._buffers["vectors"].download_rows(count)

    def encode_texts(self, tokens: Tokens) -> np.ndarray:
        count = len(tokens[0])
        with self._lock, self._stream.activate():
            graph = self._load_graph(TEXT_GRAPH, count)
            self._write_tokens(tokens, count)
            graph.enqueue()
            return self._buffers["text"].download_rows(count)

    def encode_fused(self, batch: Batch, tokens: Tokens) -> np.ndarray:
        with self._lock, self._stream.activate():
            names = self._image_graph, TEXT_GRAPH, FUSION_GRAPH
            graphs = [self._load_graph(name, len(batch)) for name in names]
            self._write_images([batch])
            self._write_tokens(tokens, len(batch))
            for graph in graphs:
                graph.enqueue()
            return self._buffers["vectors"].download_rows(len(batch))

    def _write_images(self, batches: Sequence[Batch]) -> None:
        images, modalities, row = self._buffers["images"], self._buffers["modalities"], 0
        for batch in batches:
            rows = slice(row, row + len(batch))
            modalities.host[rows] = [MODALITIES.index(each) for each in batch.modalities]
            if isinstance(batch, BoxBatch):
                self._cropper.write_crops(batch, images, row)
            else:
                images.host[rows] = batch.images
                images.upload_rows(len(batch), row)
            row = rows.stop
        modalities.upload_rows(row)

    def _write_tokens(self, tokens: Tokens, count: int) -> None:
        for name, values in zip(("ids", "mask"), tokens, strict=True):
            buffer = self._buffers[name]
            buffer.host[:count] = 0
            buffer.host[:count, : values.shape[1]] = values
            buffer.upload_rows(count)

    def _load_graph(self, name: str, row_count: int) -> BoundGraph:
        """Return the graph at the smallest batch size that holds `row_count` rows."""
        size = next(size for size in self._batch_sizes if size >= row_count)
        if (name, size) not in self.graphs:
            self.graphs[name, size] = self._bind_graph(name, size)
        return self.graphs[name, size]

    def _bind_graph(self, name: str, batch_size: int) -> BoundGraph:
        manifest, is_image_graph = self._directory.manifest, name == self._image_graph
        dimensions = {"batch": batch_size, "tokens": manifest.max_tokens or 1, "dim": manifest.dim}
        graph = OnnxSession(
            self._directory.read_file(name),
            self.device if is_image_graph else self._auxiliary_device,
            dimensions=dimensions,
            stream_handle=self._stream.handle,
            is_fp16=is_image_graph and self.precision == "fp16",
        )

        def get_buffer(value: Any) -> Buffer:
            # The text graph's output is the fusion graph's input.
            key = "text" if (name, value.name) == (TEXT_GRAPH, "vectors") else value.name
            if key not in self._buffers:
                shape = (
                    self.max_batch_size,
                    *(dimensions.get(axis, axis) for axis in value.shape[1:]),
                )
                self._buffers[key] = Buffer(self._stream, shape, DTYPES[value.type])
            return self._buffers[key]

        inputs = {value.name: get_buffer(value) for value in graph.session.get_inputs()}
        outputs = {value.name: get_buffer(value) for value in graph.session.get_outputs()}
        return BoundGraph(graph, self._stream, batch_size, inputs, outputs)


def create_cuda_session(directory: ModelDirectory, device: Device) -> CudaSession:
    """Return a session on a GPU, or raise `ReidError` with the reason that it did not start."""
    try:
        from reid_sdk.utils.cuda import CudaStream

        return CudaSession(directory, device, CudaStream(device.index))
    except (ImportError, RuntimeError) as error:
        raise device.build_error(str(error).rstrip("."), REMEDIES[device.backend]) from None
