"""Refitting a network's head and cut points from its own outputs, and judging the result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kda.card import Decision
from kda.gain import helped
from kda.logistic import fit_correction, logarithms, scarcity, softmax
from kda.metrics import Counts, Values

STRENGTHS = (0.5, 1.0, 2.0, 4.0, 8.0)
"""How far, in logits, a typical image's features may move it. Cross-validation picks one."""
FOLDS = 10

_MOST_COMPONENTS = 128
_LEAST_DEVIATION = 0.1  # of the mean one, so that a nearly dead feature is not blown up
_SINGLE_CLASS = 0.5  # how far one class may move alone, where a step along the scale is 1
_LEAST_SPREAD = 0.7


@dataclass(frozen=True)
class Head:
    """New logits, as `sharpness * log(probabilities) + features @ weights + bias`.

    With a sharpness of 1 and no weights or bias, it is the head that the network has.
    """

    sharpness: float
    weights: Values
    bias: Values

    def __call__(self, probabilities: Values, features: Values) -> Values:
        """The new probabilities, for a graph's outputs."""
        old = self.sharpness * logarithms(probabilities)
        return softmax(old + features @ self.weights + self.bias)

    def after(self, first: Head) -> Head:
        """The one head that does what `first` and then this one do."""
        return Head(
            self.sharpness * first.sharpness,
            self.sharpness * first.weights + self.weights,
            self.sharpness * first.bias + self.bias,
        )


@dataclass(frozen=True)
class Refit:
    """What some labels say to do.

    Attributes:
        head: None if refitting did not help.
        decision: The starting one if it did not.
        held_out: (N, classes) probabilities from the head that is kept, out of fold.
        before: The starting model's grades.
        after: The refitted model's, out of fold, whether or not it is kept.
    """

    head: Head | None
    decision: Decision
    held_out: Values
    before: Counts
    after: Counts


def refit(
    probabilities: Values,
    features: Values,
    truth: Counts,
    groups: Sequence[str],
    decision: Decision,
    ordinal: bool,
) -> Refit:
    """Refit on a graph's outputs for images that are new to it, in `FOLDS` or more groups."""
    folds = _folds(truth, groups)
    centre, basis = _components(features)
    inputs = (features - centre) @ basis

    def out_of_fold(strength: float) -> Values:
        found = np.empty(probabilities.shape)
        for held in folds:
            head = _fit(probabilities[~held], inputs[~held], truth[~held], strength, ordinal)
            found[held] = head(probabilities[held], inputs[held])
        return found

    tried = {strength: out_of_fold(strength) for strength in STRENGTHS}
    strength = _weakest_good(
        {one: _surprise(found, truth, ordinal) for one, found in tried.items()}
    )
    held_out = tried[strength]
    before, after = decision.grades(probabilities), np.empty_like(truth)
    for held in folds:
        after[held] = _decision(held_out[~held], truth[~held], ordinal).grades(held_out[held])
    if not helped(truth, before, after, probabilities.shape[1], ordinal):
        return Refit(None, decision, probabilities, before, after)
    head = _fit(probabilities, inputs, truth, strength, ordinal)
    weights = basis @ head.weights
    head = Head(head.sharpness, weights, head.bias - centre @ weights)
    return Refit(head, _decision(held_out, truth, ordinal), held_out, before, after)


def _folds(truth: Counts, groups: Sequence[str]) -> list[NDArray[np.bool_]]:
    """Deal the groups out in order of their grades, so that every fold has a like mix."""
    _, index = np.unique(groups, return_inverse=True)
    grades = np.bincount(index, truth) / np.bincount(index)
    turn = grades.argsort(kind="stable").argsort()
    return [turn[index] % FOLDS == fold for fold in range(FOLDS)]


def _components(features: Values) -> tuple[Values, Values]:
    """A centre and a (D, K) basis for the standardised features, giving a mean length of 1."""
    centre, deviation = features.mean(axis=0), features.std(axis=0)
    if not deviation.any():
        return centre, np.zeros((len(centre), 1))
    deviation += _LEAST_DEVIATION * deviation.mean()
    _, sizes, axes = np.linalg.svd((features - centre) / deviation, full_matrices=False)
    length = np.sqrt((sizes[:_MOST_COMPONENTS] ** 2).sum() / len(features))
    return centre, axes[:_MOST_COMPONENTS].T / deviation[:, None] / length


def _fit(
    probabilities: Values, inputs: Values, truth: Counts, strength: float, ordinal: bool
) -> Head:
    classes = probabilities.shape[1]
    patterns = np.eye(classes)
    if ordinal:
        # Most of what a site changes is a shift along the scale, which every label informs.
        tilt = np.arange(classes) - (classes - 1) / 2
        patterns = np.vstack([tilt, _SINGLE_CLASS * patterns])
    terms = [(np.ones((len(truth), 1)), patterns), (inputs, strength * patterns)]
    offsets = _offsets(truth, classes, ordinal)
    sharpness, (bias, weights) = fit_correction(logarithms(probabilities), terms, truth, offsets)
    return Head(sharpness, weights, bias[0])


def _offsets(truth: Counts, classes: int, ordinal: bool) -> Values | float:
    return scarcity(np.bincount(truth, minlength=classes)) if ordinal else 0


def _as_sampled(probabilities: Values, truth: Counts, ordinal: bool) -> Values:
    """Answers to compare with these labels. Plain ones would reward unlearning a scarce grade."""
    return softmax(logarithms(probabilities) + _offsets(truth, probabilities.shape[1], ordinal))


def _surprise(probabilities: Values, truth: Counts, ordinal: bool) -> Values:
    return -logarithms(_as_sampled(probabilities, truth, ordinal)[np.arange(len(truth)), truth])


def _weakest_good(losses: dict[float, Values]) -> float:
    """The least strength whose loss is within a standard error of the best one's."""
    best = min(losses.values(), key=np.mean)
    gaps = {strength: each - best for strength, each in losses.items()}
    return min(one for one, gap in gaps.items() if gap.mean() <= gap.std() / np.sqrt(len(gap)))


def _decision(probabilities: Values, truth: Counts, ordinal: bool) -> Decision:
    """Cuts that give the grades the mean and the spread of the labels, which is best for QWK.

    These two numbers can be fitted on a few labels, where a search for each cut would overfit.
    """
    if not ordinal:
        return Decision(cuts=None)
    grades = np.arange(probabilities.shape[1])
    expected, halves = _as_sampled(probabilities, truth, ordinal) @ grades, grades[1:] - 0.5
    spread = np.clip(expected.std() / max(truth.std(), 1e-9), _LEAST_SPREAD, 1)
    return Decision(cuts=tuple((expected.mean() + (halves - truth.mean()) * spread).tolist()))
