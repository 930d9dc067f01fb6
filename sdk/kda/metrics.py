"""Agreement between true and predicted grades, and how far chance could move it.

A metric of grades takes confusion matrices, (..., C, C) with the truth in rows, so that one call
scores a whole bootstrap. An undefined value is NaN here and None in `score`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kda.card import Task

Counts = NDArray[np.int64]
Values = NDArray[np.float64]
Interval = tuple[float, float]
Metric = Callable[[Counts], Values]

RESAMPLES = 2000
DEFINITE = 2
"""The lowest grade of definite osteoarthritis."""
_AT_ONCE = 20
_CELLS_AT_ONCE = 2**20


def confusion_matrix(truth: ArrayLike, predicted: ArrayLike, classes: int) -> Counts:
    """Count the pairs over all `classes` grades, whether or not each occurs."""
    places = _places(truth, predicted, classes)
    return np.bincount(places, minlength=classes**2).reshape(classes, classes)


def cells(truth: ArrayLike, predicted: ArrayLike, classes: int) -> Counts:
    """(N, C, C): the confusion matrix of each pair alone, as `bootstrap` takes them."""
    hits = _places(truth, predicted, classes)[:, None] == np.arange(classes**2)
    return np.asarray(hits, np.int64).reshape(-1, classes, classes)


def qwk(confusion: Counts) -> Values:
    """Quadratic weighted kappa. Undefined when truth and prediction are all one grade."""
    weights = _distances(confusion) ** 2
    chance = np.einsum("...i,...j,ij->...", confusion.sum(-1), confusion.sum(-2), weights * 1.0)
    return 1 - _ratio(_total(weights * confusion) * _total(confusion), chance)


def accuracy(confusion: Counts) -> Values:
    """The share of exact grades."""
    return _ratio(_hits(confusion).sum(-1), _total(confusion))


def mae(confusion: Counts) -> Values:
    """The mean absolute error, in grades."""
    return _ratio(_total(_distances(confusion) * confusion), _total(confusion))


def macro_f1(confusion: Counts) -> Values:
    """The mean F1 over all grades, where one that never occurs counts as 0."""
    return np.where(_total(confusion) > 0, np.nan_to_num(_f1(confusion)).mean(-1), np.nan)


def weighted_precision(confusion: Counts) -> Values:
    """The mean precision, weighted by each class's labels. A class never predicted counts as 0."""
    return _weighted(_ratio(_hits(confusion), confusion.sum(-2)), confusion)


def weighted_recall(confusion: Counts) -> Values:
    """The mean recall, weighted by each class's labels. It equals the accuracy."""
    return _weighted(recall(confusion), confusion)


def weighted_f1(confusion: Counts) -> Values:
    """The mean F1, weighted by each class's labels."""
    return _weighted(_f1(confusion), confusion)


def recall(confusion: Counts) -> Values:
    """For each true grade, the share that was graded exactly."""
    return _ratio(_hits(confusion), confusion.sum(-1))


def balanced_accuracy(confusion: Counts) -> Values:
    """The mean recall over the grades that occur in the truth."""
    return _ratio(np.nansum(recall(confusion), -1), (confusion.sum(-1) > 0).sum(-1))


def within_one(confusion: Counts) -> Values:
    """The share of grades that are at most one off."""
    return _ratio(_total((_distances(confusion) <= 1) * confusion), _total(confusion))


def bias(confusion: Counts) -> Values:
    """The mean of predicted minus true grade: positive when predictions are too high."""
    surplus = confusion.sum(-2) - confusion.sum(-1)
    return _ratio(surplus @ np.arange(confusion.shape[-1]), _total(confusion))


def sensitivity(confusion: Counts) -> Values:
    """The share of knees of KL 2 or more that were graded so."""
    diseased = confusion[..., DEFINITE:, :]
    return _ratio(_total(diseased[..., DEFINITE:]), _total(diseased))


def specificity(confusion: Counts) -> Values:
    """The share of knees of KL 0 or 1 that were graded so."""
    healthy = confusion[..., :DEFINITE, :]
    return _ratio(_total(healthy[..., :DEFINITE]), _total(healthy))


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


def defined(value: Values | float) -> float | None:
    """One value as a float, or None if it is undefined."""
    return None if np.isnan(value) else float(value)


