from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from reid_sdk import ReidError
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.transforms import preprocess_image


def encode_image(image, format, **options):
    image.save(stream := BytesIO(), format, **options)
    return stream.getvalue()


def load_pixels(source, color=None):
    return preprocess_image(load_image(source, color), (64, 128), None)[0].astype(int)


@pytest.fixture
def photo(examples):
    return Image.open(examples / "query.png").convert("RGB")


def test_every_kind_of_source_gives_the_same_pixels(photo, tmp_path):
    photo.save(path := tmp_path / "é 人.PNG")
    rgb = np.asarray(photo)
    opaque = np.dstack([rgb[..., ::-1], np.full(rgb.shape[:2], 255, np.uint8)])
    sources = [(path,), (str(path),), (path.read_bytes(),), (rgb, "rgb"), (rgb[..., ::-1], "bgr")]
    padded = opaque * np.array([1, 1, 1, 0], np.uint8)
    for source in [*sources, (opaque, "bgr"), (padded, "bgr")]:
        assert np.array_equal(load_pixels(*source), load_pixels(photo))


def test_exif_orientation_is_applied(photo):
    exif = Image.Exif()
    exif[0x0112] = 6
    rotated = encode_image(photo.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif)
    assert np.array_equal(load_pixels(rotated), load_pixels(photo))
    assert np.array_equal(load_pixels(Image.open(BytesIO(rotated))), load_pixels(photo))


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("AVIF", {"quality": 100, "subsampling": "4:4:4"}),
        ("WEBP", {"lossless": True}),
        *((format, {}) for format in ("BMP", "TIFF", "PPM")),
    ],
)
def test_format_is_decoded(photo, format, options):
    actual = load_pixels(encode_image(photo, format, **options))
    assert np.abs(actual - load_pixels(photo)).mean() < 1


def test_varying_fourth_channel_is_transparency():
    pixels = np.array([[[10, 20, 30, 255], [0, 0, 0, 0]]], np.uint8)
    assert np.asarray(load_image(pixels, "bgr")).tolist() == [[[30, 20, 10], [255, 255, 255]]]


def test_transparent_pixels_are_white():
    image = Image.new("RGBA", (4, 4), (0, 0, 0, 0))
    image.putpixel((0, 0), (10, 20, 30, 255))
    composited = load_image(encode_image(image, "PNG"))
    assert (composited.getpixel((0, 0)), composited.getpixel((1, 1))) == (
        (10, 20, 30),
        (255, 255, 255),
    )


@pytest.mark.parametrize("form", ["uint16", "float32", "png", "tiff"])
def test_a_thermal_frame_in_a_narrow_band_fills_eight_bits(form):
    ramp = np.tile(np.linspace(0, 255, 128)[:, None], (1, 64))
    counts = (7800 + 2 * ramp).round().astype(np.uint16)
    counts[5, 5], counts[70, 9] = 65535, 0  # a hot pixel and a dead one
    kelvin = (counts / 25).astype(np.float32)
    kelvin[3, 3] = np.nan
    source = {
        "uint16": counts,
        "float32": kelvin,
        "png": encode_image(Image.fromarray(counts), "PNG"),
        "tiff": encode_image(Image.fromarray(kelvin), "TIFF"),
    }[form]
    assert np.abs(load_pixels(source)[..., 0] - ramp).mean() < 1


def test_downscaling_averages_neighbors():
    stripes = np.tile(np.array([0, 200], np.uint8), (256, 64))
    assert np.all(load_pixels(stripes) == 100)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((8, 8, 3), np.uint8), 'color="bgr"'),
        (np.zeros((3, 8, 8), np.uint8), "is not an image"),
        (np.zeros((0, 8), np.uint8), "is not an image"),
        (b"plain text", "not a JPEG"),
        ("no/such.png", "no/such.png: No such file"),
        (17, "int is not an image"),
    ],
)
def test_invalid_source_names_its_cause(source, cause):
    with pytest.raises(ReidError, match=cause):
        load_image(source)


def test_truncated_file_is_refused(photo):
    with pytest.raises(ReidError, match="truncated"):
        load_image(encode_image(photo, "JPEG")[:-400])


def test_too_many_pixels_are_refused_before_decoding():
    with pytest.raises(ReidError, match="64,000,000 pixels"):
        load_image(encode_image(Image.new("1", (8100, 8000)), "PNG"))
