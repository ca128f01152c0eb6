"""Recognizing a video by its content: as the same file, or as a longer or shorter copy."""

from hashlib import sha256
from pathlib import Path

import msgspec
import numpy as np

SAMPLE_SIZE, SAMPLE_COUNT = 1 << 16, 16
CHECKSUM_INTERVAL = 16  # packets
CHECKSUM_DTYPE = "<u4"


class StreamSignature(msgspec.Struct, frozen=True):
    """Running CRC-32 values of a stream's packets, without the last, which may be truncated.

    Attributes:
        first_checksum: Through the first packet. All copies of a recording share it.
        checksums: Through every `CHECKSUM_INTERVAL`-th packet.
        last_checksum: Through the last but one packet.
        packet_count: Including the last.
        byte_count: Of all packets.
    """

    first_checksum: int
    checksums: bytes
    last_checksum: int
    packet_count: int
    byte_count: int

    @classmethod
    def from_checksums(cls, checksums: np.ndarray, byte_count: int) -> StreamSignature:
        """Build a signature from the running checksum after each packet."""
        complete = checksums[: max(len(checksums) - 1, 1)].astype(CHECKSUM_DTYPE)
        sampled = complete[::CHECKSUM_INTERVAL].tobytes()
        return cls(int(complete[0]), sampled, int(complete[-1]), len(checksums), byte_count)

    def matches_stream(self, checksums: np.ndarray) -> bool:
        """Return whether this stream and the one with these `checksums` differ only in length."""
        if len(checksums) >= self.packet_count:
            return bool(checksums[max(self.packet_count - 2, 0)] == self.last_checksum)
        shorter = StreamSignature.from_checksums(checksums, 0)
        is_verifiable = len(checksums) > CHECKSUM_INTERVAL + 1
        return is_verifiable and self.checksums.startswith(shorter.checksums)


def compute_file_fingerprint(path: Path) -> str:
    """Return a file's size and a hash of samples of it. Stored keys depend on this format."""
    size, digest = path.stat().st_size, sha256()
    positions = np.linspace(0, max(size - SAMPLE_SIZE, 0), SAMPLE_COUNT).astype(int)
    with path.open("rb") as file:
        for position in positions.tolist():
            file.seek(position)
            digest.update(file.read(SAMPLE_SIZE))
    return f"{size} {digest.hexdigest()[:32]}"
