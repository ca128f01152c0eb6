"""The CUDA session runs on a GPU where there is one, and always on a stream in host memory."""

import ctypes
from contextlib import nullcontext

import numpy as np
import pytest

from reid_sdk import Model
from reid_sdk.inference.cuda_session import CudaSession
from reid_sdk.inference.device import CPU, has_cuda_driver
from reid_sdk.preprocessing.device_array import DeviceArray


class HostStream:
    """Keeps "device" memory apart from "pinned" memory, so that a missing transfer shows."""

    handle = 0
    activate = nullcontext

    def __init__(self):
        self.allocations = []

    def allocate_buffers(self, size):
        self.allocations.append(device_memory := np.full(size, 77, np.uint8))
        return np.empty(size, np.uint8), device_memory.ctypes.data

    def copy_memory(self, destination, source, size):
        ctypes.memmove(destination, source, size)

    def synchronize(self):
        pass

    def capture_graph(self, enqueue):
        return lambda: enqueue()


class HostStreamModel(Model):
    def _create_session(self, threads, device):
        return CudaSession(self._directory, CPU, HostStream(), batch_sizes=(1, 8, 16))


def read_host_rows(address, pitch, rows):
    for index, row in enumerate(rows):
        ctypes.memmove(row.ctypes.data, address + index * pitch, row.nbytes)


@pytest.fixture
def host_stream():
    return HostStream()


@pytest.fixture(scope="session", params=["host", pytest.param("cuda", marks=pytest.mark.cuda)])
def backend(request):
    if request.param == "cuda" and not has_cuda_driver():
        pytest.skip("there is no NVIDIA driver")
    return request.param


@pytest.fixture(scope="session")
def load_bound_model(backend):
    return lambda name: Model(name, "cuda") if backend == "cuda" else HostStreamModel(name, "cpu")


@pytest.fixture(scope="session")
def bound_model(load_bound_model):
    return load_bound_model("gsc")


@pytest.fixture(scope="session")
def to_device(backend):
    """Copies an array to the device, and returns the view of it that `select` takes."""

    def copy_to_host_device(array, select=lambda array: array):
        view = select(array.copy())
        layout = view.ctypes.data, view.shape, view.strides, view.dtype
        return DeviceArray(*layout, 0, read_host_rows, view)

    def copy_to_gpu(array, select=lambda tensor: tensor):
        return select(pytest.importorskip("torch").from_numpy(array.copy()).cuda())

    return copy_to_gpu if backend == "cuda" else copy_to_host_device
