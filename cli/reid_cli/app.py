"""The command tree, and the mapping of exceptions to messages and exit statuses."""

import logging
import sys
import warnings
from collections.abc import Sequence
from io import StringIO
from typing import Annotated, Any, NoReturn

import typer

from reid_cli.commands.adapt import adapt
from reid_cli.commands.bench import bench
from reid_cli.commands.doctor import doctor
from reid_cli.commands.evaluate import evaluate
from reid_cli.commands.export import export
from reid_cli.commands.gallery import gallery
from reid_cli.commands.generate import generate
from reid_cli.commands.import_ import import_
from reid_cli.commands.index import index
from reid_cli.commands.match import match
from reid_cli.commands.serve import serve, token
from reid_cli.commands.train import train
from reid_cli.console import StatusHandler, print_status
from reid_cli.options import map_parameters_to_flags, replace_parameter_names
from reid_sdk.errors import ReidError, redact_passwords

MODULES_BY_EXTRA = {
    "train": {
        "numba", "onnx", "onnxscript", "onnxsim", "safetensors", "sklearn", "tensorboard", "timm",
        "torch", "transformers",
    },
    "evaluate": {"matplotlib", "scipy"},
    "postgres": {"pgvector", "psycopg", "psycopg_pool"},
    "serve": {
        "fastapi", "filelock", "httptools", "prometheus_client", "pydantic", "starlette", "uvicorn"
    },
    "video": {"av", "supervision", "trackers"},
}  # fmt: skip
COMMANDS = (
    match, index, serve, token, adapt, train, export, import_, evaluate, generate, doctor, bench
)  # fmt: skip

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in COMMANDS:
    app.command(
        command.__name__.rstrip("_"), no_args_is_help=command in (match, index, serve, token, adapt)
    )(command)
app.add_typer(gallery, name="gallery")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version  # slow to import

        print(f"reid-sdk {version('reid-sdk')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Find the same person across cameras."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line.

    Args:
        arguments: The arguments after the program name. Defaults to `sys.argv[1:]`.

    Raises:
        SystemExit: Always. The status is 0 for success, 2 for invalid input, and 1 for any other
            failure.
    """
    root = typer.main.get_command(app)
    subcommand = _find_subcommand(root, sys.argv[1:] if arguments is None else arguments)
    flags = map_parameters_to_flags(subcommand)
    handler = StatusHandler(lambda message: replace_parameter_names(message, flags))
    for package in ("reid_sdk", "reid_train", "reid_export"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    # Pillow warns of malformed metadata, and of image sizes that the SDK rejects itself.
    warnings.filterwarnings("ignore", module="PIL")
    try:
        sys.exit(root.main(arguments, "reid-sdk", standalone_mode=False))
    except typer.TyperException as error:
        _exit_with_usage_error(error)
    except ReidError as error:
        _exit_with_error(replace_parameter_names(str(error), flags), 2)
    except ModuleNotFoundError as error:
        module = str(error.name).partition(".")[0]
        for extra, modules in MODULES_BY_EXTRA.items():
            if module in modules:
                extra = "import" if subcommand.name == "import" else extra  # avoids torch
                _exit_with_error(
                    f"{module} is not installed. Install reid-sdk with its [{extra}] extra.", 2
                )
        raise
    except OSError as error:
        is_bad_path = isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError)
        _exit_with_error(str(error), 2 if is_bad_path else 1)


def _find_subcommand(command: Any, arguments: Sequence[str]) -> Any:
    for argument in arguments:
        command = getattr(command, "commands", {}).get(argument, command)
    return command


def _exit_with_usage_error(error: Any) -> NoReturn:
    """The parser's messages quote arguments, which may be URLs with passwords."""
    output = StringIO()
    error.show(output)
    print(redact_passwords(output.getvalue()), end="", file=sys.stderr)
    sys.exit(error.exit_code)


def _exit_with_error(message: str, status: int) -> NoReturn:
    print_status(f"Error: {message}")
    sys.exit(status)
