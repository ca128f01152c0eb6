"""reid-sdk index"""

from collections.abc import Generator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, cast

import typer

from reid_cli.console import ProgressBar, print_status
from reid_cli.options import Device, Location, ModelName, check_image_output, create_time_option
from reid_sdk import Gallery, Model, ReidError
from reid_sdk.preprocessing.modality import ModalityOrAuto
from reid_sdk.utils.filesystem import write_atomically


def index(
    source: Annotated[
        Path, typer.Argument(exists=True, help="A video, or a directory of videos or crops.")
    ],
    location: Location,
    tracks: Annotated[
        Path | None,
        typer.Option(help="A tracker's MOT file, or a directory with NAME.txt for each video."),
    ] = None,
    detector: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="An exported detector.", show_default="models/detector"),
    ] = None,
    camera: Annotated[
        str | None, typer.Option(help="Camera name.", show_default="each subdirectory's name")
    ] = None,
    start: Annotated[datetime | None, create_time_option("Start time of the video.")] = None,
    start_pattern: Annotated[
        str | None,
        typer.Option(metavar="%Y%m%d_%H%M%S", help="Start time in each video's file name."),
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="Europe/Berlin", help="Time zone of the file names.")
    ] = None,
    frame_rate: Annotated[
        float | None, typer.Option(help="Frames per second of a raw stream, such as .h264.")
    ] = None,
    modality: Annotated[
        str | None, typer.Option(help="auto, visible, infrared or black-hot.", show_default="auto")
    ] = None,
    preview: Annotated[
        Path | None, typer.Option(metavar="F.png", help="Only draw the boxes on a few frames.")
    ] = None,
    model: ModelName = "gsc",
    device: Device = "auto",
) -> None:
    """Add recorded video or crops to a gallery.

    A repeated run adds only what is missing, and applies corrected options.

    \b
    reid-sdk index gate.mp4 site.db --tracks gate.txt --preview boxes.png
    reid-sdk index gate.mp4 site.db --tracks gate.txt --camera gate --start 2027-01-05T08:00+01:00
    reid-sdk index recordings/ site.db --start-pattern %Y%m%d_%H%M%S --timezone Europe/Berlin
    reid-sdk index crops/ site.db
    """
    from reid_sdk import indexing

    if preview:
        from reid_sdk.indexing.preview import render_preview

        check_image_output("--preview", preview, inputs=[source])
        with _suggest_detector_export(), write_atomically(preview) as temporary_path:
            image = render_preview(source, tracks=tracks, detector=detector, device=device)
            image.save(temporary_path)
        print(preview)
        return
    with (
        ProgressBar("Indexing") as progress_bar,
        _open_gallery(location, Model(model, device)) as gallery,
        _suggest_detector_export(),
    ):
        summary = indexing.index(
            source,
            gallery,
            tracks=tracks,
            detector=detector,
            camera=camera,
            start=start,
            start_pattern=start_pattern,
            timezone=timezone,
            frame_rate=frame_rate,
            modality=cast(ModalityOrAuto | None, modality),
            progress=progress_bar,
        )
        skipped_count = len(summary.skipped)
        print_status(
            f"Files: {summary.new:,} new, {summary.known:,} known, {skipped_count:,} skipped."
        )
        if not (summary.new or summary.known):
            raise ReidError(f"{source}: every file was skipped.")
        coverages = gallery.cameras().values()
    crop_count = sum(coverage.crops for coverage in coverages)
    track_count = sum(coverage.tracks for coverage in coverages)
    print(f"{gallery.name} holds {crop_count:,} crops in {track_count:,} tracks.")


@contextmanager
def _open_gallery(location: str, model: Model) -> Generator[Gallery]:
    """If the block fails, delete a gallery file that it created and left empty."""
    from reid_sdk.storage import delete_sqlite_files

    path = Path(location)
    is_new, should_delete = not path.exists(), False
    try:
        with Gallery.open(location, model) as gallery:
            try:
                yield gallery
            except BaseException:
                should_delete = is_new and path.is_file() and not len(gallery)
                raise
    finally:
        if should_delete:
            delete_sqlite_files(path)


@contextmanager
def _suggest_detector_export() -> Generator[None]:
    from reid_sdk.indexing.sources import MissingDetectorError

    try:
        yield
    except MissingDetectorError as error:
        raise ReidError(f"{error} To export one, run: reid-sdk export --model detector") from None
