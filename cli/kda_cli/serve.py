"""`kda serve`, and `kda node` to change a node while it runs."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kda_cli.options import Locate, ModelFile, Provider

if TYPE_CHECKING:
    from kda import Grader
    from kda.node import Node

node_app = typer.Typer(help="Change an edge node while it runs.", no_args_is_help=True)

_State = Annotated[Path, typer.Option(help="The node's state folder.")]


def serve(
    state: Annotated[Path | None, typer.Option(help="The node's own folder.")] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file; options win over it.")] = None,
    dicom_port: Annotated[int | None, typer.Option(help="Default: 11112.")] = None,
    http_port: Annotated[int | None, typer.Option(help="Default: 8104.")] = None,
    watch: Annotated[Path | None, typer.Option(help="Grade the files that appear here.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write results here.")] = None,
    send: Annotated[
        str | None, typer.Option(metavar="AE@HOST:PORT", help="The PACS. Default: run in shadow.")
    ] = None,
    ae_title: Annotated[str | None, typer.Option(help="Default: KDA.")] = None,
    dicom_host: Annotated[str | None, typer.Option(help="Past loopback, needs --allow.")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="AE@ADDRESS", help="A DICOM caller; repeat it.")
    ] = None,
    http_host: Annotated[str | None, typer.Option(help="Past loopback, needs a token.")] = None,
    token_file: Annotated[Path | None, typer.Option(help="Holds the HTTP token.")] = None,
    model: ModelFile = None,
    locate: Locate = None,
    provider: Provider = None,
    threads: Annotated[int | None, typer.Option(min=1, help="Films graded at once.")] = None,
) -> None:
    """Run the edge node: take films by DICOM, HTTP or a folder, and deliver their results."""
    options = {name: value for name, value in locals().items() if name != "config"}
    from kda.node import Settings

    settings = Settings.load(config, **options | {"allow": allow or None})
    from kda.node import Node

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kda").setLevel(logging.INFO)
    with Node(settings) as node:
        typer.echo(_greeting(node), err=True)
        node.wait()


@node_app.command()
def switch(
    state: _State,
    model: Annotated[Path | None, typer.Argument(help="Default: the bundled model.")] = None,
) -> None:
    """Self-test a model, then grade every later film with it."""
    from kda.node import switch_model

    _print_model(switch_model(state, model))


@node_app.command()
def rollback(state: _State) -> None:
    """Undo the latest switch."""
    from kda.node import roll_back

    _print_model(roll_back(state))


@node_app.command()
def retry(state: _State) -> None:
    """Try again now the films that were set aside, and the objects that were rejected."""
    from kda import node

    films, objects = node.retry(state)
    typer.echo(f"Queued again: {films} films and {objects} objects.")


def _print_model(grader: Grader) -> None:
    typer.echo(f"The node now grades with {grader.card.uid} (SHA-256 {grader.sha256}).")


def _greeting(node: Node) -> str:
    settings = node.settings
    host = f"[{settings.http_host}]" if ":" in settings.http_host else settings.http_host
    peer = settings.send
    return "\n".join(
        [
            f"DICOM: {settings.ae_title}@{settings.dicom_host}:{node.dicom_port}",
            f"Status page: {'https' if settings.http_tls else 'http'}://{host}:{node.http_port}/",
            f"Model: {node.status().model_sha256}",
            f"Sending to {peer.title}@{peer.host}:{peer.port}." if peer else "Running in shadow.",
        ]
    )
