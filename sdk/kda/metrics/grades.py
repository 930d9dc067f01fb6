"""Agreement between true and predicted grades.

A metric takes confusion matrices, (..., C, C) with the truth in rows, so that one call scores a
whole bootstrap. An undefined value is NaN here and None in `score`.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from kda.card import Task
from kda.metrics.arrays import Counts, Values, defined, ratio

Metric = Callable[[Counts], Values]
DEFINITE = 2
"""The lowest grade of definite osteoarthritis."""


def confusion_matrix(truth: ArrayLike, predicted: ArrayLike, classes: int) -> Counts:
    """Count the pairs over all `classes` grades, whether or not each occurs."""
    places = cell_numbers(truth, predicted, classes)
    return np.bincount(places, minlength=classes**2).reshape(classes, classes)


def qwk(confusion: Counts) -> Values:
    """Quadratic weighted kappa. Undefined when truth and prediction are all one grade."""
    weights = _distances(confusion) ** 2
    chance = np.einsum("...i,...j,ij->...", confusion.sum(-1), confusion.sum(-2), weights * 1.0)
    return 1 - ratio(_total(weights * confusion) * _total(confusion), chance)


def accuracy(confusion: Counts) -> Values:
    """The share of exact grades."""
    return ratio(_hits(confusion).sum(-1), _total(confusion))


def mae(confusion: Counts) -> Values:
    """The mean absolute error, in grades."""
    return ratio(_total(_distances(confusion) * confusion), _total(confusion))


def macro_f1(confusion: Counts) -> Values:
    """The mean F1 over all grades, where one that never occurs counts as 0."""
    return np.where(_total(confusion) > 0, np.nan_to_num(_f1(confusion)).mean(-1), np.nan)


def weighted_precision(confusion: Counts) -> Values:
    """The mean precision, weighted by each class's labels. A class never predicted counts as 0."""
    return _weighted(ratio(_hits(confusion), confusion.sum(-2)), confusion)


def weighted_recall(confusion: Counts) -> Values:
    """The mean recall, weighted by each class's labels. It equals the accuracy."""
    return _weighted(recall(confusion), confusion)


def weighted_f1(confusion: Counts) -> Values:
    """The mean F1, weighted by each class's labels."""
    return _weighted(_f1(confusion), confusion)


def recall(confusion: Counts) -> Values:
    """For each true grade, the share that was graded exactly."""
    return ratio(_hits(confusion), confusion.sum(-1))


def balanced_accuracy(confusion: Counts) -> Values:
    """The mean recall over the grades that occur in the truth."""
    return ratio(np.nansum(recall(confusion), -1), (confusion.sum(-1) > 0).sum(-1))


def within_one(confusion: Counts) -> Values:
    """The share of grades that are at most one off."""
    return ratio(_total((_distances(confusion) <= 1) * confusion), _total(confusion))


def bias(confusion: Counts) -> Values:
    """The mean of predicted minus true grade: positive when predictions are too high."""
    surplus = confusion.sum(-2) - confusion.sum(-1)
    return ratio(surplus @ np.arange(confusion.shape[-1]), _total(confusion))


def sensitivity(confusion: Counts) -> Values:
    """The share of knees of KL 2 or more that were graded so."""
    diseased = confusion[..., DEFINITE:, :]
    return ratio(_total(diseased[..., DEFINITE:]), _total(diseased))


def specificity(confusion: Counts) -> Values:
    """The share of knees of KL 0 or 1 that were graded so."""
    healthy = confusion[..., :DEFINITE, :]
    return ratio(_total(healthy[..., :DEFINITE]), _total(healthy))


METRICS: dict[str, Metric] = {
    metric.__name__: metric
    for metric in (
        qwk,
        accuracy,
        mae,
        macro_f1,
        balanced_accuracy,
        weighted_precision,
        weighted_recall,
        weighted_f1,
    )
}
CLINICAL_METRICS: dict[str, Metric] = {
    metric.__name__: metric for metric in (within_one, bias, sensitivity, specificity)
}
_NEED_ORDER = {"qwk", "mae", "within_one", "bias"}
_NEED_KNEES = {"sensitivity", "specificity", "auc"}


def applies(name: str, task: Task) -> bool:
    """Whether a figure means anything for a task."""
    if name in _NEED_KNEES:
        return task == "knee"
    return task != "classes" or name not in _NEED_ORDER


def of_task(task: Task) -> dict[str, Metric]:
    """Those of `METRICS` and `CLINICAL_METRICS` that apply to a task."""
    return {name: one for name, one in (METRICS | CLINICAL_METRICS).items() if applies(name, task)}


def leading(ordinal: bool) -> str:
    """The name of the metric by which models are judged."""
    return "qwk" if ordinal else "accuracy"


def score(confusion: Counts, *, ordinal: bool = True) -> dict[str, float | None]:
    """Each of `METRICS` for one confusion matrix, the `leading` one first.

    For classes with no order, QWK and MAE are None.
    """
    return {
        name: defined(METRICS[name](confusion)) if ordinal or name not in _NEED_ORDER else None
        for name in (leading(ordinal), *METRICS)
    }


def cell_numbers(truth: ArrayLike, predicted: ArrayLike, classes: int) -> Counts:
    """Each pair's place in a flattened confusion matrix."""
    return np.asarray(truth, np.int64) * classes + np.asarray(predicted, np.int64)


def _distances(confusion: Counts) -> Counts:
    grades = np.arange(confusion.shape[-1])
    return np.asarray(np.abs(grades[:, None] - grades))


def _f1(confusion: Counts) -> Values:
    return ratio(2 * _hits(confusion), confusion.sum(-1) + confusion.sum(-2))


def _weighted(each: Values, confusion: Counts) -> Values:
    return ratio(np.nansum(each * confusion.sum(-1), -1), _total(confusion))


def _hits(confusion: Counts) -> Counts:
    return np.diagonal(confusion, axis1=-2, axis2=-1)


def _total(confusion: Counts) -> Values:
    return np.asarray(confusion.sum((-2, -1), dtype=np.float64))
