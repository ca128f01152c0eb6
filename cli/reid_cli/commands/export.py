"""reid-sdk export"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from reid_sdk import ReidError


def export(
    model: Annotated[Literal["gsc", "sketch", "detector"], typer.Option()] = "gsc",
    checkpoint: Annotated[
        Path | None, typer.Option(help="From `train`.", show_default="the shipped one")
    ] = None,
    precision: Annotated[
        Literal["fp32", "fp16", "int8"], typer.Option(help="Of the image graph.")
    ] = "fp32",
    calibration: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Crops, for int8.", show_default="generated people"),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A detector on Hugging Face.", show_default="D-FINE small"
        ),
    ] = None,
    size: Annotated[
        tuple[int, int] | None,
        typer.Option(min=64, max=2048, metavar="HEIGHT WIDTH", help="Of a detector's input."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The model directory.", show_default="models/MODEL")
    ] = None,
) -> None:
    """Export a checkpoint to ONNX, and check each graph against torch.

    \b
    reid-sdk export --model gsc
    reid-sdk export --model gsc --checkpoint runs/site/checkpoint.safetensors --out models/site
    reid-sdk export --checkpoint runs/sysu --precision int8 --calibration crops/ --out models/int8
    reid-sdk export --model detector
    """
    out = out or Path("models", model)
    if model == "detector":
        if checkpoint or calibration or precision != "fp32":
            raise ReidError("A detector takes only --source, --size and --out.")
        from reid_export.detector import DEFAULT_SOURCE, export_detector

        export_detector(out, source or DEFAULT_SOURCE, size)
    else:
        if source or size:
            raise ReidError("--source and --size are for --model detector.")
        from reid_export import export

        export(checkpoint or model, out, method=model, precision=precision, calibration=calibration)
    print(out)
