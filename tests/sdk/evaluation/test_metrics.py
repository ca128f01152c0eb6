import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reid_sdk.evaluation.metrics import compute_retrieval_metrics


def compute_reference_metrics(scores, queries, gallery, ignore_mask, rank_identities):
    rows = []
    for row, person, is_ignored in zip(scores, queries, ignore_mask, strict=True):
        columns = [column for column in range(len(gallery)) if not is_ignored[column]]
        ranked = [
            gallery[column]
            for column in sorted(
                columns, key=lambda column: (-row[column], gallery[column] == person)
            )
        ]
        hits = [rank for rank, label in enumerate(ranked, 1) if label == person]
        if hits:
            ranking = list(dict.fromkeys(ranked)) if rank_identities else ranked
            precision = sum(hit_count / rank for hit_count, rank in enumerate(hits, 1)) / len(hits)
            rows.append((ranking.index(person) + 1, precision, len(hits) / hits[-1]))
    return rows


@given(
    seed=st.integers(0, 10**6),
    queries=st.lists(st.sampled_from("abcde"), min_size=1, max_size=8),
    gallery=st.lists(st.sampled_from("abcdf"), min_size=1, max_size=30),
    level_count=st.sampled_from([2, 5, 10**6]),  # few levels make ties
    ignore_probability=st.sampled_from([0, 0.3]),
    rank_identities=st.booleans(),
)
def test_metrics_match_reference_implementation(
    seed, queries, gallery, level_count, ignore_probability, rank_identities
):
    rng, shape = np.random.default_rng(seed), (len(queries), len(gallery))
    scores = (rng.integers(level_count, size=shape) / level_count - 0.5).astype(np.float32)
    ignore_mask = rng.random(shape) < ignore_probability
    result = compute_retrieval_metrics(scores, queries, gallery, ignore_mask, rank_identities)
    actual = np.stack(
        [result.first_rank, result.average_precision, result.inverse_negative_penalty]
    )
    expected = compute_reference_metrics(scores, queries, gallery, ignore_mask, rank_identities)
    assert pytest.approx(np.reshape(expected, (-1, 3)), abs=1e-6) == actual.T


def test_metrics_match_manual_calculation():
    result = compute_retrieval_metrics(np.array([[0.9, 0.8, 0.7, 0.6, 0.5]]), ["a"], list("bbaca"))
    assert (result.compute_rank_accuracy(2), result.compute_rank_accuracy(3)) == (0, 1)
    assert result.mean_ap == pytest.approx((1 / 3 + 2 / 5) / 2)
    assert result.mean_inp == pytest.approx(2 / 5)
