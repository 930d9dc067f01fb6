"""Checking a model's confidence against labels: its probabilities, its ranges and its flags."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kda import metrics
from kda.card import Task
from kda.metrics import Interval
from kda.predictions import Scored


@dataclass(frozen=True)
class Trust:
    """The figures from `coverage` on are None for a model with no confidence.

    Attributes:
        ece: The expected calibration error of the most probable class, in ten bins of equal width.
        ece_floor: Its mean if these probabilities were exactly right, on a set of this size.
        ece_limit: What it would then stay under, 19 times in 20.
        coverage: The share of labels that are among their knee's candidates.
        candidates: Their mean number for a knee.
        unflagged: The share of knees that need no review.
        unflagged_qwk: On those alone; `unflagged_accuracy` likewise.
        intervals: 95%, for those from `coverage` on.
    """

    ece: float | None
    ece_floor: float | None
    ece_limit: float | None
    coverage: float | None
    candidates: float | None
    unflagged: float | None
    unflagged_qwk: float | None
    unflagged_accuracy: float | None
    intervals: dict[str, Interval | None]

    @classmethod
    def of(cls, scored: Scored, task: Task) -> Trust:
        """Work the figures out."""
        happened, stated = scored.likeliest
        chance = metrics.chance_ece(stated)
        ranged = [(one, one.knee) for one in scored.predictions if one.knee and one.knee.candidates]
        groups = [one.sample.group for one, _ in ranged]
        found = {
            "coverage": _mean([bool(one.covered) for one, _ in ranged], groups),
            "candidates": _mean([len(knee.candidates or ()) for _, knee in ranged], groups),
            "unflagged": _mean([not knee.needs_review for _, knee in ranged], groups),
            "unflagged_qwk": (None, None),
        }
        unflagged = [one for one, knee in ranged if not knee.needs_review]
        sure = Scored.of(unflagged, scored.probabilities.shape[1])
        names = [name for name in ("qwk", "accuracy") if metrics.applies(name, task)]
        for name, spread in sure.resampled({name: metrics.METRICS[name] for name in names}).items():
            value = metrics.defined(metrics.METRICS[name](sure.confusion))
            found[f"unflagged_{name}"] = value, metrics.interval(spread)
        return cls(
            ece=metrics.defined(metrics.ece(happened, stated)),
            ece_floor=metrics.defined(chance.mean()),
            ece_limit=metrics.defined(np.percentile(chance, 95)),
            intervals={name: interval for name, (_, interval) in found.items()},
            **{name: value for name, (value, _) in found.items()},
        )


def _mean(values: Sequence[int], groups: Sequence[str]) -> tuple[float | None, Interval | None]:
    if not values:
        return None, None
    sums, counts = metrics.bootstrap(np.array([(value, 1) for value in values]), groups).T
    return float(np.mean(values)), metrics.interval(sums / np.where(counts, counts, np.nan))
