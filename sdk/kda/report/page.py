"""Putting the page together."""

import base64
import datetime
import os
import shlex
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path, PureWindowsPath

import jinja2

from kda import verdicts
from kda.comparison import Comparison
from kda.data import LabelledSet
from kda.errors import UsageError
from kda.evaluation import Evaluation, load_for
from kda.extras import DISTRIBUTION
from kda.files import write_text
from kda.grader import Grader
from kda.predictions import Scored
from kda.report import columns, mistakes, plots, tables
from kda.report.embedding import embed
from kda.report.training import Training
from kda.wording import MOST_COLUMNS, Terms

_SHARES = {
    "accuracy",
    "within_one",
    "balanced_accuracy",
    "sensitivity",
    "specificity",
    "coverage",
    "unflagged",
    "unflagged_accuracy",
}


def write_report(
    path: str | os.PathLike[str],
    evaluation: Evaluation,
    grader: Grader,
    *,
    comparison: Comparison | None = None,
    beside: str | os.PathLike[str] | LabelledSet | None = None,
    by: Sequence[str] = (),
    identifiers: bool = False,
    command: Sequence[str] = (),
    training: Training | None = None,
) -> Path:
    """Write an evaluation as one HTML page that needs no other file, script or network.

    Args:
        path: The page, which is replaced if it exists.
        evaluation: From `kda.evaluate`.
        grader: The one that was evaluated. It grades the worst errors again, for their pictures.
        comparison: From `kda.comparison.compare`.
        beside: A second set for the t-SNE. None takes a public set that the model learned from,
            if one is installed.
        by: Columns to report by even if they look like identifiers or free text.
        identifiers: Show file names, patient identifiers, every column and absolute paths.
        command: The words of the command that made the page.
        training: The run that made the model, if `evaluation` is of its validation split.

    Raises:
        UsageError: The name does not end in .html, a column is unknown, or the grader is another.
        DataError: The second set is bad.
    """
    path = Path(path)
    check_path(path)
    if grader.card.uid != evaluation.model:
        raise UsageError("The evaluation is of another model; pass the grader that made it.")
    samples = [one.sample for one in evaluation.predictions]
    asked = columns.check_columns(samples, by)
    subgroups, withheld = tables.by_column(
        evaluation, columns.headers(samples) if identifiers else asked
    )
    page = _template(evaluation.terms).render(
        evaluation=evaluation,
        scored=Scored.of(evaluation.predictions, len(evaluation.classes)),
        comparison=comparison,
        training=training,
        embedding=embed(
            evaluation, grader, None if beside is None else load_for(grader.card, beside)
        ),
        subgroups=subgroups,
        withheld=withheld,
        readers=tables.between_readers(evaluation),
        refusals=tables.refusals_by_grade(evaluation),
        mistakes=mistakes.worst(evaluation, grader, identifiers=identifiers),
        card=grader.card,
        sha256=grader.sha256,
        identifiers=identifiers,
        asked=sorted(asked),
        command=shlex.join(command if identifiers else map(_without_folders, command)),
        version=version(DISTRIBUTION),
        date=datetime.date.today(),
    )
    # A file name need not be valid Unicode.
    write_text(path, page.encode(errors="backslashreplace").decode())
    return path


def check_path(path: Path) -> None:
    """Raise `UsageError` unless `path` can be a page. This keeps inputs from being replaced."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"The report must be a file whose name ends in .html: {path}")


def _template(terms: Terms) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kda.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": _figure,
        "span": _span,
        "embedded": _embedded,
        "counted": verdicts.counted,
        "thousands": "{:,}".format,
    }
    environment.globals |= {
        "plots": plots,
        "verdicts": verdicts,
        "columns": columns,
        "terms": terms,
        "by_class": len(terms.classes) <= MOST_COLUMNS,
    }
    return environment.get_template("page.html")


def _figure(value: float | None, name: str, signed: bool = False) -> str:
    """A metric's value as the page prints it."""
    if value is None:
        return "undefined"
    sign = "+" if signed or name == "bias" else ""
    digits = ".1%" if name in _SHARES else ".2f" if name in ("bias", "mae", "candidates") else ".3f"
    return f"{value:{sign}z{digits}}".replace("-", "\N{MINUS SIGN}")


def _span(interval: tuple[float, float] | None, name: str, signed: bool = False) -> str:
    return " to ".join(_figure(end, name, signed) for end in interval or [None])


def _embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _without_folders(word: str) -> str:
    path = PureWindowsPath(word)  # reads both kinds of separator
    return f".../{path.name}" if path.root or word.startswith("~") else word
