"""Options that several commands share, and the mapping from Python parameters to flags."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from reid_sdk import ReidError

ModelName = Annotated[str, typer.Option(help="gsc, sketch or a model directory.")]
Location = Annotated[
    str, typer.Argument(metavar="GALLERY", help="A gallery file, or a postgresql:// URL.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda[:N] or, for inference, tensorrt[:N].")]
Cores = Annotated[int | None, typer.Option(min=1, help="Number of CPU cores.", show_default="all")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
NoText = Annotated[bool, typer.Option("--no-text", help="Ignore text descriptions.")]
Descriptions = Annotated[
    Path | None,
    typer.Option(metavar="F.json", help="Text descriptions file.", show_default="found in DATA"),
]

# Python parameters whose flag has a different name.
PARAMETER_ALIASES = {"boxes": "box", "share": "one_modality", "threads": "cores"}
PARAMETER_REFERENCE = re.compile(r"`(\w+)(?:=([^`]+))?`")


def create_time_option(help: str) -> Any:
    """Return a Typer option that parses an ISO 8601 timestamp."""
    return typer.Option(parser=datetime.fromisoformat, metavar="2027-01-05T14:30Z", help=help)


def map_parameters_to_flags(command: Any) -> dict[str, str]:
    """Return the flag, or a positional argument's metavar, for each parameter name of `command`."""
    flags = {}
    for parameter in command.params:
        flag = parameter.opts[0]
        if flag.startswith("--"):
            flags[parameter.name] = flags[flag[2:].replace("-", "_")] = flag
        else:
            flags[parameter.name] = parameter.metavar or flag.upper()
    return {
        name: flags[alias] for name, alias in PARAMETER_ALIASES.items() if alias in flags
    } | flags


def replace_parameter_names(message: str, flags: Mapping[str, str]) -> str:
    """Rewrite the backquoted Python parameters in `message` in command-line syntax.

    `keep_days` becomes --keep-days, `trial=3` becomes --trial 3, `dry_run=True` becomes --dry-run
    and `text=False` becomes --no-text. A name that is not in `flags` is left unchanged.
    """

    def format_flag(reference: re.Match[str]) -> str:
        name, value = reference.groups()
        flag = flags.get(f"no_{name}" if value == "False" else name)
        if flag is None:
            return reference[0]
        return flag if value in (None, "True", "False") else f"{flag} {value}"

    return PARAMETER_REFERENCE.sub(format_flag, message)


def check_image_output(option: str, file: Path, inputs: Sequence[Path]) -> None:
    """Raise `ReidError` unless an image can be saved to `file` without overwriting an input."""
    if file.suffix.lower() not in (".png", ".jpg", ".jpeg") or not file.parent.is_dir():
        raise ReidError(
            f"{option} must be a .png or .jpg path in an existing directory, got {file}."
        )
    check_outside_inputs(option, file, inputs)


def check_outside_inputs(option: str, file: Path, inputs: Sequence[Path]) -> None:
    """Raise `ReidError` if `file` is one of `inputs`, or is inside one."""
    if any(file.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise ReidError(f"{option} must not be an input path or inside one, got {file}.")
