"""reid-sdk adapt"""

from pathlib import Path
from typing import Annotated

import typer

from reid_cli.console import ProgressBar, print_status, print_table
from reid_cli.options import Cores, Device


def adapt(
    crops: Annotated[
        str, typer.Argument(help="A gallery, or a directory with one subdirectory per camera.")
    ],
    out: Annotated[Path, typer.Option(help="The new model directory.")],
    model: Annotated[str, typer.Option(help="gsc, sketch, or a directory from `train`.")] = "gsc",
    minutes: Annotated[float, typer.Option(help="The time budget.")] = 15,
    validate: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Labelled crops to evaluate before and after."),
    ] = None,
    device: Device = "auto",
    cores: Cores = None,
) -> None:
    """Fine-tune a model on one site's unlabelled crops.

    \b
    reid-sdk adapt crops/ --out models/site
    reid-sdk adapt crops/ --model sketch --minutes 30 --validate people/ --out models/site-sketch
    """
    from reid_export import export
    from reid_sdk.evaluation import headlines
    from reid_train import adaptation

    metrics_before = headlines(model, validate) if validate else {}
    with ProgressBar("Adapting") as progress_bar:
        checkpoint = adaptation.adapt(
            crops, out, model, minutes=minutes, device=device, cores=cores, progress=progress_bar
        )
    export(checkpoint, out)
    if validate:
        rows: list[tuple[object, ...]] = [("query", "Rank-1", "mAP")]
        for modality, metrics_after in headlines(str(out), validate).items():
            pairs = zip(metrics_before[modality], metrics_after, strict=True)
            rows.append((modality, *(f"{before:.1f} to {after:.1f}" for before, after in pairs)))
        print_table(rows)
    else:
        print_status("Accuracy was not measured. Pass labelled crops as --validate to measure it.")
    print(out)
