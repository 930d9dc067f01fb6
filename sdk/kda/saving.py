"""Grading a batch of files, and saving each result as a picture, as DICOM objects, or both."""

import io
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image, PngImagePlugin

from kda import dicom_out, marks
from kda.errors import ImageError, UsageError
from kda.files import write_new
from kda.grader import Grader
from kda.overlay import draw
from kda.parallel import ordered_map
from kda.reading import Radiograph, walk
from kda.results import Result

if TYPE_CHECKING:
    from kda.dicom_out import Written

Folder = str | os.PathLike[str]

_OVERLAY = ".overlay.png"
_DICOM = (".sr.dcm", ".sc.dcm")
_LONGEST_STEM = 50  # four bytes a character still fit a file name


@dataclass(frozen=True)
class Saved:
    """A result, its picture if it could be drawn, and its DICOM objects if they were asked for."""

    result: Result
    overlay: Path | None = None
    dicom: Written | None = None

    def to_dict(self) -> dict[str, Any]:
        """The result's fields and the files, as `kda grade --json` prints them."""
        fields = self.result.to_dict() | {"overlay": self.overlay and str(self.overlay)}
        if self.dicom:
            fields |= {"dicom": list(map(str, self.dicom.paths)), "dicom_reason": self.dicom.reason}
        return fields


def grade_and_save(
    grader: Grader,
    paths: Iterable[Folder],
    *,
    overlays: Folder | None = None,
    dicom: Folder | None = None,
) -> Iterator[Saved]:
    """Grade files and folders on all threads, and yield what was saved for each, in order.

    What this call writes is not graded by it, unless `paths` names the very file.

    Args:
        grader: The model.
        paths: Files and folders.
        overlays: A folder for pictures. Each is named by its input's position and name, and never
            replaces a file.
        dicom: A folder for the objects of `kda.dicom_out`, which needs the `serve` extra.

    Raises:
        UsageError: One of the folders is a file, or DICOM is asked of a model that is not of knees.
    """
    if dicom and grader.card.task != "knee":
        raise UsageError("DICOM results state KL grades, and this model is not a knee grader.")
    write_objects = dicom_out.write_objects if dicom else None
    pictures, objects = _made(overlays), _made(dicom)

    def is_output(path: Path) -> bool:
        kinds = (pictures, _OVERLAY), (objects, _DICOM)
        return any(
            home and path.name.endswith(end) and path.parent.samefile(home) for home, end in kinds
        )

    def save(job: tuple[int, Path]) -> Saved:
        number, path = job
        try:
            film = grader.read(path)
            result = replace(grader.grade(film, explain=True), input=str(path))
        except ImageError as error:
            film, result = None, Result.of_error(str(path), error)
        return Saved(
            result,
            _write_picture(pictures, number, film, result) if pictures and film else None,
            write_objects(objects, path, film, result, grader)
            if write_objects and objects
            else None,
        )

    inputs = (
        found
        for path in map(Path, paths)
        for found in walk([path])
        if found == path or not is_output(found)
    )
    return ordered_map(save, enumerate(inputs, 1), grader.threads)


def _made(folder: Folder | None) -> Path | None:
    if folder is None:
        return None
    home = Path(folder)
    if home.exists() and not home.is_dir():
        raise UsageError(f"{home} is a file; give a folder for the results.")
    home.mkdir(parents=True, exist_ok=True)
    return home


def _write_picture(folder: Path, number: int, film: Radiograph, result: Result) -> Path:
    content, text = io.BytesIO(), PngImagePlugin.PngInfo()
    text.add_text(marks.OVERLAY_KEY, marks.software())
    Image.fromarray(draw(film, result)).save(content, "PNG", compress_level=3, pnginfo=text)
    stem = f"{number:05d}-{Path(result.input).stem[:_LONGEST_STEM]}"
    stems = itertools.chain([stem], (f"{stem}-{again}" for again in itertools.count(2)))
    names = (folder / f"{one}{_OVERLAY}" for one in stems)
    while True:
        picture = next(name for name in names if not os.path.lexists(name))
        with suppress(FileExistsError):  # another process has just taken it
            write_new(picture, content.getvalue())
            return picture
