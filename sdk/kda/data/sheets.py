"""A sheet of images with blank grades, for a reader to fill in and `load_set` to read back."""

import csv
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

from kda.data.sets import Side
from kda.errors import UsageError
from kda.files import write_new
from kda.writable import check_writable

_HEADER = ("file", "side", "grade", "split")
_LOST_IN_A_CELL = re.compile(r"[\\\x00-\x1f\ud800-\udfff]|\s$")


def check_new(sheet: Path) -> None:
    """Raise `UsageError` unless a sheet can be written there without replacing anything."""
    if sheet.suffix.lower() != ".csv":
        raise UsageError(f"The sheet is a CSV file, so {sheet} must end in .csv.")
    if os.path.lexists(sheet):
        raise UsageError(f"{sheet} already exists and may hold grades; choose another --out.")
    check_writable(sheet)


def can_name(sheet: Path, image: Path) -> bool:
    """Whether the image's path would come back unchanged from a cell of the sheet."""
    return not _LOST_IN_A_CELL.search(_cell(sheet, image))


def write_sheet(sheet: Path, knees: Iterable[tuple[Path, Side | None]]) -> None:
    """Write a row for each knee into a new file.

    All are for training: images that a model chose are no fair test, and no label is to spare.
    """
    rows = [(_cell(sheet, image), side, None, "train") for image, side in knees]
    text = io.StringIO()
    # Quotes keep a name whole where a spreadsheet also splits at semicolons.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([_HEADER, *rows])
    try:
        sheet.parent.mkdir(parents=True, exist_ok=True)
        # Without the byte order mark, Excel garbles names in other scripts.
        write_new(sheet, text.getvalue().encode("utf-8-sig"))
    except OSError as error:
        message = f"{sheet} cannot be written: {error.strerror}; choose another --out."
        raise UsageError(message) from error


def _cell(sheet: Path, image: Path) -> str:
    # What starts with ./ or a root is never taken for a formula, a number or a date.
    if image.is_relative_to(sheet.parent):
        return f"./{image.relative_to(sheet.parent).as_posix()}"
    return image.as_posix()
