"""What a gallery's receipts record about each indexed video.

Receipts outlive erased crops, so they hold nothing about a person. The keys and JSON names here
are stored in galleries, and must not change.
"""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from reid_sdk.gallery.gallery import Gallery
from reid_sdk.storage.records import hash_key
from reid_sdk.video.signature import StreamSignature


class IndexingCheckpoint(msgspec.Struct, frozen=True):
    """A frame with no open track. A run that resumes there selects the same crops."""

    frame_number: int = msgspec.field(default=0, name="frame")
    last_track_id: int = msgspec.field(default=0, name="last_track")
    is_done: bool = False


class RecordingState(msgspec.Struct, frozen=True, kw_only=True):
    """The content and options with which a recording was last indexed.

    Attributes:
        recording_id: The start of the `source` of all its crops.
        tracks_fingerprint: None if a detector provided the boxes.
        frame_rates: For each revision, the rate that timed a raw stream, or else 1. Changing the
            boxes, modality or rate adds a revision, whose crops replace the earlier ones.
        partly_erased_sources: Replaced tracks of which only some crops had been erased.
        predates_tombstones: Whether release 0.1.0 indexed it.
    """

    recording_id: str
    file_fingerprint: str
    signature: StreamSignature
    path_hash: str
    camera: str | None
    start: datetime | None
    tracks_fingerprint: str | None
    tracks_last_frame: int
    modality: str
    frame_rates: tuple[float, ...]
    partly_erased_sources: frozenset[str] = frozenset()
    predates_tombstones: bool = False

    @property
    def revision(self) -> int:
        return len(self.frame_rates) - 1

    @property
    def source_prefix(self) -> str:
        """The start of the `source` of the current revision's crops."""
        return f"{self.recording_id} @{self.revision}" if self.revision else self.recording_id

    def parse_revision(self, source: str) -> int:
        """Return the revision to which one of this recording's tracks belongs."""
        _, marker, *fields = source.split(" ")
        is_marker = len(fields) > 1 and marker.startswith("@") and marker[1:].isdecimal()
        return min(int(marker[1:]), self.revision) if is_marker else 0


@dataclass(frozen=True)
class RecordingRegistry:
    """Typed access to the receipts of recordings."""

    gallery: Gallery

    def find_id_by_file(self, file_fingerprint: str, path: Path) -> str | None:
        """Return the id of the recording that was indexed from this content at this path."""
        return self._get_receipt(_format_file_key(file_fingerprint, path))

    def find_states_by_first_packet(self, signature: StreamSignature) -> list[RecordingState]:
        """Return the recordings whose stream starts with the same packet."""
        recording_ids = self._get_receipt(_format_first_packet_key(signature)) or ""
        return list(filter(None, map(self.load_state, recording_ids.split())))

    def load_state(self, recording_id: str) -> RecordingState | None:
        """Return None for an unknown recording, or one that only release 0.1.0 indexed."""
        stored = self._get_receipt(f"recording {recording_id}")
        return msgspec.json.decode(stored, type=RecordingState) if stored else None

    def save_state(self, state: RecordingState, path: Path) -> None:
        """Store `state`, and make it findable by its file and by its first packet."""
        recording_id, key = state.recording_id, _format_first_packet_key(state.signature)
        if recording_id not in (recording_ids := (self._get_receipt(key) or "").split()):
            self.gallery.set_receipt(key, " ".join([*recording_ids, recording_id]))
        self.gallery.set_receipt(f"recording {recording_id}", msgspec.json.encode(state).decode())
        self.gallery.set_receipt(_format_file_key(state.file_fingerprint, path), recording_id)

    def load_checkpoint(self, source_prefix: str) -> IndexingCheckpoint:
        """Return a revision's checkpoint, or its start if it has none."""
        stored = self._get_receipt(source_prefix) or "{}"
        return msgspec.json.decode(stored, type=IndexingCheckpoint)

    def save_checkpoint(self, source_prefix: str, checkpoint: IndexingCheckpoint) -> None:
        """Store a revision's checkpoint."""
        self.gallery.set_receipt(source_prefix, msgspec.json.encode(checkpoint).decode())

    def _get_receipt(self, key: str) -> str | None:
        return self.gallery.get_receipts([key])[0]


def compute_recording_id(
    file_fingerprint: str,
    tracks_fingerprint: str | None,
    camera: str | None,
    start: datetime | None,
) -> str:
    """Return the id of a recording that is first indexed with these options."""
    options = file_fingerprint, tracks_fingerprint, camera, start and start.timestamp()
    return hash_key(ascii(options)).hex()


def compute_path_hash(path: Path) -> str:
    """Return a hash of the resolved `path`."""
    return hash_key(ascii(path.resolve().as_posix())).hex()


def _format_file_key(file_fingerprint: str, path: Path) -> str:
    return ascii((file_fingerprint, path.resolve().as_posix()))


def _format_first_packet_key(signature: StreamSignature) -> str:
    return f"first packet {signature.first_checksum}"
