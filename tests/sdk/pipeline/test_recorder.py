import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from PIL import Image, ImageFilter

from reid_sdk import Recorder, ReidError, WatchList
from reid_sdk.errors import StoreError
from reid_sdk.pipeline import recorder as recorder_module
from reid_sdk.pipeline.sampler import TRACK_TIMEOUT_SECONDS

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
BOX = [100, 40, 196, 232]


def get_time(seconds):
    return NOON + timedelta(seconds=seconds)


def render_frame(cutout, left=100, blur_radius=0):
    frame = Image.new("RGB", (480, 272), "#9a8f78")
    frame.paste(cutout, (left, 40), cutout)
    if blur_radius:
        frame = frame.filter(ImageFilter.GaussianBlur(blur_radius))
    return frame, [[left, 40, left + 96, 232]]


def render_crop(cutout):
    return render_frame(cutout)[0].crop(BOX)


def record_track(recorder, cutout, track_id, start, seconds):
    for step in range(10 * seconds):
        frame, boxes = render_frame(cutout, 20 + 7 * step % 300)
        recorder.update(frame, boxes, [track_id], get_time(start + step / 10))


def list_track_ids(gallery):
    return sorted(match.track for match in gallery.search(text="a red hoodie", top=999))


def fail_to_add(*_, **__):
    raise StoreError("The disk is full.")


def test_track_keeps_a_few_crops_and_its_times(sqlite_gallery, person_cutouts):
    with Recorder(sqlite_gallery, "gate") as recorder:
        record_track(recorder, person_cutouts[0], 7, start=0, seconds=8)
    (match,) = sqlite_gallery.search(render_crop(person_cutouts[0]))
    assert (match.camera, match.track) == ("gate", 7)
    assert 2 <= len(sqlite_gallery) <= 5
    assert match.first_seen <= get_time(1)
    assert match.last_seen >= get_time(6.8)


def test_sharpest_crop_of_a_second_is_stored(sqlite_gallery, person_cutouts):
    with Recorder(sqlite_gallery) as recorder:
        for step, blur_radius in enumerate((2, 0, 2)):
            frame, boxes = render_frame(person_cutouts[0], 100 + 20 * step, blur_radius)
            recorder.update(frame, boxes, [1], get_time(0.4 * step))
    assert [match.time for match in sqlite_gallery.search(render_crop(person_cutouts[0]))] == [
        get_time(0.4)
    ]


def test_open_track_is_searchable_and_closes_on_timeout(sqlite_gallery, person_cutouts):
    recorder, query = Recorder(sqlite_gallery), render_crop(person_cutouts[0])
    record_track(recorder, person_cutouts[0], 1, start=0, seconds=2)
    assert len(sqlite_gallery) == 1
    record_track(recorder, person_cutouts[0], 1, start=2, seconds=12)
    assert sqlite_gallery.search(query)[0].last_seen > get_time(9)
    recorder.update(lambda: pytest.fail("the frame was read"), [], [], get_time(30))
    assert len(recorder) == 0
    assert sqlite_gallery.search(query)[0].last_seen > get_time(12)


def test_unusable_boxes_are_skipped(sqlite_gallery, person_cutouts):
    occluded, small, outside = [110, 20, 190, 180], [300, 10, 308, 30], [600, 0, 700, 200]
    boxes = [BOX, occluded, small, outside, [0, 0, 480, 272], [300, 40, 400, 232]]
    with Recorder(sqlite_gallery) as recorder:
        recorder.update(render_frame(person_cutouts[0])[0], boxes, [1, 2, 3, 4, 5, -1], NOON)
    assert list_track_ids(sqlite_gallery) == [1]


def test_recorder_that_stores_nothing_logs_the_cause(sqlite_gallery, person_cutouts, caplog):
    with Recorder(sqlite_gallery) as recorder:
        recorder.update(*render_frame(person_cutouts[0]), [-1], NOON)
    assert "untracked" in caplog.text


@pytest.mark.parametrize(
    ("track_ids", "expected"),
    [
        ([2**63 + 1, 2**63 + 2, -1], [2**63 + 1, 2**63 + 2]),
        (np.array([2**63 + 1, 2**63 + 2, 2**64 - 1], np.uint64), [2**63 + 1, 2**63 + 2]),
        (np.array([1, 2, -1], np.float32), [1, 2]),
        (["a", "b", None], ["a", "b"]),
    ],
)
def test_track_ids_are_stored_exactly(sqlite_gallery, person_cutouts, track_ids, expected):
    boxes = [BOX, [200, 40, 296, 232], [300, 40, 396, 232]]
    with Recorder(sqlite_gallery) as recorder:
        recorder.update(render_frame(person_cutouts[0])[0], boxes, track_ids, NOON)
    assert list_track_ids(sqlite_gallery) == expected


