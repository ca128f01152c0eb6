"""Valid input is parsed to the expected value. Corrupt input raises nothing but `ReidError`."""

import json
import tomllib
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reid_sdk import ReidError
from reid_sdk.datasets import Crop
from reid_sdk.datasets.descriptions import read_descriptions
from reid_sdk.inference.manifest import MANIFEST_FILE, SHIPPED_DIRECTORY, ModelDirectory
from reid_train.recipes import load_recipe

IMAGE_FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "GIF"]
JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("71²/"), inner),
    max_leaves=4,
)
RECIPE = b'extends = "edge"\nseed = 3\n[batches]\nviews = { visible = 2 }\n'
MANIFEST = (SHIPPED_DIRECTORY / "gsc" / MANIFEST_FILE).read_bytes()


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing")


@st.composite
def mutate_bytes(draw, content):
    """Replace up to 4 bytes in the first 400 with up to 4 others."""
    start = draw(st.integers(0, min(len(content), 400)))
    end = start + draw(st.integers(0, 4))
    return content[:start] + draw(st.binary(max_size=4)) + content[end:]


def call_unless_rejected(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except ReidError:
        return None


def encode_image(path, format):
    Image.open(path).save(stream := BytesIO(), format)
    return stream.getvalue()


@pytest.mark.parametrize("format", IMAGE_FORMATS)
def test_valid_image_is_embedded_like_its_pixels(gsc, examples, format):
    content = encode_image(examples / "query.png", format)
    expected = gsc.embed(np.asarray(Image.open(BytesIO(content)).convert("RGB")), color="rgb")
    np.testing.assert_allclose(gsc.embed(content), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@given(st.data(), st.sampled_from(IMAGE_FORMATS))
def test_corrupt_image_is_rejected_or_gives_unit_embedding(gsc, examples, data, format):
    content = data.draw(mutate_bytes(encode_image(examples / "query.png", format)))
    embedding = call_unless_rejected(gsc.embed, content)
    assert embedding is None or np.linalg.norm(embedding) == pytest.approx(1)


@given(st.lists(st.sampled_from(["red", "Black,", "T-shirt", "and", "jeans."]), max_size=9))
def test_valid_text_gives_unit_embedding(gsc, words):
    assert np.linalg.norm(gsc.embed_query(text=" ".join(["coat", *words]))) == pytest.approx(1)


@given(st.text())
def test_arbitrary_text_is_rejected_or_gives_unit_embedding(gsc, text):
    embedding = call_unless_rejected(gsc.embed_query, text=f"coat {text}")
    assert embedding is None or np.linalg.norm(embedding) == pytest.approx(1)


def parse_descriptions(directory, table):
    (file := directory / "descriptions.json").write_text(json.dumps(table))
    crops = [Crop(directory / "1", "7", "visible")]
    return read_descriptions(file, directory, crops, include_augmented=True)


@given(st.sampled_from("71"), st.lists(st.text("ab é", min_size=1).filter(str.strip), min_size=1))
def test_valid_descriptions_are_keyed_by_person(directory, key, texts):
    assert parse_descriptions(directory, {key: texts}) == {"7": texts}


@given(JSON_VALUES)
def test_arbitrary_descriptions_are_rejected_or_keyed_by_person(directory, table):
    descriptions = call_unless_rejected(parse_descriptions, directory, table)
    assert descriptions is None or list(descriptions) == ["7"]


def parse_recipe(directory, content):
    (directory / "recipe.toml").write_bytes(content)
    return load_recipe("gsc", directory / "recipe.toml")


def test_valid_recipe_overrides_its_base(directory):
    recipe = parse_recipe(directory, RECIPE)
    assert (recipe.seed, recipe.batches.views["visible"]) == (3, 2)


@given(mutate_bytes(RECIPE))
def test_corrupt_recipe_is_rejected_or_has_values_of_file(directory, content):
    if recipe := call_unless_rejected(parse_recipe, directory, content):
        table = tomllib.loads(content.decode("utf-8-sig"))
        assert recipe.seed == table.get("seed", load_recipe("gsc").seed)
        assert recipe.batches.views.items() >= table.get("batches", {}).get("views", {}).items()


def parse_manifest(directory, content):
    (directory / MANIFEST_FILE).write_bytes(content)
    return ModelDirectory.open(directory).manifest


def assert_manifest_equals_json(manifest, content):
    expected = json.loads(content)
    for field in "space", "dim", "height", "width":
        assert getattr(manifest, field) == expected[field]


def test_valid_manifest_has_values_of_file(directory):
    assert_manifest_equals_json(parse_manifest(directory, MANIFEST), MANIFEST)


@given(mutate_bytes(MANIFEST))
def test_corrupt_manifest_is_rejected_or_has_values_of_file(directory, content):
    if manifest := call_unless_rejected(parse_manifest, directory, content):
        assert_manifest_equals_json(manifest, content)
