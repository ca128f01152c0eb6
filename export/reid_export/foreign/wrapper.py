"""The graph that gives a third-party graph the inputs and output of `image.onnx`.

Its bytes are hashed into the model's `space`. Changing a name or the order of nodes here would give
a repeated import another space.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

from reid_export.foreign.preprocessing import ResolvedPreprocessing
from reid_export.foreign.source_graph import SourceGraph, get_opset

SOURCE_PREFIX = "imported/"
FIRST_OPSET_WITH_AXES_INPUT = 18
MIN_IR_VERSION = 4  # earlier versions require each initializer to be an input too


def wrap_graph(
    source: SourceGraph, preprocessing: ResolvedPreprocessing, output_name: str
) -> onnx.ModelProto:
    """Add preprocessing of uint8 RGB images, and L2 normalization of the output `output_name`."""
    model = source.model
    graph = onnx.compose.add_prefix_graph(model.graph, SOURCE_PREFIX)
    constants: dict[str, np.ndarray] = {
        "axes": np.array([1], np.int64),
        "order": np.array(["rgb".index(channel) for channel in preprocessing.color], np.int64),
        "mean": np.array(preprocessing.mean, np.float32).reshape(3, 1, 1),
        "std": np.array(preprocessing.std, np.float32).reshape(3, 1, 1),
    }
    nodes = [
        make_node("Transpose", ["images"], ["planes"], perm=[0, 3, 1, 2]),
        make_node("Gather", ["planes", "order"], ["ordered"], axis=1),
        make_node("Cast", ["ordered"], ["levels"], to=TensorProto.FLOAT),
        make_node("Sub", ["levels", "mean"], ["centred"]),
        make_node("Div", ["centred", "std"], ["scaled"]),
    ]
    if source.is_channels_last:
        nodes.append(make_node("Transpose", ["scaled"], ["channels_last"], perm=[0, 2, 3, 1]))
    nodes += [
        make_node(
            "Cast", nodes[-1].output, [SOURCE_PREFIX + source.input_name], to=source.input_type
        ),
        *graph.node,
        make_node("Cast", [SOURCE_PREFIX + output_name], ["features"], to=TensorProto.FLOAT),
        make_node("Flatten", ["features"], ["rows"]),
        make_node("ReduceL2", ["rows"], ["lengths"], axes=[1])
        if get_opset(model) < FIRST_OPSET_WITH_AXES_INPUT
        else make_node("ReduceL2", ["rows", "axes"], ["lengths"]),
        make_node("Div", ["rows", "lengths"], ["vectors"]),  # LpNormalization has no CUDA kernel
    ]
    image_shape: list[str | int] = ["batch", source.height, source.width, 3]
    wrapper = helper.make_graph(
        nodes,
        "imported",
        [
            helper.make_tensor_value_info("images", TensorProto.UINT8, image_shape),
            helper.make_tensor_value_info("modalities", TensorProto.INT64, ["batch"]),
        ],
        [helper.make_tensor_value_info("vectors", TensorProto.FLOAT, ["batch", "dim"])],
        [
            *graph.initializer,
            *(numpy_helper.from_array(value, name) for name, value in constants.items()),
        ],
        sparse_initializer=graph.sparse_initializer,
    )
    return helper.make_model(
        wrapper,
        ir_version=max(model.ir_version, MIN_IR_VERSION),
        opset_imports=model.opset_import,
        functions=model.functions,
    )
