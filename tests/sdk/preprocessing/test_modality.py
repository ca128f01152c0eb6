from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.transforms import detect_modality, preprocess_image


def simulate_night(photo, tint, noise, quality):
    grey = np.asarray(photo.convert("L"))[..., None] * np.array(tint)
    noisy = grey + np.random.default_rng(0).normal(0, noise, grey.shape)
    image = Image.fromarray(noisy.clip(0, 255).astype(np.uint8))
    if quality:
        image.save(stream := BytesIO(), "JPEG", quality=quality)
        image = Image.open(stream)
    return image


def draw_figure(ink="black", paper="white", mode="RGB"):
    """A stick figure in a coat, 300 by 700."""
    image = Image.new(mode, (300, 700), paper)
    draw = ImageDraw.Draw(image)
    draw.ellipse((105, 2, 195, 110), outline=ink, width=5)
    draw.rectangle((70, 115, 230, 400), outline=ink, width=5)
    for line in (70, 120, 4, 380), (230, 120, 296, 380), (110, 400, 90, 698), (190, 400, 220, 698):
        draw.line(line, ink, 5)
    return image


def simulate_photo(drawing, desk=None):
    """Off centre on a large cream sheet, with a caption, in light that fades to one side."""
    sheet = Image.new("RGB", (1300, 1500), "white")
    sheet.paste(drawing, (650, 200))
    ImageDraw.Draw(sheet).text((80, 1380), "Case 17", "black", font_size=40)
    light = np.linspace(0.82, 1, 1300)[:, None] * (0.97, 0.93, 0.8)
    sheet = Image.fromarray((np.asarray(sheet) * light).astype(np.uint8))
    return ImageOps.expand(sheet, 120, desk) if desk else sheet


def place_on_desk(drawing, desk, angle, brightness):
    """On a rotated sheet that covers a fifth of the photo."""
    sheet = ImageOps.expand(drawing, (160, 90), "white").convert("RGBA").rotate(angle, expand=True)
    photo = Image.new("RGB", (2000, 1400), desk)
    photo.paste(sheet, (600, 200), sheet)
    return photo.point(lambda level: 0.94 * brightness * level)


@pytest.mark.parametrize("quality", [None, 80])
@pytest.mark.parametrize(
    ("tint", "noise"),
    [
        *(((1, 1, 1), noise) for noise in (0, 7)),
        *((tint, 3) for tint in ((1, 0.8, 1), (1.05, 0.95, 1.08))),  # purple
        *((tint, 3) for tint in ((0.9, 1.05, 0.9), (0.9, 0.97, 1.1), (1.08, 1, 0.86))),
    ],
)
def test_noisy_or_tinted_grey_is_infrared(examples, tint, noise, quality):
    photo = Image.open(examples / "query.png")
    assert detect_modality(simulate_night(photo, tint, noise, quality)) == "infrared"


def test_colour_photos_are_visible(photo_paths):
    assert {detect_modality(load_image(path)) for path in photo_paths} == {"visible"}


def test_black_clothes_before_a_grey_wall_are_visible():
    image = Image.new("RGB", (64, 128), (120, 120, 120))
    image.paste((20, 20, 21), (14, 22, 50, 126))
    image.paste((190, 150, 130), (24, 2, 40, 22))  # the face is the only colour
    assert detect_modality(image) == "visible"


def test_a_photo_cut_out_on_white_is_not_a_sketch():
    image = Image.new("RGB", (64, 128), "white")
    image.paste((180, 30, 30), (22, 20, 42, 70))
    image.paste((30, 50, 120), (22, 70, 42, 120))
    assert detect_modality(image) == "visible"


@pytest.mark.parametrize(
    "create_variant",
    [
        lambda: draw_figure("#999"),
        lambda: draw_figure("navy"),
        lambda: draw_figure("black", (0, 0, 0, 0), "RGBA"),
        lambda: ImageOps.expand(draw_figure(), 500, "white"),
        lambda: simulate_photo(draw_figure("#555")),
        lambda: simulate_photo(draw_figure("#555"), desk="#4a3826"),
        lambda: place_on_desk(draw_figure("#444"), "#b08850", angle=3, brightness=1),
        lambda: place_on_desk(draw_figure("#444"), "#30503c", angle=-2, brightness=0.6),
    ],
    ids=[
        "pencil",
        "blue pen",
        "transparent",
        "margins",
        "photographed",
        "on a desk",
        "on wood",
        "in dim light",
    ],
)
def test_a_sketch_has_one_embedding_in_any_medium(create_variant, sketch_model):
    image = load_image(create_variant())
    assert detect_modality(image) == "sketch"
    clean, variant = sketch_model.embed([draw_figure(), image])
    assert clean @ variant > 0.93


def test_a_blank_sheet_stays_blank():
    pixels, _ = preprocess_image(Image.new("L", (3, 2), 240), (64, 128), "sketch")
    assert np.all(pixels == 255)


@pytest.mark.parametrize("name", ["INFERNO", "PLASMA", "JET", "TURBO", "HOT", "RAINBOW"])
def test_false_color_thermal_matches_white_hot(gsc, examples, name):
    import cv2

    heat = np.asarray(ImageOps.autocontrast(Image.open(examples / "infrared.png").convert("L")))
    levels = 255 - heat if name == "RAINBOW" else heat  # OpenCV's runs from red to violet
    colored = cv2.applyColorMap(levels, getattr(cv2, f"COLORMAP_{name}"))
    assert detect_modality(load_image(colored, "bgr")) == "infrared"
    expected = gsc.embed(heat)[0]
    assert gsc.embed(colored, color="bgr")[0] @ expected > 0.98
    assert gsc.embed_boxes(colored, [[0, 0, 64, 128]], color="bgr")[0] @ expected > 0.98


def test_black_hot_matches_white_hot(gsc, examples):
    heat = np.asarray(Image.open(examples / "infrared.png").convert("L"))
    expected = gsc.embed(heat, modality="infrared")
    assert np.allclose(gsc.embed(255 - heat, modality="black-hot"), expected, atol=1e-5)
    actual = gsc.embed_boxes(255 - heat, [[0, 0, 64, 128]], modality="black-hot")
    assert np.allclose(actual, expected, atol=1e-5)
