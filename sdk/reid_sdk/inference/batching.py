"""Merging of concurrent callers' requests into shared batches."""

import os
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, field
from threading import Condition

import numpy as np


@dataclass(eq=False)
class _Request[T]:
    item: T
    result: np.ndarray | None = None


@dataclass
class _Queue[T]:
    pending: list[_Request[T]] = field(default_factory=list)
    running_count: int = 0
    condition: Condition = field(default_factory=Condition)


class BatchScheduler[T: Sized]:
    """Runs requests in the callers' own threads, at most `concurrency` batches at once.

    No caller waits for a batch to fill. A batch is one caller's request and those that arrived
    while every slot was busy, up to `max_batch_size` rows.
    """

    def __init__(self, max_batch_size: int, concurrency: int) -> None:
        self._max_batch_size, self._concurrency = max_batch_size, concurrency
        self._queues: dict[int, _Queue[T]] = {}  # by process id: a fork copies no running thread
        self.batch_count = self.row_count = 0

    @property
    def is_idle(self) -> bool:
        """Whether no batch is running in this process."""
        return not self._get_queue().running_count

    def submit_item(self, item: T, run_batch: Callable[[Sequence[T]], np.ndarray]) -> np.ndarray:
        """Return the rows for `item`, computed by this caller's `run_batch` or another's."""
        queue, request = self._get_queue(), _Request(item)
        with queue.condition:
            queue.pending.append(request)
            try:
                queue.condition.wait_for(
                    lambda: (
                        request.result is not None
                        or (queue.running_count < self._concurrency and request in queue.pending)
                    )
                )
            finally:
                if request in queue.pending:
                    queue.pending.remove(request)
            if request.result is not None:
                return request.result
            others = self._take_pending(queue, self._max_batch_size - len(item))
            queue.running_count += 1
        try:
            return self._run_requests(request, others, run_batch)
        finally:
            with queue.condition:
                queue.running_count -= 1
                queue.pending[:0] = [other for other in others if other.result is None]
                served = [item, *(other.item for other in others if other.result is not None)]
                self.batch_count += 1
                self.row_count += sum(map(len, served))
                queue.condition.notify_all()

    def _get_queue(self) -> _Queue[T]:
        return self._queues.get(os.getpid()) or self._queues.setdefault(os.getpid(), _Queue())

    @staticmethod
    def _take_pending(queue: _Queue[T], free_row_count: int) -> list[_Request[T]]:
        taken = []
        for request in list(queue.pending):
            if len(request.item) <= free_row_count:
                queue.pending.remove(request)
                taken.append(request)
                free_row_count -= len(request.item)
        return taken

    @staticmethod
    def _run_requests(
        own: _Request[T],
        others: Sequence[_Request[T]],
        run_batch: Callable[[Sequence[T]], np.ndarray],
    ) -> np.ndarray:
        try:
            rows = run_batch([own.item, *(other.item for other in others)])
        except Exception:
            if not others:
                raise
            return run_batch([own.item])  # the others are queued again, so only the cause fails
        start = len(own.item)
        for other in others:
            other.result = rows[start : start + len(other.item)]
            start += len(other.item)
        return rows[: len(own.item)]
