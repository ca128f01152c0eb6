"""Measurement of the input normalization that a graph performs itself.

Exporters express it with many different operators. So instead of matching patterns, this module
feeds uniform colours to the graph and fits an affine map to the input of its first real layer.
"""

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np
import onnx

from reid_export.foreign.source_graph import SourceGraph

PREPROCESSING_OPS = {
    "Add", "BatchNormalization", "Cast", "CastLike", "Clip", "Concat", "DequantizeLinear", "Div",
    "Gather", "Identity", "Mul", "Neg", "Pad", "QuantizeLinear", "Resize", "Slice", "Split",
    "Squeeze", "Sub", "Sum", "Transpose", "Unsqueeze", "Upsample",
}  # fmt: skip
# A large step is precise in float16. A small one stays linear if the graph clips or quantizes.
PROBE_STEPS = (200.0, 0.8)
LINEARITY_TOLERANCE = 0.05


@dataclass(frozen=True)
class InputTransform:
    """The first layer receives `scale * (input - center)`, with arrays indexed by input channel."""

    scale: np.ndarray  # (3,)
    center: np.ndarray  # (3,)
    reverses_channels: bool
    zero_response_level: float  # the grey input that minimizes a first convolution's output, or 0


def measure_input_transform(source: SourceGraph) -> InputTransform | None:
    """Return the graph's own preprocessing, or None if that is not affine in each channel."""
    tensor_name, layer = _find_first_layer(source.get_inlined_model().graph, source.input_name)
    is_convolution = layer is not None and layer.op_type in ("Conv", "FusedConv")
    names = [tensor_name, *(layer.output[:1] if layer and is_convolution else ())]
    for step in PROBE_STEPS:
        colors = step * np.vstack([np.zeros(3), np.eye(3), np.full(3, 0.5)])
        images = np.tile(colors[:, None, None], (1, source.height, source.width, 1))
        tensor, *layer_outputs = (
            values[: len(colors)].astype(np.float64)
            for values in source.compute_tensors(names, images)
        )
        if (
            tensor.ndim != 4
            or len(tensor) < len(colors)
            or 3 not in (tensor.shape[1], tensor.shape[3])
        ):
            return None
        pixels = _get_center_pixels(
            tensor if tensor.shape[1] == 3 else tensor.transpose(0, 3, 1, 2)
        )
        offset, matrix = pixels[0], (pixels[1:4] - pixels[0]) / step  # (input, output) channels
        order = np.abs(matrix).argmax(1)
        scale = matrix[range(3), order]
        tolerance = LINEARITY_TOLERANCE * np.abs(scale).min()
        is_separable = len({*order}) == 3 and np.abs(matrix).sum() - np.abs(scale).sum() < tolerance
        if (
            is_separable
            and np.abs(colors[4] @ matrix + offset - pixels[4]).max() < step * tolerance
        ):
            level = _fit_zero_response_level(layer_outputs[0], step / 2) if layer_outputs else 0
            return InputTransform(scale, -offset[order] / scale, order[0] == 2, level)
    return None


def _find_first_layer(graph: onnx.GraphProto, input_name: str) -> tuple[str, onnx.NodeProto | None]:
    """Search breadth-first for a node that is not preprocessing; return its input and the node."""
    consumers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            consumers[name].append(node)
    color_matrices = {
        weight.name
        for weight in graph.initializer
        if list(weight.dims) in ([3, 3, 1, 1], [3, 1, 1, 1])
    }
    producers: dict[str, onnx.NodeProto] = {}
    queue, name = deque([input_name]), input_name
    while queue:
        name = queue.popleft()
        for node in consumers.pop(name, ()):
            if node.op_type in PREPROCESSING_OPS or color_matrices & {*node.input[1:2]}:
                producers |= dict.fromkeys(node.output, node)
                queue += node.output
            elif node.op_type not in ("Shape", "Size"):
                if name in producers and producers[name].op_type == "QuantizeLinear":
                    return producers[name].input[0], None  # the layer's own input is integer codes
                return name, node
    return name, None


def _get_center_pixels(tensor: np.ndarray) -> np.ndarray:
    """Map (n, channels, rows, columns) to (n, channels), away from any padding."""
    return tensor[:, :, tensor.shape[2] // 2, tensor.shape[3] // 2]


def _fit_zero_response_level(layer_output: np.ndarray, grey_level: float) -> float:
    """Estimate, by least squares, a mean that was folded into the layer's bias."""
    responses = _get_center_pixels(layer_output)
    bias, slope = responses[0], (responses[-1] - responses[0]) / grey_level
    return float(-(slope @ bias) / (slope @ slope)) if slope.any() else 0
