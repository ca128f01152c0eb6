import pytest
import torch
from msgspec.structs import replace

from reid_train.data.batches import BatchDataset
from reid_train.data.subjects import Data, load_labeled_dataset
from reid_train.engine.optimizer import ScheduledOptimizer
from reid_train.generate.s_market import write_s_market
from reid_train.losses.identity import compute_identity_loss
from reid_train.methods.cross_classification import SKETCH_INDEX, CrossClassification
from reid_train.networks.network import Network


@pytest.fixture(scope="module")
def single_modality_dataset(dataset_directory, tmp_path_factory):
    write_s_market(dataset_directory, directory := tmp_path_factory.mktemp("s-market"), share=1)
    return directory


@pytest.fixture
def method_and_batch(single_modality_dataset, make_tiny_recipe):
    torch.manual_seed(0)
    recipe = make_tiny_recipe("sketch")
    dataset = load_labeled_dataset(Data(single_modality_dataset), recipe)
    method = CrossClassification(Network(recipe.network, None), recipe, dataset)
    return method, BatchDataset(dataset, recipe, None)[0]


def list_updated_modules(method, optimizer, loss):
    modules = {
        "E": method.network.backbone,
        "C": method.classifier,
        "C_r": method.specialists[0],
        "C_s": method.specialists[1],
    }
    before = {name: next(module.parameters()).clone() for name, module in modules.items()}
    optimizer.apply_gradients(loss, 1)
    return {
        key
        for key, module in modules.items()
        if not torch.equal(next(module.parameters()), before[key])
    }


def test_step_2_freezes_modality_classifiers_despite_momentum_and_decay(method_and_batch):
    method, batch = method_and_batch
    optimizer = ScheduledOptimizer(method, step_count=10)
    updated = [
        list_updated_modules(method, optimizer, sum(method(batch, step).values()))
        for step in (1, 2)
    ]
    assert updated == [{"E", "C", "C_r", "C_s"}, {"E", "C"}]


def test_step_2_trains_encoder_without_shared_identities(method_and_batch):
    method, batch = method_and_batch
    assert not method.class_masks.all(0).any()
    method(batch, 2)["cross_classification"].backward()
    assert next(method.network.backbone.parameters()).grad.norm() > 1e-4
    assert method.classifier.weight.grad is None


def test_each_step_uses_expected_classifier_rows(method_and_batch):
    method, _ = method_and_batch
    shared, photo, sketch = (torch.randn_like(method.classifier.weight) for _ in range(3))
    for layer, weight in zip(
        (method.classifier, *method.specialists), (shared, photo, sketch), strict=True
    ):
        layer.weight.data = weight
    sketch_labels = method.class_masks[1].nonzero()[:, 0]
    embedding, person, is_sketch = (
        torch.randn(1, method.network.dim),
        sketch_labels[2:3],
        torch.tensor([True]),
    )

    expected_same = compute_identity_loss(embedding @ sketch[sketch_labels].T, torch.tensor([2]))
    assert method.compute_same_modality_loss(embedding, person, is_sketch).item() == pytest.approx(
        expected_same.item()
    )
    photo = photo.clone()
    photo[sketch_labels] = shared[sketch_labels]
    expected_cross = compute_identity_loss(embedding @ photo.T, person)
    assert method.compute_cross_modality_loss(embedding, person, is_sketch).item() == pytest.approx(
        expected_cross.item()
    )


def test_zero_weight_disables_cross_classification(method_and_batch):
    method, batch = method_and_batch
    assert 0 < (batch.modalities == SKETCH_INDEX).sum() < len(batch.labels)
    losses = replace(method.recipe.losses, cross_classification=0)
    method.recipe = replace(method.recipe, losses=losses)
    loss = sum(method(batch, 1).values())
    assert list_updated_modules(method, ScheduledOptimizer(method, step_count=10), loss) == {
        "E",
        "C",
    }
