"""Images in the encodings that real tools write, through Python, the command line and HTTP."""

import json
from base64 import b64encode

import httpx
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from reid_cli.app import app
from reid_sdk import Gallery, ReidError
from reid_sdk.indexing import index


@pytest.fixture(scope="module")
def encoded_variants(examples, tmp_path_factory):
    """Maps each variant file to the plain PNG of the same image."""
    directory = tmp_path_factory.mktemp("encoded_variants")
    photo, grey = (
        Image.open(examples / "query.png"),
        Image.open(examples / "infrared.png").convert("L"),
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    sensor_values = 7800 + 2 * np.asarray(grey, np.uint16)
    sensor_values[5, 5], sensor_values[70, 9], sensor_values[99, 40] = 65535, 0, 65535
    photo_variants = {
        "progressive.JPG": (photo, {"progressive": True, "quality": 95}),
        "cmyk.jpeg": (photo.convert("CMYK"), {"quality": 95}),
        "rotated.jpg": (photo.rotate(90, expand=True), {"exif": exif, "quality": 95}),
        "rotated.tiff": (photo.rotate(90, expand=True), {"exif": exif}),
        "palette é.png": (photo.quantize(), {}),
        "alpha 人.PNG": (photo.convert("RGBA"), {}),
        "a.webp": (photo, {"quality": 95}),
        "a.bmp": (photo, {}),
        "a.TIF": (photo, {"compression": "tiff_lzw"}),
    }
    grey_variants = {
        "grey alpha.png": (grey.convert("LA"), {}),
        "16 bit.png": (Image.fromarray(sensor_values), {}),
        "16 bit.tif": (Image.fromarray(sensor_values.astype(">u2")), {}),
        "kelvin.tiff": (Image.fromarray((sensor_values / 25).astype(np.float32)), {}),
    }
    for name, (image, options) in (photo_variants | grey_variants).items():
        image.save(directory / name, **options)
    originals = dict.fromkeys(photo_variants, "query.png") | dict.fromkeys(
        grey_variants, "infrared.png"
    )
    return {directory / name: examples / original for name, original in originals.items()}


def test_variant_matches_like_original_in_python_cli_and_http(
    encoded_variants, sqlite_gallery, examples, serve
):
    index(examples / "gallery", sqlite_gallery)
    with serve(sqlite_gallery.name, "--sketch-model", "") as service:
        for file, original in encoded_variants.items():
            expected, actual = (sqlite_gallery.search(query)[0] for query in (original, file))
            result = CliRunner().invoke(app, ["match", str(file), sqlite_gallery.name, "--json"])
            response = httpx.post(
                f"{service.url}/search",
                json={"images": [b64encode(file.read_bytes()).decode()]},
                headers={"Authorization": f"Bearer {service.read}"},
                trust_env=False,
            )
            assert actual.path.name[:8] == expected.path.name[:8], file
            assert actual.score == pytest.approx(expected.score, abs=0.08), file
            for report in json.loads(result.stdout), response.json():
                top_match = report["matches"][0]
                assert (top_match["id"], top_match["score"]) == (
                    actual.id,
                    pytest.approx(actual.score, abs=1e-4),
                )


def test_directory_with_unrelated_files_is_searched_completely(
    encoded_variants, gsc, examples, tmp_path
):
    for file in encoded_variants:
        (tmp_path / file.name).write_bytes(file.read_bytes())
    (tmp_path / "Thumbs.db").write_bytes(b"\xd0\xcf")
    (tmp_path / "._a.jpg").write_bytes(b"\0\5")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "truncated.png").write_bytes((examples / "query.png").read_bytes()[:3000])
    with Gallery.open(tmp_path, gsc) as gallery:
        assert gallery.search(examples / "query.png").coverage.crops == len(encoded_variants)
        assert ["truncated.png" in reason for reason in gallery.skipped] == [True]


def test_whole_frame_query_error_mentions_box(sqlite_gallery):
    with pytest.raises(ReidError, match="box"):
        sqlite_gallery.search(Image.new("RGB", (1280, 720), "olive"))
