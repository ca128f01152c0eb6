from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from reid_sdk.inference.batching import BatchScheduler


def submit_while_blocked(items, wait_until, max_batch_size=8):
    """Submit `items` while a first batch runs. Return their futures and the size of each batch."""
    scheduler, release, batch_sizes = BatchScheduler(max_batch_size, concurrency=1), Event(), []

    def negate_rows(batch):
        release.wait(30)
        rows = np.concatenate(batch)
        batch_sizes.append(len(rows))
        if (rows < 0).any():
            raise ValueError("negative row")
        return -rows

    with ThreadPoolExecutor(len(items) + 1) as pool:
        pool.submit(scheduler.submit_item, [0], negate_rows)
        wait_until(lambda: not scheduler.is_idle)
        futures = [pool.submit(scheduler.submit_item, item, negate_rows) for item in items]
        wait_until(lambda: len(scheduler._get_queue().pending) == len(items))
        release.set()
    return futures, batch_sizes[1:]


def test_waiting_callers_share_batches_up_to_the_limit(wait_until):
    items = [[number, number + 100] for number in range(6)]
    futures, batch_sizes = submit_while_blocked(items, wait_until)
    assert [(-future.result()).tolist() for future in futures] == items
    assert batch_sizes == [8, 4]


def test_failure_reaches_only_its_caller(wait_until):
    first, failing, last = submit_while_blocked([[1], [-2], [3]], wait_until)[0]
    assert (first.result().tolist(), last.result().tolist()) == ([-1], [-3])
    with pytest.raises(ValueError, match="negative row"):
        failing.result()
