"""Decoding only the requested frames, with the numbering of plain sequential decoding."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from math import nan

import av

from reid_sdk.video.bitstream import PictureType
from reid_sdk.video.packet_index import Gop, Packet, PacketIndex

type LazyFrame = tuple[float, Callable[[], av.VideoFrame]]  # timestamp or NaN, and its decoder


class IndexMismatchError(Exception):
    """The decoder's output contradicts the packet index, so skipping is unsafe."""


class SelectiveDecoder:
    """Moves forward through a stream, and decodes a skippable GOP only as far as requested.

    Frames are identified by counting the decoder's output, never by their timestamps. Each
    packet's `pts` is replaced with its index, so that an output frame names its packet.
    """

    def __init__(
        self,
        stream: av.VideoStream,
        packets: Iterator[Packet],
        index: PacketIndex,
        *,
        may_skip: bool = True,
    ) -> None:
        self._codec, self._index, self._may_skip = stream.codec_context, index, may_skip
        self._packets = enumerate(islice(packets, len(index)))  # the file may still be growing
        self._next_packet = 0
        self._is_drained = self._has_error = False
        self._output: deque[av.VideoFrame] = deque()
        self._frame: av.VideoFrame | None = None  # the latest output
        self._gop: Gop | None = None
        self._frame_index = 0  # of `_frame` in `_gop`, counting the dropped packets

    def iter_frames(self) -> Iterator[LazyFrame]:
        """Yield every frame in display order.

        Raises:
            IndexMismatchError: Also from a frame's decoder. Never if `may_skip` is False.
        """
        gops = self._index.gops
        gop_indices = {gop.first_packet: index for index, gop in enumerate(gops)}
        gop_index = 0
        while True:
            gop = gops[gop_index]
            if gop.is_skippable and self._may_skip:
                timestamps = self._index.display_timestamps[gop.first_frame :][: gop.frame_count]
                for frame_index, timestamp in enumerate(timestamps.tolist()):
                    yield timestamp, partial(self._decode_frame, gop, frame_index)
                gop_index += 1
                continue
            frame = self._seek_gop(gop) if gop_index else self._receive_frame()
            for frame_index in count(gop.first_frame):
                if frame is None:
                    return
                next_gop_index = gop_indices.get(frame.pts or 0, 0)
                if next_gop_index > gop_index:
                    gop_index = next_gop_index
                    self._gop, self._frame_index = gops[gop_index], 0
                    break
                yield self._get_timestamp(frame, frame_index), partial(_return_frame, frame)
                frame = self._receive_frame()

    def _get_timestamp(self, frame: av.VideoFrame, frame_index: int) -> float:
        index = frame.pts if self._index.has_display_order else frame_index
        is_valid = index is not None and 0 <= index < len(self._index)
        return float(self._index.timestamps[index]) if is_valid else nan

    def _decode_frame(self, gop: Gop, frame_index: int) -> av.VideoFrame:
        self._has_error = False
        frame: av.VideoFrame | None = self._seek_gop(gop)
        target = gop.first_frame + frame_index
        while frame is not None and self._frame_index < frame_index:
            self._frame_index += 1
            frame = self._receive_frame(droppable=range(gop.first_frame + 1, target))
        if (
            frame is None
            or self._has_error
            or self._get_timestamp(frame, target) != self._index.display_timestamps[target]
            or not gop.first_packet <= (frame.pts or 0) <= gop.first_frame + gop.frame_count
        ):
            raise IndexMismatchError
        return frame

    def _seek_gop(self, gop: Gop) -> av.VideoFrame:
        """Return the first frame of `gop`, or the latest if the decoder is already in it."""
        if self._gop is gop and self._frame is not None:
            return self._frame
        if self._next_packet < gop.first_packet:
            self._codec.flush_buffers()
            self._output.clear()
            deque(islice(self._packets, gop.first_packet - self._next_packet), maxlen=0)
            self._next_packet = gop.first_packet
        while (frame := self._receive_frame()) is None or frame.pts != gop.first_packet:
            if frame is None or (frame.pts or 0) > gop.first_frame:
                raise IndexMismatchError
        self._gop, self._frame_index = gop, 0
        return frame

    def _receive_frame(self, droppable: range = range(0)) -> av.VideoFrame | None:
        """Return the next output, dropping the unneeded packets in `droppable`. None at the end."""
        while not (self._output or self._is_drained):
            packet_index, packet = next(self._packets, (len(self._index), None))
            self._next_packet = packet_index + 1
            if packet is None:
                self._is_drained = True
            elif packet_index in droppable and self._is_unneeded(packet_index, droppable.stop):
                self._frame_index += 1
                continue
            else:
                packet.pts = packet_index
            try:
                self._output += self._codec.decode(packet)
            except av.InvalidDataError:  # a player also continues after a damaged packet
                self._has_error = True
        self._frame = self._output.popleft() if self._output else None
        return self._frame

    def _is_unneeded(self, packet_index: int, target: int) -> bool:
        index = self._index
        return index.picture_types[packet_index] == PictureType.NON_REFERENCE and bool(
            index.timestamps[packet_index] < index.display_timestamps[target]
        )


def _return_frame(frame: av.VideoFrame) -> av.VideoFrame:
    return frame
