"""What an evaluation's figures allow one to say, in plain words."""

import bisect
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kda.metrics import DEFINITE, Interval

if TYPE_CHECKING:
    from kda.evaluation import Evaluation

LEAST_PATIENTS = 50
"""On fewer, a bootstrap interval is too narrow to trust, and has no width if nothing is wrong."""
WIDEST_INTERVAL = 0.2
"""The width of one of the `BANDS`."""
LEAST_PER_GRADE = 10
BANDS = ("poor", "weak", "moderate", "strong")
BAND_EDGES = (0.4, 0.6, 0.8)

_NOTABLE_BIAS = 0.1
_LOW_DETECTION = 0.8

FIGURE_NAMES = {
    "qwk": "QWK",
    "accuracy": "Accuracy",
    "within_one": "Within one grade",
    "mae": "MAE",
    "bias": "Bias",
    "macro_f1": "Macro-F1",
    "balanced_accuracy": "Balanced accuracy",
    "weighted_precision": "Weighted precision",
    "weighted_recall": "Weighted recall",
    "weighted_f1": "Weighted F1",
    "sensitivity": "Sensitivity, KL 2+",
    "specificity": "Specificity, KL 2+",
    "auc": "AUC, KL 2+",
}


def knees_needed(knees: int, patients: int, interval: Interval | None) -> int | None:
    """Roughly how many such knees a conclusion needs; None if these suffice, or there are none."""
    if not knees:
        return None
    width = interval[1] - interval[0] if interval else 0
    # An interval narrows with the square root of the set's size.
    growth = max(LEAST_PATIENTS / patients, (width / WIDEST_INTERVAL) ** 2)
    if growth <= 1:
        return None
    needed = round(knees * growth, 6)
    step: int = 10 ** max(int(math.log10(needed)) - 1, 1)
    return math.ceil(needed / step) * step


def counted(number: int, noun: str) -> str:
    """Such as "1 knee" or "1,200 knees"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def headline(evaluation: "Evaluation") -> str:
    """The conclusion. It names QWK's band, and a lower one that its interval reaches."""
    if not evaluation.n:
        return "No conclusion is possible: no knee was graded."
    if evaluation.knees_needed:
        return (
            f"This set is too small to support a conclusion: it has "
            f"{counted(evaluation.n, 'scored knee')}, and needs roughly "
            f"{evaluation.knees_needed:,}."
        )
    if not (evaluation.conclusive and evaluation.qwk_interval):
        return "No conclusion is possible: the set needs knees of different grades."
    found, least = (
        BANDS[bisect.bisect(BAND_EDGES, qwk)]
        for qwk in (evaluation.qwk or 0, evaluation.qwk_interval[0])
    )
    doubt = f", but may be only {least}" if BANDS.index(least) < BANDS.index(found) else ""
    return f"Agreement with the reference grades is {found}{doubt}."


def cautions(evaluation: "Evaluation") -> Iterator[str]:
    """Each thing that limits the conclusion, the gravest first."""
    if evaluation.familiar:
        yield (
            f"These figures are optimistic: the model was trained or chosen on "
            f"{evaluation.familiar:,} of the {counted(evaluation.n, 'scored knee')}."
        )
    if evaluation.refused:
        lost = evaluation.refused / (evaluation.refused + evaluation.n)
        yield (
            f"The figures leave out {counted(evaluation.refused, 'knee')} ({lost:.1%}) that got "
            "no grade."
        )
    if not evaluation.n:
        return
    bias, ends = evaluation.bias or 0, evaluation.intervals["bias"]
    if ends and ends[0] * ends[1] > 0 and abs(bias) >= _NOTABLE_BIAS:
        yield (
            f"The model grades {'higher' if bias > 0 else 'lower'} than the reference, by "
            f"{abs(bias):.2f} grades on average."
        )
    for share, knees, fault in (
        (evaluation.sensitivity, evaluation.per_grade[DEFINITE:], "KL 2 to 4 knees as KL 0 or 1"),
        (
            evaluation.specificity,
            evaluation.per_grade[:DEFINITE],
            "KL 0 and 1 knees as KL 2 or more",
        ),
    ):
        if share is not None and share < _LOW_DETECTION and sum(knees) >= LEAST_PER_GRADE:
            yield f"The model grades {1 - share:.0%} of {fault}."
    counts = enumerate(evaluation.per_grade)
    if rare := [f"KL {grade}" for grade, count in counts if count < LEAST_PER_GRADE]:
        yield f"Too few knees to judge, under {LEAST_PER_GRADE} of a grade: {', '.join(rare)}."
    if not any(one.sample.patient for one in evaluation.predictions):
        yield (
            "The set names no patients. If one person gave several images, the true intervals "
            "are wider than these."
        )
