"""Each loss against a reference implementation of its definition."""

from itertools import combinations, permutations
from math import dist, exp, hypot, log
from statistics import mean

import numpy as np
import pytest
import torch

from reid_train.losses.alignment import (
    compute_alignment_loss,
    compute_center_distance,
    compute_modality_gap,
)
from reid_train.losses.contrastive import compute_contrastive_loss, compute_fwic_loss
from reid_train.losses.diversity import compute_prototype_diversity_loss
from reid_train.losses.identity import compute_identity_loss
from reid_train.losses.metric import compute_center_separation_loss, compute_triplet_loss

LABELS = [0, 0, 0, 5, 5, 5, 2, 2, 9]
IS_SKETCH = [False, True, True, False, False, True, True, True, False]
ROWS = range(len(LABELS))
POINTS = (np.random.default_rng(0).normal(size=(9, 4)) + 2 * np.c_[IS_SKETCH]).tolist()
UNIT_POINTS = [[value / hypot(*point) for value in point] for point in POINTS]

features, labels, is_sketch = torch.tensor(POINTS), torch.tensor(LABELS), torch.tensor(IS_SKETCH)


def allow_tolerance(value):
    return pytest.approx(value, abs=2e-4)


def compute_center(points, rows):
    return np.mean([points[row] for row in rows], axis=0)


def compute_reference_triplet(is_negative_allowed):
    losses = []
    for a in ROWS:
        positive = max(dist(POINTS[a], POINTS[b]) for b in ROWS if LABELS[a] == LABELS[b])
        negatives = [b for b in ROWS if LABELS[a] != LABELS[b] and is_negative_allowed(a, b)]
        losses.append(max(0, positive - min(dist(POINTS[a], POINTS[b]) for b in negatives) + 0.3))
    return mean(losses)


def compute_reference_center_distance(points):
    def compute_modality_center(person, sketch_flag):
        return compute_center(
            points, [row for row in ROWS if (LABELS[row], IS_SKETCH[row]) == (person, sketch_flag)]
        )

    return mean(
        dist(compute_modality_center(person, False), compute_modality_center(person, True))
        for person in (0, 5)
    )


def compute_reference_gap(points):
    def compute_mean_distance(*sketch_flags):
        pairs = (
            key
            for key in permutations(ROWS, 2)
            if (IS_SKETCH[key[0]], IS_SKETCH[key[1]]) == sketch_flags
        )
        return mean(dist(points[a], points[b]) for a, b in pairs)

    return max(
        0,
        2 * compute_mean_distance(False, True)
        - compute_mean_distance(False, False)
        - compute_mean_distance(True, True),
    )


def test_identity_loss_is_smoothed_cross_entropy():
    total = exp(2) + exp(0) + exp(-1)
    negative_log_probabilities = [-log(exp(logit) / total) for logit in (2, 0, -1)]
    loss = compute_identity_loss(torch.tensor([[2.0, 0, -1]]), torch.tensor([0]))
    assert loss.item() == allow_tolerance(
        0.9 * negative_log_probabilities[0] + 0.1 * mean(negative_log_probabilities)
    )


def test_triplet_loss_uses_hardest_pair():
    assert compute_triplet_loss(features, labels).item() == allow_tolerance(
        compute_reference_triplet(lambda *_: True)
    )


def test_center_separation_sums_intra_and_inter_terms():
    centers = {
        key: compute_center(UNIT_POINTS, [row for row in ROWS if LABELS[row] == key])
        for key in set(LABELS)
    }
    intra_loss = mean(max(0, dist(UNIT_POINTS[row], centers[LABELS[row]]) - 0.01) for row in ROWS)
    inter_loss = mean(max(0, 0.7 - dist(a, b)) for a, b in combinations(centers.values(), 2))
    assert inter_loss > 0
    assert compute_center_separation_loss(features, labels).item() == allow_tolerance(
        intra_loss + inter_loss
    )


def test_prototype_diversity_is_the_mean_cosine_of_the_maps():
    maps = torch.tensor([[[1.0, 0], [0, 1], [1, 1]]])
    assert compute_prototype_diversity_loss(maps).item() == allow_tolerance(
        (0 + 0.5**0.5 + 0.5**0.5) / 3
    )


def test_fwic_excludes_anchor_without_positive():
    losses = []
    for a in ROWS[:-1]:  # the last is person 9's only row
        exponentials = {
            b: exp(np.dot(UNIT_POINTS[a], UNIT_POINTS[b]) / 0.07) for b in ROWS if b != a
        }
        positives = [value for b, value in exponentials.items() if LABELS[b] == LABELS[a]]
        losses.append(mean(-log(value / sum(exponentials.values())) for value in positives))
    assert compute_fwic_loss(features, labels).item() == allow_tolerance(mean(losses))


def test_contrastive_loss_without_positives_is_zero():
    assert (
        compute_contrastive_loss(features, features, torch.zeros(9, 9, dtype=torch.bool)).item()
        == 0
    )


def test_alignment_loss_sums_three_terms():
    triplet_loss = compute_reference_triplet(lambda a, b: IS_SKETCH[a] == IS_SKETCH[b])
    assert compute_reference_gap(POINTS) > 0
    assert compute_center_distance(features, labels, is_sketch).item() == allow_tolerance(
        compute_reference_center_distance(POINTS)
    )
    assert compute_modality_gap(features, is_sketch).item() == allow_tolerance(
        compute_reference_gap(POINTS)
    )
    expected = (
        triplet_loss
        + compute_reference_center_distance(UNIT_POINTS)
        + compute_reference_gap(UNIT_POINTS)
    )
    assert compute_alignment_loss(features, labels, is_sketch).item() == allow_tolerance(expected)


@pytest.mark.parametrize("sketch_labels", [[], [9], [0], [0, 2], [0, 2, 5, 9]])
def test_alignment_gradient_is_finite_without_shared_identities(sketch_labels):
    points = features.clone().requires_grad_()
    compute_alignment_loss(
        points, labels, torch.tensor([person in sketch_labels for person in LABELS])
    ).backward()
    assert points.grad.isfinite().all()
    assert points.grad.abs().sum() > 0
