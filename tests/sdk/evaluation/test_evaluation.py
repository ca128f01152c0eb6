import json
import shutil

import numpy as np
import pytest

from reid_sdk import ReidError
from reid_sdk.datasets import Settings
from reid_sdk.evaluation import evaluate
from reid_sdk.inference.manifest import SHIPPED_DIRECTORY


def copy_model_with_split(split, directory):
    shutil.copytree(SHIPPED_DIRECTORY / "gsc", directory)
    manifest = json.loads((directory / "manifest.json").read_text())
    (directory / "manifest.json").write_text(json.dumps(manifest | {"trained_on": [split]}))
    return str(directory)


@pytest.mark.parametrize(
    ("model", "direction", "minimum_rank_1"),
    [
        ("gsc", "visible-visible", {"no text": 85}),
        ("gsc", "infrared-visible", {"infrared+text": 70, "no text": 60, "text alone": 45}),
        ("sketch", "sketch-visible", {"sketch+text": 60, "no text": 45, "text alone": 45}),
    ],
)
def test_shipped_models_retrieve_unseen_identities(
    dataset_directory, model, direction, minimum_rank_1
):
    """Random ranking gives a Rank-1 of 4%."""
    report = evaluate(model, dataset_directory, Settings(direction))
    for query_type, minimum in minimum_rank_1.items():
        assert report.summarize_metrics(query_type)["Rank-1"][0] > minimum
    true_text_map, impostor_text_map = (
        report.summarize_metrics(report.query_types[index])["mAP"][0] for index in (0, -1)
    )
    assert true_text_map > impostor_text_map


def test_rank_1_equals_nearest_neighbor_accuracy(gsc, dataset_directory):
    queries, gallery = (
        sorted(dataset_directory.glob(f"{name}/*/*.jpg")) for name in ("infrared", "visible")
    )
    scores = gsc.embed(queries, modality="infrared") @ gsc.embed(gallery, modality="visible").T
    is_correct = [
        query.parent.name == gallery[index].parent.name
        for query, index in zip(queries, scores.argmax(1), strict=True)
    ]
    report = evaluate("gsc", dataset_directory, text=False)
    assert report.summarize_metrics("infrared")["Rank-1"] == pytest.approx(
        (100 * np.mean(is_correct), 0)
    )


def test_text_results_include_three_controls(make_dataset):
    report = evaluate("gsc", make_dataset("sysu"), Settings(mode="indoor"))
    assert report.query_types == ["infrared+text", "no text", "text alone", "another person's text"]
    assert report.settings == Settings("infrared-visible", "indoor", 1)
    assert [trial.count_images() for trial in report.trials] == [
        {"queries": 24, "scored": 24, "gallery": 12}
    ] * 10
    map_values = [100 * trial.results["no text"].mean_ap for trial in report.trials]
    assert report.summarize_metrics("no text")["mAP"] == pytest.approx(
        (np.mean(map_values), np.std(map_values))
    )


def test_default_direction_follows_model_modalities(dataset_directory):
    directions = [
        evaluate(name, dataset_directory, text=False).settings.direction
        for name in ("gsc", "sketch")
    ]
    assert directions == ["infrared-visible", "sketch-visible"]


@pytest.mark.parametrize(
    ("layout", "model", "trial_count"),
    [
        ("regdb", "gsc", 10),
        ("llcm", "gsc", 10),
        ("market", "gsc", 1),
        ("pku", "sketch", 10),
        ("market_sketch", "sketch", 1),
    ],
)
def test_protocol_runs_all_trials(make_dataset, layout, model, trial_count):
    report = evaluate(model, make_dataset(layout))
    assert len(report.trials) == trial_count
    assert report.summarize_metrics(report.query_types[0])["Rank-1"][0] > 40


def test_model_trained_on_another_trial_is_rejected(make_dataset, tmp_path):
    root, model = make_dataset("regdb"), copy_model_with_split("RegDB, trial 2", tmp_path / "run-2")
    for trial in None, 1:
        with pytest.raises(ReidError, match="`trial=2`"):
            evaluate(model, root, trial=trial)
    (result,) = evaluate(str(tmp_path / "run-{trial}"), root, trial=2).trials
    assert (result.number, result.model) == (2, model)


def test_query_without_description_is_rejected(dataset_directory, tmp_path):
    (file := tmp_path / "few.json").write_text('{"00000": ["red coat"]}')
    with pytest.raises(ReidError, match=r"`descriptions` .* lacks 23"):
        evaluate("gsc", dataset_directory, descriptions=file)
