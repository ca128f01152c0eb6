"""Selective decoding, compared with plain sequential decoding by PyAV."""

import random
from contextlib import suppress
from fractions import Fraction
from itertools import product

import av
import numpy as np
import pytest

from reid_sdk.errors import UnreadableVideoError
from reid_sdk.video.file_source import VideoFile

FRAME_COUNT, FRAME_RATE = 72, 12
X265_DEFAULTS = "log-level=none:pools=none:frame-threads=1"
ENCODERS = {
    "h264 baseline": ("libx264", "bframes=0"),
    "h264 B-frames": ("libx264", "bframes=3:b-adapt=0:b-pyramid=none"),
    "h264 B-pyramid": ("libx264", "bframes=7:b-adapt=0:ref=4"),
    "h264 open GOP": ("libx264", "bframes=3:b-adapt=0:open-gop=1"),
    "h264 intra refresh": ("libx264", "bframes=0:intra-refresh=1"),
    "h264 slices": ("libx264", "bframes=2:b-adapt=0:slices=3:repeat-headers=1"),
    "h264 interlaced": ("libx264", "bframes=2:b-adapt=0:interlaced=1"),
    "hevc closed GOP": ("libx265", "bframes=3:b-adapt=0:open-gop=0"),
    "hevc open GOP": ("libx265", "bframes=4:b-adapt=0:open-gop=1"),
    "hevc RADL": ("libx265", "bframes=3:b-adapt=0:open-gop=0:radl=2"),
    "hevc temporal layers": ("libx265", "bframes=3:b-adapt=0:temporal-layers=3"),
}


def encode_video(path, codec="libx264", parameters="bframes=0", timestamps=None, configure=None):
    """Encode a texture that moves 3 pixels per frame, so that all frames differ."""
    gop = "keyint=12:min-keyint=12:scenecut=0"
    options = {
        "libx264": {"x264-params": f"{gop}:{parameters}"},
        "libx265": {"x265-params": f"{X265_DEFAULTS}:{gop}:{parameters}"},
        "mjpeg": {"strict": "unofficial"},
    }.get(codec, {"g": "12", "bf": "2"})
    texture = np.random.default_rng(0).integers(0, 256, (8, 64, 3), np.uint8)
    texture = texture.repeat(8, 0).repeat(8, 1)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, FRAME_RATE, options=options)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt, encoder.thread_count = 96, 64, "yuv420p", 1
        if configure:
            configure(stream)
        for index, timestamp in enumerate(timestamps or range(FRAME_COUNT)):
            pixels = np.ascontiguousarray(texture[:, 3 * index : 3 * index + 96])
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = timestamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def remux_video(source, path, edit_packet):
    """Copy the packets that `edit_packet(index, packet)` returns."""
    with av.open(source) as reader, av.open(path, "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        for index, packet in enumerate(packet for packet in reader.demux() if packet.size):
            if (packet := edit_packet(index, packet)) is not None:
                packet.stream = stream
                writer.mux(packet)
    return path


def decode_sequentially(path):
    frames = []
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for packet in container.demux(video=0):
            with suppress(av.InvalidDataError):
                frames += [frame.to_ndarray(format="rgb24") for frame in packet.decode()]
    return frames


def assert_matches_sequential_decoding(path, read_rates=(0.04, 0.15, 0.5, 1)):
    expected, rng = decode_sequentially(path), random.Random(path.name)
    for read_rate in read_rates:
        with VideoFile(path) as video:
            for frame in video.iter_frames():
                if rng.random() < read_rate:
                    assert np.array_equal(frame.read_pixels(), expected[frame.number - 1])
        assert frame.number == len(expected)


def read_offsets(path, **options):
    with VideoFile(path, **options) as video:
        return [frame.offset for frame in video.iter_frames()]


def approximate_offsets(frame_indices, frame_rate=FRAME_RATE):
    return pytest.approx([index / frame_rate for index in frame_indices], abs=0.002)


def shift_ts_timestamps(path, packet_indices):
    """Add 2**30 ticks, 3.3 hours, to the PTS and DTS of some packets of an MPEG-TS file."""
    data = bytearray(path.read_bytes())
    headers = [data.find(b"\0\0\1\xe0", start, start + 188) for start in range(0, len(data), 188)]
    headers = [header for header in headers if header >= 0]
    for header in (headers[index] for index in packet_indices):
        data[header + 9] |= 2
        if data[header + 7] & 0x40:
            data[header + 14] |= 2
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("encoder", "suffix"),
    [
        *product(ENCODERS, ("mp4", "mkv", "ts")),
        *product([name for name in ENCODERS if "h264" in name], ("avi", "asf", "flv", "h264")),
        *product([name for name in ENCODERS if "hevc" in name], ["hevc"]),
    ],
)
def test_frames_and_offsets_match_sequential_decoding(tmp_path, encoder, suffix):
    path = encode_video(tmp_path / f"video.{suffix}", *ENCODERS[encoder])
    assert_matches_sequential_decoding(path)
    offsets = np.array(read_offsets(path))
    assert offsets[0] == 0 or (suffix == "avi" and offsets[0] < 1.01 / FRAME_RATE)
    assert offsets - offsets[0] == approximate_offsets(range(FRAME_COUNT))


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [("mpeg4", "avi"), ("mpeg2video", "ts"), ("mjpeg", "avi"), ("libvpx-vp9", "webm")],
)
def test_other_codecs_match_sequential_decoding(tmp_path, codec, suffix):
    path = encode_video(tmp_path / f"video.{suffix}", codec)
    assert_matches_sequential_decoding(path)
    offsets = np.array(read_offsets(path))
    assert offsets - offsets[0] == approximate_offsets(range(FRAME_COUNT))


