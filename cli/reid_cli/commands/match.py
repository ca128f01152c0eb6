"""The `reid-sdk match` command."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from reid_cli.console import ProgressBar, format_local_time, print_status, print_table
from reid_cli.options import (
    Device,
    Json,
    check_image_output,
    check_outside_inputs,
    create_time_option,
)
from reid_sdk import Gallery, Matches, Model
from reid_sdk.case import format_json, save_case
from reid_sdk.gallery.query import QueryImages
from reid_sdk.utils.filesystem import check_empty_directory, write_atomically
from reid_sdk.utils.timestamps import format_offset


def match(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="[QUERY]... GALLERY", help="Images of one person, then a gallery."),
    ],
    text: Annotated[str | None, typer.Option(help="A description, in English.")] = None,
    box: Annotated[
        list[str] | None,
        typer.Option(metavar="X1,Y1,X2,Y2", help="The person's box; one per query image."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="gsc, sketch or a directory.", show_default="by the query")
    ] = None,
    modality: Annotated[
        Literal["auto", "visible", "infrared", "black-hot", "sketch"],
        typer.Option(help="The modality of the query images."),
    ] = "auto",
    top: Annotated[int, typer.Option(min=1, help="The number of matches.")] = 10,
    camera: Annotated[list[str] | None, typer.Option(help="Only this camera; repeatable.")] = None,
    since: Annotated[datetime | None, create_time_option("Only from this time on.")] = None,
    until: Annotated[datetime | None, create_time_option("Only before this time.")] = None,
    device: Device = "auto",
    as_json: Json = False,
    sheet: Annotated[
        Path | None, typer.Option(metavar="F.png", help="Save the query beside its matches.")
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save the crops and their sources, as a case."),
    ] = None,
) -> None:
    """Rank a gallery's crops by their similarity to a person.

    \b
    reid-sdk match query.png gallery/
    reid-sdk match night.png gallery/ --text "a man in a black jacket"
    reid-sdk match sketch.png gallery/ --text "grey hoodie, jeans, rucksack"
    reid-sdk match frame.jpg gallery/ --box 410,120,530,440 --sheet matches.png
    reid-sdk match gallery/ --text "red coat, black trousers"
    reid-sdk match query.png site.db --camera gate --since 2027-01-05T08:00+01:00
    """
    query_paths, location = [Path(path) for path in paths[:-1]], paths[-1]
    if sheet:
        check_image_output("--sheet", sheet, inputs=[*query_paths, Path(location)])
    if save:
        check_outside_inputs("--save", save, inputs=[Path(location)])
        check_empty_directory(save)
    images = QueryImages.from_sources(
        query_paths, [each.split(",") for each in box or ()], modality
    )
    for path, image_modality in zip(query_paths, images.modalities, strict=True):
        suffix = "; --modality overrides." if modality == "auto" else "."
        print_status(f"Taking {path} as {image_modality}{suffix}")
    loaded_model = Model(model or ("sketch" if "sketch" in images.modalities else "gsc"), device)

    with (
        ProgressBar("Embedding") as progress,
        Gallery.open(location, loaded_model, create=False, progress=progress) as gallery,
    ):
        matches = gallery.search(images, text, top=top, camera=camera, since=since, until=until)
        skipped_files = gallery.skipped
        if sheet and (images.crops or matches):
            from reid_sdk.contact_sheet import render_contact_sheet

            with write_atomically(sheet) as temporary_path:
                render_contact_sheet(images.crops, text, matches, gallery).save(temporary_path)
        if save:
            arguments: dict[str, object] = {"files": query_paths, "boxes": box, "text": text}
            arguments |= {"camera": camera, "since": since, "until": until}
            save_case(save, gallery, matches, images.crops, arguments)
    _print_summary(matches, len(skipped_files))
    if not as_json:
        _print_matches(matches, show_ids=not gallery.is_directory)
        return
    report = {
        "model": loaded_model.name,
        "device": loaded_model.device,
        "modality": "+".join(sorted(set(images.modalities))) or "text",
        "searched": matches.coverage.crops,
        "coverage": matches.coverage,
        "untimed_count": matches.untimed_count,
        "threshold": matches.threshold,
        "skipped": skipped_files,
        "matches": [{"rank": rank, **vars(result)} for rank, result in enumerate(matches, 1)],
    }
    print(format_json(report))


def _print_summary(matches: Matches, skipped_count: int) -> None:
    coverage = matches.coverage
    summary = f"Searched {coverage.crops:,} crops"
    if coverage.tracks < coverage.crops:
        summary += f" in {coverage.tracks:,} tracks"
    if coverage.first:
        summary += f", from {format_local_time(coverage.first)}"
        summary += f" to {format_local_time(coverage.last)}"
    print_status(summary + (f"; skipped {skipped_count:,}." if skipped_count else "."))
    if matches.untimed_count:
        print_status(f"The time filter left out {matches.untimed_count:,} crops that have no time.")
    if matches.threshold is not None and not any(result.passes for result in matches):
        print_status(
            f"No one passes the threshold of {matches.threshold:.3f}. These are only the nearest."
        )


def _print_matches(matches: Matches, show_ids: bool) -> None:
    header = "rank score passes modality id camera track first last path seek"
    rows = [
        (
            rank,
            f"{result.score:.3f}",
            {True: "yes", False: "no", None: None}[result.passes],
            result.modality,
            result.id if show_ids else None,
            result.camera,
            result.track,
            format_local_time(result.first_seen),
            format_local_time(result.last_seen),
            result.path,
            None if result.offset is None else format_offset(result.offset),
        )
        for rank, result in enumerate(matches, 1)
    ]
    print_table([tuple(header.split()), *rows])
