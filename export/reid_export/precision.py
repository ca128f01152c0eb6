"""Reduced precision for the convolutions. GeM pooling and the norms would overflow in it."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxsim
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

MIN_FP16_TENSOR_SIZE = 1024  # smaller tensors, such as biases, would save little
MIN_QUANTIZED_KERNEL_SIZE = 16_384  # weights in a convolution

type Feed = dict[str, np.ndarray]


def store_weights_in_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Halve the file size. onnxruntime folds the casts as it loads, and computes in float32."""
    model = deepcopy(model)
    for weight in model.graph.initializer:
        values = numpy_helper.to_array(weight)
        if values.dtype == np.float32 and values.size >= MIN_FP16_TENSOR_SIZE:
            name, stored = weight.name, f"{weight.name}.half"
            weight.CopyFrom(numpy_helper.from_array(values.astype(np.float16), stored))
            model.graph.node.insert(
                0, helper.make_node("Cast", [stored], [name], to=onnx.TensorProto.FLOAT)
            )
    return model


def convert_to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the graph with its backbone in FP16. Inputs and outputs keep their types."""
    converted = OnnxModel(
        convert_float_to_float16(
            onnx.shape_inference.infer_shapes(model),
            keep_io_types=True,
            disable_shape_infer=True,
            node_block_list=_list_head_nodes(model),
        )
    )
    converted.remove_cascaded_cast_nodes()  # the converter casts down and up between head nodes
    converted.prune_graph()
    converted.topological_sort(is_deterministic=True)
    result: onnx.ModelProto = onnxsim.simplify(converted.model)[0]
    return result


def quantize_to_int8(model: onnx.ModelProto, calibration: Sequence[Feed]) -> onnx.ModelProto:
    """Return the graph with its large convolutions statically quantized on `calibration`."""
    feeds = iter(calibration)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Feed | None:
            return next(feeds, None)

    logging.disable(logging.WARNING)  # it advises simplifying the graph, which is already done
    try:
        with TemporaryDirectory() as directory:
            quantization.quantize_static(
                deepcopy(model),
                file := Path(directory, "int8.onnx"),
                Reader(),
                op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
                nodes_to_exclude=_list_small_nodes(model) + _list_head_nodes(model),
                per_channel=True,
                reduce_range=True,  # eight-bit weights saturate on a CPU without VNNI
                activation_type=quantization.QuantType.QUInt8,
            )
            return onnx.load(file)
    finally:
        logging.disable(logging.NOTSET)


def _list_head_nodes(model: onnx.ModelProto) -> list[str]:
    """Return the nodes after the last convolution."""
    nodes = model.graph.node
    last = max(index for index, node in enumerate(nodes) if node.op_type == "Conv")
    return [node.name for node in nodes[last + 1 :]]


def _list_small_nodes(model: onnx.ModelProto) -> list[str]:
    """Return small convolutions and all nodes before a large one, which gain no speed in int8."""
    sizes = {weight.name: prod(weight.dims) for weight in model.graph.initializer}
    names, has_large_convolution = [], False
    for node in model.graph.node:
        is_large = node.op_type == "Conv" and sizes[node.input[1]] >= MIN_QUANTIZED_KERNEL_SIZE
        has_large_convolution |= is_large
        if not has_large_convolution or (node.op_type == "Conv" and not is_large):
            names.append(node.name)
    return names
