"""Each module against a NumPy implementation."""

import numpy as np
import pytest
import torch

from reid_train.checkpoint import Checkpoint
from reid_train.networks.backbone import DualStreamBackbone
from reid_train.networks.head import Pooling
from reid_train.networks.hrm import HierarchicalRefinement
from reid_train.networks.precision import create_autocast_context
from reid_train.networks.sam import SemanticAdjustment
from reid_train.recipes.schema import HeadRecipe, HrmRecipe


@pytest.fixture(autouse=True)
def seed_and_disable_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def apply_linear(layer, values):
    return values @ layer.weight.numpy().T + (0 if layer.bias is None else layer.bias.numpy())


def apply_mlp(layers, values):
    return apply_linear(layers[2], np.maximum(apply_linear(layers[0], values), 0))


def apply_sigmoid(values):
    return 1 / (1 + np.exp(-values))


def normalize_rows(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def test_hrm_assigns_refines_and_feeds_back_at_each_stage():
    hrm = HierarchicalRefinement(6, 8, HrmRecipe(stages=2, prototypes=3, hidden=5, temperature=0.2))
    inputs = torch.randn(2, 6, 8)
    refined = hrm(inputs)

    pixels = inputs[1].numpy() + hrm.position.numpy()
    for stage, actual in zip(hrm.stages, refined.assignments, strict=True):
        weights = np.exp(normalize_rows(stage.prototypes.numpy()) @ normalize_rows(pixels).T / 0.2)
        weights /= weights.sum(0)
        parts = apply_mlp(
            stage.mlp, np.stack([np.average(pixels, 0, part_weights) for part_weights in weights])
        )
        pixels = pixels + weights.T @ parts
        assert np.allclose(actual[1], weights, atol=1e-5)
    assert np.allclose(refined.pixels[1], pixels, atol=1e-5)
    assert np.allclose(refined.parts[1], parts, atol=1e-5)


def test_sam_blends_both_modulations_with_per_image_alpha():
    sam = SemanticAdjustment(channels=4, parts=3, dim=4, hidden=16)
    for parameter in sam.parameters():
        parameter.normal_()
    pixels, parts, text = torch.randn(2, 6, 4), torch.randn(2, 3, 4), torch.randn(2, 4)
    fused = sam(sam.modulate(pixels, text).mean(1), pixels, parts, text)

    image, text_embedding = pixels[1].numpy(), normalize_rows(text[1].numpy())
    agreement = apply_sigmoid(0.2 * image * apply_linear(sam.text_kernel, text_embedding))
    modulated = (image * agreement).sum(0) / agreement.sum(0)
    gate = 2 * apply_sigmoid(0.2 * apply_linear(sam.image_gate, normalize_rows(image.mean(0))))
    alpha = 0.5 + 0.5 * apply_sigmoid(
        0.2 * apply_mlp(sam.alpha, normalize_rows(parts[1].numpy().ravel()))
    )
    blend = alpha * normalize_rows(modulated) + (1 - alpha) * gate * text_embedding
    assert np.allclose(
        fused.embeddings[1], normalize_rows(blend) * np.linalg.norm(modulated), atol=1e-5
    )
    assert not torch.allclose(fused.alpha[0], fused.alpha[1], atol=1e-3)


def test_sam_is_initialized_to_weighted_mean():
    sam = SemanticAdjustment(channels=2, parts=1, dim=2, hidden=4)
    pixels, text = torch.tensor([[[3.0, 0]]]), torch.tensor([[0, 9.0]])
    fused = sam(sam.modulate(pixels, text).mean(1), pixels, pixels, text)
    assert fused.embeddings[0].tolist() == pytest.approx([9 / 10**0.5, 3 / 10**0.5], abs=0.01)


def test_pooling_is_the_cubic_mean_of_each_stripe():
    pooled = Pooling(1, HeadRecipe(stripes=2, dim=0))(torch.tensor([[[1.0], [2], [3], [3]]]))
    assert pooled[0].tolist() == pytest.approx([4.5 ** (1 / 3), 3])


def test_stem_affects_only_its_modality_in_training_and_evaluation(make_tiny_recipe):
    backbone = DualStreamBackbone(make_tiny_recipe().network.backbone, pretrained=False).eval()
    images, modalities = torch.randint(256, (3, 64, 32, 3)), torch.tensor([1, 0, 1])
    before = backbone(images, modalities)
    backbone.stems[1][0].weight.mul_(-1)
    after = backbone(images, modalities)
    assert [torch.equal(a, b) for a, b in zip(before, after, strict=True)] == [False, True, False]
    backbone.training = True  # submodules stay in evaluation mode
    assert torch.allclose(backbone(images, modalities), after, atol=1e-5)


@pytest.mark.parametrize("name", ["gsc", "sketch"])
def test_shipped_networks_are_small_and_trained_on_generated_people(name):
    checkpoint = Checkpoint.load(name)
    network = checkpoint.build_network()
    assert sum(parameter.numel() for parameter in network.parameters()) <= 4_000_000
    assert sum(parameter.numel() for parameter in network.text.parameters()) <= 2_000_000
    assert checkpoint.header.licence.startswith("Apache-2.0")
    assert checkpoint.header.trained_on[-1].endswith("generated people")


@pytest.mark.parametrize("enabled", [False, True])
def test_autocast_uses_bfloat16_only_with_native_instructions(enabled):
    is_native = torch.cpu.get_capabilities().get("avx512_bf16")
    with create_autocast_context(torch.device("cpu"), enabled):
        product = torch.ones(2, 2) @ torch.ones(2, 2)
    assert product.dtype == (torch.bfloat16 if enabled and is_native else torch.float32)
