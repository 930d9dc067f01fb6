"""`kda data`: add, list and check labelled sets."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kda_cli.options import AsJson, LabelledSet, TaskName
from kda_cli.printing import plain

if TYPE_CHECKING:
    from kda.data import CheckReport, Problem, StoredSet
    from kda.data.twins import Progress

app = typer.Typer(help="Add, list and check sets.", no_args_is_help=True)

_FILES_SHOWN = 6

_Ungraded = Annotated[
    bool, typer.Option("--ungraded", help="Accept images with no grade, as `kda adapt` does.")
]


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="What to call it: kneekl, mexp1, or your own name.")],
    path: Annotated[Path, typer.Argument(help="A folder, table or zip, as downloaded.")],
    task: TaskName = None,
    ungraded: _Ungraded = False,
) -> None:
    """Copy a labelled set into the data folder, to be used by name."""
    from kda.data import add_set

    stored = add_set(name, path, task=task, ungraded=ungraded)
    typer.echo(plain(f"Added {stored.name}: {_counts(stored)}, in {stored.path}"))


@app.command("list")
def list_() -> None:
    """Show the sets in the data folder."""
    from kda.data import list_sets
    from kda.files import data_folder

    sets = list_sets()
    if not sets:
        typer.echo(f"No sets in {data_folder()}; add one with `kda data add NAME PATH`.", err=True)
    width = max((len(stored.name) for stored in sets), default=0)
    for stored in sets:
        about = f"unusable: {stored.problem}" if stored.problem else _counts(stored)
        public = f", the public set {stored.known}" if stored.known else ""
        typer.echo(plain(f"{stored.name:<{width}}  {about}{public}"))


@app.command()
def check(
    spec: LabelledSet,
    as_json: AsJson = False,
    task: TaskName = None,
    ungraded: _Ungraded = False,
) -> None:
    """Find unreadable files, faulty grades, leaks between splits, and twins.

    Ends with exit code 3 if there are errors; warnings alone give 0.
    """
    from kda.data import check_set
    from kda.errors import DataError

    with _progress() as progress:
        report = check_set(spec, task=task, ungraded=ungraded, progress=progress)
    if as_json:
        typer.echo(json.dumps(report.to_dict()))
    else:
        _print_problems("warning", report.warnings)
        _print_problems("error", report.errors)
        typer.echo(plain(f"{report.name}: {_counts(report)}"))
        typer.echo(
            f"Errors: {len(report.errors):,}. Warnings: {len(report.warnings):,}. "
            f"Images with a twin: {sum(map(len, report.twins)):,}."
        )
    if not report.ok:
        raise typer.Exit(DataError.exit_code)


@contextmanager
def _progress() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        row = bar.add_task("Listing files", total=None)
        yield lambda stage, done, total: bar.update(
            row, description=stage, completed=done, total=total
        )


def _counts(found: StoredSet | CheckReport) -> str:
    from kda.data.words import shortlist

    total, ungraded = sum(found.grades), f"{found.ungraded:,} ungraded images"
    if found.ungraded and not total:
        return ungraded
    if found.task == "knee":
        graded = f"{total:,} knees (KL 0-4: {' / '.join(map(str, found.grades))})"
    else:
        each = [f"{name}: {n}" for name, n in zip(found.classes, found.grades, strict=True)]
        kind = "ordered classes" if found.task == "ordinal" else "classes"
        graded = f"{total:,} images in {len(each)} {kind} ({shortlist(each)})"
    return f"{graded} and {ungraded}" if found.ungraded else graded


def _print_problems(level: str, problems: Sequence[Problem]) -> None:
    for problem in problems:
        typer.echo(plain(f"{level} ({problem.kind}): {problem.message}"))
        for path in problem.files[:_FILES_SHOWN]:
            typer.echo(plain(f"    {path}"))
        if (others := len(problem.files) - _FILES_SHOWN) > 0:
            typer.echo(f"    and {others:,} more, which --json lists")
