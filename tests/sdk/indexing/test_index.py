import shutil
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

import av
import numpy as np
import pytest
from PIL import Image

from reid_sdk import Gallery, ReidError
from reid_sdk.indexing import IndexingSummary, index

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
HOODIE_QUERY, VEST_QUERY = "a red hoodie and blue jeans", "a yellow high-visibility vest"


@pytest.fixture(scope="module")
def sample_video(make_video, person_cutouts):
    """Four people, each in view for the first 3 seconds of 4."""
    return make_video(person_cutouts)


def list_tracks(gallery):
    return sorted(gallery.search(text=HOODIE_QUERY, top=100), key=lambda match: match.offset)


def test_match_has_its_video_offset_and_time(sqlite_gallery, sample_video):
    video, tracks = sample_video
    summary = index(video, sqlite_gallery, tracks=tracks, camera="gate", start=NOON)
    assert summary == IndexingSummary(1, 0, [])
    assert [match.track for match in list_tracks(sqlite_gallery)] == [1, 2, 3, 4]
    best = sqlite_gallery.search(text=VEST_QUERY)[0]
    assert (best.track, best.camera, best.path) == (4, "gate", video)
    assert 12 <= best.offset < 15
    assert best.time == NOON + timedelta(seconds=best.offset)


def test_without_start_there_are_offsets_and_no_times(sqlite_gallery, sample_video):
    index(sample_video[0], sqlite_gallery, tracks=sample_video[1])
    actual = [
        (match.time, match.first_seen, match.offset // 4) for match in list_tracks(sqlite_gallery)
    ]
    assert actual == [(None, None, person_index) for person_index in range(4)]


def test_times_cross_a_daylight_saving_change(sqlite_gallery, sample_video):
    start = datetime(2027, 10, 31, 2, 59, 55, tzinfo=ZoneInfo("Europe/Berlin"))
    index(sample_video[0], sqlite_gallery, tracks=sample_video[1], start=start)
    last = list_tracks(sqlite_gallery)[-1]
    assert last.time.timestamp() == pytest.approx(start.timestamp() + last.offset, abs=1e-3)


def test_directory_of_videos_has_cameras_start_times_and_separate_tracks(
    sqlite_gallery, make_video, person_cutouts, tmp_path
):
    (directory := tmp_path / "export/gate").mkdir(parents=True)
    names = "a_20270104_1300.mp4", "b_20270104_1400.MKV"
    for name, cutout in zip(names, (person_cutouts[0], person_cutouts[3]), strict=True):
        video, tracks = make_video([cutout], name.lower())
        shutil.copy(video, directory / name)
        shutil.copy(tracks, directory)
    (directory / "c_20270104_1500.mp4").write_bytes((directory / names[0]).read_bytes()[:9000])
    shutil.copy(tracks, directory / "c_20270104_1500.txt")
    root = directory.parent
    summary = index(
        root, sqlite_gallery, tracks=root, start_pattern="%Y%m%d_%H%M", timezone="Europe/Berlin"
    )
    assert (summary.new, ["1500.mp4" in reason for reason in summary.skipped]) == (2, [True])
    hoodie, vest = sqlite_gallery.search(text=HOODIE_QUERY)
    assert [
        (match.camera, match.track, match.path.name, match.time - timedelta(seconds=match.offset))
        for match in (hoodie, vest)
    ] == [("gate", 1, names[0], NOON), ("gate", 1, names[1], NOON + timedelta(hours=1))]
    sqlite_gallery.forget([hoodie.id], tracks=True)
    assert [match.id for match in sqlite_gallery.search(text=HOODIE_QUERY)] == [vest.id]


def test_detector_finds_the_same_people(sqlite_gallery, make_video, person_cutouts, detector):
    pytest.importorskip("trackers", exc_type=ImportError)
    video, _ = make_video([person_cutouts[0], person_cutouts[3]], pause=3, rate=5)
    index(video, sqlite_gallery, detector=detector)
    assert [(match.track, match.offset // 6) for match in list_tracks(sqlite_gallery)] == [
        (1, 0),
        (2, 1),
    ]
    assert [sqlite_gallery.search(text=text)[0].track for text in (HOODIE_QUERY, VEST_QUERY)] == [
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"tracks": None}, "detector"),
        ({"detector": "models"}, "detector"),
        ({"start": datetime(2027, 1, 4)}, "start"),
        ({"start": NOON, "start_pattern": "%s"}, "start_pattern"),
        ({"start_pattern": "%s"}, "start_pattern"),
        ({"timezone": "UTC"}, "timezone"),
        ({"frame_rate": 0}, "frame_rate"),
        ({"modality": "sketch"}, "modality"),
    ],
)
def test_invalid_option_is_named(
    sqlite_gallery, sample_video, tmp_path, monkeypatch, options, parameter
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ReidError, match=parameter):
        index(sample_video[0], sqlite_gallery, **{"tracks": sample_video[1]} | options)


def test_track_between_sampled_frames_is_stored(sqlite_gallery, sample_video, tmp_path):
    (tracks := tmp_path / "tracks.txt").write_text("1,1,20,40,96,192\n2,2,30,40,96,192\n")
    index(sample_video[0], sqlite_gallery, tracks=tracks)
    assert [(match.track, match.offset) for match in list_tracks(sqlite_gallery)] == [
        (1, 0),
        (2, 0.1),
    ]


