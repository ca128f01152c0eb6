"""The time to compute retrieval metrics at Market-1501's size, against NumPy's argsort.

python benchmarks/scoring.py
"""

from pathlib import Path
from timeit import repeat

import numpy as np

from reid_sdk.datasets import Crop
from reid_sdk.datasets.market import Market
from reid_sdk.evaluation.metrics import compute_retrieval_metrics

QUERY_COUNT, GALLERY_SIZE, IDENTITY_COUNT, CAMERA_COUNT = 3368, 15913, 750, 6


def main() -> None:
    rng = np.random.default_rng(0)
    scores = rng.random((QUERY_COUNT, GALLERY_SIZE), np.float32)
    labels = rng.integers((IDENTITY_COUNT, CAMERA_COUNT), size=(QUERY_COUNT + GALLERY_SIZE, 2))
    crops = [Crop(Path(), str(person), "visible", f"c{camera}") for person, camera in labels]
    queries, gallery = crops[:QUERY_COUNT], crops[QUERY_COUNT:]

    def compute_metrics() -> None:
        ignore_mask = Market(Path()).build_ignore_mask(queries, gallery)
        compute_retrieval_metrics(
            scores,
            [crop.person for crop in queries],
            [crop.person for crop in gallery],
            ignore_mask,
        )

    metrics_seconds, argsort_seconds = (
        min(repeat(function, number=1, repeat=3)) for function in (compute_metrics, scores.argsort)
    )
    ratio = metrics_seconds / argsort_seconds
    print(f"metrics {metrics_seconds:.2f} s, argsort {argsort_seconds:.2f} s, ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
