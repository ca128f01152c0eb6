"""Arrays in GPU memory, received through DLPack or `__cuda_array_interface__`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reid_sdk.errors import ReidError

DLPACK_CUDA_TYPES = (2, 13)  # kDLCUDA and kDLCUDAManaged

type RowReader = Callable[[int, int, np.ndarray], None]  # address, pitch, destination rows


@dataclass(frozen=True)
class DeviceArray:
    """A strided array that the CPU cannot address. Slicing copies that region to the host."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype
    device_index: int
    read_rows: RowReader
    owner: object  # keeps the memory allocated

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def get_extent(self) -> tuple[int, int]:
        """Return the lowest address that the array occupies, and its span in bytes."""
        first, size = _compute_extent(self.shape, self.strides, self.dtype.itemsize)
        return self.address + first, size

    def __getitem__(self, region: tuple[slice | np.ndarray, slice]) -> np.ndarray:
        selection, column_slice = region
        if isinstance(selection, np.ndarray):  # increasing row indices
            block = self[selection[0] : selection[-1] + 1, column_slice]
            selected: np.ndarray = block.take(selection - selection[0], 0)
            return selected
        rows, columns = range(self.shape[0])[selection], range(self.shape[1])[column_slice]
        address = self.address + rows.start * self.strides[0] + columns.start * self.strides[1]
        shape = len(rows), len(columns), *self.shape[2:]
        strides = rows.step * self.strides[0], columns.step * self.strides[1], *self.strides[2:]
        if self.ndim == 3 and abs(self.strides[2]) > self.strides[0]:  # one plane for each channel
            addresses = (address + channel * strides[2] for channel in range(shape[2]))
            return np.dstack([self._copy(each, shape[:2], strides[:2]) for each in addresses])
        return self._copy(address, shape, strides)

    def _copy(self, address: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
        first, row_size = _compute_extent(shape[1:], strides[1:], self.dtype.itemsize)
        if row_size > strides[0]:
            raise ReidError(
                f"A GPU frame must be stored row by row, got strides={self.strides} for "
                f"shape={self.shape}. Make it contiguous."
            )
        rows = np.empty((shape[0], row_size), np.uint8)
        self.read_rows(address + first, strides[0], rows)
        return np.ndarray(shape, self.dtype, rows, -first, (row_size, *strides[1:]))


def is_tensor(source: object) -> bool:
    """Return whether `source` is an array of any library, on any device."""
    protocols = "__dlpack__", "__cuda_array_interface__"
    return isinstance(source, DeviceArray) or any(hasattr(source, name) for name in protocols)


def view_tensor(tensor: Any) -> np.ndarray | DeviceArray:
    """Return a view of `tensor` without copying it, once its producer has finished writing it."""
    if isinstance(tensor, np.ndarray | DeviceArray):
        return tensor
    try:
        if hasattr(tensor, "__dlpack__") and tensor.__dlpack_device__()[0] not in DLPACK_CUDA_TYPES:
            return np.from_dlpack(tensor)
        return _view_cuda_tensor(tensor)
    except (BufferError, RuntimeError) as error:
        raise ReidError(f"Cannot read a {type(tensor).__name__} as an image: {error}") from None


def _view_cuda_tensor(tensor: Any) -> DeviceArray:
    from cuda.core.utils import StridedMemoryView

    from reid_sdk.utils.cuda import get_transfer_stream

    stream = get_transfer_stream(StridedMemoryView.from_any_interface(tensor, -1).device_id)
    with stream.activate():
        view = StridedMemoryView.from_any_interface(tensor, stream.handle)
        stream.synchronize()
    shape, dtype = tuple(view.shape), np.dtype(view.dtype)
    element_strides = view.strides or np.cumprod((1, *shape[:0:-1]))[::-1].tolist()
    strides = tuple(stride * dtype.itemsize for stride in element_strides)
    return DeviceArray(view.ptr, shape, strides, dtype, view.device_id, stream.read_rows, view)


def _compute_extent(
    shape: tuple[int, ...], strides: tuple[int, ...], item_size: int
) -> tuple[int, int]:
    spans = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return sum(min(span, 0) for span in spans), sum(map(abs, spans)) + item_size
