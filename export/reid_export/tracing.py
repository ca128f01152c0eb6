"""Tracing of a torch module to a simplified ONNX graph."""

import logging
import warnings
from typing import Any

import onnx
import onnxsim
import torch
from onnx.inliner import inline_selected_functions
from torch import Tensor, nn

from reid_export.graph_specs import GraphSpec
from reid_train.networks.network import Network

OPSET = 18
INLINED_OPERATORS = [("", "HardSwish")]  # older CUDA providers have no kernel for these


class _MethodWrapper(nn.Module):
    """Exposes one method of a network as `forward`, which the exporter traces."""

    def __init__(self, network: Network, method: str) -> None:
        super().__init__()
        self.network, self.method = network, method

    def forward(self, *inputs: Tensor) -> object:
        return getattr(self.network, self.method)(*inputs)


def trace_graph(network: Network, spec: GraphSpec) -> onnx.ModelProto:
    """Return the graph of `spec`. HRM's stages are a Python loop, so tracing unrolls them."""
    return export_simplified(
        _MethodWrapper(network, spec.method_name).eval(),
        next(iter(spec.cases.values())),
        list(spec.inputs),
        list(spec.outputs),
        dynamic_shapes=(tuple(dict(enumerate(axes)) for axes in spec.inputs.values()),),
    )


def export_simplified(
    module: nn.Module,
    example: tuple[Tensor, ...],
    inputs: list[str],
    outputs: list[str],
    dynamic_shapes: tuple[Any, ...] | None = None,
) -> onnx.ModelProto:
    """Trace `module` on `example`, and simplify the graph with onnxsim."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            example,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=dynamic_shapes,
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = onnxsim.simplify(program.model_proto)[0]
    model = inline_selected_functions(model, INLINED_OPERATORS, inline_schema_functions=True)
    _strip_metadata(model)
    return model


def _strip_metadata(model: onnx.ModelProto) -> None:
    """The exporter records a stack trace on each node, with local file paths."""
    graph = model.graph
    del graph.value_info[:]
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
