"""Calibrated probabilities, and the grades that a knee may truly have.

Probabilities are scaled by a temperature (Guo et al., 2017). Candidates are a split-conformal set
of the most probable classes (Sadinle et al., 2019), widened to hold the grade and to have no gap.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kda.card import Confidence, Decision, Task
from kda.logistic import fit_correction, logarithms, softmax
from kda.metrics import DEFINITE, Counts, Values

COVERAGE = 0.9
LEAST_IMAGES = 20
"""On fewer, the conformal threshold would be set by the one worst image."""

_ASSURANCE = 0.9
_FOLDS = 10
_FACTORS = tuple(math.exp(step / 20) for step in range(-20, 21))
_OFFSET_DEVIATION = 0.35
"""Keeps the offsets of a fit on a few images near to none."""


def fit_confidence(
    probabilities: ArrayLike,
    grades: ArrayLike,
    decision: Decision,
    task: Task,
    *,
    groups: ArrayLike | None = None,
) -> Confidence | None:
    """Fit on images that the network did not learn from; None with under `LEAST_IMAGES`.

    Args:
        probabilities: (N, classes), as the graph outputs them.
        grades: (N,) their labels.
        decision: The model's. It goes on reading the graph's probabilities, so no grade changes.
        task: What kind of classes they are.
        groups: (N,) the patients, if the answers are the model's own. About half of such fits would
            cover less than they state, so a margin is added. None is for answers from
            cross-validation, whose weaker models leave one.
    """
    raw, truth = np.asarray(probabilities, np.float64), np.asarray(grades, np.int64)
    count = len(truth)
    if count < LEAST_IMAGES:
        return None
    # Where the grade is the most probable class, offsets could make another look likelier.
    with_offsets = decision.cuts is not None
    # A threshold must come from images that the scaling has not seen either.
    unseen = np.empty_like(raw)
    for fold in range(_FOLDS):
        held = np.arange(count) % _FOLDS == fold
        unseen[held] = _scaled(raw[held], *_fit_scaling(raw[~held], truth[~held], with_offsets))
    of_labels = _support(unseen, decision.grades(raw), task)[np.arange(count), truth]
    on_average = count + 1 - math.ceil(round((count + 1) * COVERAGE, 6))
    rank = on_average if groups is None else _assured_rank(groups)
    temperature, offsets = _fit_scaling(raw, truth, with_offsets)
    return Confidence(
        temperature=temperature,
        offsets=tuple(offsets.tolist()),
        threshold=float(np.sort(of_labels)[rank - 1]),
        coverage=COVERAGE,
        images=count,
    )


def calibrated(probabilities: ArrayLike, confidence: Confidence) -> Values:
    """The graph's (N, classes) probabilities, made fit to be taken at face value."""
    return _scaled(probabilities, confidence.temperature, np.array(confidence.offsets))


def candidates(
    probabilities: Values, grades: Counts, confidence: Confidence, task: Task
) -> NDArray[np.bool_]:
    """(N, classes): which classes each image may have, from its `calibrated` probabilities."""
    return _support(probabilities, grades, task) >= confidence.threshold


def needs_review(possible: NDArray[np.bool_], task: Task) -> NDArray[np.bool_]:
    """(N,): whether each image's `candidates` leave a doubt that matters.

    Doubt between two neighbouring grades of a longer scale does not, unless they are KL 1 and 2.
    """
    tolerated = 2 if task != "classes" and possible.shape[1] > 2 else 1
    wide = possible.sum(axis=1) > tolerated
    if task == "knee":
        wide |= possible[:, DEFINITE - 1] & possible[:, DEFINITE]
    return np.asarray(wide)


def _assured_rank(groups: ArrayLike) -> int:
    """The highest rank whose threshold gives `COVERAGE` in `_ASSURANCE` of fits.

    A rank falls short when fewer labels than that lie in the least likely tenth of all labels.
    A patient's images tend to be missed together, so they count as Kish's effective sample.
    """
    sizes = np.unique(groups, return_counts=True)[1]
    images = int(sizes.sum())
    count = round(images**2 / int(sizes @ sizes))
    steps = np.log(np.arange(count, 0, -1) / np.arange(1, count + 1) * (1 - COVERAGE) / COVERAGE)
    binomial = softmax(np.concatenate([[0], steps.cumsum()]))
    rank = int(np.searchsorted(binomial.cumsum(), 1 - _ASSURANCE))
    return max(rank * images // count, 1)


def _scaled(probabilities: ArrayLike, temperature: float, offsets: Values) -> Values:
    return softmax(logarithms(probabilities) / temperature + offsets)


def _support(probabilities: Values, grades: Counts, task: Task) -> Values:
    """For each class, the highest threshold at which it is a candidate."""
    steps = np.arange(probabilities.shape[1]) - grades[:, None]
    if task != "classes":
        at_or_below = np.maximum.accumulate(probabilities, axis=1)
        at_or_above = np.maximum.accumulate(probabilities[:, ::-1], axis=1)[:, ::-1]
        probabilities = np.where(steps < 0, at_or_below, at_or_above)
    return np.where(steps == 0, 1, probabilities)


def _fit_scaling(raw: Values, truth: Counts, with_offsets: bool) -> tuple[float, Values]:
    """The most probable temperature and offsets, then rescaled to the least Brier score.

    A few far misses, which are often wrong labels, sway the likelihood and leave it too timid.
    """
    shifts = np.ones((len(raw), 1)), with_offsets * _OFFSET_DEVIATION * np.eye(raw.shape[1])
    sharpness, (offsets,) = fit_correction(logarithms(raw), [shifts], truth)
    logits, labels = sharpness * logarithms(raw) + offsets, np.eye(raw.shape[1])[truth]

    def brier(factor: float) -> float:
        return float(((softmax(factor * logits) - labels) ** 2).sum() + math.log(factor) ** 2 / 2)

    factor = min(_FACTORS, key=brier)
    return 1 / (factor * sharpness), factor * offsets[0]
