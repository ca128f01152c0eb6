"""What both SQL engines share: statement execution, and connections that never cross a fork."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from threading import Condition, Lock
from typing import Any, Protocol
from weakref import WeakSet, finalize

from reid_sdk.errors import ReidError

type SqlExecutor = Callable[..., list[Any]]  # (statement with ? placeholders, *values) to rows


def format_id_list(ids: Iterable[int]) -> str:
    """Format integers for an `IN (...)` clause."""
    return ", ".join(f"{number:d}" for number in ids) or "NULL"


class ConnectionPool(Protocol):
    def close(self) -> None: ...


class ForkSafePool[Pool: ConnectionPool]:
    """Opens a connection pool on demand, and closes it before the process forks.

    A child would otherwise share its parent's sockets, or assume that it holds its file locks.
    """

    def __init__(self, name: str, open_pool: Callable[[], Pool]) -> None:
        self._name, self._open_pool = name, open_pool
        self._pool: Pool | None = None
        self._close_pool: Callable[[], object] = lambda: None
        self._entry_lock, self._idle = Lock(), Condition()
        self._user_count, self._is_closed = 0, False
        _instances.add(self)

    @contextmanager
    def acquire(self) -> Generator[Pool]:
        """Yield the pool. A fork waits until the block ends, so blocks must not be nested."""
        with self._entry_lock, self._idle:
            if self._is_closed:
                raise ReidError(f"Gallery {self._name} is closed.")
            if self._pool is None:
                self._pool = self._open_pool()
                self._close_pool = finalize(self, self._pool.close)
            pool = self._pool
            self._user_count += 1
        try:
            yield pool
        finally:
            with self._idle:
                self._user_count -= 1
                self._reset_if_closed()
                self._idle.notify_all()

    def discard(self) -> None:
        """Close the pool after a connection failure, so that the next call opens a new one."""
        with self._entry_lock:
            self._reset()

    def close(self) -> None:
        """Close the pool permanently, as soon as running transactions have ended."""
        with self._idle:
            self._is_closed = True
            self._reset_if_closed()

    def suspend(self) -> None:
        """Block new transactions, wait for running ones, and close the pool."""
        self._entry_lock.acquire()
        with self._idle:
            self._idle.wait_for(lambda: not self._user_count)
        self._reset()

    def resume(self) -> None:
        """Undo `suspend`."""
        self._entry_lock.release()

    def _reset_if_closed(self) -> None:
        if self._is_closed and not self._user_count:
            self._reset()

    def _reset(self) -> None:
        self._pool = None
        self._close_pool()


_instances: WeakSet[ForkSafePool[Any]] = WeakSet()
_suspended: list[ForkSafePool[Any]] = []
_fork_lock = Lock()


def _suspend_all() -> None:
    _fork_lock.acquire()
    for instance in list(_instances):
        instance.suspend()
        _suspended.append(instance)


def _resume_all() -> None:
    while _suspended:
        _suspended.pop().resume()
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_suspend_all, after_in_parent=_resume_all, after_in_child=_resume_all
    )
