"""Cross-modality score normalization, and thresholds."""

from datetime import UTC, datetime, timedelta
from statistics import NormalDist

import numpy as np
import pytest

from reid_sdk import Gallery, ReidError
from reid_sdk.gallery.query import Query
from reid_sdk.gallery.search import search_snapshot
from reid_sdk.retrieval.filters import SearchFilter
from reid_sdk.retrieval.score_normalization import ScoreNormalizer
from reid_sdk.retrieval.thresholds import Thresholds, estimate_thresholds
from reid_sdk.storage import open_sql_store
from reid_sdk.storage.records import CropMetadata, EncodedCrop

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
DIM = 128
IDENTITIES = np.random.default_rng(0).normal(size=(300, DIM)) / DIM**0.5


def draw_embeddings(people, is_infrared):
    """Infrared embeddings share a direction, so any two of them have a cosine of about 0.3."""
    rng = np.random.default_rng([len(people), is_infrared])
    embeddings = IDENTITIES[people] + 0.8 * rng.normal(size=(len(people), DIM)) / DIM**0.5
    embeddings[:, 0] += 0.85 * is_infrared
    return (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype(np.float32)


def test_normalization_lifts_a_visible_match_above_infrared_impostors():
    visible = draw_embeddings(range(100), False)
    infrared = draw_embeddings(range(100, 300), True)
    raw_hits = normalized_hits = 0
    for person, query in enumerate(draw_embeddings(range(100), True)):
        cosines = np.concatenate([visible, infrared]) @ query
        normalizer = ScoreNormalizer.from_cohorts(query, visible, infrared)
        scores = normalizer.normalize_scores(cosines, np.arange(300) >= 100)
        assert np.array_equal(scores[:100], cosines[:100])
        raw_hits += cosines.argmax() == person
        normalized_hits += scores.argmax() == person
    assert normalized_hits > 90 > 70 > raw_hits


@pytest.mark.parametrize("impostor_count", [0, 3, 50])
def test_normalization_ignores_how_often_the_person_sought_was_seen(impostor_count):
    visible = draw_embeddings(range(100, 300), False)
    impostors = draw_embeddings(list(range(1, 1 + impostor_count)), True)
    query, *views = draw_embeddings([0] * 101, True)
    scores = [
        ScoreNormalizer.from_cohorts(
            query, visible, np.concatenate([impostors, views[:view_count]])
        ).normalize_scores(np.array([0.7]), np.array([True]))[0]
        for view_count in (1, 10, 100)
    ]
    assert scores == pytest.approx([scores[0]] * 3, abs=0.02)
    assert (scores[0] == 0.7) == (impostor_count < 8)


def test_one_long_track_does_not_crowd_impostors_out_of_the_cohort(location, make_embedding_space):
    visible = draw_embeddings(range(40), False)
    infrared = draw_embeddings([*range(100, 140), *[299] * 400], True)
    crops = [EncodedCrop(b"", "visible")] * 40 + [EncodedCrop(b"", "infrared")] * 440
    metadata = [CropMetadata(track_id=min(index, 80)) for index in range(480)]
    query = draw_embeddings([299], True)[0]
    with Gallery(store := open_sql_store(location, make_embedding_space(DIM))):
        store.add_crops("test", crops, metadata, np.concatenate([visible, infrared]))
        with store.open_snapshot(SearchFilter()) as snapshot:
            best = search_snapshot(snapshot, Query(query, "infrared"), 1)[0]
    normalizer = ScoreNormalizer.from_cohorts(query, visible, infrared[:41])
    assert normalizer.offset < -0.1
    expected = normalizer.gain * (infrared @ query).max() + normalizer.offset
    assert (best.track, best.score) == (80, pytest.approx(expected, abs=1e-4))


def test_a_directory_normalizes_its_infrared_crops(gsc, dataset_directory, tmp_path):
    paths = sorted(dataset_directory.glob("[vi]*/*/0[01].jpg"))
    query = gsc.embed(query_path := paths.pop(0))[0]
    for index, path in enumerate(paths):
        (tmp_path / f"{index:03}.jpg").symlink_to(path)
    matches = sorted(Gallery.open(tmp_path, gsc).search(query_path, top=100), key=lambda m: m.path)
    embeddings = gsc.embed(paths)
    is_infrared = np.array([match.modality == "infrared" for match in matches])
    normalizer = ScoreNormalizer.from_cohorts(
        query, embeddings[~is_infrared], embeddings[is_infrared]
    )
    expected = normalizer.normalize_scores(embeddings @ query, is_infrared)
    assert np.allclose([match.score for match in matches], expected, atol=1e-4)
    assert not np.allclose(expected, embeddings @ query, atol=1e-3)


@pytest.mark.parametrize("crop_count", [1, 300, 100_000])
def test_a_threshold_allows_for_the_size_of_the_gallery(crop_count):
    scores = np.tanh(np.random.default_rng(0).normal(0, 0.15, (2000, 1024)))
    thresholds = Thresholds(0.05, {"text": {"visible": estimate_thresholds(scores, 0.05)}})
    threshold = thresholds.get_threshold("text", "visible", crop_count)
    assert 0.03 < 1 - NormalDist(0, 0.15).cdf(np.arctanh(threshold)) ** crop_count < 0.08


def test_a_calibrated_gallery_can_report_that_no_one_matches(
    gallery, dataset_directory, photo_paths
):
    gallery.add(photo_paths[:12])
    with pytest.raises(ReidError, match="too few people"):
        gallery.calibrate(dataset_directory, rate=0.0001)
    query_types = set(gallery.calibrate(dataset_directory, rate=0.1).by_query_type)
    assert query_types >= {"visible", "infrared+text", "text", "several visible"}
    assert all(gallery.search(photo)[0].passes for photo in photo_paths[:12])
    assert sum(gallery.search(photo)[0].passes for photo in photo_paths[12:]) <= 3
    assert (
        gallery.search([photo_paths[0], *dataset_directory.glob("infrared/00000/*")]).threshold
        is None
    )


def test_an_infrared_gallery_uses_the_infrared_threshold(gallery, dataset_directory):
    paths = sorted(dataset_directory.glob("infrared/*/00.jpg"))
    gallery.add(paths, modality="infrared")
    expected = gallery.calibrate(dataset_directory, rate=0.1).get_threshold(
        "infrared", "infrared", 24
    )
    assert gallery.search(paths[0], modality="infrared").threshold == pytest.approx(expected)


def test_simultaneous_tracks_calibrate_without_labels(gallery, photo_paths):
    with pytest.raises(ReidError, match="at the same moment"):
        gallery.calibrate(rate=0.2)
    distinct_times = [NOON + timedelta(seconds=index) for index in range(24)]
    gallery.add(photo_paths, camera="gate", time=distinct_times, track=range(24))
    with pytest.raises(ReidError, match="at the same moment"):
        gallery.calibrate(rate=0.2)
    gallery.add(photo_paths, camera="yard", time=NOON, track=range(24))
    assert list(gallery.calibrate(rate=0.2).by_query_type) == ["visible"]
    assert [match.passes for match in gallery.search(photo_paths[0], top=48)][::47] == [True, False]
