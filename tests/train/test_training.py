import shutil
from statistics import mean

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from reid_export import export
from reid_sdk import Model, ReidError
from reid_sdk.preprocessing.image_io import load_image
from reid_sdk.preprocessing.transforms import preprocess_image
from reid_train.checkpoint import Checkpoint
from reid_train.data.batches import BatchDataset
from reid_train.data.subjects import Data, load_labeled_dataset
from reid_train.engine.optimizer import ScheduledOptimizer
from reid_train.methods.gsc import Gsc
from reid_train.recipes import disable_text, load_recipe
from reid_train.training import train
from reid_train.utils.rng import SeededRandom


@pytest.fixture
def visible_only_dataset(dataset_directory, tmp_path):
    return shutil.copytree(dataset_directory / "visible", tmp_path / "photos/visible").parent


def test_tiny_model_learns_to_retrieve_unseen_identities(
    make_tiny_recipe, dataset_directory, tmp_path, torch_device
):
    """Random ranking gives a Rank-1 of 3%."""
    recipe = make_tiny_recipe(steps=120)
    network = Checkpoint.load(train(recipe, tmp_path, device=torch_device, cores=1)).build_network()
    paths = sorted(dataset_directory.glob("visible/*/*.jpg"))
    images = np.stack(
        [preprocess_image(load_image(path), (32, 64), "visible")[0] for path in paths]
    )
    embeddings, *_ = network.embed_images(
        torch.from_numpy(images), torch.zeros(len(paths), dtype=int)
    )
    nearest = (embeddings @ embeddings.T).fill_diagonal_(-1).argmax(1)
    assert (
        mean(path.parent == paths[row].parent for path, row in zip(paths, nearest, strict=True))
        > 0.2
    )
    curves = EventAccumulator(str(tmp_path / "curves")).Reload()
    for name in "identity", "triplet", "prototype_diversity", "centre_separation":
        values = [point.value for point in curves.Scalars(f"loss/{name}")]
        assert mean(values[-4:]) < mean(values[:4]), name
    assert [point.step for point in curves.Scalars("validation mAP/infrared+text")] == [60, 120]


@pytest.mark.parametrize("method", ["gsc", "sketch"])
def test_interrupted_run_resumes_to_same_weights(
    make_tiny_recipe, dataset_directory, tmp_path, method, torch_device
):
    def interrupt_at_step_3(metrics):
        if metrics.step == 3:
            raise KeyboardInterrupt

    recipe, steps = make_tiny_recipe(method), []
    options = {"data": Data(dataset_directory), "device": torch_device, "cores": 1}
    uninterrupted = train(recipe, tmp_path / "uninterrupted", **options)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "resumed", report=interrupt_at_step_3, **options)
    resumed = train(
        recipe, tmp_path / "resumed", report=lambda metrics: steps.append(metrics.step), **options
    )
    assert steps == [3, 4]
    actual, expected = (Checkpoint.load(file).tensors for file in (resumed, uninterrupted))
    if torch_device == "cpu":
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    else:  # CUDA sums gradients in a nondeterministic order
        torch.testing.assert_close(actual, expected, rtol=0.05, atol=0.02)
    with pytest.raises(ReidError, match="another `recipe`"):
        train(make_tiny_recipe(method, steps=5), tmp_path / "resumed", **options)


def test_shipped_weights_fine_tune_on_visible_images(visible_only_dataset, tmp_path):
    (file := tmp_path / "short.toml").write_text(
        'extends = "edge"\nschedule.length = 1\nschedule.learning_rate = 1e-4'
    )
    tuned = Checkpoint.load(
        train(
            load_recipe("gsc", file),
            tmp_path / "run",
            data=Data(visible_only_dataset),
            init="gsc",
            cores=2,
        )
    )
    shipped = Checkpoint.load("gsc")
    before, after = (
        checkpoint.build_network().pool.project.weight for checkpoint in (shipped, tuned)
    )
    assert 0 < (after - before).norm() < 0.05 * before.norm()
    assert tuned.header.trained_on == (*shipped.header.trained_on, "the folder photos")
    assert not tuned.header.licence.startswith("Apache")
    assert tuned.header.language is None  # without descriptions, the text encoder is dropped


def test_data_without_descriptions_gives_model_without_text(
    make_tiny_recipe, visible_only_dataset, tmp_path
):
    export(
        train(make_tiny_recipe(), tmp_path / "run", data=Data(visible_only_dataset), cores=1),
        tmp_path / "run",
    )
    model = Model(tmp_path / "run")
    assert not model.takes_text
    with pytest.raises(ReidError, match="text"):
        model.embed_query(text="red coat")


def test_data_incompatible_with_recipe_is_rejected(visible_only_dataset, tmp_path):
    with pytest.raises(ReidError, match=r"24 of 24 people have no description.*`descriptions`"):
        train(load_recipe("gsc", "paper"), tmp_path / "run", data=Data(visible_only_dataset))
    with pytest.raises(ReidError, match="`data` must have sketches"):
        train(load_recipe("sketch"), tmp_path / "run", data=Data(visible_only_dataset))
    assert not (tmp_path / "run").exists()


def test_validation_identities_follow_held_out(dataset_directory):
    edge, paper = (
        load_labeled_dataset(Data(dataset_directory), load_recipe("gsc", name))
        for name in ("edge", "paper")
    )
    assert (edge.training_count, edge.validation_indices, paper.training_count) == (
        22,
        range(22, 24),
        24,
    )
    assert (
        load_labeled_dataset(
            Data(dataset_directory), disable_text(load_recipe("gsc"))
        ).described_count
        == 0
    )


@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("losses.triplets = 1", "unknown field `triplets`"),
        ("network.hrm.stages = -1", "network.hrm.stages"),
        ("batches.views.visible = 0", "including 1 visible"),
        ('method = "sketch"', "method must be 'gsc'"),
        ("network.backbone.streams = []", "network.backbone.streams"),
        ("schedule.learning_rate = nan", "schedule.learning_rate"),
        ("seed = ", "line 2"),
    ],
)
def test_invalid_recipe_error_names_key(tmp_path, line, pattern):
    (file := tmp_path / "bad.toml").write_text(f'extends = "edge"\n{line}\n')
    with pytest.raises(ReidError, match=pattern):
        load_recipe("gsc", file)


@pytest.mark.parametrize(("model", "loss_name"), [("gsc", "alignment"), ("sketch", "fwic")])
def test_loss_of_another_method_is_rejected(make_tiny_recipe, tmp_path, model, loss_name):
    with pytest.raises(ReidError, match=f"losses.{loss_name} must be 0"):
        train(make_tiny_recipe(model, changes=f"losses.{loss_name} = 1"), tmp_path)


def test_fwic_decreases_when_it_is_the_only_loss(dataset_directory):
    """At its weight in the edge recipe, the change in a short run is smaller than batch noise."""
    torch.manual_seed(0)
    checkpoint = Checkpoint.load("gsc")
    recipe = checkpoint.header.recipe
    dataset = load_labeled_dataset(Data(dataset_directory), recipe)
    batches = BatchDataset(dataset, recipe, checkpoint.header.language)
    batch = batches.build_batch(range(4), ["visible"] * 2, SeededRandom(0), is_training=False)
    method = Gsc(checkpoint.build_network(), recipe, dataset).eval()
    optimizer, losses = ScheduledOptimizer(method, step_count=5), []
    for step_index in range(5):
        losses.append(method(batch, step_index + 1)["fwic"])
        optimizer.apply_gradients(losses[-1], step_index)
    assert torch.stack(losses).diff().max() < 0
