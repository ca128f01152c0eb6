"""A CUDA stream with its memory operations, through the driver API."""

import ctypes
import weakref
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver


class CudaStream:
    """A non-blocking stream in the primary context of one GPU."""

    def __init__(self, device_index: int) -> None:
        _check_result(driver.cuInit(0))
        device = _check_result(driver.cuDeviceGet(device_index))
        self._context = _check_result(driver.cuDevicePrimaryCtxRetain(device))
        with self.activate():
            stream = driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self.handle = int(_check_result(stream))
        self._release_with(self, driver.cuStreamDestroy, self.handle)

    @contextmanager
    def activate(self) -> Generator[None]:
        """Make this GPU current in the calling thread. The other methods need that."""
        _check_result(driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def allocate_buffers(self, size: int) -> tuple[np.ndarray, int]:
        """Return `size` bytes of pinned memory, and the address of as much GPU memory.

        Both are released when the array and all its views are.
        """
        host_address = int(_check_result(driver.cuMemAllocHost(size)))
        owner = (ctypes.c_uint8 * size).from_address(host_address)
        self._release_with(owner, driver.cuMemFreeHost, host_address)
        device_address = int(_check_result(driver.cuMemAlloc(size)))
        self._release_with(owner, driver.cuMemFree, device_address)
        return np.frombuffer(owner, np.uint8), device_address

    def copy_memory(self, destination: int, source: int, size: int) -> None:
        """Enqueue a copy of `size` bytes between two addresses."""
        _check_result(driver.cuMemcpyAsync(destination, source, size, self.handle))

    def synchronize(self) -> None:
        """Wait for all enqueued work."""
        _check_result(driver.cuStreamSynchronize(self.handle))

    def capture_graph(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record the work of `enqueue` as a CUDA graph, and return a function that replays it.

        onnxruntime's own capture belongs to one thread, and makes allocations fail in every other
        thread of the process while it records. A relaxed capture has neither restriction.
        """
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _check_result(driver.cuStreamBeginCapture(self.handle, mode))
        try:
            enqueue()
        finally:
            result = driver.cuStreamEndCapture(self.handle)
        graph = _check_result(result)
        try:
            _check_no_host_nodes(graph)
            executable = _check_result(driver.cuGraphInstantiate(graph, 0))
        finally:
            driver.cuGraphDestroy(graph)

        def replay_graph() -> None:
            _check_result(driver.cuGraphLaunch(executable, self.handle))

        self._release_with(replay_graph, driver.cuGraphExecDestroy, executable)
        return replay_graph

    def read_rows(self, address: int, pitch: int, rows: np.ndarray) -> None:
        """Fill the uint8 matrix `rows` from GPU rows that are `pitch` bytes apart."""
        copy = driver.CUDA_MEMCPY2D()
        copy.srcMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED
        copy.srcDevice, copy.srcPitch = address, pitch
        copy.dstMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_HOST
        copy.dstHost, copy.dstPitch = rows.ctypes.data, rows.shape[1]
        copy.Height, copy.WidthInBytes = rows.shape
        with self.activate():
            _check_result(driver.cuMemcpy2DAsync(copy, self.handle))
            self.synchronize()

    def _release_with(self, owner: object, release: Callable[[Any], object], handle: Any) -> None:
        weakref.finalize(owner, _release_resource, self._context, release, handle).atexit = False


@cache
def get_transfer_stream(device_index: int) -> CudaStream:
    """Return the stream that reads callers' frames on a GPU."""
    return CudaStream(device_index)


def _release_resource(context: Any, release: Callable[[Any], object], handle: Any) -> None:
    driver.cuCtxPushCurrent(context)
    release(handle)
    driver.cuCtxPopCurrent()


def _check_no_host_nodes(graph: Any) -> None:
    """onnxruntime frees staging memory in a host callback, which must not run a second time."""
    *_, node_count = driver.cuGraphGetNodes(graph)
    for node in _check_result(driver.cuGraphGetNodes(graph, node_count)):
        node_type = _check_result(driver.cuGraphNodeGetType(node))
        if node_type == driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_HOST:
            raise RuntimeError("The captured graph contains a host callback.")


def _check_result(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"The CUDA driver returned {status.name}.")
    return values[0] if values else None
