"""reid-sdk bench"""

import json
from typing import Annotated

import typer

from reid_cli.console import print_table
from reid_cli.options import Device, Json
from reid_sdk import Model

BOX_COUNTS = 1, 8, 32


def bench(
    model: Annotated[str, typer.Option(help="gsc, sketch or a model directory.")] = "gsc",
    device: Device = "auto",
    threads: Annotated[int | None, typer.Option(min=1, show_default="all cores")] = None,
    seconds: Annotated[float, typer.Option(min=0, max=600, help="For each row.")] = 3,
    as_json: Json = False,
) -> None:
    """Time a model on this machine, from a 1080p frame and its boxes to embeddings.

    \b
    reid-sdk bench
    reid-sdk bench --model models/site --threads 2 --json
    """
    from reid_sdk.timing import time_frames

    embedder = Model(model, device, threads)
    timings = [time_frames(embedder, boxes, seconds) for boxes in BOX_COUNTS]
    if as_json:
        settings = {"model": model, "device": embedder.device, "precision": embedder.precision}
        print(json.dumps(settings | {"timings": list(map(vars, timings))}, indent=2))
        return
    rows = [
        (
            *(each.boxes, each.frames, f"{each.median_ms:.2f}", f"{each.p99_ms:.2f}"),
            *(f"{each.crops_a_second:,.0f}", f"{each.memory_mb:.0f}"),
        )
        for each in timings
    ]
    print_table([("boxes", "frames", "median ms", "p99 ms", "crops/s", "memory MB"), *rows])
