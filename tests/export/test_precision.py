import logging
from math import prod
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from reid_export import export, verification
from reid_sdk import Model, ReidError
from reid_sdk.inference.manifest import SHIPPED_DIRECTORY


def list_kernel_sizes(directory, data_type=None):
    weights = onnx.load(directory / "image.onnx").graph.initializer
    kernels = (weight for weight in weights if len(weight.dims) == 4)
    return sorted(prod(each.dims) for each in kernels if data_type in (None, each.data_type))


def test_int8_keeps_space_and_quantizes_large_kernels(
    gsc, dataset_directory, photo_paths, tmp_path, caplog
):
    with caplog.at_level(logging.INFO):
        export("gsc", tmp_path, precision="int8", calibration=dataset_directory / "visible")
    quantized = Model(tmp_path, "cpu")
    assert (quantized.precision, quantized.manifest.space) == ("int8", gsc.manifest.space)
    assert f"Calibrating on {dataset_directory / 'visible'}" in caplog.text
    expected = [size for size in list_kernel_sizes(SHIPPED_DIRECTORY / "gsc") if size >= 16_384]
    assert list_kernel_sizes(tmp_path, TensorProto.INT8) == expected
    scores = quantized.embed_query(photo_paths, "a person") @ gsc.embed(photo_paths).T
    assert np.array_equal(scores.argmax(1), range(len(photo_paths)))


def test_inaccurate_reduced_precision_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setitem(verification.MIN_MEAN_COSINE, "fp16", 1.01)
    with pytest.raises(ReidError, match="`precision` fp16"):
        export(
            Path(__file__).parents[1] / "compatibility/v0_1_0", tmp_path / "model", precision="fp16"
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["gsc", "sketch"])
def test_fp16_graph_keeps_pooling_in_fp32(name):
    graph = onnx.shape_inference.infer_shapes(
        onnx.load(SHIPPED_DIRECTORY / name / "image.fp16.onnx")
    ).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}

    def get_output_types(*operators):
        return {types[node.output[0]] for node in graph.node if node.op_type in operators}

    assert get_output_types("Conv") == {TensorProto.FLOAT16}
    assert get_output_types("Pow", "ReduceL2") == {TensorProto.FLOAT}
