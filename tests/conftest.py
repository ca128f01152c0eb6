import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings
from PIL import Image

from reid_sdk import Gallery, Model

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="session")
def gsc():
    return Model("gsc", "cpu")


@pytest.fixture(scope="session")
def sketch_model():
    return Model("sketch", "cpu")


@pytest.fixture(scope="session")
def wait_until():
    def poll_predicate(predicate, timeout=30):
        deadline = time.monotonic() + timeout
        while not predicate():
            assert time.monotonic() < deadline, f"not true after {timeout} s"
            time.sleep(0.005)

    return poll_predicate


@pytest.fixture(scope="session")
def scene(examples):
    """A 480×360 RGB frame of three people."""
    paths = sorted(examples.glob("gallery/*-1.jpg"))[:3]
    return np.hstack([np.asarray(Image.open(path).resize((160, 360))) for path in paths])


@pytest.fixture(scope="session")
def encode_frame():
    """Converts an RGB frame to a decoder's layout, and returns it with its `color`."""

    def convert_frame(rgb, layout):
        import cv2

        if layout in ("grey", "deep"):
            grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
            return grey if layout == "grey" else 7000 + 3 * grey.astype(np.int16), None
        if layout in ("nv12", "i420"):
            planes, height = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), len(rgb)
            if layout == "nv12":
                planes[height:] = planes[height:].reshape(2, -1).T.reshape(height // 2, -1)
            return planes, layout
        if layout == "bgrx":
            return np.dstack([rgb[..., ::-1], np.zeros_like(rgb[..., 0])]), "bgr"
        return rgb if layout == "rgb" else rgb[..., ::-1].copy(), layout

    return convert_frame


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def torch_device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch finds no GPU")
    return request.param


@pytest.fixture(scope="session")
def build_once(tmp_path_factory, worker_id):
    """Builds a directory in the first xdist worker that needs it, for all of them."""
    root = tmp_path_factory.getbasetemp()
    root = root if worker_id == "master" else root.parent

    def build_directory(name, write_directory):
        with FileLock(root / f"{name}.lock"):
            if not (root / name).exists():
                write_directory(root / name)
        return root / name

    return build_directory


@pytest.fixture(scope="session")
def dataset_directory(build_once):
    """A labelled dataset of 24 people whom no shipped model has seen."""
    from reid_train.generate.writing import write_people

    view_counts = {"visible": 4, "infrared": 2, "sketch": 2}
    return build_once("people", lambda directory: write_people(directory, 24, view_counts, seed=7))


@pytest.fixture
def photo_paths(dataset_directory):
    return sorted(dataset_directory.glob("visible/*/00.jpg"))


@pytest.fixture(scope="session")
def make_tiny_recipe(tmp_path_factory):
    """The edge recipe, shrunk to train in seconds."""
    from reid_train.recipes import load_recipe

    def load_tiny_recipe(method="gsc", steps=4, changes=""):
        file = tmp_path_factory.mktemp("recipe") / "tiny.toml"
        file.write_text(
            'extends = "edge"\n'
            "network.height = 64\nnetwork.width = 32\n"
            'network.backbone.trunk = ["blocks.0", "blocks.1", "blocks.2"]\n'
            "network.backbone.channels = 64\nnetwork.head.dim = 64\n"
            "batches.people = 8\nbatches.generated_people = 16\n"
            f"schedule.length = {steps}\nschedule.reports = 2\n{changes}"
        )
        return load_recipe(method, file)

    return load_tiny_recipe


@pytest.fixture(scope="session")
def make_video(tmp_path_factory):
    """Writes a video of people who cross the frame in turn, and returns it with its tracks."""
    import av

    def write_video(
        person_cutouts, name="hall.mp4", seconds=3, pause=1, rate=10, codec="libx264", turns=0
    ):
        video = tmp_path_factory.mktemp("video") / name
        rows, number = [], 0
        with av.open(video, "w") as file:
            stream = file.add_stream(codec, rate, options={"g": "12"})
            encoder = stream.codec_context
            encoder.width, encoder.height = (480, 272)[:: -1 if turns % 2 else 1]
            encoder.pix_fmt, encoder.bit_rate = "yuv420p", 1_500_000
            if turns:
                stream.set_display_rotation(90 * turns)
            for track, cutout in enumerate(person_cutouts, 1):
                for step in range((seconds + pause) * rate):
                    frame, number = Image.new("RGB", (480, 272), "#9a8f78"), number + 1
                    frame.paste("#5d7f8c", (0, 200, 480, 272))
                    if step < seconds * rate:
                        left = 20 + 300 * step // (seconds * rate)
                        frame.paste(cutout, (left, 40), cutout)
                        rows.append(f"{number},{track},{left},40,96,192,1,-1,-1,-1\n")
                    rotated = frame.rotate(-90 * turns, expand=True)
                    file.mux(stream.encode(av.VideoFrame.from_image(rotated)))
            file.mux(stream.encode())
        video.with_suffix(".txt").write_text("".join(rows))
        return video, video.with_suffix(".txt")

    return write_video


@pytest.fixture(scope="session")
def person_cutouts():
    """Cut-outs of four people: in a red hoodie, a black T-shirt, a pale one, and a yellow vest."""
    from reid_train.generate.cameras import compute_palette
    from reid_train.generate.person import GeneratedPerson
    from reid_train.generate.rendering import render_figure
    from reid_train.utils.rng import SeededRandom

    def render_cutout(number):
        figure, rng = (
            GeneratedPerson("walkers", number).figure,
            SeededRandom.from_path("walkers", number),
        )
        colours = compute_palette(figure.materials, "colour", rng)
        return render_figure(figure, colours, "walking", rng, 1).resize((96, 192))

    return [render_cutout(number) for number in (15, 3, 2, 14)]


@pytest.fixture(scope="session")
def detector(build_once):
    from reid_export.detector import export_detector

    source = "facebook/detr-resnet-50"
    return build_once("detector", lambda directory: export_detector(directory, source, (192, 320)))


@pytest.fixture
def sqlite_gallery(tmp_path, gsc):
    with Gallery.open(tmp_path / "site.db", gsc) as gallery:
        yield gallery


@pytest.fixture(scope="session")
def serve():
    """Starts `reid-sdk serve`, and gives its process, its address and its first tokens."""

    @contextmanager
    def start_service(*arguments):
        command = [sys.executable, "-m", "reid_cli", "serve", "--port", "0", *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                service = SimpleNamespace(process=process)
                while (words := process.stdout.readline().split())[0] != "Listening":
                    setattr(service, words[0], words[-1])
                service.url = words[-1]
                yield service
            finally:
                process.terminate()

    return start_service
