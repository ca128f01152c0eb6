"""The results of an evaluation, with the settings that produced them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reid_sdk.datasets import Crop, Settings
from reid_sdk.evaluation.metrics import RetrievalMetrics

RANKS = (1, 5, 10, 20)


@dataclass(frozen=True)
class Trial:
    """One model's results on one query and gallery split."""

    number: int
    model: str
    space: str
    queries: list[Crop]
    gallery: list[Crop]
    results: dict[str, RetrievalMetrics]  # by query type: the main result, then its controls

    def count_images(self) -> dict[str, int]:
        """Count the queries, those with a true match ("scored"), and the gallery images."""
        scored_count = len(next(iter(self.results.values())).query_index)
        return {"queries": len(self.queries), "scored": scored_count, "gallery": len(self.gallery)}


@dataclass(frozen=True)
class Report:
    """The results of all evaluated trials."""

    dataset: str
    data: Path
    settings: Settings
    descriptions: Path | None
    device: str
    trials: list[Trial]

    @property
    def query_types(self) -> list[str]:
        """The main query type, such as "infrared+text", then its controls."""
        return list(self.trials[0].results)

    def summarize_metrics(self, query_type: str) -> dict[str, tuple[float, float]]:
        """Return each metric's mean and standard deviation over the trials, in percent."""
        results = [trial.results[query_type] for trial in self.trials]
        metrics = {
            f"Rank-{k}": [result.compute_rank_accuracy(k) for result in results] for k in RANKS
        }
        metrics["mAP"] = [result.mean_ap for result in results]
        metrics["mINP"] = [result.mean_inp for result in results]
        return {
            name: (100 * float(np.mean(values)), 100 * float(np.std(values)))
            for name, values in metrics.items()
        }

    def compute_cmc(self, query_type: str) -> list[float]:
        """Return Rank-1 to Rank-20 in percent, averaged over the trials."""
        results = [trial.results[query_type] for trial in self.trials]
        return [
            100 * float(np.mean([result.compute_rank_accuracy(k) for result in results]))
            for k in range(1, RANKS[-1] + 1)
        ]

    def to_dict(self) -> dict[str, object]:
        """Return the settings, counts and metrics as JSON-serializable values."""
        settings = vars(self.settings) | {"descriptions": self.descriptions, "device": self.device}
        return {
            "dataset": self.dataset,
            "data": str(self.data),
            "settings": {
                name: str(value) if isinstance(value, Path) else value
                for name, value in settings.items()
            },
            "trials": [
                {"trial": trial.number, "model": trial.model, "space": trial.space}
                | trial.count_images()
                for trial in self.trials
            ],
            "results": {
                query_type: {
                    name: {"mean": mean, "std": std}
                    for name, (mean, std) in self.summarize_metrics(query_type).items()
                }
                | {"cmc": self.compute_cmc(query_type)}
                for query_type in self.query_types
            },
        }
