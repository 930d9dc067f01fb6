"""One film, from its file to its result's files. Runs in the grading process."""

from typing import Any, Literal

import numpy as np

from kda import marks
from kda.dicom_out.objects import Objects, build
from kda.dicom_out.origin import FILM_CLASSES, Origin
from kda.errors import ImageError
from kda.grader import Grader
from kda.node import drift, reports
from kda.node.disk import sync
from kda.node.messages import Job, Loaded, Outcome
from kda.reading import Radiograph, read
from kda.reading.formats import HEAD_BYTES
from kda.results import Result


def work(job: Job, grader: Grader) -> Outcome | Literal["own", "incomplete"]:
    """Grade a film, and leave its result on disk.

    Raises:
        OSError: The result cannot be written.
    """
    try:
        data = job.film.read_bytes()
    except FileNotFoundError:
        return _write(job, grader, None, None, Result("", "error", "The stored film is gone."))
    origin = Origin.of(data)
    if origin and origin.own:
        return "own"
    try:
        film = read(data)
    except ImageError as error:
        if job.patient and _may_grow(data, origin, error):
            return "incomplete"
        return _write(job, grader, origin, None, Result.of_error("", error))
    return _write(job, grader, origin, film, grader.grade(film, explain=True))


def _may_grow(data: bytes, origin: Origin | None, error: ImageError) -> bool:
    may_be_film = not origin or origin.sop_class in ("", *FILM_CLASSES)
    return len(data) < HEAD_BYTES or (may_be_film and "cut short" in str(error))


def _write(
    job: Job, grader: Grader, origin: Origin | None, film: Radiograph | None, result: Result
) -> Outcome:
    objects = build(origin, film, result, grader, follows=job.follows)
    # A file's name, and what it held before, are all that tell two equal pictures apart.
    place = job.label + job.replaced
    name = objects.name or marks.digest(job.sha256, place, grader.sha256, result.reason)
    model = Loaded(sha256=grader.sha256, card=grader.card)
    report = reports.describe(name, job, result.to_dict(), model, _uids(origin, objects))
    paths = [reports.save(report, job.stem)]
    for suffix in objects.datasets:
        paths.append(job.stem.with_name(job.stem.name + suffix))
        objects.save(suffix, paths[-1])
    sync(*paths, job.stem.parent)
    features = np.array([knee.evidence.features for knee in result.knees if knee.evidence])
    return Outcome(
        name=name,
        exposure=objects.exposure,
        image=objects.image,
        content=objects.content,
        suffixes=(".json", *objects.datasets),
        report=report,
        scanner=origin.scanner if origin else "",
        shifts=drift.standardised(features, grader.card.validation),
    )


def _uids(origin: Origin | None, objects: Objects) -> dict[str, Any] | None:
    if origin is None:
        return None
    made = {suffix: one.SOPInstanceUID for suffix, one in objects.datasets.items()}
    return {
        "study": origin.study or None,
        "source": origin.instance or None,
        "report": made.get(".sr.dcm"),
        "capture": made.get(".sc.dcm"),
        "reason": objects.reason,
    }