def test_id_switch_splits_the_track(sqlite_gallery, person_cutouts):
    with Recorder(sqlite_gallery) as recorder:
        record_track(recorder, person_cutouts[0], 1, start=0, seconds=4)
        record_track(recorder, person_cutouts[2], 1, start=4, seconds=4)
    first, second = sqlite_gallery.search(render_crop(person_cutouts[0]))
    assert first.last_seen < get_time(4) <= second.first_seen
    sqlite_gallery.forget([first.id], tracks=True)
    (remaining,) = sqlite_gallery.search(render_crop(person_cutouts[2]))
    assert (remaining.track, remaining.first_seen) == (1, second.first_seen)
    assert remaining.last_seen == second.last_seen


def test_single_outlier_is_neither_an_id_switch_nor_stored(sqlite_gallery, person_cutouts):
    with Recorder(sqlite_gallery) as recorder:
        for step, cutout_index in enumerate([0, 0, 2, 0, 0]):
            frame, boxes = render_frame(person_cutouts[cutout_index], 20 + 30 * step)
            for seconds in 1.5 * step, 1.5 * step + 1:
                recorder.update(frame, boxes, [1], get_time(seconds))
    (match,) = sqlite_gallery.search(render_crop(person_cutouts[2]))
    assert match.score < 0.6


def test_partly_visible_start_does_not_split_the_track(sqlite_gallery, person_cutouts):
    frame, _ = render_frame(person_cutouts[0])
    with Recorder(sqlite_gallery) as recorder:
        for seconds in 0, 1:
            recorder.update(frame, [[100, 170, 196, 232]], [1], get_time(seconds))
        record_track(recorder, person_cutouts[0], 1, start=2, seconds=4)
    assert list_track_ids(sqlite_gallery) == [1]


@pytest.mark.parametrize("first_start", [0, 3600])
def test_clock_reset_starts_new_tracks(sqlite_gallery, person_cutouts, first_start):
    with Recorder(sqlite_gallery) as recorder:
        record_track(recorder, person_cutouts[0], 1, start=first_start, seconds=2)
        record_track(recorder, person_cutouts[1], 1, start=0, seconds=2)
    second, first = sqlite_gallery.search(render_crop(person_cutouts[1]))
    assert second.last_seen < get_time(2)
    assert first.first_seen >= get_time(first_start)


def test_memory_does_not_grow_with_closed_tracks(sqlite_gallery, person_cutouts):
    recorder, (frame, boxes) = Recorder(sqlite_gallery), render_frame(person_cutouts[0])
    pixels, sizes, interval = np.asarray(frame), [], 3
    tracemalloc.start()
    for track_id in range(300):
        recorder.update(pixels, boxes, [track_id], get_time(interval * track_id), color="rgb")
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert len(recorder) == 1 + TRACK_TIMEOUT_SECONDS // interval
    assert min(sizes[-50:]) - min(sizes[100:150]) < 100_000


def test_close_stores_every_open_track(sqlite_gallery, person_cutouts):
    frame, boxes = render_frame(person_cutouts[0])
    with Recorder(sqlite_gallery) as recorder:
        for track_id in range(250):
            recorder.update(frame, boxes, [track_id], NOON)
    assert list_track_ids(sqlite_gallery) == list(range(250))


