"""The only module that creates onnxruntime sessions."""

import os
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout, suppress
from functools import cache
from hashlib import sha256
from importlib import import_module
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from reid_sdk.inference.device import CPU, Device

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read by the import below

import onnxruntime

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}
REMEDIES = {
    "cuda": 'Install reid-sdk with its "cuda" extra',
    "tensorrt": 'Install TensorRT, and reid-sdk with its "cuda" extra',
}
LOG_LEVEL_FATAL = 4


class OnnxSession:
    """One ONNX graph on one device.

    Args:
        content: The serialized graph.
        device: A GPU device raises `ReidError` unless it really runs the graph.
        threads: The number of threads inside each operator.
        dimensions: Values for the graph's symbolic dimensions.
        external_files: The content of each file that the graph's weights refer to.
        stream_handle: The CUDA stream to enqueue on. None lets onnxruntime create one.
        is_fp16: Whether the graph computes in FP16, which TensorRT must be told.
        allows_tf32: Whether CUDA may round the inputs of FP32 products to 10 bits.
    """

    def __init__(
        self,
        content: bytes,
        device: Device = CPU,
        *,
        threads: int = 1,
        dimensions: Mapping[str, int] | None = None,
        external_files: Mapping[str, bytes] | None = None,
        stream_handle: int | None = None,
        is_fp16: bool = False,
        allows_tf32: bool = True,
    ) -> None:
        self.device = device
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = LOG_LEVEL_FATAL  # its errors arrive as exceptions
        # Operators are too short to wake a thread for, so threads spin, but only during a run.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        for name, length in (dimensions or {}).items():
            options.add_free_dimension_override_by_name(name, length)
        for name, file in (external_files or {}).items():
            options.add_external_initializers_from_files_in_memory([name], [file], [len(file)])
        if not device.is_gpu:
            self.session = _create_session(content, options, [PROVIDERS["cpu"]])
            return
        shared: dict[str, object] = {"device_id": device.index}
        if stream_handle:
            shared |= {"has_user_compute_stream": 1, "user_compute_stream": stream_handle}
        cuda = shared | {
            "prefer_nhwc": int(is_fp16),
            "arena_extend_strategy": "kSameAsRequested",
            "use_tf32": int(allows_tf32),
        }
        providers = [(PROVIDERS["cuda"], cuda)]
        if device.backend == "tensorrt":
            tensorrt = {
                "device_id": device.index,
                "trt_fp16_enable": is_fp16,
                "trt_engine_cache_enable": True,
                "trt_engine_cache_path": _create_engine_directory(content, dimensions),
            }
            if stream_handle:
                tensorrt["user_compute_stream"] = stream_handle
            providers.insert(0, (PROVIDERS["tensorrt"], tensorrt))
        self.session = _create_gpu_session(content, options, providers, device)

    def run(
        self, output_names: Sequence[str], inputs: Mapping[str, np.ndarray]
    ) -> list[np.ndarray]:
        """Run the graph on host arrays, and return the named outputs."""
        outputs: list[np.ndarray] = self.session.run(output_names, inputs)
        return outputs


def create_async_run_options() -> Any:
    """Return options with which a run only enqueues its work on the session's stream."""
    options = onnxruntime.RunOptions()
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    return options


def _create_session(content: bytes, options: Any, providers: Sequence[object]) -> Any:
    return onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)


def _create_gpu_session(
    content: bytes, options: Any, providers: Sequence[object], device: Device
) -> Any:
    provider, remedy = PROVIDERS[device.backend], REMEDIES[device.backend]
    if provider not in onnxruntime.get_available_providers():
        raise device.build_error(f"this onnxruntime has no {provider}", "Install onnxruntime-gpu")
    missing_library = _preload_libraries(device.backend)
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    try:
        session = _create_session(content, options, [*providers, PROVIDERS["cpu"]])
    except Exception as error:  # onnxruntime's exceptions have no narrower base
        raise device.build_error(error, remedy) from None
    # onnxruntime only logs a provider that fails to start, or that accepts none of the graph.
    if provider not in {part.ep_name for part in session.get_provider_graph_assignment_info()}:
        raise device.build_error(missing_library or f"{provider} did not start", remedy)
    return session


@cache
def _preload_libraries(backend: str) -> str:
    """Load NVIDIA's libraries from their wheels, and return the first failure's message."""
    with redirect_stdout(StringIO()) as output:
        onnxruntime.preload_dlls()
    if backend == "tensorrt":
        with suppress(ImportError):  # a system-wide TensorRT has no wheel
            import_module("tensorrt")
    return output.getvalue().partition("\n")[0]


def _create_engine_directory(content: bytes, dimensions: Mapping[str, int] | None) -> str:
    """onnxruntime names an engine by its graph's structure alone, not by its weights or shapes."""
    key = sha256(content + ascii(dimensions).encode()).hexdigest()[:16]
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    directory = Path(root, "reid-sdk", "tensorrt", key)
    directory.mkdir(parents=True, exist_ok=True)
    return str(directory)
