"""How far chance could move a metric."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kda.metrics.arrays import Counts, Values, ratio
from kda.metrics.grades import Metric, cell_numbers
from kda.metrics.probabilities import area, tenths, weighted_roc

Interval = tuple[float, float]
RESAMPLES = 2000
_AT_ONCE = 20
_CELLS_AT_ONCE = 2**20


def cells(truth: ArrayLike, predicted: ArrayLike, classes: int) -> Counts:
    """(N, C, C): the confusion matrix of each pair alone, as `bootstrap` takes them."""
    hits = cell_numbers(truth, predicted, classes)[:, None] == np.arange(classes**2)
    return np.asarray(hits, np.int64).reshape(-1, classes, classes)


def chance_ece(stated: Values) -> Values:
    """`ece` in each of `RESAMPLES` sets in which these probabilities are exactly right."""
    rng = np.random.default_rng(0)
    _, bins = np.unique(tenths(stated), return_inverse=True)
    gaps = (
        np.bincount(bins, (rng.random(len(stated)) < stated) - stated) for _ in range(RESAMPLES)
    )
    return ratio([np.abs(gap).sum() for gap in gaps], len(stated))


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
        [cell_numbers(truth, one, classes) + at * size for at, one in enumerate(predicted)]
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
    return np.array([area(*weighted_roc(positive, ranks, draw[index])) for draw in draws])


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
