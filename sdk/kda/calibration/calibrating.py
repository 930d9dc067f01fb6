"""From a model and a labelled set to a calibrated model."""

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from kda import metrics
from kda.calibration.fitting import FOLDS, Refit, refit
from kda.calibration.writing import write_model
from kda.card import Card
from kda.confidence import LEAST_IMAGES
from kda.data import LabelledSet
from kda.errors import DataError, UsageError
from kda.evaluation import load_for
from kda.grader import Grader
from kda.model_writing import check_model_path
from kda.predictions import Scored, predict
from kda.scarcity import require_classes, warn_of_scarce
from kda.subsets import draw_labels
from kda.verdicts import FIGURE_NAMES, counted
from kda.wording import Terms


@dataclass(frozen=True)
class Calibration:
    """A calibrated file, and the evidence for it.

    Attributes:
        name: The set.
        n: The labels used.
        refused: Those left out because their image got no grade.
        seen: Those left out because the starting model trained on their image or patient.
        helped: Whether the refitted head is in the file. If not, only the confidence is new.
        before: The starting model's figures on those labels, as from `kda.metrics.score`.
        after: The refitted head's, out of fold, whether or not it is in the file.
        card: The file's.
    """

    path: Path
    name: str
    n: int
    refused: int
    seen: int
    helped: bool
    before: dict[str, float | None]
    after: dict[str, float | None]
    card: Card = field(repr=False)

    @property
    def verdict(self) -> str:
        """What was done and why, in words."""
        name = metrics.leading(self.card.ordinal)
        before, after = (f"{figures[name] or 0:.3f}" for figures in (self.before, self.after))
        change = (
            f"{FIGURE_NAMES[name]} went from {before} to {after} in cross-validation on "
            f"{counted(self.n, 'label')}"
        )
        if self.helped and before == after:
            return (
                f"Refitting made almost no difference: {change}. The refitted head is kept, as it "
                "is ahead by under 0.001."
            )
        if self.helped:
            return f"Refitting helped: {change}."
        return (
            f"Refitting did not help: {change}. The file grades as the starting model does; only "
            "its confidence is new."
        )

    def to_dict(self) -> dict[str, Any]:
        """The outcome as `kda calibrate --json` prints it."""
        shown = {one.name: getattr(self, one.name) for one in fields(self) if one.repr}
        return shown | {"path": str(self.path), "model": self.card.uid, "verdict": self.verdict}


def calibrate(
    labelled: str | os.PathLike[str] | LabelledSet,
    model: str | os.PathLike[str] | Grader | None = None,
    *,
    out: str | os.PathLike[str],
    labels: int | None = None,
    seed: int = 0,
) -> Calibration:
    """Refit a model's head, cut points and confidence on a set, apart from its test split.

    Args:
        labelled: A set's name, folder or table.
        model: A model file or a `Grader`. None is the bundled model.
        out: The new file. It is replaced if it exists, unless it is the starting model.
        labels: Use only so many labels, drawn from the training split.
        seed: For that draw.

    Raises:
        DataError: The set is bad, or has too few labels that are new to the model.
        ModelError: The model is bad.
        UsageError: `out` or `labels` cannot be used.
    """
    grader = model if isinstance(model, Grader) else Grader(model)
    path, card = Path(out), grader.card
    _check_out(path, grader)
    labelled = load_for(card, labelled)
    if labels is None:
        samples = tuple(one for one in labelled.samples if one.split != "test")
    else:
        samples = draw_labels(labelled.select("train"), labels, seed)
    predictions = predict(
        grader, samples, leave_out=card.lineage.trained, among=labelled.samples, all_outputs=True
    )
    used = Scored.of(predictions, len(card.classes))
    seen = sum(one.seen for one in predictions)
    refused = len(predictions) - len(used.truth) - seen
    _check_enough(labelled.name, used, Terms(card.task, card.classes), seen, refused)
    fit = refit_on(used, card)
    before, after = (
        metrics.score(
            metrics.confusion_matrix(used.truth, grades, len(card.classes)), ordinal=card.ordinal
        )
        for grades in (fit.before, fit.after)
    )
    return Calibration(
        path=path,
        name=labelled.name,
        n=len(used.truth),
        refused=refused,
        seen=seen,
        helped=fit.head is not None,
        before=before,
        after=after,
        card=write_model(path, grader, labelled, used, fit),
    )


def refit_on(used: Scored, card: Card) -> Refit:
    """Refit on predictions of the model with this card, made with `all_outputs`."""
    return refit(
        used.uncalibrated, used.features, used.truth, used.groups, card.decision, card.ordinal
    )


def _check_out(path: Path, start: Grader) -> None:
    check_model_path(path)
    if path.is_file() and path.read_bytes() == start.content:
        raise UsageError(f"{path} is the starting model, which would be lost; choose another name.")


def _check_enough(name: str, used: Scored, terms: Terms, seen: int, refused: int) -> None:
    count, patients = len(used.truth), len(set(used.groups))
    if count < LEAST_IMAGES or patients < FOLDS:
        losses = (
            f", as the model trained on {seen:,} of its images and refused {refused:,}"
            if seen or refused
            else ""
        )
        remedy = (
            "add new ones, or start from a model that has not seen these" if seen else "add more"
        )
        raise DataError(
            f"Calibrating needs {LEAST_IMAGES} labels from {FOLDS} patients outside the test "
            f"split, and {name} gives {count} from {patients}{losses}; {remedy}."
        )
    counts = np.bincount(used.truth, minlength=len(terms.classes))
    require_classes(name, terms, counts)
    warn_of_scarce(name, terms, counts)