def roc(positive: NDArray[np.bool_], scores: Values) -> tuple[Values, Values]:
    """The false and the true positive rate, from (0, 0) through each distinct score."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    return _roc(positive, ranks, np.ones(len(scores)))


def auc(positive: NDArray[np.bool_], scores: Values) -> float:
    """The area under the ROC curve. Undefined without both positives and negatives."""
    return _area(*roc(positive, scores)) if len(scores) else np.nan


def calibration(happened: NDArray[np.bool_], stated: Values) -> tuple[Values, Values, Counts]:
    """For each occupied tenth of 0 to 1: the mean stated probability, the rate, and the count."""
    _, bins, counts = np.unique(_tenths(stated), return_inverse=True, return_counts=True)
    return np.bincount(bins, stated) / counts, np.bincount(bins, happened) / counts, counts


def ece(happened: NDArray[np.bool_], stated: Values) -> float:
    """The expected calibration error: the mean gap in `calibration`, weighted by its counts."""
    said, rate, counts = calibration(happened, stated)
    return float(_ratio(np.abs(said - rate) @ counts, counts.sum()))


def chance_ece(stated: Values) -> Values:
    """`ece` in each of `RESAMPLES` sets in which these probabilities are exactly right."""
    rng = np.random.default_rng(0)
    _, bins = np.unique(_tenths(stated), return_inverse=True)
    gaps = (
        np.bincount(bins, (rng.random(len(stated)) < stated) - stated) for _ in range(RESAMPLES)
    )
    return _ratio([np.abs(gap).sum() for gap in gaps], len(stated))


def bootstrap(counts: Counts, groups: Sequence[str]) -> Counts:
    """Resample whole groups (patients) with replacement, with a fixed seed.

    Args:
        counts: (N, ...) what each sample adds to a total, such as its cell of a confusion matrix.
        groups: Each sample's group.

    Returns:
        (`RESAMPLES`, ...) totals. With under two groups they are zero, so no metric is defined.
    """
    names, index = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        return np.zeros((RESAMPLES, *counts.shape[1:]), np.int64)
    totals = np.zeros((len(names), *counts.shape[1:]), np.int64)
    np.add.at(totals, index, counts)
    # Groups with equal counts are interchangeable, so the cost does not grow with the set.
    kinds, sizes = np.unique(totals, axis=0, return_counts=True)
    return np.concatenate([np.tensordot(draws, kinds, axes=1) for draws in _draws(sizes)])


def bootstrap_metrics(
    chosen: Mapping[str, Metric],
    truth: ArrayLike,
    predicted: Sequence[ArrayLike],
    classes: int,
    groups: Sequence[str],
) -> dict[str, Values]:
    """Each metric as (`RESAMPLES`, models, ...), with the same `bootstrap` for every model.

    Only the cells that occur are resampled, so that many classes cost little memory.
    """
    size = classes**2
    places = np.stack(
        [_places(truth, one, classes) + at * size for at, one in enumerate(predicted)]
    )
    occurring = np.unique(places)
    counts = np.asarray((places[..., None] == occurring).any(axis=0), np.int64)
    found: dict[str, list[Values]] = {name: [] for name in chosen}
    parts = min(1 + RESAMPLES * len(predicted) * size // _CELLS_AT_ONCE, RESAMPLES)
    for some in np.array_split(bootstrap(counts, groups), parts):
        totals = np.zeros((len(some), len(predicted) * size), np.int64)
        totals[:, occurring] = some
        for name, metric in chosen.items():
            found[name].append(metric(totals.reshape(len(some), -1, classes, classes)))
    return {name: np.concatenate(values) for name, values in found.items()}


def bootstrap_auc(positive: NDArray[np.bool_], scores: Values, groups: Sequence[str]) -> Values:
    """`auc` on each of `RESAMPLES` resamplings of whole groups."""
    names, index = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        return np.full(RESAMPLES, np.nan)
    ranks = np.unique(-scores, return_inverse=True)[1]
    draws = (draw for some in _draws(np.ones(len(names), np.int64)) for draw in some)
    return np.array([_area(*_roc(positive, ranks, draw[index])) for draw in draws])


def interval(resampled: Values) -> Interval | None:
    """The middle 95% of the defined values; None when fewer than half are defined."""
    values = resampled[~np.isnan(resampled)]
    if 2 * len(values) < len(resampled):
        return None
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def _draws(sizes: Counts) -> Iterator[Counts]:
    """How often each kind of group is drawn, a few resamplings at a time to bound memory."""
    rng = np.random.default_rng(0)
    for _ in range(RESAMPLES // _AT_ONCE):
        yield rng.multinomial(sizes.sum(), sizes / sizes.sum(), _AT_ONCE)


def _places(truth: ArrayLike, predicted: ArrayLike, classes: int) -> Counts:
    return np.asarray(truth, np.int64) * classes + np.asarray(predicted, np.int64)


def _tenths(stated: Values) -> Counts:
    return np.minimum((stated * 10).astype(np.int64), 9)


def _roc(positive: NDArray[np.bool_], ranks: Counts, weights: Values) -> tuple[Values, Values]:
    false, true = (
        np.bincount(ranks + 1, weights * kind).cumsum() for kind in (~positive, positive)
    )
    return _ratio(false, false[-1]), _ratio(true, true[-1])


def _area(false: Values, true: Values) -> float:
    return float(np.trapezoid(true, false))


def _distances(confusion: Counts) -> Counts:
    grades = np.arange(confusion.shape[-1])
    return np.asarray(np.abs(grades[:, None] - grades))


def _f1(confusion: Counts) -> Values:
    return _ratio(2 * _hits(confusion), confusion.sum(-1) + confusion.sum(-2))


def _weighted(each: Values, confusion: Counts) -> Values:
    return _ratio(np.nansum(each * confusion.sum(-1), -1), _total(confusion))


def _hits(confusion: Counts) -> Counts:
    return np.diagonal(confusion, axis1=-2, axis2=-1)


def _total(confusion: Counts) -> Values:
    return np.asarray(confusion.sum((-2, -1), dtype=np.float64))


def _ratio(part: ArrayLike, whole: ArrayLike) -> Values:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.divide(part, whole))
