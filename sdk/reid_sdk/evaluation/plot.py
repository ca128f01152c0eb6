"""Plots of the cumulative match characteristic (CMC)."""

from pathlib import Path

from matplotlib.figure import Figure

from reid_sdk.evaluation.report import RANKS, Report
from reid_sdk.utils.filesystem import write_atomically


def plot_cmc(report: Report, file: Path) -> None:
    """Save one curve for each query type. The suffix of `file` selects the image format."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for query_type in report.query_types:
        cmc = report.compute_cmc(query_type)
        axes.plot(range(1, len(cmc) + 1), cmc, marker=".", label=query_type)
    axes.set(xlabel="rank", ylabel="queries matched (%)", xticks=RANKS, ylim=(0, 100))
    axes.set_title(f"{report.dataset}, {report.settings.direction}", parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend()
    with write_atomically(file) as temporary_path:
        figure.savefig(temporary_path, dpi=150)
