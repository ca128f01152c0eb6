import json
import multiprocessing
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from reid_sdk import Model, ReidError
from reid_sdk.inference import cpu_session, device
from reid_sdk.inference.manifest import SHIPPED_DIRECTORY
from reid_sdk.inference.onnx_session import OnnxSession
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.modality import MODALITIES
from reid_sdk.preprocessing.transforms import preprocess_image


@pytest.fixture
def frame(photo_paths):
    """Three people side by side, and their boxes."""
    return np.hstack([np.asarray(Image.open(path)) for path in photo_paths[:3]]), [
        [64 * n, 0, 64 * n + 64, 128] for n in range(3)
    ]


def test_embeddings_are_normalized_float32_rows(gsc, photo_paths):
    embeddings = gsc.embed(photo_paths)
    assert (embeddings.shape, embeddings.dtype) == ((len(photo_paths), gsc.dim), np.float32)
    assert np.allclose(np.linalg.norm(embeddings, axis=1), 1, atol=1e-5)
    assert gsc.embed([]).shape == (0, gsc.dim)


def test_image_embedding_is_independent_of_its_batch(gsc, dataset_directory):
    mixed = sorted(
        dataset_directory.glob("[vi]*/0000[0-2]/0[01].jpg"), key=lambda path: path.parts[-2:]
    )
    unbatched = np.concatenate([gsc.embed(path) for path in mixed])
    assert np.allclose(gsc.embed(mixed), unbatched, atol=1e-5)


def test_text_embedding_is_independent_of_its_batch(gsc, photo_paths):
    texts = ["red coat", "a tall man in a long black coat, grey trousers and white trainers"]
    for images, first in (None, None), (photo_paths[:2], photo_paths[0]):
        batched = Model(threads=1).embed_query(images, texts)
        assert np.allclose(batched[0], gsc.embed_query(first, texts[0])[0], atol=1e-5)


def test_boxes_match_their_crops(gsc, photo_paths, frame):
    rgb, boxes = frame
    expected = gsc.embed(photo_paths[:3])
    assert np.allclose(gsc.embed_boxes(rgb, boxes, color="rgb"), expected, atol=1e-5)
    assert np.allclose(gsc.embed_boxes(rgb[..., ::-1], boxes, color="bgr"), expected, atol=1e-5)
    clipped = gsc.embed_boxes(rgb, [[-9.5, -3, 64.2, 140]], color="rgb")
    assert np.allclose(clipped, expected[:1], atol=1e-5)
    assert gsc.embed_boxes(rgb, [], color="rgb").shape == (0, gsc.dim)


@pytest.mark.parametrize(
    "box", [[9, 9, 9, 50], [50, 9, 9, 50], [0, 0, np.nan, 9], [500, 0, 600, 9]]
)
def test_empty_box_is_refused_by_index(gsc, frame, box):
    with pytest.raises(ReidError, match="box 1"):
        gsc.embed_boxes(frame[0], [[0, 0, 64, 128], box], color="rgb")


def test_auto_selects_the_stem_of_the_detected_modality(gsc, dataset_directory):
    infrared = dataset_directory / "infrared/00000/00.jpg"
    assert np.array_equal(gsc.embed(infrared), gsc.embed(infrared, modality="infrared"))
    assert not np.allclose(gsc.embed(infrared), gsc.embed(infrared, modality="visible"), atol=1e-3)


def test_boxes_are_fused_with_text(gsc, photo_paths, frame):
    actual = gsc.embed_boxes(*frame, color="rgb", text="red coat")
    assert np.allclose(actual, gsc.embed_query(photo_paths[:3], "red coat"), atol=1e-5)


def test_array_of_network_inputs_matches_files(gsc, photo_paths):
    crops = np.stack([np.asarray(Image.open(path)) for path in photo_paths])
    actual = gsc.embed(crops, color="rgb", modality="visible")
    assert np.allclose(actual, gsc.embed(photo_paths), atol=1e-5)


@pytest.mark.parametrize("modality", ["visible", "infrared", "sketch"])
def test_modality_graph_matches_general_graph(sketch_model, photo_paths, modality):
    pixels, _ = preprocess_image(load_image(photo_paths[0]), (64, 128), modality)
    inputs = {"images": pixels[None], "modalities": np.array([MODALITIES.index(modality)])}
    general = OnnxSession((SHIPPED_DIRECTORY / "sketch/image.onnx").read_bytes())
    actual = sketch_model.embed(photo_paths[0], modality=modality)
    assert np.allclose(actual, general.run(["vectors"], inputs)[0], atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_single_image_on_several_threads_works_after_fork(photo_paths, monkeypatch):
    monkeypatch.setattr(cpu_session, "PIXELS_PER_OPERATOR_THREAD", 1)
    model = Model("gsc", "cpu", threads=2)
    expected = model.embed(photo_paths[0])

    def check_embedding():
        assert np.allclose(model.embed(photo_paths[0]), expected, atol=1e-5)

    child = multiprocessing.get_context("fork").Process(target=check_embedding, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_threads_can_share_a_model(gsc, photo_paths):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: gsc.embed(photo_paths), range(8)))
    assert all(np.allclose(result, results[0], atol=1e-5) for result in results)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({}, "query is empty"),
        ({"text": " ?! "}, "no word"),
        ({"text": "red coat " * 80}, "limit of 96 tokens"),
        ({"text": 7}, "must be a string"),
        ({"images": [b""] * 3, "text": ["a man", "a woman"]}, "2 texts for 3 images"),
        ({"images": b"", "modality": "sketch"}, "modality.? must be one of auto, visible"),
    ],
)
def test_invalid_query_names_its_parameter(gsc, query, cause):
    with pytest.raises(ReidError, match=cause):
        gsc.embed_query(**query)


@pytest.mark.parametrize("name", ["cuda:99", "tensorrt:99"])
def test_gpu_device_never_falls_back(monkeypatch, name):
    """There is a driver, but this device cannot start."""
    monkeypatch.setattr(device, "has_cuda_driver", lambda: True)
    with pytest.raises(ReidError, match=name):
        Model(device=name)


@pytest.mark.parametrize("name", ["cuda:99", "tensorrt:99"])
def test_onnxruntime_never_falls_back(name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(ReidError, match=name):
        OnnxSession((SHIPPED_DIRECTORY / "gsc/image.onnx").read_bytes(), device.Device(name))


def test_auto_logs_why_it_fell_back(monkeypatch, caplog):
    if device.has_cuda_driver():
        pytest.skip("CUDA may really start here")
    assert Model().device == "cpu"
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
    monkeypatch.setattr(device, "has_cuda_driver", lambda: True)
    assert Model().device == "cpu"
    assert "Running on the CPU" in caplog.text


def test_changed_or_newer_model_directory_is_refused(tmp_path):
    directory = shutil.copytree(SHIPPED_DIRECTORY / "gsc", tmp_path / "model")
    with (directory / "image.onnx").open("ab") as graph:
        graph.write(b"\0")
    with pytest.raises(ReidError, match=r"image\.onnx: changed"):
        Model(directory)
    (directory / "manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ReidError, match="newer reid-sdk"):
        Model(directory)


def test_the_sdk_and_the_command_import_no_torch():
    program = (
        "import sys, reid_cli.app, reid_sdk.evaluation;"
        "reid_sdk.Model().embed_query(text='red coat');"
        "print(sorted({'torch', 'onnx', 'numba', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
