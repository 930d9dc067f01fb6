"""How each scanner's recent knees differ from those on which the model was validated."""

import json
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kda.card import Validation
from kda.node.messages import Loaded
from kda.node.state import State

WINDOW = 200
FEWEST_KNEES = 30
MOST_SCANNERS = 50
MIX_LIMIT = 0.15
SHIFT_LIMIT = 0.5

_STORED = np.dtype("<f4")


@dataclass(frozen=True)
class Drift:
    """One scanner.

    Attributes:
        ungraded_share: Of its latest `WINDOW` films, those that got no grade.
        grade_mix: The share of each grade.
        mix_distance: The total variation distance from the card's mix, 0 to 1.
        feature_shift: The RMS shift of the features' means in the card's standard deviations, less
            what chance alone gives so few knees, here and on the card.
        warning: Whether either is past its limit; None while there are too few knees to say.
    """

    scanner: str
    knees: int
    ungraded_share: float
    grade_mix: tuple[float, ...]
    mix_distance: float
    feature_shift: float
    warning: bool | None


def standardised(features: NDArray[np.floating], validation: Validation) -> bytes:
    """(knees, features) in the card's deviations, without the features that hardly vary there."""
    if not features.size:
        return b""
    deviation = np.array(validation.feature_deviation)
    live = deviation > 0.01 * deviation.max()
    shifts = (features - validation.feature_mean)[:, live] / deviation[live]
    return bytes(shifts.astype(_STORED).tobytes())


def measure(
    scanner: str,
    grades: list[int],
    shifts: bytes,
    validation: Validation,
    ungraded_share: float = 0,
) -> Drift:
    """Compare knees with the card. `shifts` joins what `standardised` gave."""
    count, classes = len(grades), len(validation.grade_mix)
    if not count:
        return Drift(scanner, 0, ungraded_share, (0,) * classes, 0, 0, None)
    chance = 1 / count + 1 / (validation.knees or validation.images or math.inf)
    mix = np.bincount(grades, minlength=classes) / count
    distance = float(np.abs(mix - validation.grade_mix).sum() / 2)
    means = np.frombuffer(shifts, _STORED).reshape(count, -1).mean(axis=0) if shifts else [0]
    shift = math.sqrt(max(float(np.mean(np.square(means))) - chance, 0))
    differs = distance > MIX_LIMIT + math.sqrt(chance) or shift > SHIFT_LIMIT
    warning = differs if count >= FEWEST_KNEES else None
    return Drift(scanner, count, ungraded_share, tuple(mix.tolist()), distance, shift, warning)


def by_scanner(state: State, model: Loaded) -> list[Drift]:
    """Measure the latest `WINDOW` films of the scanners heard from last, under this model."""
    scanners = state.rows(
        "SELECT scanner FROM results WHERE model = ?"
        " GROUP BY scanner ORDER BY max(time) DESC LIMIT ?",
        *(model.sha256, MOST_SCANNERS),
    )
    latest = "model = ? AND scanner = ? ORDER BY time DESC LIMIT ?"
    drifts = []
    for (scanner,) in sorted(scanners):
        which = model.sha256, scanner, WINDOW
        if ungraded := state.rows(f"SELECT status != 'graded' FROM results WHERE {latest}", *which):
            query = f"SELECT grades, shifts FROM results WHERE status = 'graded' AND {latest}"
            rows = state.rows(query, *which)
            grades = [grade for listed, _ in rows for grade in json.loads(listed)]
            shifts = b"".join(shifts for _, shifts in rows)
            share = float(np.mean(ungraded))
            drifts.append(measure(scanner, grades, shifts, model.card.validation, share))
    return drifts
