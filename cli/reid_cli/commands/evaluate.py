"""reid-sdk evaluate"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reid_cli.console import ProgressBar, print_table
from reid_cli.options import Descriptions, Device, Json, NoText, check_image_output

if TYPE_CHECKING:
    from reid_sdk.evaluation import Report


def evaluate(
    data: Annotated[Path, typer.Option(help="A published or custom dataset.")],
    model: Annotated[
        str, typer.Option(help="A shipped model or a directory; {trial} is each trial's number.")
    ] = "gsc",
    direction: Annotated[
        str | None, typer.Option(help="QUERIES-GALLERY, such as visible-infrared.")
    ] = None,
    mode: Annotated[str | None, typer.Option(help="SYSU-MM01: all or indoor.")] = None,
    shots: Annotated[int | None, typer.Option(help="SYSU-MM01 and LLCM: 1 or 10.")] = None,
    trial: Annotated[int | None, typer.Option(help="Only this trial.", show_default="all")] = None,
    trial_file: Annotated[Path | None, typer.Option(help="SYSU-MM01's rand_perm_cam.mat.")] = None,
    descriptions: Descriptions = None,
    no_text: NoText = False,
    device: Device = "auto",
    as_json: Json = False,
    plot: Annotated[Path | None, typer.Option(metavar="F.png", help="Save the CMC curves.")] = None,
) -> None:
    """Evaluate a model under a dataset's protocol.

    \b
    reid-sdk evaluate --model gsc --data people/
    reid-sdk evaluate --model runs/sysu --data SYSU-MM01/ --mode indoor --shots 10 --plot cmc.png
    reid-sdk evaluate --model 'runs/regdb-{trial}' --data RegDB/ --direction visible-infrared
    """
    from reid_sdk import evaluation
    from reid_sdk.datasets import Settings

    if plot:
        from reid_sdk.evaluation.plot import plot_cmc

        check_image_output("--plot", plot, inputs=[])
    with ProgressBar("Embedding") as progress_bar:
        report = evaluation.evaluate(
            model,
            data,
            Settings(direction, mode, shots, trial_file),
            trial=trial,
            descriptions=descriptions,
            text=not no_text,
            device=device,
            progress=progress_bar,
        )
    if as_json:
        print(json.dumps(report.to_dict(), indent=2))
    else:
        _print_settings(report)
        print()
        _print_metrics(report)
    if plot:
        plot_cmc(report, plot)


def _print_settings(report: Report) -> None:
    counts = [trial.count_images() for trial in report.trials]
    models = dict.fromkeys(f"{trial.model} ({trial.space})" for trial in report.trials)
    fields = {
        "data": f"{report.dataset} ({report.data})",
        "model": ", ".join(models),
        "device": report.device,
        **{name.replace("_", " "): value for name, value in vars(report.settings).items() if value},
        "descriptions": report.descriptions or "none",
        "trials": ", ".join(str(trial.number) for trial in report.trials),
        **{name: " or ".join(sorted({f"{row[name]:,}" for row in counts})) for name in counts[0]},
    }
    print_table(list(fields.items()))


def _print_metrics(report: Report) -> None:
    cell_format = "{:.1f} ± {:.1f}" if len(report.trials) > 1 else "{:.1f}"
    rows: list[tuple[object, ...]] = [("query", *report.summarize_metrics(report.query_types[0]))]
    for query_type in report.query_types:
        metrics = report.summarize_metrics(query_type).values()
        rows.append((query_type, *(cell_format.format(mean, std) for mean, std in metrics)))
    print_table(rows)
