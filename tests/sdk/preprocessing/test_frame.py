import numpy as np
import pytest

from reid_sdk import ReidError
from reid_sdk.preprocessing.frame import Frame
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.transforms import resize_image

BOXES = [[0, 0, 160, 360], [161, 3, 319, 357], [333, 101, 480, 358]]


@pytest.mark.parametrize("layout", ["nv12", "i420"])
@pytest.mark.parametrize("height", [360, 358])  # the second has an odd number of chroma rows
def test_yuv_crop_matches_opencv(scene, encode_frame, layout, height):
    import cv2

    pixels, color = encode_frame(scene[:height], layout)
    expected = cv2.cvtColor(pixels, getattr(cv2, f"COLOR_YUV2RGB_{layout.upper()}")).astype(int)
    assert np.abs(np.asarray(load_image(pixels, color)) - expected).max() <= 1
    for left, top, right, bottom in BOXES[1:]:
        actual = np.asarray(Frame(pixels, color).crop_box((left, top, right, bottom)))
        assert np.abs(actual - expected[top:bottom, left:right]).max() <= 1


@pytest.mark.parametrize(
    ("layout", "min_cosine"), [("bgr", 0.99999), ("bgrx", 0.99999), ("nv12", 0.99), ("i420", 0.99)]
)
def test_decoder_layout_matches_rgb(gsc, scene, encode_frame, layout, min_cosine):
    pixels, color = encode_frame(scene, layout)
    actual, expected = (
        gsc.embed_boxes(pixels, BOXES, color=color),
        gsc.embed_boxes(scene, BOXES, color="rgb"),
    )
    assert np.vecdot(actual, expected).min() > min_cosine


def test_cpu_tensors_match_arrays(gsc, scene):
    import torch

    tensor = torch.from_numpy(scene.transpose(2, 0, 1).copy()).permute(1, 2, 0)
    actual = gsc.embed_boxes(tensor, torch.tensor(BOXES), color="rgb")
    assert np.allclose(actual, gsc.embed_boxes(scene, BOXES, color="rgb"), atol=1e-5)
    crops = torch.stack([tensor[:, :160], tensor[:, :160]])
    assert np.allclose(gsc.embed(crops, color="rgb"), actual[0], atol=1e-5)


@pytest.mark.parametrize(
    ("layout", "color"),
    [
        ("nv12", "bgr"),
        ("grey", "rgb"),
        ("bgr", "nv12"),
        ("deep", "i420"),
        ("nv12", "i420"),
        ("i420", "nv12"),
        ("bgr", None),
        ("bgr", "yuyv"),
    ],
)
def test_frame_that_contradicts_color_is_refused(gsc, scene, encode_frame, layout, color):
    with pytest.raises(ReidError, match="color"):
        gsc.embed_boxes(encode_frame(scene, layout)[0], BOXES[:1], color=color)


def test_row_sampling_does_not_change_resized_pixels(scene):
    frame, rng = Frame(scene, "rgb"), np.random.default_rng(0)
    for top, bottom in zip(rng.integers(0, 60, 30), rng.integers(290, 361, 30), strict=True):
        expected = resize_image(load_image(scene[top:bottom, 9:150], "rgb"), (64, 128))
        assert frame.resize_box((9, top, 150, bottom), (64, 128)) == expected


def test_people_in_grey_scene_keep_their_own_modality(gsc, photo_paths):
    pixels = np.random.default_rng(0).normal(120, 2, (1080, 1920, 3)).astype(np.uint8)
    crops = [load_image(photo_paths[0]), load_image(photo_paths[1]).convert("L").convert("RGB")]
    pixels[500:628, 900:964], pixels[500:628, 1200:1264] = map(np.asarray, crops)
    boxes = [[900, 500, 964, 628], [1200, 500, 1264, 628]]
    modalities = [modality for _, modality in Frame(pixels, "rgb").extract_crops(boxes)]
    assert modalities == ["visible", "infrared"]
    assert np.allclose(gsc.embed_boxes(pixels, boxes, color="rgb"), gsc.embed(crops), atol=1e-5)
