"""The `reid-sdk gallery` commands."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from msgspec import to_builtins

from reid_cli.console import ProgressBar, format_local_time, print_status, print_table
from reid_cli.options import Device, Json, Location, ModelName, create_time_option
from reid_sdk import Gallery, Model

DISPLAYED_GALLERY_SIZES = 100, 10_000, 1_000_000

gallery = typer.Typer(help="Maintain a gallery.", no_args_is_help=True, rich_markup_mode=None)


@gallery.command("info")
def print_info(location: Location, as_json: Json = False) -> None:
    """List each camera's crops, tracks and period."""
    with Gallery.open(location, create=False) as opened_gallery:
        cameras = opened_gallery.cameras().items()
    if as_json:
        print(json.dumps([{"camera": name} | to_builtins(coverage) for name, coverage in cameras]))
        return
    rows = [
        (name, each.crops, each.tracks, format_local_time(each.first), format_local_time(each.last))
        for name, each in cameras
    ]
    print_table([("camera", "crops", "tracks", "first", "last"), *rows])


@gallery.command("sync")
def sync_embeddings(location: Location, model: ModelName = "gsc", device: Device = "auto") -> None:
    """Embed the crops that have no embedding for a model. It can be interrupted."""
    with (
        ProgressBar("Embedding") as progress,
        Gallery.open(
            location, Model(model, device), create=False, progress=progress
        ) as opened_gallery,
    ):
        opened_gallery.sync()
        print_status(f"Model {model} can search all {len(opened_gallery):,} crops.")


@gallery.command("forget")
def erase_crops(
    location: Location,
    ids: Annotated[list[int] | None, typer.Argument(help="Crop ids, as match prints them.")] = None,
    tracks: Annotated[bool, typer.Option("--tracks", help="Erase their whole tracks.")] = False,
    before: Annotated[
        datetime | None, create_time_option("Erase every crop from before this time.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the crops.")] = False,
) -> None:
    """Permanently erase crops and their embeddings.

    \b
    reid-sdk gallery forget site.db 1041 --tracks
    reid-sdk gallery forget site.db --before 2027-01-01T00:00Z --dry-run
    """
    with Gallery.open(location, create=False) as opened_gallery:
        crop_count = opened_gallery.erase(ids or (), tracks=tracks, before=before, dry_run=dry_run)
    print(f"{'Would erase' if dry_run else 'Erased'} {crop_count:,} crops.")


@gallery.command("calibrate")
def calibrate_thresholds(
    location: Location,
    labelled: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Labeled crops.", show_default="the gallery's tracks"),
    ] = None,
    rate: Annotated[float, typer.Option(help="The false positive rate per search.")] = 0.05,
    model: ModelName = "gsc",
    device: Device = "auto",
) -> None:
    """Estimate thresholds, so that a search can report that no one matches."""
    with (
        ProgressBar("Embedding") as progress,
        Gallery.open(
            location, Model(model, device), create=False, progress=progress
        ) as opened_gallery,
    ):
        thresholds = opened_gallery.calibrate(labelled, rate=rate)
    sizes = DISPLAYED_GALLERY_SIZES
    rows = [
        (
            query_type,
            modality,
            *(f"{thresholds.get_threshold(query_type, modality, n):.3f}" for n in sizes),
        )
        for query_type, modalities in thresholds.by_query_type.items()
        for modality in sorted(modalities)
    ]
    print_table([("query", "among", *(f"{size:,} crops" for size in sizes)), *rows])


@gallery.command("backup")
def write_backup(
    location: Location, out: Annotated[Path, typer.Argument(help="A new file.")]
) -> None:
    """Copy a SQLite gallery, even while it is in use."""
    with Gallery.open(location, create=False) as opened_gallery:
        opened_gallery.backup(out)
    print(out)
