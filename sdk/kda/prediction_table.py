"""An evaluation's predictions as a CSV file."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path

from kda.data.headers import MODEL_GRADE
from kda.data.listing import short_paths
from kda.errors import UsageError
from kda.evaluation import Evaluation
from kda.files import replacing
from kda.predictions import Prediction

# No header here names a grade as a set's table does, so the file is never mistaken for labels.
_FIRST = (
    "case",
    "file",
    "side",
    "group",
    "split",
    "reference_grade",
    "status",
    MODEL_GRADE,
)
_LAST = (
    "reason",
    "reference_label",
    "model_label",
    "model_severity",
    "definite_probability",
    "candidates",
    "covered",
    "needs_review",
)
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_predictions(path: str | os.PathLike[str], evaluation: Evaluation) -> None:
    """Write one row for each sample. `case` is its number in a report; `file` may name a patient.

    Raises:
        UsageError: `path` holds something other than such a table.
    """
    path = Path(path)
    check_replaceable(path)
    names = file_names(evaluation.predictions)
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow([*_FIRST, *(f"p_{name}" for name in evaluation.classes), *_LAST])
        for position, prediction in enumerate(evaluation.predictions):
            cells = _cells(prediction, evaluation.classes)
            writer.writerow(map(_written, [position + 1, names[position], *cells]))


def check_replaceable(path: Path) -> None:
    """Raise `UsageError` if writing predictions to `path` would destroy, say, a set's labels."""
    if not path.exists():
        return
    if path.is_file():
        start = ",".join(_FIRST).encode()
        with path.open("rb") as file:
            if file.read(len(start)) in (start, b""):
                return
    raise UsageError(f"{path} exists and is not a table of predictions; choose another name.")


def file_names(predictions: Sequence[Prediction]) -> list[str]:
    """Each image's path from the deepest folder that holds them all."""
    return short_paths([one.sample.path for one in predictions])


def _cells(prediction: Prediction, classes: Sequence[str]) -> list[object]:
    sample, knee = prediction.sample, prediction.knee
    status = "scored" if knee else "seen" if prediction.seen else "refused"
    side = sample.side or (knee.side if knee else "unknown")
    shares = (knee and knee.probabilities) or [None] * len(classes)
    labels = [side, sample.group, sample.split, sample.grade]
    cells = [*labels, status, prediction.grade, *shares, prediction.reason, classes[sample.grade]]
    if not knee:
        return cells + [None] * (len(_LAST) - 2)
    candidates = " ".join(map(str, knee.candidates or ()))
    doubts = [candidates, prediction.covered, knee.needs_review]
    return [*cells, knee.label, knee.severity, knee.p_definite, *doubts]


def _written(cell: object) -> object:
    """Round a number, and keep a spreadsheet from running text as a formula."""
    if isinstance(cell, float):
        return f"{cell:.6f}"
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell
