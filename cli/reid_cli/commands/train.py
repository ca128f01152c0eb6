"""reid-sdk train"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from reid_cli.console import ProgressBar, print_status
from reid_cli.options import Cores, Descriptions, Device, NoText
from reid_sdk import ReidError


def train(
    model: Annotated[str, typer.Option(help="The model to train: gsc or sketch.")] = "gsc",
    recipe: Annotated[str, typer.Option(help="edge, paper or a TOML file.")] = "edge",
    data: Annotated[
        Path | None,
        typer.Option(help="A published or custom dataset.", show_default="generated people"),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The output directory. An unfinished run resumes.", show_default="runs/MODEL"
        ),
    ] = None,
    init: Annotated[
        str | None, typer.Option(help="Start from a shipped model or a checkpoint.")
    ] = None,
    trial: Annotated[int, typer.Option(help="RegDB and PKU-Sketch: the split.")] = 1,
    descriptions: Descriptions = None,
    no_text: NoText = False,
    device: Device = "auto",
    cores: Cores = None,
) -> None:
    """Train a model, and export it to a directory that --model accepts.

    \b
    reid-sdk train --model gsc
    reid-sdk train --model gsc --data people/ --init gsc --out runs/site
    reid-sdk train --model sketch --recipe paper --data PKUSketchRE-ID_V1/ --trial 3
    torchrun --nproc-per-node 4 -m reid_cli train --recipe paper --data SYSU-MM01/
    """
    from reid_export import export
    from reid_train import training
    from reid_train.data.subjects import Data
    from reid_train.engine.loop import StepMetrics
    from reid_train.recipes import disable_text, load_recipe
    from reid_train.utils.distributed import DistributedContext

    if not (is_primary := DistributedContext.from_environment().is_primary):
        logging.disable()
    if descriptions and (no_text or not data):
        raise ReidError(f"--descriptions requires --data and no --no-text, got {descriptions}.")
    if trial != 1 and not data:
        raise ReidError(f"--trial requires --data, got {trial}.")
    out, loaded_recipe = out or Path("runs", model), load_recipe(model, recipe)
    with ProgressBar("Training") as progress_bar:

        def report_step(metrics: StepMetrics) -> None:
            progress_bar(metrics.step, metrics.step_count)
            if metrics.validation:
                scores = ", ".join(
                    f"{key} {value:.1f}" for key, value in metrics.validation.items()
                )
                print_status(f"Step {metrics.step:,}: loss {metrics.loss:.2f}; mAP {scores}.")

        checkpoint = training.train(
            disable_text(loaded_recipe) if no_text else loaded_recipe,
            out,
            data=Data(data, trial, descriptions) if data else None,
            init=init,
            device=device,
            cores=cores,
            report=report_step,
        )
    if is_primary:
        export(checkpoint, out)
        print(out)
