"""A person detector, loaded from a model directory."""

from os import PathLike

import numpy as np
from PIL import Image

from reid_sdk.errors import ReidError
from reid_sdk.inference.device import start_on_device
from reid_sdk.inference.manifest import DETECTOR_GRAPH, DETECTOR_METHOD, ModelDirectory
from reid_sdk.inference.onnx_session import OnnxSession
from reid_sdk.preprocessing.frame import Frame
from reid_sdk.preprocessing.image_io import Color, ImageSource
from reid_sdk.preprocessing.transforms import convert_to_uint8
from reid_sdk.utils.thread_pool import get_cpu_count

MIN_CONFIDENCE = 0.3  # a tracker continues a track with low-confidence boxes


class Detector:
    """Finds people in frames.

    Args:
        model: The path of a directory that `export_detector` wrote.
        device: As for `Model`.

    Raises:
        ReidError: The directory is not a detector's, or the device does not start.
    """

    def __init__(self, model: str | PathLike[str], device: str = "auto") -> None:
        directory = ModelDirectory.open(model)
        if (method := directory.manifest.method) != DETECTOR_METHOD:
            raise ReidError(f"model {model}: is not a detector, but a {method} model.")
        self._size = directory.manifest.width, directory.manifest.height
        content = directory.read_file(DETECTOR_GRAPH)
        self._graph = start_on_device(
            device, lambda resolved: OnnxSession(content, resolved, threads=get_cpu_count())
        )

    def detect(
        self, frame: ImageSource, *, color: Color | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Detect the people in a frame.

        Args:
            frame: An image, array or tensor.
            color: The pixel format of an array.

        Returns:
            Boxes of shape (n, 4), as x1, y1, x2, y2 in pixels, and confidences of shape (n,).

        Raises:
            ReidError: `frame` is not an image, or contradicts `color`.
        """
        source = Frame(frame, color)
        image = convert_to_uint8(source.crop_box((0, 0, source.width, source.height)))
        pixels = np.asarray(image.resize(self._size, Image.Resampling.BILINEAR).convert("RGB"))
        (boxes,), (scores,) = self._graph.run(["boxes", "scores"], {"images": pixels[None]})
        return boxes[scores > MIN_CONFIDENCE] * (image.size * 2), scores[scores > MIN_CONFIDENCE]
