"""Parallel execution of a job in batches of bounded size."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from math import ceil


def get_cpu_count() -> int:
    """Return the number of cores in this process's affinity mask."""
    return os.process_cpu_count() or 1


class BatchExecutor:
    """A thread pool for jobs that release the GIL. It is recreated in a forked process."""

    def __init__(self, threads: int, smallest_batch: int, largest_batch: int) -> None:
        self._thread_count = threads
        self._min_batch_size, self._max_batch_size = smallest_batch, largest_batch
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by process id

    def map[T](self, job: Callable[[range], T], count: int) -> Iterator[T]:
        """Run `job` on consecutive batches of range(count), and yield its results in order."""
        size = ceil(count / self._thread_count)
        size = min(max(size, self._min_batch_size), self._max_batch_size)
        batches = [range(start, min(start + size, count)) for start in range(0, count, size)]
        if self._thread_count == 1 or len(batches) <= 1:
            yield from map(job, batches)
            return
        pool = self._pools.get(os.getpid()) or self._pools.setdefault(
            os.getpid(), ThreadPoolExecutor(self._thread_count, "reid-sdk")
        )
        if len(batches) > self._thread_count:
            yield from pool.map(job, batches, buffersize=2 * self._thread_count)
            return
        # The caller's thread is already running, and takes a batch instead of waiting for one.
        others = pool.map(job, batches[1:])
        yield job(batches[0])
        yield from others
