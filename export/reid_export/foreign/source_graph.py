"""A third-party graph, with its input signature."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper

from reid_sdk.errors import ReidError
from reid_sdk.inference.onnx_session import OnnxSession

MIN_OPSET = 7  # the first with NumPy-style broadcasting
FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
INTEGER_TYPES = (TensorProto.UINT8, TensorProto.INT32, TensorProto.INT64)


@dataclass(frozen=True)
class SourceGraph:
    """A graph with one input: a batch of three-channel images."""

    file: Path
    model: onnx.ModelProto
    input_name: str
    input_type: int  # a TensorProto element type
    is_channels_last: bool
    batch_size: int | None  # None if any size runs
    height: int
    width: int

    @classmethod
    def load(cls, file: Path, size: tuple[int, int] | None) -> SourceGraph:
        """Read a graph and its external data. onnxruntime, not onnx's stricter checker, tests it.

        Args:
            file: An ONNX file.
            size: The input height and width, required if the graph does not fix them.

        Raises:
            ReidError: The file is unreadable, its input is not one image batch, or it does not run.
        """
        try:
            model = onnx.load(file, "protobuf")
        except Exception as error:  # protobuf's and onnx's errors have no narrower base
            raise ReidError(f"{file}: cannot be read as an ONNX graph ({error}).") from None
        if (opset := get_opset(model)) < MIN_OPSET:
            raise ReidError(f"{file}: must be an ONNX graph of opset {MIN_OPSET}+, got {opset}.")
        weight_names = {weight.name for weight in model.graph.initializer}
        weight_names |= {weight.values.name for weight in model.graph.sparse_initializer}
        inputs = [value for value in model.graph.input if value.name not in weight_names]
        if len(inputs) != 1:
            raise ReidError(f"{file}: must have one input, got {[value.name for value in inputs]}.")
        tensor_type = inputs[0].type.tensor_type
        if tensor_type.elem_type not in FLOAT_TYPES + INTEGER_TYPES:
            raise ReidError(
                f"{file}: the input type must be floating-point, uint8, int32 or int64, got "
                f"{TensorProto.DataType.Name(tensor_type.elem_type)}."
            )
        shape = [max(axis.dim_value, 0) for axis in tensor_type.shape.dim] or [0] * 4  # 0 is free
        is_channels_last = shape[-1] == 3 and shape[1:2] != [3]
        if len(shape) != 4 or not (is_channels_last or shape[1] in (0, 3)):
            raise ReidError(
                f"{file}: the input shape must be (batch, 3, height, width) or "
                f"(batch, height, width, 3), got {[length or '?' for length in shape]}."
            )
        height, width = _resolve_size(file, shape[1:3] if is_channels_last else shape[2:], size)
        input_name, input_type = inputs[0].name, tensor_type.elem_type
        graph = cls(
            file, model, input_name, input_type, is_channels_last, shape[0] or None, height, width
        )
        if graph.batch_size or graph._supports_batches():
            return graph
        return replace(graph, batch_size=1)

    def get_inlined_model(self) -> onnx.ModelProto:
        """Return the model with each call of a local function replaced by its nodes."""
        return (
            onnx.inliner.inline_local_functions(self.model) if self.model.functions else self.model
        )

    def compute_tensors(self, names: Sequence[str], images: np.ndarray) -> list[np.ndarray]:
        """Run the graph, and return outputs or intermediate tensors.

        Args:
            names: The names of tensors in the inlined model.
            images: Input values of shape (n, height, width, 3). A fixed batch is filled by
                repeating images.

        Returns:
            An array for each name. Those of several runs are concatenated along axis 0.

        Raises:
            ReidError: onnxruntime cannot run the graph.
        """
        model = onnx.ModelProto()
        model.CopyFrom(self.get_inlined_model())
        existing_names = {output.name for output in model.graph.output}
        model.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in {*names} - existing_names
        )
        values = images if self.is_channels_last else images.transpose(0, 3, 1, 2)
        values = values.astype(helper.tensor_dtype_to_np_dtype(self.input_type))
        batches = split_batches(values, self.batch_size or len(values))
        results = run_model(self, model, names, [{self.input_name: batch} for batch in batches])
        return [np.concatenate([np.atleast_1d(part) for part in parts]) for parts in results]

    def _supports_batches(self) -> bool:
        """An exporter can declare a free batch size but keep a Reshape to the traced size of 1."""
        if any(node.op_type.startswith("DynamicQuantize") for node in self.model.graph.node):
            return False  # its scale, and so each embedding, would depend on the whole batch
        names = [output.name for output in self.model.graph.output]
        try:
            outputs = self.compute_tensors(names, np.ones((2, self.height, self.width, 3)))
        except ReidError:
            return False
        return any(len(output) == 2 for output in outputs)


def get_opset(model: onnx.ModelProto) -> int:
    """Return the version of the default operator set, or 0 if the model declares none."""
    versions = (entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    return int(max(versions, default=0))


def split_batches(values: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Split along axis 0 into full batches. The last is filled with the first rows."""
    starts = range(0, len(values), batch_size)
    return [values.take(range(start, start + batch_size), 0, mode="wrap") for start in starts]


def run_model(
    source: SourceGraph,
    model: onnx.ModelProto,
    output_names: Sequence[str],
    feeds: Sequence[dict[str, np.ndarray]],
) -> list[tuple[np.ndarray, ...]]:
    """Run a model derived from `source` on the CPU, and return each output's value for each feed.

    Raises:
        ReidError: onnxruntime cannot load or run the model.
    """
    try:
        session = OnnxSession(model.SerializeToString())
        return list(zip(*(session.run(list(output_names), feed) for feed in feeds), strict=True))
    except Exception as error:  # onnxruntime's exceptions have no narrower base
        raise ReidError(
            f"{source.file}: does not run at {source.height}×{source.width} ({error})."
        ) from None


def _resolve_size(file: Path, fixed: list[int], size: tuple[int, int] | None) -> tuple[int, int]:
    height, width = size or fixed
    if min(height, width) <= 0:
        raise ReidError(f"`size` must be a positive height and width for {file}, got {size}.")
    if fixed[0] not in (0, height) or fixed[1] not in (0, width):
        raise ReidError(
            f"`size` must match the input of {file}, {fixed[0] or '?'}×{fixed[1] or '?'}, "
            f"got {height}×{width}."
        )
    return height, width
