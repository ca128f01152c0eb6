"""reid-sdk generate"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from reid_cli.console import ProgressBar
from reid_sdk import ReidError
from reid_sdk.preprocessing.modality import Modality


def generate(
    out: Annotated[Path, typer.Option(help="A new or empty directory.")] = Path("people"),
    people: Annotated[int, typer.Option(min=1, help="The number of people.")] = 100,
    visible: Annotated[int, typer.Option(min=0, help="Photos per person.")] = 6,
    infrared: Annotated[int, typer.Option(min=0, help="Infrared images per person.")] = 2,
    sketch: Annotated[int, typer.Option(min=0, help="Sketches per person.")] = 2,
    photos: Annotated[
        Path | None, typer.Option(help="Convert these to an S-Market-style dataset instead.")
    ] = None,
    one_modality: Annotated[
        str | None,
        typer.Option(
            metavar="FRACTION", help="With --photos: people with only one modality, such as 1/2."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
) -> None:
    """Generate a labelled dataset for `train` and `evaluate`.

    \b
    reid-sdk generate --out people/ --people 500 --seed 1
    reid-sdk generate --out s-market/ --photos bounding_box_train/ --one-modality 1/2
    """
    from reid_train.generate.s_market import write_s_market
    from reid_train.generate.writing import write_people

    if one_modality and not photos:
        raise ReidError(f"--one-modality requires --photos, got {one_modality}.")
    with ProgressBar("Rendering") as progress_bar:
        if photos:
            write_s_market(photos, out, _parse_fraction(one_modality or "0"), seed, progress_bar)
        else:
            views: dict[Modality, int] = {
                "visible": visible,
                "infrared": infrared,
                "sketch": sketch,
            }
            write_people(out, people, views, seed, progress_bar)
    print(out)


def _parse_fraction(text: str) -> float:
    from fractions import Fraction

    with suppress(ValueError, ZeroDivisionError):
        if 0 <= (fraction := Fraction(text)) <= 1:
            return float(fraction)
    raise ReidError(f"--one-modality must be from 0 to 1, such as 1/2 or 0.5, got {text}.")
