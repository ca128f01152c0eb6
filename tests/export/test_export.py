import re
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from tokenizers import Tokenizer
from transformers import DistilBertConfig

from reid_export import export, exporter
from reid_export.crop_graph import build_crop_graph
from reid_export.graph_specs import GraphSpec, build_graph_specs
from reid_export.verification import verify_graph
from reid_sdk import Model, ReidError
from reid_sdk.inference.device_crop import CROP_GRAPH_PATH
from reid_sdk.inference.manifest import SHIPPED_DIRECTORY
from reid_train.checkpoint import Checkpoint, Header
from reid_train.networks.network import Network
from reid_train.networks.text import TextEncoderConfig
from reid_train.recipes import load_recipe

TINY_CHECKPOINT = Path(__file__).parents[1] / "compatibility/v0_1_0/checkpoint.safetensors"


@pytest.mark.parametrize("name", ["gsc", "sketch"])
def test_shipped_directory_matches_export_of_its_checkpoint(name, photo_paths, tmp_path):
    export(name, tmp_path, method=name)
    exported, shipped = Model(tmp_path), Model(name)
    assert exported.manifest.space == shipped.manifest.space
    assert Checkpoint.load(name).header.recipe == load_recipe(name)
    for query in (photo_paths, None), (photo_paths, "red coat"), (None, "red coat"):
        assert np.allclose(exported.embed_query(*query), shipped.embed_query(*query), atol=1e-4)
    for graph in tmp_path.glob("*.onnx"):
        assert not re.search(rb"\w{3}\.py\b", graph.read_bytes())  # as in a stack trace


def test_shipped_crop_graph_matches_its_source():
    assert onnx.load(CROP_GRAPH_PATH) == build_crop_graph()


def test_control_flow_is_refused():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 18]>
        branch (bool flag) => (float value) {
            value = If(flag) <
                then_branch = one () => (float a) { a = Constant<value_float = 1.0>() },
                else_branch = two () => (float b) { b = Constant<value_float = 2.0>() }
            >
        }
    """)
    with pytest.raises(ReidError, match=r"control flow \(If\)"):
        verify_graph(None, GraphSpec("branch.onnx", "", {}, (), {}), model)


@pytest.mark.parametrize("method", ["gsc", "sketch"])
def test_a_paper_recipe_exports(method, photo_paths, tmp_path, monkeypatch):
    """At full size, on random weights. Only the batches are smaller than in use."""
    small_specs = partial(build_graph_specs, batch_sizes=(2, 1))
    monkeypatch.setattr(exporter, "build_graph_specs", small_specs)
    torch.manual_seed(0)
    recipe, language = load_recipe(method, "paper"), None
    if recipe.network.sam.enabled:
        tokenizer = Tokenizer.from_file(str(SHIPPED_DIRECTORY / "gsc/tokenizer.json"))
        language = TextEncoderConfig(tokenizer.to_str(), DistilBertConfig().to_json_string())
    network = Network(recipe.network, language)
    Checkpoint.from_network(network, Header(recipe, language, (), "", "")).save(
        file := tmp_path / "random"
    )
    export(file, tmp_path / "model")
    embeddings = Model(tmp_path / "model").embed_query(
        photo_paths[:2], "red coat" if language else None
    )
    assert embeddings.shape == (2, 2048)
    assert np.allclose(np.linalg.norm(embeddings, axis=1), 1, atol=1e-4)


def test_a_graph_that_disagrees_with_torch_writes_nothing(tmp_path, monkeypatch):
    def trace_then_perturb(network, spec):
        model = trace_graph(network, spec)
        network.neck.running_mean += 0.05 * network.neck.running_var.sqrt()
        return model

    trace_graph = exporter.trace_graph
    monkeypatch.setattr(exporter, "trace_graph", trace_then_perturb)
    with pytest.raises(ReidError, match="disagrees with torch"):
        export(TINY_CHECKPOINT, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_invalid_arguments_are_refused(tmp_path):
    with pytest.raises(ReidError, match="`method` must be gsc"):
        export("gsc", tmp_path, method="sketch")
    with pytest.raises(ReidError, match="`calibration` needs"):
        export("gsc", tmp_path, calibration=tmp_path)
    with pytest.raises(ReidError, match="overwrite another model"):
        export("gsc", SHIPPED_DIRECTORY / "sketch")
    torch.save({}, pickled := tmp_path / "weights.pt")
    with pytest.raises(ReidError, match="not a reid-sdk checkpoint"):
        export(pickled, tmp_path / "model")
