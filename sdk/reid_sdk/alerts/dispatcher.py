"""Delivery of alarms to a callback that may fail."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from reid_sdk.alerts.watch_list import Alarm
from reid_sdk.errors import ReidError

logger = logging.getLogger(__name__)

MIN_RETRY_DELAY_SECONDS, MAX_RETRY_DELAY_SECONDS = 1.0, 60.0  # the delay doubles each time
FLUSH_ATTEMPT_COUNT = 3


@dataclass(eq=False)
class _PendingAlarm:
    alarm: Alarm
    failed_at: float = 0
    retry_delay: float = 0
    error: Exception | None = None


class AlarmDispatcher:
    """A queue that holds each alarm until the callback returns. No alarm blocks another."""

    def __init__(self, callback: Callable[[Alarm], object]) -> None:
        self._callback = callback
        self._queue: list[_PendingAlarm] = []

    def enqueue(self, alarm: Alarm) -> None:
        """Queue `alarm` for the next `dispatch` or `flush`."""
        self._queue.append(_PendingAlarm(alarm))

    def dispatch(self, timestamp: float) -> None:
        """Deliver new alarms, and those whose retry delay has elapsed at `timestamp` seconds."""
        for pending in self._queue.copy():
            if not 0 <= timestamp - pending.failed_at < pending.retry_delay:
                pending.failed_at = timestamp
                self._deliver_alarm(pending)

    def flush(self) -> None:
        """Deliver every queued alarm now.

        Raises:
            ReidError: The callback keeps failing. Its alarms stay queued.
        """
        for _ in range(FLUSH_ATTEMPT_COUNT):
            for pending in self._queue.copy():
                self._deliver_alarm(pending)
        if self._queue:
            error = self._queue[0].error
            raise ReidError(
                f"The watch list's `callback` raised {error!r}. Undelivered alarms: "
                f"{len(self._queue)}. Call close() again to retry."
            ) from error

    def _deliver_alarm(self, pending: _PendingAlarm) -> None:
        try:
            self._callback(pending.alarm)
        except Exception as error:
            logger.exception("The watch list's callback failed. The alarm will be retried.")
            pending.error = error
            pending.retry_delay = min(
                max(2 * pending.retry_delay, MIN_RETRY_DELAY_SECONDS), MAX_RETRY_DELAY_SECONDS
            )
        else:
            self._queue.remove(pending)
