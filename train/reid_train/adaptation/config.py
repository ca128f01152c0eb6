"""The limits and sizes of an adaptation run."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic


@dataclass(frozen=True)
class AdaptationConfig:
    """Settings that `adapt` rarely needs changed.

    Attributes:
        min_crop_count: Fewer crops are rejected.
        max_crop_count: From more crops, this many are sampled.
        min_cluster_count: A round that finds fewer identities fails.
        steps_per_round: Training steps between two clusterings.
        caption_count: Generated descriptions from which each cluster's are selected.
        clock: Returns the current time in seconds.
    """

    min_crop_count: int = 1000
    max_crop_count: int = 12_000
    min_cluster_count: int = 30
    steps_per_round: int = 100
    caption_count: int = 10_000
    clock: Callable[[], float] = monotonic
