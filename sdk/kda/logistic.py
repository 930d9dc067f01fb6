"""Correcting a network's logits by penalised logistic regression.

The plain install has no SciPy, so the minimiser is here too.
"""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from kda.metrics import Counts, Values

Term = tuple[Values, Values]
"""Inputs (N, K), and the (R, classes) patterns of logits that each input may add."""

LEAST_PROBABILITY = 1e-30
FEWEST = 0.1  # labels that an absent class counts as

_LEAST_SHARPNESS = 0.01
_SHARPNESS_DEVIATION = 0.7
_LEAST_SHARE = 0.5  # of an even one
_MOST_STEPS = 300
_MEMORY = 10


def logarithms(probabilities: ArrayLike) -> Values:
    """Logits for probabilities, finite even where one has been rounded to zero."""
    return np.log(np.maximum(np.asarray(probabilities, np.float64), LEAST_PROBABILITY))


def softmax(logits: Values) -> Values:
    """Probabilities for logits, along the last axis."""
    raised = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=-1, keepdims=True))


def scarcity(counts: Counts, enough: int = 20) -> Values:
    """Offsets for the logits of a fit, so that a class with few labels is not unlearned.

    They explain its shortage as chance in the sample, and are dropped after.
    """
    plenty = (counts + FEWEST) / min(_LEAST_SHARE * counts.mean(), enough)
    return np.asarray(np.log(np.minimum(plenty, 1)))


def fit_correction(
    logits: Values, terms: Sequence[Term], truth: Counts, offsets: Values | float = 0
) -> tuple[float, list[Values]]:
    """The most probable `sharpness * logits + sum(inputs @ weights)` for the labels.

    Beforehand, sharpness is taken to be near 1, and each input to add a standard normal amount of
    each of its patterns. So a term's scale is how far the fit may stray from `logits`. `offsets`
    are added to the logits during the fit alone.

    Returns:
        The sharpness, and (K, classes) weights for each term.
    """
    labels, start = np.eye(logits.shape[1])[truth], logits + offsets
    scaled = _SHARPNESS_DEVIATION * (logits - logits.max(axis=1, keepdims=True))
    ends = np.cumsum([1] + [inputs.shape[1] * len(patterns) for inputs, patterns in terms])

    def weights(values: Values) -> list[Values]:
        parts = zip(np.split(values, ends)[1:-1], terms, strict=True)
        return [part.reshape(inputs.shape[1], -1) @ patterns for part, (inputs, patterns) in parts]

    def loss(values: Values) -> tuple[float, Values]:
        corrected = start + values[0] * scaled
        for (inputs, _), learned in zip(terms, weights(values), strict=True):
            corrected += inputs @ learned
        corrected -= corrected.max(axis=1, keepdims=True)
        raised = np.exp(corrected)
        totals = raised.sum(axis=1, keepdims=True)
        errors = raised / totals - labels
        slopes = [(inputs.T @ errors @ patterns.T).ravel() for inputs, patterns in terms]
        surprise = np.log(totals).sum() - np.vdot(corrected, labels)
        gradient = np.concatenate([[np.vdot(errors, scaled)], *slopes]) + values
        return float(surprise + values @ values / 2), gradient

    # A tenth is about how much of an input's square shows as curvature.
    squares = [np.outer((x**2).sum(axis=0), p.var(axis=1)).ravel() for x, p in terms]
    best = _minimise(loss, 1 + 0.1 * np.concatenate([[scaled.var(axis=1).sum()], *squares]))
    return max(1 + _SHARPNESS_DEVIATION * float(best[0]), _LEAST_SHARPNESS), weights(best)


def _minimise(loss: Callable[[Values], tuple[float, Values]], curvature: Values) -> Values:
    """L-BFGS from zero, for a strictly convex loss and a guess of its Hessian's diagonal."""
    values = np.zeros(len(curvature))
    now, gradient = loss(values)
    history: deque[tuple[Values, Values]] = deque(maxlen=_MEMORY)
    for _ in range(_MOST_STEPS):
        step = _direction(gradient, history, curvature)
        if gradient @ step < 1e-4:
            break
        while (tried := loss(values - step))[0] > now - 1e-4 * (gradient @ step):
            step /= 2
        history.append((step, gradient - tried[1]))
        values, (now, gradient) = values - step, tried
    return values


def _direction(
    gradient: Values, history: Sequence[tuple[Values, Values]], curvature: Values
) -> Values:
    step, shares = gradient.copy(), []
    for moved, turned in reversed(history):
        shares.append(moved @ step / (moved @ turned))
        step -= shares[-1] * turned
    step /= curvature
    if history:
        moved, turned = history[-1]
        step *= moved @ turned / (turned @ (turned / curvature))
    for (moved, turned), share in zip(history, reversed(shares), strict=True):
        step += (share - turned @ step / (moved @ turned)) * moved
    return step
