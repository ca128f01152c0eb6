"""Files and serialized names of release 0.1.0, which wrote everything in v0_1_0/."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import typer.main
from PIL import Image
from starlette.testclient import TestClient

from reid_cli.app import app
from reid_sdk import Model
from reid_sdk.datasets import Settings
from reid_sdk.service.app import application
from reid_sdk.service.site import Site
from reid_sdk.timing import Timing

FIXTURES = Path(__file__).with_name("v0_1_0")
NAMES = json.loads((FIXTURES / "names.json").read_bytes())
BOXES = [[0, 0, 300, 600], [40, 30, 171, 347], [100, 90, 141, 190], [20, 100, 280, 220]]


def assert_embeddings_match(model, name, examples):
    queries = [examples / f"{stem}.png" for stem in ("query", "infrared", "sketch")]
    frame = Image.open(queries[0]).convert("RGB").resize((300, 600), Image.Resampling.BICUBIC)
    actual = {
        "images": model.embed([*queries, *sorted(examples.glob("gallery/*-0.jpg"))[:4]]),
        "boxes": model.embed_boxes(np.asarray(frame), BOXES, color="rgb"),
        "texts": model.embed_query(text=["a man in a black jacket", "red coat"]),
        "fused": model.embed_query(queries[:2], "black jacket and blue jeans"),
    }
    with np.load(FIXTURES / "embeddings.npz") as expected:
        for kind, embeddings in actual.items():
            assert np.vecdot(embeddings, expected[f"{name}/{kind}"]).min() > 0.999, kind


def test_model_directory_gives_same_embeddings(examples):
    assert_embeddings_match(Model(FIXTURES / "model"), "fixture", examples)


@pytest.mark.parametrize(
    ("name", "space"), [("gsc", "63527d429e04e91f"), ("sketch", "f61acac2bedd9e29")]
)
def test_shipped_model_keeps_space_and_embeddings(name, space, examples):
    model = Model(name)
    assert model.manifest.space == space
    assert_embeddings_match(model, name, examples)


def test_checkpoint_exports_same_space_and_embeddings(tmp_path, examples):
    from reid_export import export

    manifest = export(FIXTURES / "checkpoint.safetensors", tmp_path)
    assert manifest.space == json.loads((FIXTURES / "model/manifest.json").read_bytes())["space"]
    assert_embeddings_match(Model(tmp_path), "fixture", examples)


def test_seed_generates_same_people(tmp_path):
    from reid_train.generate.writing import write_people

    expected, actual = FIXTURES / "generated", tmp_path / "generated"
    write_people(actual, 2, {"visible": 1, "infrared": 1, "sketch": 1}, seed=7)
    descriptions = [(root / "descriptions.json").read_text() for root in (expected, actual)]
    assert descriptions[0] == descriptions[1]
    for path in expected.rglob("*.jpg"):
        pixels = np.asarray(Image.open(actual / path.relative_to(expected)), int)
        assert np.abs(pixels - np.asarray(Image.open(path))).mean() < 1


@pytest.mark.parametrize("name", NAMES["commands"])
def test_command_keeps_flags(name):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    assert {flag for option in command.params for flag in option.opts} >= {*NAMES["commands"][name]}


def test_openapi_keeps_operation_ids_and_schemas(tmp_path):
    with Site(str(tmp_path / "site.db"), sketch_model=None) as site:
        document = TestClient(application(site)).get("/openapi.json").json()
    for operation, operation_id in NAMES["operations"].items():
        method, path = operation.split()
        assert document["paths"][path][method]["operationId"] == operation_id
    for name, fields in NAMES["schemas"].items():
        assert {*document["components"]["schemas"][name].get("properties", ())} >= {*fields}


@pytest.mark.parametrize(("record", "name"), [(Timing, "timing"), (Settings, "settings")])
def test_json_output_keeps_keys(record, name):
    assert {field.name for field in dataclasses.fields(record)} >= {*NAMES[name]}
