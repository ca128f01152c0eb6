"""reid-sdk doctor"""

import logging
from typing import Annotated

import typer

from reid_cli.console import escape_nonprintable


def doctor(
    model: Annotated[
        list[str] | None, typer.Option(help="A model to check.", show_default="the shipped models")
    ] = None,
) -> None:
    """Check this installation, and give the fix for each fault.

    \b
    reid-sdk doctor
    reid-sdk doctor --model models/site
    """
    from reid_sdk.diagnosis import diagnose

    logging.getLogger("reid_sdk").setLevel(logging.WARNING)  # each finding names its device
    fault_count = 0
    for finding in diagnose(model or ()):
        fault_count += finding.is_fault
        status = "FAULT" if finding.is_fault else "ok"
        print(escape_nonprintable(f"{status:6}{finding.subject:17} {finding.text}"), flush=True)
    raise typer.Exit(1 if fault_count else 0)
