"""The entry point: the list of commands, and how a failure ends the process."""

import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from kda.errors import KdaError, SetupError
from kda.extras import DISTRIBUTION, EXTRAS, needing
from kda_cli import calibrate, compare, data, doctor, evaluate, grade, serve, training
from kda_cli.printing import plain

_SYSTEM_FAULT = 7

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    training.demo,
    training.adapt,
    training.train,
    training.export,
    compare.compare,
    grade.grade,
    evaluate.evaluate,
    calibrate.calibrate,
    serve.serve,
    doctor.doctor,
    training.train_locator,
):
    app.command()(command)
app.add_typer(data.app, name="data")
app.add_typer(serve.node_app, name="node")


def _print_version(asked: bool) -> None:
    if asked:
        print(version(DISTRIBUTION))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    """Adapt a knee X-ray grader to your site, export one ONNX file, and grade offline."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A failure that the user can act on ends in one sentence and an exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that it cannot encode
    try:
        with needing(*EXTRAS):
            app(arguments, prog_name="kda")
    except KdaError as error:
        _fail(str(error), error.exit_code)
    except ImportError as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        _fail(f"A library does not load ({cause}); run `kda doctor`.", SetupError.exit_code)
    except MemoryError:
        _fail("The memory ran out; close other programs, or use fewer --threads.", _SYSTEM_FAULT)
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        _fail(f"{error.strerror or error}{place}.", _SYSTEM_FAULT)


def _fail(message: str, code: int) -> None:
    print(f"Error: {plain(message)}", file=sys.stderr)
    sys.exit(code)
