"""Which images are the most useful to grade."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kda.data import sheets
from kda.data.loading import load_set
from kda.data.medoids import medoids
from kda.data.sets import Side
from kda.data.specs import Spec, absolute, address, reporting
from kda.data.twins import Progress, remembered_twins
from kda.errors import DataError, UsageError
from kda.grader import Grader
from kda.predictions import some_positions

logger = logging.getLogger(__name__)

SHEET_NAME = "to-grade.csv"
MOST_SUGGESTED = 1000
MOST_CONSIDERED = 4000


@dataclass(frozen=True)
class Suggestion:
    """A sheet that was written.

    Attributes:
        sheet: The CSV file.
        images: Those on it, the most useful first.
        considered: How many distinct, gradable images they were chosen from.
    """

    sheet: Path
    images: tuple[Path, ...]
    considered: int


@dataclass(frozen=True)
class Candidate:
    """A gradable image: the mean of its knees' features, and the side for each of its rows."""

    path: Path
    features: NDArray[np.float32]
    sides: tuple[Side | None, ...]


def suggest(
    folder: Spec,
    count: int = 50,
    *,
    model: str | os.PathLike[str] | Grader | None = None,
    out: Spec | None = None,
    progress: Progress | None = None,
) -> Suggestion:
    """Write a sheet of the `count` ungraded images that best stand for a folder's.

    Args:
        folder: Images with no grades, or a partly graded set, whose grades the choice complements.
        count: How many images. A film of both knees counts once, and gets a row for each.
        model: The model that will be adapted. None is the bundled one.
        out: A CSV file that does not exist yet. None is `to-grade.csv` in the folder.
        progress: As for `check_set`.

    Raises:
        UsageError: `count` is out of range, or the sheet cannot be written there.
        DataError: The folder is faulty, or holds no ungraded image that the model accepts.
    """
    if not 1 <= count <= MOST_SUGGESTED:
        raise UsageError(f"Ask for 1 to {MOST_SUGGESTED:,} images, not {count}.")
    grader = model if isinstance(model, Grader) else Grader(model)
    place = address(folder).path
    labelled = load_set(folder, task=grader.card.task, classes=grader.card.classes, ungraded=True)
    graded = {sample.path for sample in labelled.samples}
    if graded.issuperset(labelled.pool):
        raise DataError(f"{labelled.name} has no ungraded image to suggest.")
    sheet = absolute(out) if out else (place if place.is_dir() else place.parent) / SHEET_NAME
    sheets.check_new(sheet)
    if graded and sheet.is_relative_to(place):
        raise UsageError(
            f"{labelled.name} has grades that a sheet inside it would hide; choose another --out."
        )
    old = [path for path in labelled.pool if path in graded]
    new = [path for path in labelled.pool if path not in graded and sheets.can_name(sheet, path)]
    paths = [*_at_most(old, MOST_SUGGESTED), *_at_most(new, MOST_CONSIDERED)]
    with reporting(place):
        found = candidates(grader, _without_copies(paths, grader.card.task != "knee"), progress)
    taken = sum(one.path in graded for one in found)
    if len(found) == taken:
        raise DataError(
            f"The model accepts none of the ungraded images in {labelled.name}; "
            "`kda grade` gives the reasons."
        )
    chosen = [found[at] for at in medoids(np.stack([one.features for one in found]), count, taken)]
    if len(chosen) < count:
        logger.warning("There are only %d distinct images that can be graded.", len(chosen))
    sheets.write_sheet(sheet, ((one.path, side) for one in chosen for side in one.sides))
    return Suggestion(sheet, tuple(one.path for one in chosen), len(found) - taken)


def candidates(
    grader: Grader, paths: Sequence[Path], progress: Progress | None = None
) -> list[Candidate]:
    """The images that the model does not refuse, in order."""
    found = []
    results = grader.grade_many(paths, explain=True)
    for done, (path, result) in enumerate(zip(paths, results, strict=True), 1):
        if progress:
            progress("Looking at images", done, len(paths))
        knees = [(knee.side, knee.evidence.features) for knee in result.knees if knee.evidence]
        if knees:
            sides = dict.fromkeys(None if side == "unknown" else side for side, _ in knees)
            found.append(Candidate(path, np.mean([one for _, one in knees], axis=0), tuple(sides)))
    return found


def _at_most(paths: Sequence[Path], count: int) -> list[Path]:
    return [paths[at] for at in some_positions(len(paths), count)]


def _without_copies(paths: Sequence[Path], colour: bool) -> list[Path]:
    copies = {at for group in remembered_twins(paths, colour=colour) for at in sorted(group)[1:]}
    return [path for at, path in enumerate(paths) if at not in copies]
