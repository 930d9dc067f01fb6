"""Building and writing the objects for one input."""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import imagecodecs
import numpy as np
from pydicom import Dataset

from kda import marks
from kda.dicom_out import instances, picture, report
from kda.dicom_out.models import require_knee_model
from kda.dicom_out.origin import FILM_CLASSES, Origin
from kda.files import replacing
from kda.grader import Grader
from kda.reading import MAX_FILE_BYTES, Radiograph, Source, looks_like_image
from kda.reading.quiet import quietly
from kda.results import Result

NOT_DICOM = "The input is not DICOM, so there is no study to add a result to."
_IDENTITY = ("IssuerOfPatientID", "PatientName", "PatientBirthDate", "AccessionNumber")
"""A film that comes again with one of these corrected needs a new result."""


@dataclass(frozen=True)
class Objects:
    """The DICOM objects for one input.

    Attributes:
        name: The same for the same film and model, and safe in a path. None with no objects.
        datasets: By file suffix: ".sr.dcm", and ".sc.dcm" if the pixels could be read.
        reason: Why there are no objects.
        exposure: As `name`, but whatever the series and the patient's details beyond the ID.
        image: The same for the same UIDs and pixels, whatever is said of them.
        content: The `name` that these objects would have if they followed no other.
    """

    name: str | None = None
    datasets: dict[str, Dataset] = field(default_factory=dict, repr=False)
    reason: str | None = None
    exposure: str = ""
    image: str = ""
    content: str = ""

    def save(self, suffix: str, path: Path) -> None:
        """Write one object as a DICOM file."""
        # pydicom would raise a disk's error anew, without its number and with a traceback.
        with quietly(), io.BytesIO() as content:
            self.datasets[suffix].save_as(content, enforce_file_format=True)
            path.write_bytes(content.getvalue())


@dataclass(frozen=True)
class Written:
    """The files that were written for one input, or the reason why there are none."""

    paths: tuple[Path, ...]
    reason: str | None = None


def build(
    origin: Origin | None,
    film: Radiograph | None,
    result: Result,
    grader: Grader,
    *,
    follows: str = "",
) -> Objects:
    """Build the objects. `origin` is None for an input that is not DICOM, `film` if unreadable.

    `follows` stands for a later result that these objects are to outdate, and gives them new UIDs.
    """
    require_knee_model(grader.card)
    if origin is None:
        return Objects(reason=NOT_DICOM)
    if reason := _obstacle(origin, film):
        return Objects(reason=reason)
    # Decoded pixels count: a transcoded resend is the same film, and a reused UID is not.
    pixels = _checksum(film) if film else None
    exposure = _exposure(origin, pixels, result, grader)
    said = marks.digest(exposure, origin.series, _details(origin, film, result))
    name = marks.digest(said, follows) if follows else said
    with quietly():
        content = report.content(name, origin, result, grader.card, grader.sha256)[0]
        datasets = {".sr.dcm": instances.structured_report(name, origin, content, grader)}
        if film is not None:
            drawn, side = picture.draw(film, result), picture.laterality(film, result)
            datasets[".sc.dcm"] = instances.secondary_capture(name, origin, drawn, side, grader)
    image = marks.digest(origin.study, origin.instance, pixels)
    return Objects(name, datasets, exposure=exposure, image=image, content=said)


def write_objects(
    folder: str | os.PathLike[str],
    source: Source,
    film: Radiograph | None,
    result: Result,
    grader: Grader,
) -> Written:
    """Write `<name>.sr.dcm` and `<name>.sc.dcm`, as the edge node does. Thread-safe.

    Args:
        folder: Made if it is absent.
        source: The input that was graded.
        film: What `kda.reading.read` made of it, or None if that raised.
        result: From `grader`; with `explain=True` the overlay shows the activation map.
        grader: Gives the model's identity.

    Raises:
        ModelError: The model is not one of knees.
        OSError: The folder cannot be written.
    """
    objects = build(_origin(source), film, result, grader)
    paths = {suffix: Path(folder, f"{objects.name}{suffix}") for suffix in objects.datasets}
    for suffix, path in paths.items():
        with replacing(path) as scratch:
            objects.save(suffix, scratch)
    return Written(tuple(paths.values()), objects.reason)


def _origin(source: Source) -> Origin | None:
    if isinstance(source, str | os.PathLike) and looks_like_image(source):
        path = Path(source)
        return Origin.of(path.read_bytes()) if path.stat().st_size <= MAX_FILE_BYTES else None
    return Origin.of(source) if isinstance(source, bytes | Dataset) else None


def _obstacle(origin: Origin, film: Radiograph | None) -> str | None:
    if origin.own:
        return marks.OWN_OUTPUT
    if not (origin.sop_class and origin.instance and origin.series and origin.study):
        return "The input lacks a valid study, series, instance or class UID to refer to."
    if "\N{REPLACEMENT CHARACTER}" in origin.subject["PatientID"]:
        return "The input's PatientID is not in its declared character set, so cannot be copied."
    # Otherwise every slice of a stray CT would put a refusal into the archive.
    if film is None and origin.sop_class not in FILM_CLASSES:
        return "The input is not of a class that holds radiographs."
    return None


def _exposure(origin: Origin, pixels: int | None, result: Result, grader: Grader) -> str:
    return marks.digest(
        origin.study,
        origin.instance,
        origin.subject["PatientID"],
        pixels,
        grader.sha256,
        result.status,
        [(knee.side, knee.grade) for knee in result.knees],
    )


def _details(origin: Origin, film: Radiograph | None, result: Result) -> list[object]:
    """What else the objects say that a film sent again may change."""
    side = film.laterality if film and not result.knees else None
    doubts = [(knee.grade_range, knee.needs_review) for knee in result.knees if knee.candidates]
    return [*map(origin.subject.get, _IDENTITY), *filter(None, [result.reason, side, doubts])]


def _checksum(film: Radiograph) -> int:
    view = np.ascontiguousarray(film.stored).data.cast("B")
    return imagecodecs.deflate_crc32(cast(bytes, view))
