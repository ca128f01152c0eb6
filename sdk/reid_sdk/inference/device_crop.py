"""Cropping, resizing and colour conversion on the device, through crop.onnx."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from reid_sdk.inference.device import Device
from reid_sdk.inference.io_binding import Buffer, Stream
from reid_sdk.inference.onnx_session import OnnxSession
from reid_sdk.inference.session import BoxBatch
from reid_sdk.preprocessing.device_array import DeviceArray
from reid_sdk.preprocessing.pixel_formats import YUV_COLORS, YUV_TO_RGB, PixelArray, locate_samples
from reid_sdk.preprocessing.resampling import compute_taps

CROP_GRAPH_PATH = Path(__file__).with_name("crop.onnx")
MAX_SAMPLE_COUNT = 1 << 24  # in one run, which needs about 12 bytes for each
ALIGNMENT = 256  # bytes
RGB_TO_GREY = np.array([[0.299, 0.587, 0.114]] * 3)


class StagingArea:
    """Uploads arrays of any shapes in one transfer, through a pinned buffer that grows."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._buffer = stream, Buffer(stream, (ALIGNMENT,), np.uint8)

    def upload_arrays(self, arrays: Mapping[str, np.ndarray]) -> dict[str, tuple[np.ndarray, int]]:
        """Return each array's contiguous copy and device address, valid until the next call."""
        sizes = [array.nbytes + -array.nbytes % ALIGNMENT for array in arrays.values()]
        if sum(sizes) > len(self._buffer.host):
            self._buffer = Buffer(self._stream, (1 << sum(sizes).bit_length(),), np.uint8)
        staged, offset = {}, 0
        for (name, array), size in zip(arrays.items(), sizes, strict=True):
            copy = np.ndarray(array.shape, array.dtype, self._buffer.host, offset)
            copy[...] = array
            staged[name] = copy, self._buffer.address + offset
            offset += size
        self._buffer.upload_rows(offset)
        return staged


class DeviceCropper:
    """Writes the crops of a uint8 frame into a model's input buffer. It is not thread-safe."""

    def __init__(self, device: Device, stream: Stream) -> None:
        self._graph = OnnxSession(
            CROP_GRAPH_PATH.read_bytes(), device, stream_handle=stream.handle, allows_tf32=False
        )
        self._frame_staging, self._tap_staging = StagingArea(stream), StagingArea(stream)

    def write_crops(self, batch: BoxBatch, images: Buffer, first_row: int) -> None:
        """Write the crops of `batch` to the device rows of `images` from `first_row` on."""
        pixels, color, location = (
            batch.frame.pixels,
            batch.frame.color,
            self._graph.device.memory_location,
        )
        if isinstance(pixels, DeviceArray):
            address, size = pixels.get_extent()
            origin = pixels.address - address
        else:
            pixels, address = self._frame_staging.upload_arrays({"frame": pixels})["frame"]
            size, origin = pixels.nbytes, 0
        binding = self._graph.session.io_binding()
        binding.bind_input("frame", *location, np.uint8, (size,), address)

        (width, height), boxes = batch.size, np.array(batch.boxes)
        matrix = YUV_TO_RGB if color in YUV_COLORS else np.eye(3, 4)
        if batch.modality == "infrared":
            matrix = RGB_TO_GREY @ matrix
        chunk_size = _compute_chunk_size(boxes, batch.size)
        for start in range(0, len(boxes), chunk_size):
            chunk = boxes[start : start + chunk_size]
            inputs = _build_inputs(pixels, batch, chunk, origin, matrix)
            for name, (array, array_address) in self._tap_staging.upload_arrays(inputs).items():
                binding.bind_input(name, *location, array.dtype, array.shape, array_address)
            output_address = images.address + (first_row + start) * images.row_size
            shape = len(chunk), height, width, 3
            binding.bind_output("images", *location, np.uint8, shape, output_address)
            self._graph.session.run_with_iobinding(binding)  # waits, which frees the staging areas


def _compute_chunk_size(boxes: np.ndarray, size: tuple[int, int]) -> int:
    """A low, wide box needs a tap for each column that one output pixel spans."""
    (width, height), (box_widths, box_heights) = size, (boxes[:, 2:] - boxes[:, :2]).T
    scale = box_widths.max(initial=width, where=box_heights <= height) / width
    return max(int(MAX_SAMPLE_COUNT / (2 * np.ceil(2 * scale) * width * height * 3)), 1)


def _build_inputs(
    pixels: PixelArray, batch: BoxBatch, boxes: np.ndarray, origin: int, matrix: np.ndarray
) -> dict[str, np.ndarray]:
    """The axes are column taps, row taps, boxes, height, width and channels."""
    rows, columns = compute_taps(boxes, batch.size)
    row_offsets, column_offsets = locate_samples(
        pixels, batch.frame.color, rows.indices, columns.indices
    )
    return {
        "row_offsets": (row_offsets + origin).astype(np.int32)[:, :, :, None],
        "column_offsets": column_offsets.astype(np.int32)[:, None, :, None],
        "row_weights": rows.weights[:, :, :, None, None],
        "column_weights": columns.weights[:, None, :, None, :, None],
        "color_matrix": matrix[:, :3].T.astype(np.float32),
        "color_offset": (matrix[:, 3] + 0.5).astype(np.float32),  # the final cast truncates
    }