def test_crops_of_anamorphic_video_have_square_pixels(sqlite_gallery, sample_video, tmp_path):
    with av.open(sample_video[0]) as reader, av.open(tmp_path / "narrow.mp4", "w") as writer:
        stream = writer.add_stream("libx264", 10, width=240, height=272)
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        writer.mux(stream.encode(next(reader.decode(video=0)).reformat(240, 272)))
        writer.mux(stream.encode())
    (tracks := tmp_path / "tracks.txt").write_text("1,1,10,40,48,192")
    index(tmp_path / "narrow.mp4", sqlite_gallery, tracks=tracks)
    assert sqlite_gallery.crop(list_tracks(sqlite_gallery)[0].id).size == (96, 192)


def test_raw_stream_without_a_rate_needs_one_for_times(
    sqlite_gallery, tmp_path, person_cutouts, caplog
):
    frame = av.VideoFrame.from_image(person_cutouts[0].convert("RGB"))
    with av.open(video := tmp_path / "gate.mjpeg", "w") as container:
        stream = container.add_stream("mjpeg", 5, width=96, height=192, pix_fmt="yuvj420p")
        for frame.pts in range(11):
            container.mux(stream.encode(frame))
    (tracks := tmp_path / "tracks.txt").write_text("11,1,0,0,96,192")
    with pytest.raises(ReidError, match="frame_rate"):
        index(video, sqlite_gallery, tracks=tracks, start=NOON)
    index(video, sqlite_gallery, tracks=tracks)
    assert "frame_rate" in caplog.text
    index(video, sqlite_gallery, tracks=tracks, start=NOON, frame_rate=5)
    assert [match.time for match in list_tracks(sqlite_gallery)] == [NOON + timedelta(seconds=2)]


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_truncated_video_gives_its_decodable_frames(
    sqlite_gallery, make_video, person_cutouts, name
):
    video, tracks = make_video(person_cutouts, name)
    video.write_bytes(video.read_bytes()[: int(0.62 * video.stat().st_size)])
    index(video, sqlite_gallery, tracks=tracks)
    assert [match.track for match in list_tracks(sqlite_gallery)] == [1, 2, 3]


def test_each_crop_file_is_stored_once(sqlite_gallery, examples, tmp_path):
    directory = shutil.copytree(examples / "gallery", tmp_path / "crops/gate")
    (directory / "truncated.jpg").write_bytes(b"\xff\xd8")
    Image.new("RGB", (1280, 720), "olive").save(directory / "frame.jpg")
    summary = index(directory.parent, sqlite_gallery)
    assert (summary.new, len(summary.skipped)) == (36, 2)
    best = sqlite_gallery.search(examples / "query.png")[0]
    assert (best.camera, best.path.parent, best.path.name[:8]) == ("gate", directory, "person00")
    sqlite_gallery.forget([best.id])
    assert (index(directory.parent, sqlite_gallery).known, len(sqlite_gallery)) == (36, 35)
    index(directory.parent, sqlite_gallery, camera="yard")
    assert (sqlite_gallery.cameras()["yard"].crops, len(sqlite_gallery)) == (35, 35)


def test_crops_beside_a_video_are_indexed(sqlite_gallery, sample_video, examples, tmp_path):
    root = shutil.copytree(examples / "gallery", tmp_path / "export/gate").parent
    for path in sample_video:
        shutil.copy(path, root)
    assert index(root, sqlite_gallery, tracks=root) == IndexingSummary(37, 0, [])
    assert {name: each.tracks for name, each in sqlite_gallery.cameras().items()} == {
        "gate": 36,
        None: 4,
    }


def test_large_photos_are_reduced_before_batching(sqlite_gallery, examples, tmp_path, monkeypatch):
    sizes, add = [], Gallery.add

    def record_sizes(gallery, crops, **options):
        sizes.extend(crop.size for crop in crops)
        return add(gallery, crops, **options)

    monkeypatch.setattr(Gallery, "add", record_sizes)
    Image.open(examples / "query.png").resize((1000, 2000)).save(tmp_path / "large.jpg")
    index(tmp_path / "large.jpg", sqlite_gallery)
    assert (sizes, len(sqlite_gallery)) == ([(256, 512)], 1)


def test_black_hot_thermal_video_is_stored_inverted(sqlite_gallery, tmp_path):
    pixels = np.full((240, 320), 9000, np.uint16)
    pixels[60:180, 110:130] = 8000
    with av.open(video := tmp_path / "thermal.mkv", "w") as container:
        stream = container.add_stream("ffv1", 5, width=320, height=240, pix_fmt="gray16le")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="gray16le")))
        container.mux(stream.encode())
    (tracks := tmp_path / "tracks.txt").write_text("1,1,100,50,40,140")
    for modality, expected_level in (None, 0), ("black-hot", 255):
        index(video, sqlite_gallery, tracks=tracks, modality=modality)
        (match,) = list_tracks(sqlite_gallery)
        assert match.modality == "infrared"
        center = sqlite_gallery.crop(match.id).convert("L").getpixel((20, 70))
        assert center == pytest.approx(expected_level, abs=5)
