"""Graphs bound to preallocated buffers, and captured as CUDA graphs."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from math import prod
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from reid_sdk.inference.onnx_session import OnnxSession, create_async_run_options

logger = logging.getLogger(__name__)

WARM_UP_RUN_COUNT = 2  # the first selects algorithms, and the second fixes the memory plan
MAX_REPLAY_ERROR = 0.005  # relative; reductions on a GPU are not bit-exact between runs


class Stream(Protocol):
    """An ordered queue of device work. `utils.cuda.CudaStream` documents the methods."""

    handle: int

    def activate(self) -> AbstractContextManager[None]: ...

    def allocate_buffers(self, size: int) -> tuple[np.ndarray, int]: ...

    def copy_memory(self, destination: int, source: int, size: int) -> None: ...

    def synchronize(self) -> None: ...

    def capture_graph(self, enqueue: Callable[[], None]) -> Callable[[], None]: ...


class Buffer:
    """A zero-filled device array at a fixed address, with a pinned copy on the host."""

    def __init__(self, stream: Stream, shape: Sequence[int], dtype: DTypeLike) -> None:
        memory, self.address = stream.allocate_buffers(prod(shape) * np.dtype(dtype).itemsize)
        self.host = memory.view(dtype).reshape(shape)
        self._stream, self._host_address = stream, memory.ctypes.data
        self.row_size: int = self.host.strides[0]
        self.host.fill(0)
        self.upload_rows(len(self.host))
        stream.synchronize()

    def upload_rows(self, count: int, start: int = 0) -> None:
        """Enqueue a copy of `count` rows of `host` to the device."""
        offset, size = start * self.row_size, count * self.row_size
        self._stream.copy_memory(self.address + offset, self._host_address + offset, size)

    def download_rows(self, count: int) -> np.ndarray:
        """Wait for the stream, and return a copy of the first `count` rows on the device."""
        self._stream.copy_memory(self._host_address, self.address, count * self.row_size)
        self._stream.synchronize()
        return self.host[:count].copy()


class BoundGraph:
    """A graph that reads and writes the first `batch_size` rows of named buffers.

    Constructing one overwrites those rows.
    """

    def __init__(
        self,
        graph: OnnxSession,
        stream: Stream,
        batch_size: int,
        inputs: Mapping[str, Buffer],
        outputs: Mapping[str, Buffer],
    ) -> None:
        self._batch_size, self._inputs, self._outputs = batch_size, inputs, outputs
        binding, options = graph.session.io_binding(), create_async_run_options()
        for bind, buffers in (binding.bind_input, inputs), (binding.bind_output, outputs):
            for name, buffer in buffers.items():
                shape = batch_size, *buffer.host.shape[1:]
                bind(name, *graph.device.memory_location, buffer.host.dtype, shape, buffer.address)

        def enqueue_uncaptured() -> None:
            graph.session.run_with_iobinding(binding, options)

        # A CUDA graph points into the session's memory, so the session must outlive it.
        self.enqueue = self._enqueue_uncaptured = enqueue_uncaptured
        for _ in range(WARM_UP_RUN_COUNT):
            enqueue_uncaptured()
        stream.synchronize()
        try:
            replay = stream.capture_graph(enqueue_uncaptured)
            self._verify_replay(replay)
            self.enqueue = replay
        except RuntimeError as error:
            logger.warning("Batches of %d run without a CUDA graph. %s", batch_size, error)

    @property
    def is_captured(self) -> bool:
        return self.enqueue is not self._enqueue_uncaptured

    def _verify_replay(self, replay: Callable[[], None]) -> None:
        """A capture omits work done on the CPU, so its replay can ignore a new input."""
        rng = np.random.default_rng(0)
        for amplitude in 0.4, 1:
            for buffer in self._inputs.values():
                # Pixels take any byte. Modalities, token ids and masks are all valid at 0 and 1.
                limit = 256 * amplitude if buffer.host.dtype == np.uint8 else 2
                row = limit * rng.random(buffer.host.shape[1:])
                buffer.host[: self._batch_size] = row
                buffer.upload_rows(self._batch_size)
            actual, expected = map(self._compute_outputs, (replay, self._enqueue_uncaptured))
            for each, reference in zip(actual, expected, strict=True):
                error = np.linalg.norm(each - reference) / np.linalg.norm(reference)
                if not error < MAX_REPLAY_ERROR:
                    raise RuntimeError(f"Its replay differs from an uncaptured run by {error:.1%}.")

    def _compute_outputs(self, enqueue: Callable[[], None]) -> list[np.ndarray]:
        enqueue()
        return [buffer.download_rows(self._batch_size) for buffer in self._outputs.values()]
