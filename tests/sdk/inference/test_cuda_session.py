from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from reid_sdk import Model, ReidError
from reid_sdk.inference.device import has_cuda_driver
from reid_sdk.inference.io_binding import BoundGraph, Buffer
from reid_sdk.inference.manifest import SHIPPED_DIRECTORY
from reid_sdk.inference.onnx_session import OnnxSession
from reid_sdk.inference.session import BoxBatch
from reid_sdk.preprocessing.frame import Frame

MIN_COSINE = 0.999
# Downscaled, upscaled, wide and low, the whole frame, and the smallest that is allowed.
BOXES = [
    [11, 7, 160, 355],
    [200, 31, 241, 140],
    [301, 100, 471, 215],
    [0, 0, 480, 360],
    [477, 357, 479, 359],
]
requires_gpu = pytest.mark.skipif(not has_cuda_driver(), reason="there is no NVIDIA driver")


def assert_similar(actual, expected):
    assert actual.shape == expected.shape
    assert np.vecdot(actual, expected).min() > MIN_COSINE


@pytest.mark.parametrize("count", [1, 3, 9, 36])
@pytest.mark.parametrize("text", [None, "red coat"])
def test_padded_batches_match_cpu(gsc, bound_model, examples, count, text):
    images = [examples / "infrared.png", *sorted(examples.glob("gallery/*.jpg"))][:count]
    assert_similar(bound_model.embed_query(images, text), gsc.embed_query(images, text))


def test_short_text_after_long_text_matches_cpu(gsc, bound_model):
    for texts in ["a man in a long black coat and white trainers", "blue jeans"], ["red coat"] * 2:
        assert_similar(bound_model.embed_query(text=texts), gsc.embed_query(text=texts))


def test_every_graph_is_captured(bound_model, examples):
    bound_model.embed_query(examples / "query.png", "red coat")
    graphs = bound_model._session.graphs
    assert {name for name, _ in graphs} == {"image.fp16.onnx", "text.onnx", "fuse.onnx"}
    assert [key for key, graph in graphs.items() if not graph.is_captured] == []


def test_concurrent_callers_get_their_own_rows(gsc, bound_model, examples, scene, to_device):
    images, frame = sorted(examples.glob("gallery/*.jpg")), to_device(scene)
    calls = [lambda model, _, image=image: model.embed(image) for image in images]
    calls[::5] = [lambda model, frame: model.embed_boxes(frame, BOXES[:2], color="rgb")] * 8
    calls[1::9] = [lambda model, _: model.embed_query(images[:2], "red coat")] * 4
    with ThreadPoolExecutor(8) as pool:
        actual = np.concatenate(list(pool.map(lambda call: call(bound_model, frame), calls)))
    assert_similar(actual, np.concatenate([call(gsc, scene) for call in calls]))


def test_directory_of_release_0_1_0_matches_cpu(load_bound_model, examples):
    path = Path(__file__).parents[2] / "compatibility/v0_1_0/model"
    query = [examples / "query.png", examples / "sketch.png"], "red coat"
    assert_similar(
        load_bound_model(path).embed_query(*query), Model(path, "cpu").embed_query(*query)
    )


