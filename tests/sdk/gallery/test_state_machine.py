"""Random sequences of operations and failures, compared with an in-memory reference gallery."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from reid_sdk import Gallery
from reid_sdk.errors import StoreError
from reid_sdk.storage import delete_sqlite_files, quantized_index, sql, sqlite, sqlite_file

START = datetime(2001, 1, 1, tzinfo=UTC)
PRESENT = START + timedelta(days=1000)  # stands for the time at which an untimed crop is added
PHOTO_COUNT = 8
cameras = st.sampled_from(["gate", "yard"])
photo_indices = st.integers(0, PHOTO_COUNT - 1)
times = st.integers(0, 30).map(lambda minutes: START + timedelta(minutes=minutes))
new_crops = st.tuples(
    photo_indices,
    cameras,
    st.sampled_from([None, 1, "1", 2**64 - 1]),
    times | times | st.none(),
    st.sampled_from([None] * 8 + ["a", "b"]),
)
failure_points = st.none() | st.integers(0, 40)  # the index of the statement that fails


@dataclass(frozen=True)
class ReferenceCrop:
    photo_index: int
    camera: str
    track_id: object
    time: datetime | None
    track_number: int


class ReferenceGallery:
    def __init__(self):
        self.crops, self.receipts = {}, {}

    def add(self, crop_id, photo_index, camera, track_id, time):
        spans = {}
        for crop in self.crops.values():
            if track_id is not None and (crop.camera, crop.track_id) == (camera, track_id):
                spans.setdefault(crop.track_number, []).append(crop.time or PRESENT)
        gap, moment = timedelta(minutes=10), time or PRESENT
        joined = {
            key for key, span in spans.items() if min(span) - gap <= moment <= max(span) + gap
        }
        for other_id, crop in self.crops.items():
            if crop.track_number in joined:
                self.crops[other_id] = replace(crop, track_number=crop_id)
        self.crops[crop_id] = ReferenceCrop(photo_index, camera, track_id, time, crop_id)

    def get_track(self, crop_id):
        number = self.crops[crop_id].track_number
        return {other for other, crop in self.crops.items() if crop.track_number == number}

    def erase(self, crop_ids):
        self.crops = {key: crop for key, crop in self.crops.items() if key not in crop_ids}


def test_the_store_agrees_with_the_reference(
    location, gsc, photo_paths, execute_sql, inject_failure, tmp_path, monkeypatch
):
    # The reference scores by raw cosine. test_camera_normalization.py covers the correction.
    monkeypatch.setattr(
        "reid_sdk.storage.camera_statistics.estimate_camera_statistics", lambda _: None
    )
    monkeypatch.setattr(sql, "ID_BATCH_SIZE", 2)
    monkeypatch.setattr(sqlite, "SERIALIZATION_BATCH_SIZE", 4)
    monkeypatch.setattr(sqlite_file, "RESERVE_BYTES", 1024)
    for module in sqlite, quantized_index:
        monkeypatch.setattr(module, "BLOCK_SIZE", 8)
    with Gallery.open(tmp_path / "jpegs.db", gsc) as gallery:
        stored_crops = [gallery.crop(crop_id) for crop_id in gallery.add(photo_paths[:PHOTO_COUNT])]
    cosines = gsc.embed(photo_paths[:PHOTO_COUNT]) @ gsc.embed(stored_crops).T
    failure_counts = count()

    def run_with_failure(failure_point, operation):
        """Return the operation's result, or None if it failed."""
        statements = count()
        inject_failure(lambda _: next(statements) == failure_point)
        try:
            with suppress(StoreError):
                return operation()
            next(failure_counts)
            return None
        finally:
            inject_failure(None)

    class GalleryMachine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.gallery, self.reference = Gallery.open(location, gsc), ReferenceGallery()
            self.known_cameras, self.issued_ids = set(), [0]

        def teardown(self):
            self.gallery.close()
            if isinstance(location, str):
                execute_sql("DROP SCHEMA reid CASCADE")
            else:
                delete_sqlite_files(location)

        def list_stored_ids(self):
            return {crop.id for crop in self.gallery.sample_crops(10_000)}

        @rule(rows=st.lists(new_crops, min_size=1, max_size=6), failure_point=failure_points)
        def add(self, rows, failure_point):
            indices, *columns = zip(*rows, strict=True)
            arguments = dict(zip(["camera", "track", "time", "key"], columns, strict=True))
            images = [photo_paths[index] for index in indices]
            ids = run_with_failure(
                failure_point, lambda: self.gallery.add(images, source="run", **arguments)
            )
            for crop_id, (*row, key) in zip(ids or [], rows if ids else [], strict=True):
                self.known_cameras.add(row[1])
                if key and key in self.reference.receipts:
                    assert crop_id == self.reference.receipts[key]
                    continue
                assert crop_id > self.issued_ids[-1]
                self.issued_ids.append(crop_id)
                self.reference.receipts[key] = crop_id
                self.reference.add(crop_id, *row)

        @rule(data=st.data(), tracks=st.booleans(), failure_point=failure_points)
        def forget(self, data, tracks, failure_point):
            ids = data.draw(st.lists(st.sampled_from(self.issued_ids), max_size=3))
            expected = set(ids) & set(self.reference.crops)
            if tracks:
                expected = set().union(*map(self.reference.get_track, expected))
            result = run_with_failure(
                failure_point, lambda: self.gallery.forget(ids, tracks=tracks)
            )
            if result is None:
                data.draw(st.sampled_from([self.reopen, self.gallery.finish_erasure]))()
                if expected <= self.list_stored_ids():  # it failed before recording the request
                    return
            assert result in (None, len(expected))
            self.reference.erase(expected)

        @rule(before=times, failure_point=failure_points)
        def expire(self, before, failure_point):
            crops = self.reference.crops
            expected = {key for key, crop in crops.items() if crop.time and crop.time < before}
            result = run_with_failure(failure_point, lambda: self.gallery.expire(before))
            if result is None:
                self.gallery.expire(before)
            assert result in (None, len(expected))
            self.reference.erase(expected)

        @rule()
        def reopen(self):
            self.gallery.close()
            self.gallery = Gallery.open(location, gsc)

        @rule(index=photo_indices, camera=cameras | st.none(), since=times | st.none())
        def search(self, index, camera, since):
            camera = camera if camera in self.known_cameras else None
            crops = self.reference.crops
            selected = {key: crop for key, crop in crops.items() if camera in (None, crop.camera)}
            untimed_count = sum(crop.time is None for crop in selected.values()) if since else 0
            if since:
                selected = {key: crop for key, crop in selected.items() if crop.time}
                selected = {key: crop for key, crop in selected.items() if crop.time >= since}
            best_scores = {}
            for crop in selected.values():
                score = cosines[index, crop.photo_index]
                best_scores[crop.track_number] = max(score, best_scores.get(crop.track_number, -1))

            matches = self.gallery.search(photo_paths[index], top=4, camera=camera, since=since)
            expected_scores = sorted(best_scores.values(), reverse=True)[:4]
            assert [match.score for match in matches] == pytest.approx(expected_scores, abs=1e-4)
            assert (matches.coverage.crops, matches.untimed_count) == (len(selected), untimed_count)
            assert matches.coverage.tracks == len(best_scores)
            for match in matches:
                crop = selected[match.id]
                span = [crops[key].time for key in self.reference.get_track(match.id) if crop.time]
                assert (match.camera, match.track) == (crop.camera, crop.track_id)
                assert (match.time, match.first_seen) == (crop.time, min(span, default=None))
                assert match.last_seen == max(span, default=None)

        @invariant()
        def check_crops_and_tracks(self):
            actual_tracks = {}
            for crop in self.gallery.sample_crops(10_000):
                actual_tracks.setdefault(crop.track, set()).add(crop.id)
            expected_tracks = {frozenset(self.reference.get_track(n)) for n in self.reference.crops}
            assert set(map(frozenset, actual_tracks.values())) == expected_tracks

    run_state_machine_as_test(
        GalleryMachine, settings=settings(max_examples=10, stateful_step_count=40)
    )
    assert next(failure_counts) > 0
