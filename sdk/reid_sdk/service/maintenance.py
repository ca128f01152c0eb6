"""Periodic background tasks, and their health."""

import logging
from collections.abc import Callable
from threading import Event, Thread, current_thread
from time import monotonic

from reid_sdk.errors import ReidError

logger = logging.getLogger(__name__)

INTERVAL_SECONDS = 30
STALL_TIMEOUT_SECONDS = 120


class ShutdownRequested(Exception):
    """Interrupts a long task from its progress callback."""


class MaintenanceWorker:
    """Runs a task repeatedly in a thread of its own, whatever the task raises.

    Args:
        name: Identifies the task in the log.
        task: Does one pass. A long one should call `report_progress` regularly.
        interval_seconds: The pause between passes.
        stall_timeout_seconds: The time without success or progress after which it is unhealthy.
    """

    def __init__(
        self,
        name: str,
        task: Callable[[], object],
        interval_seconds: float = INTERVAL_SECONDS,
        stall_timeout_seconds: float = STALL_TIMEOUT_SECONDS,
    ) -> None:
        self._name, self._task = name, task
        self._interval_seconds, self._stall_timeout_seconds = (
            interval_seconds,
            stall_timeout_seconds,
        )
        self._thread = Thread(target=self._run_maintenance, name=f"reid-sdk-{name}")
        self._stop_event = Event()
        self._has_failed = False
        self._last_progress_time = monotonic()

    @property
    def is_healthy(self) -> bool:
        """Whether the thread is alive, its last pass succeeded, and it has not stalled."""
        has_stalled = monotonic() - self._last_progress_time > self._stall_timeout_seconds
        return self._thread.is_alive() and not (self._has_failed or has_stalled)

    def start(self) -> None:
        """Start the thread. The first pass begins immediately."""
        self._last_progress_time = monotonic()
        self._thread.start()

    def stop(self) -> None:
        """Interrupt the task at its next progress report, and join the thread."""
        self._stop_event.set()
        self._thread.join()

    def report_progress(self) -> None:
        """Record that the task is advancing. A call from any other thread is ignored."""
        if current_thread() is self._thread:
            self._last_progress_time = monotonic()
            if self._stop_event.is_set():
                raise ShutdownRequested

    def _run_maintenance(self) -> None:
        while True:
            try:
                self._task()
                self._has_failed, self._last_progress_time = False, monotonic()
            except ShutdownRequested:
                return
            except Exception as error:
                self._has_failed = True
                is_unexpected = not isinstance(error, ReidError | OSError)
                logger.warning("The %s task failed: %s", self._name, error, exc_info=is_unexpected)
            if self._stop_event.wait(self._interval_seconds):
                return
