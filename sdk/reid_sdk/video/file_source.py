"""A video file as a `FrameSource`."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property, partial
from itertools import count, islice
from math import isnan
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from reid_sdk.errors import UnreadableVideoError
from reid_sdk.preprocessing.image_io import MAX_PIXELS
from reid_sdk.video.decoding import IndexMismatchError, LazyFrame, SelectiveDecoder
from reid_sdk.video.frame import VideoFrame
from reid_sdk.video.packet_index import Packet, PacketIndex
from reid_sdk.video.timeline import Timeline

logger = logging.getLogger(__name__)

DEFAULT_FRAME_RATE = 25.0  # as in players, for a raw stream that states none
MAX_DURATION_ERROR_SECONDS = 2
CONTAINER_OPTIONS = {"protocol_whitelist": "file"}  # a playlist could name any URL


class VideoFile:
    """The first video stream of a local file. Use it as a context manager.

    Attributes:
        duration: Seconds, as the container states; 0 if it does not.
        is_raw_stream: Whether the format has no timestamps, so that offsets follow `frame_rate`.
        guessed_frame_rate: FFmpeg's estimate. For raw H.264 it is the field rate.
        has_frame_rate: False if `frame_rate` is only `DEFAULT_FRAME_RATE`.
    """

    def __init__(self, path: Path, frame_rate: float | None = None) -> None:
        """Read the file's header.

        Args:
            path: The file.
            frame_rate: Frames per second of a raw stream, overriding its own. Ignored for a
                container with timestamps.

        Raises:
            UnreadableVideoError: The file has no decodable video, or its frames are too large.
        """
        self.path = path
        self._containers, self._reformatter = ExitStack(), VideoReformatter()
        self._fallback_frames: Iterator[LazyFrame] | None = None
        with self._open_container() as container:
            streams = container.streams.video
            if not streams or not (codec := streams[0].codec_context):
                raise self._build_error("has no video stream that FFmpeg can decode.")
            if codec.width * codec.height > MAX_PIXELS:
                raise self._build_error(
                    f"frames must have at most {MAX_PIXELS:,} pixels, "
                    f"got {codec.width}×{codec.height}."
                )
            self.duration = (container.duration or 0) / av.time_base
            self.is_raw_stream = bool(container.format.flags & av.format.Flags.no_timestamps.value)
            self.guessed_frame_rate = float(streams[0].guessed_rate or DEFAULT_FRAME_RATE)
            rate = frame_rate or codec.framerate if self.is_raw_stream else self.guessed_frame_rate
            self.frame_rate, self.has_frame_rate = float(rate or DEFAULT_FRAME_RATE), bool(rate)
            self._start_time = container.start_time
            self._sample_aspect_ratio = float(streams[0].sample_aspect_ratio or 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._containers.close()

    @property
    def frame_size(self) -> tuple[int, int]:
        """Width and height of an upright frame, in pixels."""
        size = self._first_frame.width, self._first_frame.height
        return size[::-1] if _count_quarter_turns(self._first_frame) % 2 else size

    @property
    def pixel_aspect_ratio(self) -> float:
        """Displayed width over displayed height of one pixel of an upright frame."""
        ratio = self._sample_aspect_ratio
        return 1 / ratio if _count_quarter_turns(self._first_frame) % 2 else ratio

    @cached_property
    def packet_index(self) -> PacketIndex:
        """The index of the stream. The first access reads the whole file."""
        with self._open_container() as container, self._translate_errors():
            stream = container.streams.video[0]
            index = PacketIndex(stream, _iter_packets(container), 1 / self.frame_rate)
        if not len(index):
            raise self._build_error("has no frame that can be decoded.")
        return index

    def iter_frames(self) -> Iterator[VideoFrame]:
        """Yield the frames, numbered as plain sequential decoding numbers them.

        Raises:
            UnreadableVideoError: The file cannot be demuxed, or no frame can be decoded.
        """
        frame_interval = 1 / self.frame_rate
        timeline = Timeline(self._find_origin(), frame_interval)
        frames, offset = self._start_decoder(may_skip=True), 0.0
        self._fallback_frames = None
        for number in count(1):
            with self._translate_errors():
                try:
                    lazy_frame = next(self._fallback_frames or frames, None)
                except IndexMismatchError:
                    lazy_frame = self._restart_sequentially(number)
            if lazy_frame is None:
                break
            timestamp, decode_frame = lazy_frame
            offset = timeline.compute_offset(np.nan if self.is_raw_stream else timestamp)
            read_pixels = cache(partial(self._read_pixels, number, decode_frame))
            yield VideoFrame(number, offset, read_pixels)
        if number == 1:
            raise self._build_error("has no frame that can be decoded.")
        has_stray_timestamps = np.isnan(self.packet_index.timestamps).any()
        missing_seconds = self.duration - offset - frame_interval
        if missing_seconds > MAX_DURATION_ERROR_SECONDS and not has_stray_timestamps:
            logger.warning("%s: ends at %.0f of %.0f seconds.", self.path, offset, self.duration)

    @cached_property
    def _first_frame(self) -> av.VideoFrame:
        with self._open_container() as container, self._translate_errors():
            stream, packets = container.streams.video[0], _iter_packets(container)
            decoder = SelectiveDecoder(stream, packets, self.packet_index, may_skip=False)
            for _, decode_frame in decoder.iter_frames():
                return decode_frame()
        raise self._build_error("has no frame that can be decoded.")

    def _find_origin(self) -> float | None:
        index = self.packet_index
        if self._start_time is None or isnan(index.timestamps[0]) or not index.has_display_order:
            return None
        return self._start_time / av.time_base

    def _start_decoder(self, *, may_skip: bool) -> Iterator[LazyFrame]:
        container = self._containers.enter_context(self._open_container())
        stream, packets = container.streams.video[0], _iter_packets(container)
        stream.codec_context.thread_type = "AUTO"
        return SelectiveDecoder(stream, packets, self.packet_index, may_skip=may_skip).iter_frames()

    def _restart_sequentially(self, number: int) -> LazyFrame | None:
        """Decode from the start, with no skipping from now on, and return frame `number`."""
        self._fallback_frames = self._start_decoder(may_skip=False)
        return next(islice(self._fallback_frames, number - 1, None), None)

    def _read_pixels(self, number: int, decode_frame: Callable[[], av.VideoFrame]) -> np.ndarray:
        with self._translate_errors():
            try:
                frame = decode_frame()
            except IndexMismatchError:
                if (lazy_frame := self._restart_sequentially(number)) is None:
                    raise self._build_error(f"frame {number} cannot be decoded.") from None
                frame = lazy_frame[1]()
            pixel_format = "gray16le" if frame.format.name.startswith("gray1") else "rgb24"
            pixels = self._reformatter.reformat(frame, format=pixel_format, threads=1).to_ndarray()
        return np.rot90(pixels, _count_quarter_turns(frame))

    def _open_container(self) -> InputContainer:
        with self._translate_errors():
            return av.open(str(self.path.absolute()), container_options=CONTAINER_OPTIONS)

    @contextmanager
    def _translate_errors(self) -> Generator[None]:
        try:
            yield
        except av.FFmpegError as error:
            cause = f"cannot be read as a video ({error.strerror}). The file may be truncated."
            raise self._build_error(cause) from None

    def _build_error(self, cause: str) -> UnreadableVideoError:
        return UnreadableVideoError(f"{self.path}: {cause}")


def _iter_packets(container: InputContainer) -> Iterator[Packet]:
    """An empty packet would tell the decoder that the stream has ended."""
    return (packet for packet in container.demux(container.streams.video[0]) if packet.size)


def _count_quarter_turns(frame: av.VideoFrame) -> int:
    return round(frame.rotation / 90)
