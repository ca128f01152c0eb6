"""Rewrites of the image graph that make it faster and keep its outputs."""

from copy import deepcopy

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reid_sdk.inference.manifest import IMAGE_GRAPH

MIN_SHARED_BYTES = 1024  # a smaller weight is copied: shape inference cannot read external data


def optimize_image_graph(model: onnx.ModelProto) -> onnx.ModelProto:
    """Fold the input's scaling into the stems, and use operators that onnxruntime runs faster."""
    model = deepcopy(model)
    _fold_input_scale(model.graph)
    _replace_spatial_means(model.graph)
    _remove_unused(model.graph)
    return model


def specialize_image_graph(content: bytes, stem_index: int) -> onnx.ModelProto:
    """Return image.onnx with one stem, no `modalities` input and only the `vectors` output.

    Its weights are references into `content`, as ONNX external data, so it is a small file.
    """
    model = onnx.load_from_string(content)
    graph, modality_values = model.graph, {"modalities"}
    selector_index = 0
    for node in graph.node:
        if node.op_type == "Where" and node.input[0] in modality_values:
            selector_index += 1  # the nth selector chooses stem n over all earlier ones
            chosen = node.input[1 if selector_index == stem_index else 2]
            node.CopyFrom(helper.make_node("Identity", [chosen], node.output))
        elif modality_values.intersection(node.input):
            modality_values.update(node.output)
    del graph.input[1:], graph.output[1:]
    _remove_unused(graph)
    for weight in graph.initializer:
        if len(weight.raw_data) >= MIN_SHARED_BYTES:
            offset, length = content.index(weight.raw_data), len(weight.raw_data)
            onnx.external_data_helper.set_external_data(weight, IMAGE_GRAPH, offset, length)
            weight.ClearField("raw_data")
    return model


def _fold_input_scale(graph: onnx.GraphProto) -> None:
    """The mean stays a subtraction, because a convolution pads the centred image with zeros."""
    weights = {weight.name: weight for weight in graph.initializer}
    division = next(node for node in graph.node if node.op_type == "Div")
    consumers = [node for node in graph.node if division.output[0] in node.input]
    if division.input[1] not in weights or any(node.op_type != "Conv" for node in consumers):
        return
    std = numpy_helper.to_array(weights[division.input[1]])
    for node in consumers:
        # Stems with equal weights share one initializer.
        name, kernel = f"{node.output[0]}.kernel", numpy_helper.to_array(weights[node.input[1]])
        graph.initializer.append(numpy_helper.from_array(kernel / std, name))
        node.input[0], node.input[1] = division.input[0], name


def _replace_spatial_means(graph: onnx.GraphProto) -> None:
    """GlobalAveragePool runs in the convolutions' memory layout, and ReduceMean does not."""
    weights = {weight.name: weight for weight in graph.initializer}
    convolution_inputs = {node.input[0] for node in graph.node if node.op_type == "Conv"}
    for node in graph.node:
        if node.op_type == "ReduceMean" and node.output[0] in convolution_inputs:
            axes = np.sort(numpy_helper.to_array(weights[node.input[1]]) % 4)
            if axes.tolist() == [2, 3]:
                node.CopyFrom(
                    helper.make_node("GlobalAveragePool", node.input[:1], node.output, node.name)
                )


def _remove_unused(graph: onnx.GraphProto) -> None:
    used = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if used.intersection(graph.node[index].output):
            used.update(graph.node[index].input)
        else:
            del graph.node[index]
    for values in graph.initializer, graph.value_info:
        for index in reversed(range(len(values))):
            if values[index].name not in used:
                del values[index]
