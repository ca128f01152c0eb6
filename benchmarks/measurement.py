"""Interleaved timing, so that a busy machine slows every candidate alike."""

from collections.abc import Callable, Iterable, Sequence
from statistics import median
from time import perf_counter


def time_candidates[T](
    candidates: Sequence[Callable[[T], object]], inputs: Iterable[T]
) -> list[float]:
    """Return each candidate's median time for an input, in milliseconds."""
    rounds = [[_time_call(candidate, each) for candidate in candidates] for each in inputs]
    return [median(times) for times in zip(*rounds, strict=True)]


def _time_call[T](candidate: Callable[[T], object], argument: T) -> float:
    candidate(argument)  # the previous candidate has evicted the caches
    start = perf_counter()
    candidate(argument)
    return 1000 * (perf_counter() - start)
