"""`import`, on graphs whose result is known: the mean of each channel at their first layer."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.float16 import convert_float_to_float16
from PIL import Image

from reid_export.foreign import Preprocessing, import_graph
from reid_sdk import Model, ReidError

COLORS = np.array([(200, 90, 30), (10, 220, 120), (60, 70, 250), (250, 20, 240), (30, 200, 10)])
MEAN, STD = 255 * np.array([0.485, 0.456, 0.406]), 255 * np.array([0.229, 0.224, 0.225])
NORMALIZED = (COLORS - MEAN) / STD
INPUT, OUTPUT = "float[N, 3, 32, 16] x", "float[N, 3, 1, 1] y"
POOL = "y = GlobalAveragePool(x)"
AVERAGING_KERNEL = np.eye(3)[:, :, None, None] * np.full((2, 2), 0.25)
CHANNEL_WEIGHTS = {
    "mean": MEAN,
    "std": STD,
    "unit_mean": MEAN / 255,
    "unit_std": STD / 255,
    "bgr_mean": MEAN[::-1],
    "bgr_std": STD[::-1],
    "gain": 1 / STD,
    "shift": -MEAN / STD,
}
WEIGHTS = {name: values.reshape(1, 3, 1, 1) for name, values in CHANNEL_WEIGHTS.items()} | {
    "kernel": AVERAGING_KERNEL,
    "folded_kernel": AVERAGING_KERNEL / STD[:, None, None],
    "folded_bias": -MEAN / STD,
    "diagonal": np.diag(1 / STD)[:, :, None, None],
    "running_mean": MEAN,
    "running_variance": STD**2,
    "ones": np.ones(3),
    "zeros": np.zeros(3),
    "zero": 0,
    "one": 1,
    "half_range": 127.5,
    "full_range": 255,
    "large": 1e30,
}
REVERSE = "order = Constant<value = int64[3] {2, 1, 0}>() r = Gather<axis = 1>(x, order)"


def build_model(body=POOL, inputs=INPUT, outputs=OUTPUT, opset=11):
    header = f'<ir_version: 8, opset_import: ["" : {opset}]>'
    model = parser.parse_model(f"{header} g ({inputs}) => ({outputs}) {{ {body} }}")
    used_names = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(values, np.float32), name)
        for name, values in WEIGHTS.items()
        if name in used_names
    )
    return model


def build_convolutional_model(preprocessing, **options):
    """`preprocessing` computes z from x."""
    return build_model(f"{preprocessing} c = Conv(z, kernel) y = GlobalAveragePool(c)", **options)


@pytest.fixture
def import_model(tmp_path):
    def save_and_import(model, output_name=None, **options):
        onnx.save(model, file := tmp_path / "source.onnx")
        import_graph(file, tmp_path / "model", Preprocessing(**options), output_name=output_name)
        return Model(tmp_path / "model")

    return save_and_import


def assert_embeddings_equal(model, expected, tolerance=1e-4):
    images = [Image.new("RGB", (40, 90), tuple(color)) for color in COLORS.tolist()]
    expected = expected / np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(model.embed(images, modality="visible"), expected, atol=tolerance)


@pytest.mark.parametrize("batch_size", ["N", 1, 2, 16])
def test_any_image_count_runs_on_any_batch_size(import_model, batch_size):
    model = import_model(build_model(inputs=f"float[{batch_size}, 3, 32, 16] x"))
    assert_embeddings_equal(model, NORMALIZED)
    with pytest.raises(ReidError, match="text"):
        model.embed_query(text="red coat")


def test_explicit_preprocessing_is_applied(import_model):
    source = build_model(inputs="float[N, 3, H, W] x", opset=18)
    model = import_model(source, size=(64, 32), mean=(5, 50, 100), std=(1, 2, 4), color="bgr")
    assert (model.manifest.height, model.manifest.width, model.dim) == (64, 32, 3)
    assert_embeddings_equal(model, (COLORS[:, ::-1] - (5, 50, 100)) / (1, 2, 4))


def test_space_equals_that_of_release_0_1_0(import_model):
    assert import_model(build_model()).manifest.space == "4c47acc965611b1e"


@pytest.mark.parametrize(
    ("preprocessing", "expected"),
    [
        ("z = Identity(x)", NORMALIZED),
        ("a = Sub(x, mean) z = Div(a, std)", NORMALIZED),
        ("a = Mul(gain, x) z = Add(a, shift)", NORMALIZED),
        ("a = Sub(x, unit_mean) z = Div(a, unit_std)", NORMALIZED),
        ("a = Clip(x, zero, one) b = Sub(a, unit_mean) z = Div(b, unit_std)", NORMALIZED),
        ("a = Div(x, full_range) b = Sub(a, unit_mean) z = Div(b, unit_std)", NORMALIZED),
        ("a = Mul(x, full_range) b = Sub(a, mean) z = Div(b, std)", NORMALIZED),
        ("z = BatchNormalization(x, ones, zeros, running_mean, running_variance)", NORMALIZED),
        ("z = Conv(x, diagonal, folded_bias)", NORMALIZED),
        ("z = Conv(x, folded_kernel, folded_bias)", NORMALIZED),
        ("a = Sub(x, bgr_mean) z = Div(a, bgr_std)", NORMALIZED[:, ::-1]),
        (f"{REVERSE} a = Sub(r, mean) z = Div(a, std)", NORMALIZED),
        (f"{REVERSE} z = Sub(r, bgr_mean)", (COLORS - MEAN)[:, ::-1]),
        ("a = Div(x, half_range) z = Sub(a, one)", COLORS - 127.5),
        ("z = Div(x, full_range)", COLORS),
    ],
)
def test_input_is_normalized_exactly_once(import_model, preprocessing, expected):
    assert_embeddings_equal(import_model(build_convolutional_model(preprocessing)), expected)


def test_explicit_options_may_complete_or_repeat_graph_normalization(import_model, tmp_path):
    source = build_convolutional_model("z = Div(x, std)")
    assert_embeddings_equal(import_model(source, mean=tuple(MEAN)), NORMALIZED)
    source = build_convolutional_model("a = Sub(x, mean) z = Div(a, std)")
    onnx.save(source, file := tmp_path / "normalizing.onnx")
    explicit = import_graph(file, tmp_path / "a", Preprocessing(mean=(0, 0, 0), std=(1, 1, 1)))
    assert explicit.space == import_graph(file, tmp_path / "b").space


@pytest.mark.parametrize(
    ("inputs", "preprocessing"),
    [
        ("float[N, 32, 16, 3] x", "z = Transpose<perm = [0, 3, 1, 2]>(x)"),
        ("double[N, 3, 32, 16] x", "z = Cast<to = 1>(x)"),
        ("float16[N, 3, 32, 16] x", "a = Cast<to = 1>(x) b = Sub(a, mean) z = Div(b, std)"),
        (
            "uint8[1, 32, 16, 3] x",
            "t = Transpose<perm = [0, 3, 1, 2]>(x) a = Cast<to = 1>(t) b = Sub(a, mean) "
            "z = Div(b, std)",
        ),
    ],
)
def test_other_input_layouts_and_types_are_accepted(import_model, inputs, preprocessing):
    model = import_model(build_convolutional_model(preprocessing, inputs=inputs))
    assert_embeddings_equal(model, NORMALIZED)


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_float16_graph_with_unsorted_nodes_is_accepted(import_model, keep_io_types):
    source = build_convolutional_model("a = Sub(x, mean) z = Div(a, std)")
    source = convert_float_to_float16(source, keep_io_types=keep_io_types)
    source.graph.node.reverse()
    model = import_model(source)
    assert model.precision == "fp16"
    assert_embeddings_equal(model, NORMALIZED, tolerance=3e-3)


def test_dynamically_quantized_graph_runs_one_image_per_batch(import_model, tmp_path):
    source = build_convolutional_model("a = Sub(x, mean) z = Div(a, std)")
    quantize_dynamic(source, file := tmp_path / "int8.onnx", weight_type=QuantType.QUInt8)
    model = import_model(onnx.load(file))
    assert model.manifest.batch == 1
    assert_embeddings_equal(model, NORMALIZED, tolerance=0.01)


def test_reshape_to_batch_of_one_fixes_batch_size(import_model):
    body = "a = GlobalAveragePool(x) s = Constant<value = int64[2] {1, -1}>() y = Reshape(a, s)"
    assert_embeddings_equal(import_model(build_model(body, outputs="float[N, D] y")), NORMALIZED)


def test_external_data_is_copied_into_model(tmp_path):
    file, source = tmp_path / "source.onnx", build_convolutional_model("z = Identity(x)")
    onnx.save(source, file, save_as_external_data=True, location="weights.bin", size_threshold=0)
    import_graph(file, tmp_path / "model")
    (tmp_path / "weights.bin").unlink()
    assert_embeddings_equal(Model(tmp_path / "model"), NORMALIZED)
    with pytest.raises(ReidError, match=r"weights\.bin"):
        import_graph(file, tmp_path / "other")


@pytest.mark.parametrize(
    ("other_node", "other_output"),
    [
        ("logits = Neg(y)", "float[N, 3, 1, 1] logits"),
        ("p = Softmax(y)", "float[N, 3, 1, 1] p"),
        ("i = ArgMax<axis = 1>(y)", "int64[N, 1, 1, 1] i"),
        ("feature_map = Relu(x)", "float[N, 3, 32, 16] feature_map"),
    ],
)
def test_only_embedding_among_outputs_is_selected(import_model, other_node, other_output):
    source = build_model(f"{POOL} {other_node}", outputs=f"{other_output}, {OUTPUT}")
    assert_embeddings_equal(import_model(source), NORMALIZED)


def test_ambiguous_outputs_require_output_name(import_model):
    source = build_model(f"{POOL} n = Neg(y)", outputs=f"{OUTPUT}, float[N, 3, 1, 1] n")
    for output_name in None, "absent":
        with pytest.raises(ReidError, match=r"`output_name` .*\['y', 'n'\]"):
            import_model(source, output_name)
    assert_embeddings_equal(import_model(source, "n"), -NORMALIZED)


@pytest.mark.parametrize(
    ("body", "pattern"),
    [
        ("b = ReduceSum<axes = [0]>(a) y = Add(a, b)", "rest of its batch"),
        ("b = RandomNormalLike(a) y = Add(a, b)", "between runs"),
        ("y = Mul(a, zero)", "zero, infinite or NaN"),
        ("y = Log(a)", "zero, infinite or NaN"),
        ("b = Mul(a, large) y = Mul(b, large)", "zero, infinite or NaN"),
        ("b = Mul(a, zero) y = Add(b, mean)", "same for very different images"),
        ("y = Softmax(a)", "class probabilities"),
        ("y = LogSoftmax(a)", "class probabilities"),
        ("y = ReduceMax<axes = [1]>(a)", "1 values per image"),
        ("y = Relu(x)", "24,576 values per image"),
    ],
)
def test_unusable_output_is_rejected(import_model, tmp_path, body, pattern):
    source = build_model(
        f"a = GlobalAveragePool(x) {body}", "float[N, 3, 128, 64] x", "float[N, C, H, W] y"
    )
    with pytest.raises(ReidError, match=pattern):
        import_model(source)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("inputs", "preprocessing", "options", "pattern"),
    [
        ("float[N, 3, H, W] x", "z = Identity(x)", {}, "`size` must be"),
        (INPUT, "z = Identity(x)", {"size": (64, 32)}, "`size` must match .* 32×16"),
        ("float[N, 4, 32, 16] x", "z = Identity(x)", {}, "batch, 3, height, width"),
        (f"{INPUT}, float[1] k", "z = Mul(x, k)", {}, "one input"),
        (INPUT, "z = Unknown(x)", {}, "does not run"),
        (INPUT, "z = Identity(x)", {"std": (0.229, 0.224, 0.225)}, "`std`"),
        (INPUT, "z = Identity(x)", {"mean": (0.485, 0.456, 0.406)}, "`mean`"),
        (INPUT, "z = Sub(x, mean)", {"mean": tuple(MEAN), "std": tuple(STD)}, "normalizes its own"),
        (INPUT, "z = Div(x, std)", {"std": tuple(STD)}, "normalizes its own"),
        (INPUT, "z = Add(x, mean)", {}, "`mean` and `std` are required"),
        (INPUT, f"{REVERSE} z = Identity(r)", {}, "`color` is required"),
    ],
)
def test_invalid_input_or_option_is_rejected(
    import_model, tmp_path, inputs, preprocessing, options, pattern
):
    with pytest.raises(ReidError, match=pattern):
        import_model(build_convolutional_model(preprocessing, inputs=inputs), **options)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("content", [b"", b"not a graph"])
def test_file_that_is_not_onnx_is_rejected(tmp_path, content):
    (file := tmp_path / "source.onnx").write_bytes(content)
    with pytest.raises(ReidError, match="ONNX graph"):
        import_graph(file, tmp_path / "model")


def test_command_runs_without_torch(tmp_path):
    onnx.save(build_model(), file := tmp_path / "source.onnx")
    program = "import sys; sys.modules['torch'] = None; from reid_cli.app import main; main()"
    command = sys.executable, "-c", program, "import", "--out", tmp_path / "model"
    rejected = subprocess.run([*command, __file__], capture_output=True, text=True)
    assert (rejected.returncode, "cannot be read as an ONNX" in rejected.stderr) == (2, True)
    subprocess.run([*command, file], check=True)
    assert Model(tmp_path / "model").manifest.method == "imported"
