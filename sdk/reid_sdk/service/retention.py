"""Expiry of old crops, with protection against a wrong system clock."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from reid_sdk.gallery.gallery import Gallery
from reid_sdk.service.audit import AuditLog
from reid_sdk.utils.filesystem import write_atomically

logger = logging.getLogger(__name__)

SECONDS_PER_DAY = 86_400.0
MAX_DRIFT_SECONDS = 300  # between the wall clock and the monotonic clock, for each reading
MAX_DOWNTIME_SECONDS = SECONDS_PER_DAY  # longer downtime is indistinguishable from a clock jump
HOLD_SECONDS = SECONDS_PER_DAY
AUDIT_NAME = "--keep-days"  # serialized in audit.jsonl


@dataclass
class ClockJump:
    size_seconds: float
    remaining_hold_seconds: float = HOLD_SECONDS


class TrustedClock:
    """The system time, minus each forward jump that has not yet persisted for `HOLD_SECONDS`.

    Its file has the trusted Unix time on the first line, then one line for each held `ClockJump`.
    """

    def __init__(self, file: Path) -> None:
        self._file = file
        self.held_jumps: list[ClockJump] = []
        self._wall_time, self._monotonic_time = time.time(), time.monotonic()
        with suppress(FileNotFoundError, ValueError):
            first_line, *jump_lines = file.read_text().splitlines()
            trusted_time = float(first_line)
            self.held_jumps = [
                ClockJump(float(size), float(remaining))
                for size, remaining in map(str.split, jump_lines)
            ]
            downtime = self._wall_time - trusted_time - self._sum_jumps()
            if downtime > MAX_DOWNTIME_SECONDS:
                # Half a hold: a service that always stops for this long still expires crops, but
                # a second wrong clock does not confirm the first.
                self._advance_holds(HOLD_SECONDS / 2)
                self._apply_jump(downtime)
            elif downtime > 0:
                self._advance_holds(downtime)
            else:
                self._apply_jump(downtime)

    def read_time(self) -> float:
        """Return the trusted Unix time."""
        wall_time, monotonic_time = time.time(), time.monotonic()
        elapsed = monotonic_time - self._monotonic_time
        drift = wall_time - self._wall_time - elapsed
        self._wall_time, self._monotonic_time = wall_time, monotonic_time
        self._advance_holds(elapsed)
        if abs(drift) > MAX_DRIFT_SECONDS:
            self._apply_jump(drift)
        return wall_time - self._sum_jumps()

    def save_state(self) -> None:
        """Persist the last reading, so that a restart neither ends nor restarts a hold."""
        lines = [str(self._wall_time - self._sum_jumps())]
        lines += [f"{jump.size_seconds} {jump.remaining_hold_seconds}" for jump in self.held_jumps]
        with write_atomically(self._file) as temporary_path:
            temporary_path.write_text("\n".join(lines))

    def _sum_jumps(self) -> float:
        return sum(jump.size_seconds for jump in self.held_jumps)

    def _advance_holds(self, seconds: float) -> None:
        for jump in self.held_jumps:
            jump.remaining_hold_seconds -= seconds
        self.held_jumps = [jump for jump in self.held_jumps if jump.remaining_hold_seconds > 0]

    def _apply_jump(self, seconds: float) -> None:
        """Hold a forward jump. A backward one cancels held jumps, newest first."""
        if seconds > 0:
            self.held_jumps = [*self.held_jumps, ClockJump(seconds)]
            logger.warning(
                "The clock jumped forward by %.1f hours, which retention will ignore for a day. "
                "To accept it now, stop the service, delete %s and start it again.",
                seconds / 3600,
                self._file,
            )
            return
        remaining_jumps = []
        for jump in reversed(self.held_jumps):
            seconds += jump.size_seconds
            if seconds > MAX_DRIFT_SECONDS:
                remaining_jumps.append(ClockJump(seconds, jump.remaining_hold_seconds))
            seconds = min(seconds, 0)
        self.held_jumps = remaining_jumps[::-1]


class RetentionPolicy:
    """Erases crops that are older than `keep_days` by a `TrustedClock`, and audits each erasure."""

    def __init__(
        self, gallery: Gallery, keep_days: float, state_directory: Path, audit: AuditLog
    ) -> None:
        self._gallery, self._keep_seconds, self._audit = gallery, keep_days * SECONDS_PER_DAY, audit
        self._clock = TrustedClock(state_directory / "clock")
        self._unaudited_count = 0

    @property
    def is_held(self) -> bool:
        """Whether a clock jump is being ignored."""
        return bool(self._clock.held_jumps)

    def expire_crops(self) -> None:
        """Run one pass. It erases before it writes any file, because the disk may be full.

        Raises:
            StoreError: The gallery or the audit log failed. The next pass resumes the work.
            OSError: The clock's state cannot be saved.
        """
        cutoff = datetime.fromtimestamp(self._clock.read_time() - self._keep_seconds, UTC)
        try:
            self._erase_expired_crops(cutoff)
        finally:
            if self._unaudited_count:
                self._audit.append_entry(
                    AUDIT_NAME, "expire", before=cutoff, crops=self._unaudited_count
                )
                self._unaudited_count = 0
            self._clock.save_state()

    def _erase_expired_crops(self, cutoff: datetime) -> None:
        expired_count = self._gallery.expire(cutoff, dry_run=True)
        try:
            self._unaudited_count += self._gallery.expire(cutoff)
        except Exception:  # a failure or a shutdown can follow committed deletions
            remaining_count = self._gallery.expire(cutoff, dry_run=True)
            self._unaudited_count += max(expired_count - remaining_count, 0)
            raise
