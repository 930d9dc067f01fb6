"""An evaluation's worst errors, graded once more for their pictures."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from kda.evaluation import Evaluation
from kda.grader import Grader
from kda.overlay import heat_map
from kda.prediction_table import file_names
from kda.predictions import Prediction, explain

MOST = 8


@dataclass(frozen=True)
class Mistake:
    """One wrongly graded knee.

    Attributes:
        case: Its number in the table of predictions.
        probability: The model's, for the grade that it gave.
        identity: Its file and patient, if those were asked for.
        pictures: The crop and the heat map as JPEG; none if the image has changed or gone. A
            grade from cross-validation that the model does not give has no heat map.
    """

    case: int
    truth: int
    grade: int
    probability: float
    identity: str | None
    pictures: tuple[bytes, ...]


def worst(evaluation: Evaluation, grader: Grader, *, identifiers: bool) -> list[Mistake]:
    """The `MOST` largest errors, one for each patient, so that copies do not crowd out the rest.

    Among equal errors, those come first that gave the label the least probability. Between classes
    with no order, all errors are equal.
    """
    wrong = []
    for at, one in enumerate(evaluation.predictions):
        truth, grade, shares = one.sample.grade, one.grade, one.knee and one.knee.probabilities
        if shares and grade is not None and grade != truth:
            distance = abs(grade - truth) if evaluation.terms.ordinal else 1
            wrong.append((-distance, shares[truth], at, grade, shares[grade]))
    names = file_names(evaluation.predictions) if identifiers else None
    found: dict[str, Mistake] = {}
    for _, _, at, grade, probability in sorted(wrong):
        sample = evaluation.predictions[at].sample
        if len(found) < MOST and sample.group not in found:
            patient = f", patient {sample.patient}" if sample.patient else ""
            identity = names[at] + patient if names else None
            pictures = _pictures(grader, evaluation.predictions[at])
            found[sample.group] = Mistake(
                at + 1, sample.grade, grade, probability, identity, pictures
            )
    return list(found.values())


def _pictures(grader: Grader, then: Prediction) -> tuple[bytes, ...]:
    now = explain(grader, then.sample)
    if not (now.knee and now.knee.evidence and now.grade is not None):
        return ()
    crop = _jpeg(now.knee.evidence.crop)
    if now.grade == then.grade:
        return crop, _jpeg(heat_map(now.knee.evidence, now.grade))
    return (crop,) if now.fingerprint == then.fingerprint else ()


def _jpeg(pixels: NDArray[np.uint8]) -> bytes:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=95, subsampling=0)
    return content.getvalue()