def test_crops_are_kept_while_the_gallery_fails(sqlite_gallery, person_cutouts, monkeypatch):
    recorder, (frame, boxes) = Recorder(sqlite_gallery), render_frame(person_cutouts[0])
    recorder.update(frame, boxes, [0], NOON)
    # Room for two crops. Frames are refused once a third is queued.
    monkeypatch.setattr(recorder_module, "MAX_PENDING_BYTES", 2 * 96 * 192 * 4)
    with monkeypatch.context() as patch:
        patch.setattr(sqlite_gallery, "add", fail_to_add)
        for track_id in range(1, 6):
            with pytest.raises(StoreError):
                recorder.update(frame, boxes, [track_id], get_time(20 * track_id))
        with pytest.raises(StoreError):
            recorder.close()
    recorder.close()
    assert (len(sqlite_gallery), list_track_ids(sqlite_gallery)) == (4, [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("boxes", "track_ids", "time", "parameter"),
    [
        ([BOX], [], NOON, "tracks"),
        ([BOX], None, NOON, "tracks"),
        ([BOX, BOX], [3, 3], NOON, "tracks"),
        ([BOX], [1.5], NOON, "tracks"),
        ([BOX], [2**64], NOON, "tracks"),
        ([BOX], [float(2**63)], NOON, "tracks"),
        ([BOX], np.array([2**63 + 5], np.uint64).astype(np.int64), NOON, "tracks"),
        ([BOX, [9, 9, 0, 0]], [1, 2], NOON, "box"),
        ([[0.2, 0.1, 0.4, 0.9]], [1], NOON, "boxes"),
        ([[900, 40, 996, 232]], [1], NOON, "boxes"),
        ([[0, 0, 480, 272]], [1], NOON, "boxes"),
        ([], [], datetime(2027, 1, 4), "time"),
    ],
)
def test_invalid_argument_is_named(
    sqlite_gallery, person_cutouts, boxes, track_ids, time, parameter
):
    with pytest.raises(ReidError, match=parameter):
        Recorder(sqlite_gallery).update(render_frame(person_cutouts[0])[0], boxes, track_ids, time)


@pytest.fixture
def create_watch_list(sqlite_gallery, person_cutouts, dataset_directory):
    sqlite_gallery.calibrate(dataset_directory, rate=0.1)

    def create_watch_list(callback):
        watch_list = WatchList(sqlite_gallery, callback, tracks_a_day=100)
        watch_list.add("red hoodie", render_crop(person_cutouts[0]))
        return watch_list

    return create_watch_list


def test_watch_list_requires_calibration_and_a_valid_rate(sqlite_gallery):
    with pytest.raises(ReidError, match="calibrate"):
        WatchList(sqlite_gallery, print, tracks_a_day=100)
    with pytest.raises(ReidError, match=r"false_alarms_a_day.*100.*250"):
        WatchList(sqlite_gallery, print, tracks_a_day=100, false_alarms_a_day=250)


def test_each_matching_track_raises_one_alarm(sqlite_gallery, person_cutouts, create_watch_list):
    alarms = []
    watch_list = create_watch_list(alarms.append)
    with Recorder(sqlite_gallery, "gate", watch=watch_list) as recorder:
        for track_id, cutout_index in enumerate([0, 1, 2, 0]):
            record_track(recorder, person_cutouts[cutout_index], track_id, 20 * track_id, seconds=4)
        watch_list.remove("red hoodie")
        record_track(recorder, person_cutouts[0], 9, start=100, seconds=2)
    assert [(alarm.name, alarm.camera, alarm.track) for alarm in alarms] == [
        ("red hoodie", "gate", track_id) for track_id in (0, 3)
    ]
    assert alarms[0].time <= get_time(1)
    low, high = (
        WatchList(sqlite_gallery, print, tracks_a_day=count).add("", render_crop(person_cutouts[0]))
        for count in (100, 10_000)
    )
    assert low["visible"] < high["visible"]


def test_failing_callback_loses_no_alarm_or_crop(sqlite_gallery, person_cutouts, create_watch_list):
    delivered, failing_ids = [], {0, 2}

    def deliver_alarm(alarm):
        if alarm.track in failing_ids:
            raise ConnectionError
        delivered.append(alarm.track)

    recorder = Recorder(sqlite_gallery, watch=create_watch_list(deliver_alarm))
    for track_id in range(3):
        recorder.update(*render_frame(person_cutouts[0]), [track_id], NOON)
    recorder.update(None, [], [], get_time(1))
    assert (delivered, list_track_ids(sqlite_gallery)) == ([1], [0, 1, 2])
    failing_ids.remove(0)
    recorder.update(None, [], [], get_time(2))
    assert delivered == [1, 0]
    with pytest.raises(ReidError, match="callback"):
        recorder.close()
    failing_ids.clear()
    recorder.close()
    assert delivered == [1, 0, 2]


def test_alarms_are_delivered_while_the_gallery_fails(
    sqlite_gallery, person_cutouts, create_watch_list, monkeypatch
):
    alarms = []
    recorder = Recorder(sqlite_gallery, watch=create_watch_list(alarms.append))
    monkeypatch.setattr(sqlite_gallery, "add", fail_to_add)
    recorder.update(*render_frame(person_cutouts[0]), [5], NOON)
    with pytest.raises(StoreError):
        recorder.update(None, [], [], get_time(1))
    assert [alarm.track for alarm in alarms] == [5]
