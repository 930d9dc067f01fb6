"""`kda grade`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kda.errors import DataError
from kda_cli.options import AsJson, Locate, ModelFile, Provider, Threads
from kda_cli.printing import plain
from kda_cli.summaries import describe

if TYPE_CHECKING:
    from kda import Grader, Result


def grade(
    paths: Annotated[list[Path], typer.Argument(help="Images, DICOM files and folders.")],
    model: ModelFile = None,
    as_json: AsJson = False,
    overlay: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save each film there, with its grades and heat maps."),
    ] = None,
    dicom_out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save a DICOM report and capture of each DICOM film."),
    ] = None,
    locate: Locate = None,
    provider: Provider = None,
    threads: Threads = None,
) -> None:
    """Grade knees. A bad file gets a status and a reason, and the batch goes on."""
    from kda import Grader

    grader = Grader(model, provider=provider, threads=threads, locate=locate)
    statuses: Counter[str] = Counter()
    for result, fields in _results(grader, paths, overlay, dicom_out):
        statuses[result.status] += 1
        print(json.dumps(fields) if as_json else describe(result), flush=True)
        if reason := fields.get("dicom_reason"):
            typer.echo(plain(f"{result.input}: no DICOM result: {reason}"), err=True)
    if not statuses:
        raise DataError(f"There are no files in {', '.join(map(str, paths))}.")
    if statuses["error"]:
        raise typer.Exit(1)


def _results(
    grader: Grader, paths: list[Path], overlay: Path | None, dicom_out: Path | None
) -> Iterator[tuple[Result, dict[str, Any]]]:
    """Each result, with the fields of its JSON line."""
    if overlay or dicom_out:
        from kda.saving import grade_and_save

        saved = grade_and_save(grader, paths, overlays=overlay, dicom=dicom_out)
        return ((one.result, one.to_dict()) for one in saved)
    from kda.parallel import ordered_map
    from kda.reading import walk

    # Unlike `grade_many`, this lets every thread load files, which a network drive rewards.
    results = ordered_map(grader.grade, walk(paths), grader.threads)
    return ((result, result.to_dict()) for result in results)
