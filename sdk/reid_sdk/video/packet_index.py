"""An index of a video stream, built from its packets without decoding them."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import nan
from zlib import crc32

import av
import numpy as np

from reid_sdk.video.bitstream import SUPPORTED_CODECS, PacketClassifier, PictureType
from reid_sdk.video.signature import StreamSignature
from reid_sdk.video.timeline import compute_jump_threshold, discard_stray_timestamps

type Packet = av.Packet[av.VideoStream]

FIELD_ORDER_PROGRESSIVE = 1  # an interlaced stream may have a packet for each field
MAX_INTERVAL_RATIO = 1.5  # to a GOP's median frame interval; a longer one may be a lost packet


@dataclass(frozen=True)
class Gop:
    """A group of pictures: the frames from one random access picture to the next.

    Attributes:
        first_packet: Index of the packet from which it can be decoded.
        first_frame: Index of its first frame in display order, if each packet gives one frame.
        frame_count: The number of its packets.
        is_skippable: Whether it can be assumed to decode to exactly `frame_count` frames.
    """

    first_packet: int
    first_frame: int
    frame_count: int
    is_skippable: bool


class PacketIndex:
    """The timestamps, checksums and GOPs of a stream's non-empty packets.

    Attributes:
        timestamps: Seconds for each packet, in decoding order. NaN if missing or stray.
        display_timestamps: The same, sorted within each GOP.
        has_display_order: False if the container stamps B-frames in decoding order, as AVI does.
        picture_types: A `PictureType` for each packet.
        checksums: The running CRC-32 after each packet.
        gops: In stream order. The first starts at packet 0, whatever its picture type.
    """

    def __init__(
        self, stream: av.VideoStream, packets: Iterable[Packet], frame_interval: float
    ) -> None:
        codec = stream.codec_context
        classifier = None
        if codec.name in SUPPORTED_CODECS and codec.field_order <= FIELD_ORDER_PROGRESSIVE:
            classifier = PacketClassifier(codec.name, codec.extradata or b"")
        timestamps, checksums = array("d"), array("I")
        self.picture_types, requires_decoding = bytearray(), bytearray()
        time_base, checksum, self._byte_count = float(stream.time_base or nan), 0, 0
        for packet in packets:
            picture_type, changes_parameters = PictureType.UNKNOWN, False
            data = bytes(packet)
            if classifier and not (packet.is_corrupt or packet.is_discard):
                picture_type, changes_parameters = classifier.classify_packet(data)
            self.picture_types.append(picture_type)
            requires_decoding.append(changes_parameters or picture_type == PictureType.UNKNOWN)
            timestamps.append(nan if packet.pts is None else packet.pts * time_base)
            checksums.append(checksum := crc32(data, checksum))
            self._byte_count += len(data)
        self.checksums = np.array(checksums)
        self.timestamps = discard_stray_timestamps(np.array(timestamps), frame_interval)
        intervals = np.diff(self.timestamps)
        is_reordered = np.any(
            (intervals < 0) & (intervals > -compute_jump_threshold(frame_interval))
        )
        self.has_display_order = bool(is_reordered or not codec.has_b_frames)
        self.display_timestamps = self.timestamps.copy()
        self.gops = self._build_gops(np.array(requires_decoding, bool))

    def __len__(self) -> int:
        return len(self.timestamps)

    def compute_signature(self) -> StreamSignature:
        """Return what a gallery stores to recognize a longer or shorter copy of the stream."""
        return StreamSignature.from_checksums(self.checksums, self._byte_count)

    def _build_gops(self, requires_decoding: np.ndarray) -> list[Gop]:
        types = self.picture_types
        is_random_access = np.array(types) == PictureType.RANDOM_ACCESS
        first_packets = sorted({0, *np.flatnonzero(is_random_access).tolist()})
        # Moving each random access picture after its leading pictures makes every GOP contiguous.
        packet_order, first_frames = np.arange(len(self)), []
        for first_packet in first_packets:
            end = first_packet + 1
            while first_packet and end < len(types) and types[end] == PictureType.LEADING:
                end += 1
            packet_order[first_packet:end] = np.roll(packet_order[first_packet:end], -1)
            first_frames.append(end - 1)
        frame_ranges = list(pairwise([*first_frames, len(self)]))
        # A GOP longer than usual may be two, joined where a key frame was lost.
        length_counts = Counter(end - start for start, end in frame_ranges[:-1])
        usual_length = max(sorted(length_counts), key=length_counts.__getitem__, default=0)
        gops = []
        for first_packet, (start, end) in zip(first_packets, frame_ranges, strict=True):
            packets = packet_order[start:end]
            if self.has_display_order:
                self.display_timestamps[start:end] = np.sort(self.timestamps[packets])
            is_skippable = (
                end < len(self)  # the last GOP may be truncated
                and end - start <= usual_length
                and is_random_access[first_packet]
                and (first_packet or types[1] != PictureType.LEADING)
                and not requires_decoding[packets].any()
                and _is_evenly_spaced(
                    np.append(
                        self.display_timestamps[start:end],
                        self.timestamps[packet_order[end] if self.has_display_order else end],
                    )
                )
            )
            gops.append(Gop(first_packet, start, end - start, bool(is_skippable)))
        return gops


def _is_evenly_spaced(timestamps: np.ndarray) -> bool:
    intervals = np.diff(timestamps)
    return bool(intervals.min() > 0 and intervals.max() < MAX_INTERVAL_RATIO * np.median(intervals))
