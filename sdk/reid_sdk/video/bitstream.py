"""Classification of H.264 and HEVC packets from their NAL unit headers.

A container's key-frame flags also mark recovery points, and may be wrong, so they are not used.
"""

from collections.abc import Iterator
from enum import IntEnum

SUPPORTED_CODECS = ("h264", "hevc")
START_CODE = b"\0\0\1"
ZEROED_DATA = bytes(8)  # emulation prevention keeps it out of intact NAL units


class PictureType(IntEnum):
    UNKNOWN = 0  # malformed, or not known to decode to exactly one frame
    RANDOM_ACCESS = 1  # IDR, CRA or BLA: decoding can start here
    LEADING = 2  # decoded after a random access picture, and displayed before it
    REFERENCE = 3
    NON_REFERENCE = 4  # no other picture is predicted from it


class PacketClassifier:
    """Classifies the packets of one stream, in decoding order."""

    def __init__(self, codec_name: str, extradata: bytes) -> None:
        self._is_hevc = codec_name == "hevc"
        self._extradata = extradata
        self._length_size = 0  # of a NAL unit's length prefix; 0 in an Annex B stream
        length_field_index = 21 if self._is_hevc else 4
        if extradata.startswith(b"\1") and len(extradata) > length_field_index:
            self._length_size = (extradata[length_field_index] & 3) + 1
        self._parameter_sets: list[bytes] | None = None
        self._has_temporal_layers = False

    def classify_packet(self, data: bytes) -> tuple[PictureType, bool]:
        """Return the packet's picture type, and whether it changes the parameter sets."""
        if ZEROED_DATA in data:
            return PictureType.UNKNOWN, False
        picture_type, parameter_sets = PictureType.UNKNOWN, []
        for start, end in self._iter_nal_units(data):
            if end > len(data):
                return PictureType.UNKNOWN, False
            header = data[start : min(start + 3, end)].ljust(3, b"\0")
            if self._is_hevc:
                nal_type = header[0] >> 1
                is_slice, is_parameter_set = nal_type < 32, 32 <= nal_type <= 34
            else:
                nal_type = header[0] & 31
                is_slice, is_parameter_set = 1 <= nal_type <= 5, nal_type in (7, 8)
            if is_parameter_set:
                parameter_sets.append(data[start:end].rstrip(b"\0"))
            elif is_slice:
                classify_slice = self._classify_hevc if self._is_hevc else self._classify_h264
                picture_type = classify_slice(nal_type, header)
                break
        return picture_type, self._update_parameter_sets(parameter_sets)

    def _classify_h264(self, nal_type: int, header: bytes) -> PictureType:
        is_first_slice = header[1] & 0x80
        if header[0] & 0x80 or not is_first_slice or nal_type not in (1, 5):
            return PictureType.UNKNOWN
        if nal_type == 5:
            return PictureType.RANDOM_ACCESS
        return PictureType.REFERENCE if header[0] & 0x60 else PictureType.NON_REFERENCE

    def _classify_hevc(self, nal_type: int, header: bytes) -> PictureType:
        is_first_slice, is_base_layer = header[2] & 0x80, not header[0] & 1 and 0 < header[1] < 8
        if not (is_first_slice and is_base_layer):
            return PictureType.UNKNOWN
        self._has_temporal_layers |= header[1] > 1
        if 16 <= nal_type <= 21:
            return PictureType.RANDOM_ACCESS
        if 6 <= nal_type <= 9:
            return PictureType.LEADING
        if nal_type > 5:
            return PictureType.UNKNOWN
        # A higher temporal layer may be predicted from a TRAIL_N picture.
        is_unreferenced = nal_type == 0 and not self._has_temporal_layers
        return PictureType.NON_REFERENCE if is_unreferenced else PictureType.REFERENCE

    def _update_parameter_sets(self, parameter_sets: list[bytes]) -> bool:
        if not parameter_sets:
            return False
        previous, self._parameter_sets = self._parameter_sets, parameter_sets
        if previous is None:
            return any(unit not in self._extradata for unit in parameter_sets)
        return parameter_sets != previous

    def _iter_nal_units(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Yield each NAL unit's start and end. The end of a truncated one is past `data`."""
        if self._length_size:
            end = 0
            while (start := end + self._length_size) < len(data):
                end = start + int.from_bytes(data[end:start])
                yield start, end
            return
        end = data.find(START_CODE)
        while 0 <= end < len(data):
            start = end + len(START_CODE)
            end = data.find(START_CODE, start)
            yield start, end if end >= 0 else len(data)