@pytest.mark.parametrize(
    ("encoder", "suffix"),
    [
        ("h264 baseline", "ts"),
        ("h264 B-pyramid", "mp4"),
        ("h264 B-frames", "avi"),
        ("hevc open GOP", "mkv"),
    ],
)
def test_intact_gops_are_skipped_without_fallback(tmp_path, encoder, suffix):
    with VideoFile(encode_video(tmp_path / f"video.{suffix}", *ENCODERS[encoder])) as video:
        for frame in video.iter_frames():
            if frame.number % 17 == 0:
                frame.read_pixels()
        assert [gop.is_skippable for gop in video.packet_index.gops] == [True] * 5 + [False]
        assert video._fallback_frames is None


def drop_key_frame(index, packet):
    return None if index == 24 else packet


def drop_key_frame_and_close_gap(index, packet):
    if index > 24:
        packet.pts, packet.dts = packet.pts - packet.duration, packet.dts - packet.duration
    return drop_key_frame(index, packet)


def drop_several_packets(index, packet):
    return None if index in (13, 14, 40) else packet


def start_within_gop(index, packet):
    return packet if index >= 5 else None


def flag_every_packet_as_key_frame(index, packet):
    packet.is_keyframe = True
    return packet


def erase_packet_data(index, packet):
    if index in (17, 36):
        packet.update(bytes(packet)[:4].ljust(packet.size, b"\0"))
    return packet


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
@pytest.mark.parametrize("encoder", ["h264 baseline", "h264 B-frames", "hevc open GOP"])
@pytest.mark.parametrize(
    "damage",
    [
        drop_key_frame,
        drop_key_frame_and_close_gap,
        drop_several_packets,
        start_within_gop,
        flag_every_packet_as_key_frame,
        erase_packet_data,
    ],
)
def test_damaged_stream_matches_sequential_decoding(tmp_path, damage, encoder, suffix):
    source = encode_video(tmp_path / "source.mp4", *ENCODERS[encoder])
    assert_matches_sequential_decoding(remux_video(source, tmp_path / f"video.{suffix}", damage))


