"""The audit log of reads and erasures."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from threading import Lock

from msgspec import to_builtins

from reid_sdk.errors import StoreError


class AuditLog:
    """A JSON Lines file. It is reopened for each entry, so that it can be rotated at any time."""

    def __init__(self, state_directory: Path) -> None:
        self.file = state_directory / "audit.jsonl"
        self._lock = Lock()

    def append_entry(self, name: str, action: str, **details: object) -> None:
        """Write one entry durably.

        Args:
            name: The owner of the token that made the request.
            action: The operation.
            **details: The operation's arguments and results.

        Raises:
            StoreError: The entry cannot be written. The caller must not release any data.
        """
        entry = {"time": datetime.now(UTC), "name": name, "action": action, **details}
        line = json.dumps(to_builtins(entry)).encode() + b"\n"
        try:
            with open(self.file, "a+b", opener=_open_private_file) as stream:
                with self._lock:
                    if stream.seek(0, os.SEEK_END):
                        stream.seek(-1, os.SEEK_END)
                        if stream.read(1) != b"\n":  # a full disk truncated the previous entry
                            line = b"\n" + line
                    stream.write(line)
                    stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            raise StoreError(f"The audit log cannot be written: {error.strerror}.") from None


def _open_private_file(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
