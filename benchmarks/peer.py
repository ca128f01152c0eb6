"""OSNet x0.25 as trackers run it: OpenCV's blobFromImages, then onnxruntime."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from reid_sdk.inference.onnx_session import onnxruntime

IMAGENET_MEAN = 123.7, 116.3, 103.5


def slice_boxes(frame: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
    return [frame[top:bottom, left:right] for left, top, right, bottom in boxes]


def create_blob(crops: Sequence[np.ndarray]) -> np.ndarray:
    return cv2.dnn.blobFromImages(crops, 1 / 57.6, (128, 256), IMAGENET_MEAN, swapRB=True)


class CpuPeer:
    """Runs a batch on each thread if `is_data_parallel`, or else all threads in each operator."""

    def __init__(self, graph: Path, threads: int, batch_size: int, is_data_parallel: bool) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if is_data_parallel else threads
        # Its threads spin during a call, which is fastest, but not during the next candidate's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._batch_size = batch_size
        self._map = ThreadPoolExecutor(threads).map if is_data_parallel else map

    def embed_boxes(self, frame: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        return self.embed(slice_boxes(frame, boxes))

    def embed(self, crops: Sequence[np.ndarray | Path]) -> np.ndarray:
        starts = range(0, len(crops), self._batch_size)
        batches = (crops[start : start + self._batch_size] for start in starts)
        return np.concatenate(list(self._map(self._embed_batch, batches)))

    def _embed_batch(self, crops: Sequence[np.ndarray | Path]) -> np.ndarray:
        pixels = [cv2.imread(crop) if isinstance(crop, Path) else crop for crop in crops]
        return self._session.run(None, {"images": create_blob(pixels)})[0]


class CudaPeer:
    """Replays a CUDA graph of exactly `batch_size` rows, over buffers on the device."""

    def __init__(self, graph: bytes, batch_size: int, prefer_nhwc: bool) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        provider = {"enable_cuda_graph": 1, "prefer_nhwc": int(prefer_nhwc)}
        self._session = onnxruntime.InferenceSession(
            graph, options, [("CUDAExecutionProvider", provider)], enable_fallback=False
        )
        allocate = onnxruntime.OrtValue.ortvalue_from_shape_and_type
        self._input = allocate((batch_size, 3, 256, 128), np.float32, "cuda")
        self._output = allocate((batch_size, 512), np.float32, "cuda")
        self._binding = self._session.io_binding()
        self._binding.bind_ortvalue_input("images", self._input)
        self._binding.bind_ortvalue_output(self._session.get_outputs()[0].name, self._output)

    def embed_boxes(self, frame: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        self._input.update_inplace(create_blob(slice_boxes(frame, boxes)))
        return self.run_network()

    def run_network(self) -> np.ndarray:
        self._session.run_with_iobinding(self._binding)
        return self._output.numpy()


def create_cpu_peers(graph: Path, threads: int) -> list[CpuPeer]:
    """Return the peer in each configuration. A benchmark reports the fastest."""
    cv2.setNumThreads(threads)
    configurations = product((1, 2, 4, 8), {False, threads > 1})
    return [CpuPeer(graph, threads, *configuration) for configuration in configurations]


def create_cuda_peers(graph: Path, batch_size: int) -> list[CudaPeer]:
    """Return the peer in FP32 and FP16, each in both memory layouts."""
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    fp16 = convert_float_to_float16(onnx.load(graph), keep_io_types=True).SerializeToString()
    configurations = product((graph.read_bytes(), fp16), (False, True))
    return [CudaPeer(content, batch_size, prefer_nhwc) for content, prefer_nhwc in configurations]