@pytest.mark.parametrize("batch", ["n", 3])
def test_imported_graph_matches_cpu(load_bound_model, examples, tmp_path, batch):
    import onnx

    from reid_export.foreign import import_graph

    graph = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 18]>
        pool (float[{batch}, 3, 64, 32] pixels) => (float[{batch}, 3, 4, 2] cells) {{
            cells = AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(pixels)
        }}
    """)
    onnx.save(graph, tmp_path / "pool.onnx")
    import_graph(tmp_path / "pool.onnx", directory := tmp_path / "model")
    images = sorted(examples.glob("gallery/*.jpg"))[:7]
    assert_similar(load_bound_model(directory).embed(images), Model(directory, "cpu").embed(images))


@pytest.mark.parametrize("modality", ["visible", "infrared"])
@pytest.mark.parametrize("is_on_device", [False, True])
@pytest.mark.parametrize("layout", ["rgb", "bgr", "bgrx", "nv12", "i420", "grey"])
def test_device_crop_matches_host_crop(
    bound_model, encode_frame, scene, to_device, layout, is_on_device, modality
):
    pixels, color = encode_frame(scene, layout)
    frame = Frame(to_device(pixels) if is_on_device else pixels, color)
    session = bound_model._session
    session.encode_images([BoxBatch(frame, BOXES, modality, (64, 128))], use_all_threads=False)
    with session._stream.activate():
        actual = session._buffers["images"].download_rows(len(BOXES)).astype(int)
    for each in frame, Frame(pixels, color):
        expected = BoxBatch(each, BOXES, modality, (64, 128)).resize_on_host().images
        assert np.abs(actual - expected).max() <= 3
        assert np.abs(actual - expected).mean() < 0.2


@pytest.mark.parametrize("layout", ["pitched", "planar", "bgrx", "nv12", "i420", "grey", "deep"])
def test_device_frame_matches_host_frame(gsc, bound_model, encode_frame, scene, to_device, layout):
    if layout == "pitched":
        host, color = scene, "rgb"
        frame = to_device(np.pad(scene, ((3, 0), (5, 9), (0, 0))), lambda each: each[3:, 5:-9])
    elif layout == "planar":
        host, color = scene, "rgb"
        planes = scene.transpose(2, 0, 1)
        frame = to_device(planes, lambda each: each.swapaxes(0, 1).swapaxes(1, 2))
    else:
        host, color = encode_frame(scene, layout)
        frame = to_device(host)
    boxes = BOXES[:4] * 5  # more than the largest batch on the host stream
    expected = gsc.embed_boxes(host, boxes, color=color)
    assert_similar(bound_model.embed_boxes(frame, boxes, color=color), expected)
    assert_similar(gsc.embed_boxes(frame, boxes[:2], color=color), expected[:2])


def test_replay_that_ignores_its_input_is_not_used(host_stream, caplog):
    host_stream.capture_graph = lambda enqueue: lambda: None
    graph = OnnxSession((SHIPPED_DIRECTORY / "gsc/image.onnx").read_bytes())
    inputs = {
        "images": Buffer(host_stream, (1, 128, 64, 3), np.uint8),
        "modalities": Buffer(host_stream, (1,), np.int64),
    }
    output = Buffer(host_stream, (1, 256), np.float32)
    bound = BoundGraph(graph, host_stream, 1, inputs, {"vectors": output})
    assert not bound.is_captured
    assert "without a CUDA graph" in caplog.text
    inputs["images"].host[:] = 200
    inputs["images"].upload_rows(1)
    bound.enqueue()
    (expected,) = graph.run(["vectors"], {name: each.host for name, each in inputs.items()})
    assert np.allclose(output.download_rows(1), expected, atol=1e-6)


@pytest.mark.cuda
@requires_gpu
def test_largest_batch_matches_cpu(gsc, scene):
    model, rng = Model("gsc", "cuda"), np.random.default_rng(0)
    corners = rng.integers(0, 150, (300, 2))
    boxes = np.hstack([corners, corners + rng.integers((20, 50), (120, 200), (300, 2))])
    expected = gsc.embed_boxes(scene, boxes, color="rgb")
    assert_similar(model.embed_boxes(scene, boxes, color="rgb"), expected)
    assert (model.device, model.precision, model.batch_count) == ("cuda", "fp16", 2)


@pytest.mark.cuda
@requires_gpu
def test_cuda_array_interface_is_accepted(gsc, scene):
    tensor = pytest.importorskip("torch").from_numpy(scene.copy()).cuda()
    frame = SimpleNamespace(
        __cuda_array_interface__=tensor.__cuda_array_interface__ | {"version": 3}
    )
    expected = gsc.embed_boxes(scene, BOXES[:3], color="rgb")
    assert_similar(Model("gsc", "cuda").embed_boxes(frame, BOXES[:3], color="rgb"), expected)


@pytest.mark.cuda
@requires_gpu
def test_tensorrt_matches_cpu_and_caches_engines(gsc, scene, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    try:
        model = Model("gsc", "tensorrt")
    except ReidError as error:
        pytest.skip(str(error))
    expected = gsc.embed_boxes(scene, BOXES[:3], color="rgb")
    assert_similar(model.embed_boxes(scene, BOXES[:3], color="rgb"), expected)
    assert list(tmp_path.rglob("*.engine"))