def test_gop_with_zeroed_bytes_is_not_skipped(tmp_path):
    def zero_packet_tail(index, packet):
        if index == 24:
            packet.update(bytes(packet)[:-20].ljust(packet.size, b"\0"))
        return packet

    source = encode_video(tmp_path / "source.mp4")
    gops = VideoFile(
        remux_video(source, tmp_path / "video.mkv", zero_packet_tail)
    ).packet_index.gops
    assert [gop.first_packet for gop in gops if gop.is_skippable] == [0, 36, 48]


def test_damage_found_while_decoding_restarts_sequentially(tmp_path):
    def corrupt_slice_header(index, packet):
        if index == 27:
            packet.update((bytes(packet)[:5] + b"\x80\x01").ljust(packet.size, b"\1"))
        return packet

    source = encode_video(tmp_path / "source.mp4")
    path = remux_video(source, tmp_path / "video.mkv", corrupt_slice_header)
    assert len(decode_sequentially(path)) == FRAME_COUNT - 1
    assert_matches_sequential_decoding(path, read_rates=[0.5, 1])


@pytest.mark.parametrize("encoder", ["h264 baseline", "h264 B-frames", "hevc open GOP"])
@pytest.mark.parametrize("packet_indices", [[0], [17], [24], [30, 31, 32], range(24, 36), [71]])
def test_stray_timestamps_change_neither_frames_nor_offsets(tmp_path, encoder, packet_indices):
    path = encode_video(tmp_path / "video.ts", *ENCODERS[encoder])
    shift_ts_timestamps(path, packet_indices)
    assert_matches_sequential_decoding(path, read_rates=[0.3])
    expected = np.arange(FRAME_COUNT) / FRAME_RATE
    assert read_offsets(path) == pytest.approx(expected, abs=0.6 / FRAME_RATE)


def test_offsets_follow_a_variable_frame_rate(tmp_path):
    timestamps = [0, 1, 2, 30, 31, 75, 900, 901]
    path = encode_video(tmp_path / "video.mkv", timestamps=timestamps)
    assert read_offsets(path) == approximate_offsets(timestamps)


def test_offsets_continue_after_a_clock_reset(tmp_path):
    path = encode_video(tmp_path / "video.ts")
    path.write_bytes(2 * path.read_bytes())
    assert_matches_sequential_decoding(path)
    assert read_offsets(path) == approximate_offsets(range(2 * FRAME_COUNT))


@pytest.mark.parametrize(
    ("name", "codec", "parameters"),
    [("video.hevc", "libx265", "vui-timing-info=0"), ("video.mjpeg", "mjpeg", "")],
)
def test_raw_stream_without_a_rate_uses_the_given_one(tmp_path, name, codec, parameters):
    path = encode_video(tmp_path / name, codec, parameters)
    assert not VideoFile(path).has_frame_rate
    assert read_offsets(path, frame_rate=8) == approximate_offsets(range(FRAME_COUNT), 8)


@pytest.mark.parametrize(
    ("quarter_turns", "frame_size", "pixel_aspect_ratio"),
    [(1, (64, 96), 0.5), (2, (96, 64), 2), (3, (64, 96), 0.5)],
)
def test_rotation_applies_to_pixels_size_and_aspect_ratio(
    tmp_path, quarter_turns, frame_size, pixel_aspect_ratio
):
    def configure(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90 * quarter_turns)

    path = encode_video(tmp_path / "video.mp4", configure=configure)
    with VideoFile(path) as video:
        assert (video.frame_size, video.pixel_aspect_ratio) == (frame_size, pixel_aspect_ratio)
        for frame, stored in zip(video.iter_frames(), decode_sequentially(path), strict=True):
            assert np.array_equal(frame.read_pixels(), np.rot90(stored, quarter_turns))


@pytest.mark.parametrize(
    ("name", "content"), [("a.mp4", b""), ("a.mp4", b"text"), ("a.h264", b"text" * 99)]
)
def test_file_without_video_is_refused(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(UnreadableVideoError, match=name):
        read_offsets(path)
