"""Per-camera normalization in both SQL stores, on embeddings with a known camera bias."""

from contextlib import closing

import numpy as np
import pytest

from reid_sdk.gallery.query import Query
from reid_sdk.gallery.search import search_snapshot
from reid_sdk.retrieval.filters import SearchFilter
from reid_sdk.retrieval.thresholds import Thresholds, estimate_thresholds
from reid_sdk.storage import open_sql_store
from reid_sdk.storage.records import CropMetadata, EncodedCrop

DIM = 128
IDENTITIES, BIASES = np.split(np.random.default_rng(0).normal(size=(506, DIM)) / DIM**0.5, [500])


def draw_embeddings(people, camera, seed=0):
    noise = np.random.default_rng([camera, seed]).normal(size=(len(people), DIM)) / DIM**0.5
    embeddings = IDENTITIES[people] + 0.7 * noise + 0.9 * BIASES[camera]
    return (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype(np.float32)


def add_people(store, people, camera, modality="visible"):
    crops = [EncodedCrop(b"", modality)] * len(people)
    metadata = [CropMetadata(str(camera))] * len(people)
    return store.add_crops("test", crops, metadata, draw_embeddings(people, camera))


def search_store(store, query, top=1, query_type="visible", thresholds=None, cameras=None):
    with store.open_snapshot(SearchFilter(cameras)) as snapshot:
        return search_snapshot(snapshot, Query(query, query_type), top, thresholds)


def get_scores(store, query, **arguments):
    return {match.id: match.score for match in search_store(store, query, 1000, **arguments)}


@pytest.fixture
def store(location, make_embedding_space):
    with closing(open_sql_store(location, make_embedding_space(DIM))) as opened_store:
        yield opened_store


@pytest.mark.parametrize("modality", ["visible", "infrared"])
def test_a_match_outranks_impostors_from_the_query_camera(store, modality):
    expected_ids = add_people(store, range(100), 0)
    add_people(store, range(100, 250), 1, modality)
    queries = draw_embeddings(range(40), 1, seed=1)
    embeddings = np.vstack([draw_embeddings(range(100), 0), draw_embeddings(range(100, 250), 1)])
    raw_hit_count = ((queries @ embeddings.T).argmax(1) == np.arange(40)).sum()
    best_ids = [search_store(store, query, query_type=modality)[0].id for query in queries]
    assert np.equal(best_ids, expected_ids[:40]).sum() == 40 > raw_hit_count


def test_a_query_from_an_unknown_camera_finds_its_match(store):
    expected_ids = add_people(store, range(60), 0) + add_people(store, range(60, 120), 1)
    queries = draw_embeddings(range(0, 120, 4), 2)
    best_ids = [search_store(store, query)[0].id for query in queries]
    assert np.equal(best_ids, expected_ids[::4]).sum() >= 28


def test_a_dominated_camera_and_a_lone_visitor_keep_raw_cosines(store):
    add_people(store, range(1, 60), 0)
    crop_ids = add_people(store, [0] * 80, 1) + add_people(store, [0], 2)
    query = draw_embeddings([0], 0)[0]
    expected = np.vstack([draw_embeddings([0] * 80, 1), draw_embeddings([0], 2)]) @ query
    scores = get_scores(store, query)
    assert [scores[crop_id] for crop_id in crop_ids] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("person_count", "camera_count", "query_type"),
    [(3, 3, "visible"), (50, 1, "visible"), (50, 2, "text"), (50, 2, "sketch+text")],
)
def test_scores_are_raw_cosines_without_evidence(store, person_count, camera_count, query_type):
    people, cameras, query = range(person_count), range(camera_count), draw_embeddings([0], 4)[0]
    crop_ids = [crop_id for camera in cameras for crop_id in add_people(store, people, camera)]
    expected = np.vstack([draw_embeddings(people, camera) for camera in cameras]) @ query
    scores = get_scores(store, query, query_type=query_type)
    assert [scores[crop_id] for crop_id in crop_ids] == pytest.approx(expected, abs=1e-5)


def test_statistics_follow_another_connection(store, location, make_embedding_space):
    query = draw_embeddings([0], 0, seed=1)[0]
    add_people(store, range(40), 0)
    add_people(store, range(40, 80), 1)
    initial_scores = get_scores(store, query)
    with closing(open_sql_store(location, make_embedding_space(DIM))) as writer:
        crop_ids = add_people(writer, range(80, 120), 1)
        added_scores = get_scores(store, query)
        assert added_scores[1] != pytest.approx(initial_scores[1], abs=1e-4)
        writer.set_camera(crop_ids, "moved")
        assert get_scores(store, query) == get_scores(writer, query) != added_scores
        writer.forget_crops(crop_ids, False)
    assert get_scores(store, query) == pytest.approx(initial_scores, abs=1e-6)
    assert get_scores(store, query, cameras=("0",))[1] == pytest.approx(initial_scores[1])


def test_thresholds_from_raw_cosines_limit_false_positives(store):
    impostors = np.vstack([draw_embeddings(range(64), 0), draw_embeddings(range(64, 128), 1)])
    cosines = draw_embeddings(range(128, 400), 0, seed=1) @ impostors.T
    thresholds = Thresholds(0.1, {"visible": {"visible": estimate_thresholds(cosines, 0.1)}})
    add_people(store, range(64), 0)
    add_people(store, range(64, 128), 1)
    absent_rate, present_rate = (
        np.mean([search_store(store, query, thresholds=thresholds)[0].passes for query in queries])
        for queries in (draw_embeddings(range(400, 500), 0, 2), draw_embeddings(range(30), 0, 2))
    )
    assert absent_rate <= 0.2 < 0.9 <= present_rate
