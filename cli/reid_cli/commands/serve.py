"""The `serve` and `token` commands."""

import signal
from pathlib import Path
from typing import Annotated, Literal

import typer

from reid_cli.console import print_status, print_table
from reid_cli.options import Device, Location, ModelName
from reid_sdk import ReidError

StateDirectory = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Directory for tokens and the audit log.",
        show_default="GALLERY-service",
    ),
]


def serve(
    location: Location,
    host: Annotated[str, typer.Option(help="Address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    certificate: Annotated[
        Path | None, typer.Option(metavar="F.pem", help="TLS certificate.")
    ] = None,
    key: Annotated[Path | None, typer.Option(metavar="F.pem", help="TLS private key.")] = None,
    keep_days: Annotated[float | None, typer.Option(help="Erase crops older than this.")] = None,
    model: ModelName = "gsc",
    sketch_model: Annotated[
        str, typer.Option(help="Model for sketch queries; '' for none.")
    ] = "sketch",
    device: Device = "auto",
    state: StateDirectory = None,
) -> None:
    """Serve a gallery over HTTP, with a search page. The first start prints two tokens.

    \b
    reid-sdk serve site.db
    reid-sdk serve site.db --host 0.0.0.0 --certificate cert.pem --key key.pem --keep-days 30
    """
    from reid_sdk.service.server import HttpServer
    from reid_sdk.service.site import Site

    with Site(
        location,
        model=model,
        sketch_model=sketch_model,
        device=device,
        state=state,
        keep_days=keep_days,
    ) as site:
        server = HttpServer(site, host, port, certificate, key)
        signal.signal(signal.SIGTERM, lambda *_: server.stop())
        if not site.tokens.file.exists():
            print_status("Save these tokens: they cannot be printed again.")
            print(f"read token: {site.tokens.issue_token('reader', 'read')}")
            print(f"write token: {site.tokens.issue_token('writer', 'write')}")
        token_count = len(site.tokens.read_owners())
        print_status(f"Tokens: {token_count}. Audit log: {site.audit.file}")
        print(f"Listening on {server.url}", flush=True)
        server.run()


def token(
    location: Location,
    name: Annotated[
        str | None, typer.Argument(help="The token's owner, for the audit log.")
    ] = None,
    scope: Annotated[
        Literal["read", "write"] | None, typer.Option(help="Issue a token with this scope.")
    ] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Revoke the owner's token.")] = False,
    state: StateDirectory = None,
) -> None:
    """List, issue or revoke a service's tokens. A change takes effect immediately.

    \b
    reid-sdk token site.db
    reid-sdk token site.db gate-box --scope write
    reid-sdk token site.db gate-box --revoke
    """
    from reid_sdk.service.tokens import TokenStore, get_default_state_directory

    tokens = TokenStore(state or get_default_state_directory(location))
    if name and scope and not revoke:
        print(tokens.issue_token(name, scope))
    elif name and revoke and not scope:
        tokens.revoke_token(name)
    elif name or scope or revoke:
        raise ReidError("Pass NAME together with exactly one of --scope and --revoke.")
    else:
        rows = [(owner.name, owner.scope) for owner in tokens.read_owners().values()]
        print_table([("name", "scope"), *rows])
