import shutil
from collections import Counter
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import adjusted_rand_score
from torch.nn.functional import normalize

from reid_sdk import Gallery, ReidError
from reid_train.adaptation import AdaptationConfig, adapt
from reid_train.adaptation.clustering import cluster_embeddings, remove_group_bias
from reid_train.adaptation.unlabeled_data import UnlabeledDataset
from reid_train.checkpoint import Checkpoint

INPUT_SIZE = 64, 128


@pytest.fixture
def small_config():
    """A small configuration, whose clock advances by one second each time it is read."""
    return AdaptationConfig(
        min_crop_count=5,
        min_cluster_count=2,
        steps_per_round=2,
        caption_count=100,
        clock=count().__next__,
    )


@pytest.fixture
def crop_directory(dataset_directory, tmp_path):
    """Unlabelled visible and infrared crops of 24 people, from two cameras."""
    for index, path in enumerate(sorted(dataset_directory.glob("[vi]*/*/*.jpg"))):
        (directory := tmp_path / f"crops/camera{index % 2}").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, directory / f"{index}.jpg")
    return tmp_path / "crops"


def test_clustering_recovers_identities_after_camera_bias_is_removed():
    torch.manual_seed(0)
    labels, cameras = torch.arange(800) // 20, torch.arange(800) % 4
    centers, biases = 0.3 * normalize(torch.randn(40, 64)), 0.45 * normalize(torch.randn(4, 64))
    embeddings = centers[labels] + biases[cameras] + 0.02 * torch.randn(800, 64)
    unbiased, biased = remove_group_bias(embeddings, cameras), remove_group_bias(embeddings)
    assert adjusted_rand_score(labels, cluster_embeddings(unbiased)) > 0.95
    assert adjusted_rand_score(labels, cluster_embeddings(biased)) < 0.7


def test_mean_of_single_identity_group_is_not_subtracted():
    torch.manual_seed(0)
    labels = torch.arange(200) // 20
    embeddings = normalize(torch.randn(10, 64)[labels] + 0.5 * torch.randn(200, 64))
    assert torch.allclose(remove_group_bias(embeddings, labels), remove_group_bias(embeddings))


def test_directory_is_grouped_by_camera_and_modality_and_sampled(
    crop_directory, small_config, caplog
):
    (crop_directory / "camera0/empty.jpg").touch()
    data = UnlabeledDataset.load(crop_directory, INPUT_SIZE, small_config)
    assert (len(data.records), len(data.domains.unique())) == (144, 4)
    assert "empty.jpg" in caplog.text
    assert np.array_equal(data.pixels[-1], Image.open(data.records[-1].source).convert("RGB"))
    sampled = UnlabeledDataset.load(
        crop_directory, INPUT_SIZE, replace(small_config, max_crop_count=50)
    )
    assert 49 <= len(sampled.records) <= 50


def test_gallery_crops_keep_camera_and_modality_and_stay_in_memory(
    gsc, photo_paths, tmp_path, small_config
):
    with Gallery.open(tmp_path / "site.db", gsc) as gallery:
        cameras = ["gate", "gate", "../yard", "../yard", "gate"]
        gallery.add(photo_paths[:5], camera=cameras, modality="visible")
        gallery.add(photo_paths[5], camera="gate", modality="infrared")
    data = UnlabeledDataset.load(tmp_path / "site.db", INPUT_SIZE, small_config)
    assert sorted(Counter(data.domains.tolist()).values()) == [1, 2, 3]
    assert all(isinstance(record.source, bytes) for record in data.records)
    assert data.name == "site.db"


@pytest.mark.parametrize("model", ["gsc", "sketch"])
def test_adaptation_updates_every_branch_and_records_data(
    crop_directory, tmp_path, small_config, model
):
    out = tmp_path / "out"
    adapted = Checkpoint.load(
        adapt(crop_directory, out, model, minutes=0.1, cores=1, config=small_config)
    )
    shipped = Checkpoint.load(model)
    for branch in "backbone.stems.0.0", "backbone.stems.1.0", "text.to_vector", "sam.image_gate":
        name = f"network.{branch}.weight"
        before, after = shipped.tensors[name].float(), adapted.tensors[name].float()
        assert 0 < (after - before).norm() < 0.2 * before.norm()
    assert adapted.header.trained_on[-1] == "unlabelled crops from crops"
    assert not adapted.header.licence.startswith("Apache")
    with pytest.raises(ReidError, match="`out`"):
        adapt(crop_directory, out, model)


def test_budget_that_ends_before_first_step_writes_no_model(crop_directory, tmp_path, small_config):
    with pytest.raises(ReidError, match="`minutes`"):
        adapt(crop_directory, tmp_path / "out", minutes=0.01, cores=1, config=small_config)
    assert not (tmp_path / "out").exists()


def test_too_few_crops_are_rejected(crop_directory, tmp_path):
    with pytest.raises(ReidError, match=r"`crops` .* 1,000 crops, got 144"):
        adapt(crop_directory, tmp_path / "out")
    assert not (tmp_path / "out").exists()
