"""The knee paper's choice of source samples. Numbers in brackets are its equations."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Picks:
    """One grade's chosen samples, by index and best first.

    Attributes:
        core: From the samples that the model grades correctly.
        adapt: From those that it does not.
        spill: From either pool, to make up for the other being short.
    """

    core: list[int]
    adapt: list[int]
    spill: list[int]


@dataclass(frozen=True)
class Screening:
    """The outcome of `screen`: per grade, except for `quality`, which is per sample."""

    class_difficulty: Floats
    quotas: Ints
    quality: Floats
    picks: list[Picks]

    @property
    def selected(self) -> Ints:
        """Every chosen index, in ascending order."""
        chosen = [index for one in self.picks for index in one.core + one.adapt + one.spill]
        return np.array(sorted(chosen), np.int64)


def screen(
    probabilities: Floats,
    features: Floats,
    grades: Ints,
    target_features: Floats,
    target_grades: Ints,
    *,
    rho: float,
    core_ratio: float,
) -> Screening:
    """Choose the share `rho` of the source: more from hard grades, and the most like the target.

    A grade that the target lacks has no prototype to compare with, and gets no quota.
    """
    classes = probabilities.shape[1]
    counts = np.bincount(grades, minlength=classes)
    hardness = np.bincount(grades, difficulty(probabilities, grades), classes) / counts.clip(min=1)
    sizes = np.where(np.isin(np.arange(classes), target_grades), counts, 0)
    shares = quotas(hardness, sizes, budget(len(grades), rho))
    worth = quality(
        prototype_scores(features, grades, target_features, target_grades, classes), grades
    )
    picks = select(worth, grades, probabilities.argmax(axis=1), shares, core_ratio)
    return Screening(hardness, shares, worth, picks)


def difficulty(probabilities: Floats, grades: Ints) -> Floats:
    """Each sample's doubt plus its error in grades, from 0 to 2 (1)."""
    error = np.abs(probabilities.argmax(axis=1) - grades) / (probabilities.shape[1] - 1)
    return np.asarray(1 - probabilities[np.arange(len(grades)), grades] + error)


def budget(samples: int, rho: float) -> int:
    """How many samples to choose: the share `rho`, rounded half up, and at least one."""
    return max(math.floor(rho * samples + 0.5), 1)


def quotas(class_difficulty: Floats, sizes: Ints, total: int) -> Ints:
    """Share `total` among grades by difficulty (3), in whole numbers and within their sizes."""
    shares = np.zeros(len(sizes))
    still_open = sizes > 0
    while still_open.any():
        weights = class_difficulty * still_open
        weights = weights if weights.any() else still_open.astype(np.float64)
        left = total - sizes[~still_open].sum()
        shares = np.where(still_open, left * weights / weights.sum(), sizes)
        full = still_open & (shares >= sizes)
        if not full.any():
            break
        still_open &= ~full
    shares = np.minimum(shares, sizes)
    whole = np.floor(shares).astype(np.int64)
    spare = min(total, int(sizes.sum())) - whole.sum()
    whole[np.argsort(whole - shares, kind="stable")[:spare]] += 1
    return whole


def prototypes(features: Floats, grades: Ints, classes: int) -> Floats:
    """(C, D) unit-length means of each grade's unit-length features; zero for an absent grade."""
    return _unit(np.eye(classes)[grades].T @ _unit(features))


def prototype_scores(
    features: Floats, grades: Ints, target_features: Floats, target_grades: Ints, classes: int
) -> Floats:
    """(3, N): each source sample's affinity, separation and compactness (5)."""
    rows, unit = np.arange(len(grades)), _unit(features)
    to_target = unit @ prototypes(target_features, target_grades, classes).T
    others = np.isin(np.arange(classes), target_grades) & (np.arange(classes) != grades[:, None])
    separation = -(to_target * others).sum(axis=1) / others.sum(axis=1).clip(min=1)
    compactness = (unit @ prototypes(features, grades, classes).T)[rows, grades]
    return np.stack([to_target[rows, grades], separation, compactness])


def quality(scores: Floats, grades: Ints) -> Floats:
    """The mean of each sample's ranks within its grade, scaled so that the top is 1 (4)."""
    result = np.ones(len(grades))
    for grade in np.unique(grades):
        members = grades == grade
        if members.sum() > 1:
            # Adding before dividing keeps equal qualities exactly equal.
            ranks = sum(_ranks(row) for row in scores[:, members])
            result[members] = ranks / (len(scores) * (members.sum() - 1))
    return result


def select(
    worth: Floats, grades: Ints, predicted: Ints, shares: Ints, core_ratio: float
) -> list[Picks]:
    """Fill each grade's quota from its core and adapt pools; ties go to the lower index."""
    order = np.argsort(-worth, kind="stable")
    picks = []
    for grade, quota in enumerate(shares.tolist()):
        members = order[grades[order] == grade]
        right = predicted[members] == grade
        from_core = math.floor(core_ratio * quota + 0.5)
        core, adapt = members[right][:from_core], members[~right][: quota - from_core]
        rest = members[~np.isin(members, [*core, *adapt])]
        spill = rest[: quota - len(core) - len(adapt)]
        picks.append(Picks(core.tolist(), adapt.tolist(), spill.tolist()))
    return picks


def _ranks(values: Floats) -> Floats:
    """Ascending ranks from 0, where equal values share their mean rank."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - 1) / 2


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12))
