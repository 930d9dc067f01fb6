"""What an evaluation's figures allow one to say, in plain words."""

import bisect
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kda.card import Task
from kda.confidence import COVERAGE
from kda.data.splits import sharing
from kda.data.words import shortlist
from kda.metrics import DEFINITE, Interval, applies

if TYPE_CHECKING:
    from kda.evaluation import Evaluation

LEAST_PATIENTS = 50
"""On fewer, a bootstrap interval is too narrow to trust, and has no width if nothing is wrong."""
WIDEST_INTERVAL = 0.2
"""The width of one of the `BANDS`."""
LEAST_PER_GRADE = 10
BANDS = ("poor", "weak", "moderate", "strong")
BAND_EDGES = (0.4, 0.6, 0.8)

MOST_ECE = 0.05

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
CONFIDENCE_NAMES = {
    "ece": "Calibration error (ECE)",
    "ece_floor": "ECE if perfectly calibrated",
    "coverage": f"Coverage, meant to be {COVERAGE:.0%}",
    "candidates": "Mean number of candidates",
    "unflagged": "Share not flagged",
    "unflagged_qwk": "QWK, not flagged",
    "unflagged_accuracy": "Accuracy, not flagged",
}
NO_CONFIDENCE = (
    "This model's probabilities are not calibrated, and it gives no ranges or review flags; "
    "`kda calibrate` adds them."
)


def figure_names(task: Task) -> dict[str, str]:
    """Those of `FIGURE_NAMES` that apply to a task."""
    return {name: title for name, title in FIGURE_NAMES.items() if applies(name, task)}


def confidence_names(evaluation: Evaluation) -> dict[str, str]:
    """Those of `CONFIDENCE_NAMES` that apply to an evaluation's model."""
    ranged = evaluation.confidence.coverage is not None
    return {
        name: title
        for name, title in CONFIDENCE_NAMES.items()
        if (ranged or name.startswith("ece"))
        and applies(name.removeprefix("unflagged_"), evaluation.task)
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


def headline(evaluation: Evaluation) -> str:
    """The conclusion. It names QWK's band, and a lower one that its interval reaches."""
    terms, interval = evaluation.terms, evaluation.intervals[evaluation.leading]
    if not evaluation.n:
        return f"No conclusion is possible: no {terms.item} was graded."
    if evaluation.knees_needed:
        return (
            f"This set is too small to support a conclusion: it has "
            f"{counted(evaluation.n, f'scored {terms.item}')}, and needs roughly "
            f"{evaluation.knees_needed:,}."
        )
    if not (evaluation.conclusive and interval):
        return f"No conclusion is possible: the set needs {terms.item}s of different {terms.kinds}."
    if not evaluation.qwk_interval:
        return (
            f"The model gives {evaluation.accuracy:.1%} of images their reference class "
            f"(95% interval {interval[0]:.1%} to {interval[1]:.1%})."
        )
    found, least = (
        BANDS[bisect.bisect(BAND_EDGES, qwk)]
        for qwk in (evaluation.qwk or 0, evaluation.qwk_interval[0])
    )
    doubt = f", but may be only {least}" if BANDS.index(least) < BANDS.index(found) else ""
    return f"Agreement with the reference grades is {found}{doubt}."


def cautions(evaluation: Evaluation) -> Iterator[str]:
    """Each thing that limits the conclusion, the gravest first. Some quote the user's classes."""
    terms = evaluation.terms
    if evaluation.familiar:
        yield (
            f"These figures are optimistic: the model was trained or chosen on "
            f"{evaluation.familiar:,} of the {counted(evaluation.n, f'scored {terms.item}')}."
        )
    if evaluation.refused:
        lost = evaluation.refused / (evaluation.refused + evaluation.n)
        yield (
            f"The figures leave out {counted(evaluation.refused, terms.item)} ({lost:.1%}) that "
            f"got no {terms.kind}."
        )
    if not evaluation.n:
        return
    yield from _of_copies(evaluation)
    yield from _of_grades(evaluation)
    yield from _of_confidence(evaluation)
    counts = zip(terms.names, evaluation.per_grade, strict=True)
    if rare := [name for name, count in counts if count < LEAST_PER_GRADE]:
        yield (
            f"Too few {terms.item}s to judge, under {LEAST_PER_GRADE} of a {terms.kind}: "
            f"{shortlist(rare)}."
        )
    if not any(one.sample.patient for one in evaluation.predictions):
        yield (
            "The set names no patients. If one person gave several images, the true intervals "
            "are wider than these."
        )


def _of_copies(evaluation: Evaluation) -> Iterator[str]:
    scored = [one for one in evaluation.predictions if one.knee and one.fingerprint]
    # A film of both knees rightly has a grade for each side.
    copies = sharing((one.fingerprint, one.sample.side) for one in scored)
    if torn := sum(len({scored[at].sample.grade for at in same}) > 1 for same in copies):
        yield (
            f"Identical copies of {counted(torn, 'image')} carry different "
            f"{evaluation.terms.kinds}, so some must count as errors; see `kda data check`."
        )


def _of_grades(evaluation: Evaluation) -> Iterator[str]:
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


def _of_confidence(evaluation: Evaluation) -> Iterator[str]:
    """Where a model that states a confidence misses it by more than chance."""
    trust = evaluation.confidence
    if trust.coverage is None:
        return
    ends = trust.intervals["coverage"]
    if ends and ends[1] < COVERAGE:
        yield (
            f"The model's candidates hold the reference {evaluation.terms.kind} for only "
            f"{trust.coverage:.0%} of {evaluation.terms.item}s here, not {COVERAGE:.0%}, so its "
            "review flags miss errors; `kda calibrate` refits them."
        )
    if (trust.ece or 0) > max(MOST_ECE, trust.ece_limit or 0):
        yield (
            f"Its probabilities are not calibrated here: the ECE is {trust.ece:.3f}, where chance "
            f"alone gives about {trust.ece_floor:.3f}."
        )
