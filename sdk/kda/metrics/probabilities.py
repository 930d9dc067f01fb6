"""How well probabilities rank and match what happened."""

import numpy as np
from numpy.typing import NDArray

from kda.metrics.arrays import Counts, Values, ratio


def roc(positive: NDArray[np.bool_], scores: Values) -> tuple[Values, Values]:
    """The false and the true positive rate, from (0, 0) through each distinct score."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    return weighted_roc(positive, ranks, np.ones(len(scores)))


def auc(positive: NDArray[np.bool_], scores: Values) -> float:
    """The area under the ROC curve. Undefined without both positives and negatives."""
    return area(*roc(positive, scores)) if len(scores) else np.nan


def calibration(happened: NDArray[np.bool_], stated: Values) -> tuple[Values, Values, Counts]:
    """For each occupied tenth of 0 to 1: the mean stated probability, the rate, and the count."""
    _, bins, counts = np.unique(tenths(stated), return_inverse=True, return_counts=True)
    return np.bincount(bins, stated) / counts, np.bincount(bins, happened) / counts, counts


def ece(happened: NDArray[np.bool_], stated: Values) -> float:
    """The expected calibration error: the mean gap in `calibration`, weighted by its counts."""
    said, rate, counts = calibration(happened, stated)
    return float(ratio(np.abs(said - rate) @ counts, counts.sum()))


def tenths(stated: Values) -> Counts:
    """Each probability's bin, from 0 to 9."""
    return np.minimum((stated * 10).astype(np.int64), 9)


def weighted_roc(
    positive: NDArray[np.bool_], ranks: Counts, weights: Values
) -> tuple[Values, Values]:
    """As `roc`, from ranks that start at 0 for the highest score."""
    false, true = (
        np.bincount(ranks + 1, weights * kind).cumsum() for kind in (~positive, positive)
    )
    return ratio(false, false[-1]), ratio(true, true[-1])


def area(false: Values, true: Values) -> float:
    """The area under an ROC curve."""
    return float(np.trapezoid(true, false))
