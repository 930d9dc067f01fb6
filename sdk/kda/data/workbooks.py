"""The cells of an Excel workbook."""

import io
import logging
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from kda.data import formulas, limits
from kda.data.limits import check_limit
from kda.data.words import grades_named
from kda.errors import DataError

logger = logging.getLogger(__name__)

WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xls"})

Sheet = Sequence[Sequence[object]]

# A cell that is only formatted closes its own tag.
_FILLED_CELL = re.compile(rb'[<:]c [^<>]{0,99}?r="([A-Z]{1,3})([0-9]{1,10})"[^<>]{0,99}(?<!/)>')
_CHUNK, _OVERLAP = 2**20, 256


def read_sheets(table: Path) -> Iterator[tuple[str, Sheet]]:
    """Each sheet's name and rows. Raises `DataError` if the file is damaged or too large."""
    source: Path | io.BytesIO = table
    try:
        with zipfile.ZipFile(table) as parts:
            if _scan(table, parts):
                source = formulas.marked(parts)
    except DataError:
        raise
    except Exception:  # An xls file is no zip, and the reader says what is wrong with any other.
        logger.debug("The size of %s is not known before it is read.", table)
    try:
        with CalamineWorkbook.from_object(source) as book:
            for name in book.sheet_names:
                yield name, _cells(table, book.get_sheet_by_name(name, load_merged_cells=True))
    except CalamineError as cause:
        raise DataError(f"{table} is no readable workbook ({cause}); save it again.") from None


def _scan(table: Path, parts: zipfile.ZipFile) -> bool:
    """Check its size, and say whether it has formulas.

    The reader holds a sheet's whole rectangle, so one stray cell can exhaust the memory.
    """
    has_formulas = False
    size = sum(part.file_size for part in parts.infolist())
    check_limit(table, size, limits.MAX_WORKBOOK_UNPACKED_BYTES, "unpacked bytes")
    for part in parts.infolist():
        height = width = 0
        text = b""
        with parts.open(part) as file:
            while chunk := file.read(_CHUNK):
                text = text[-_OVERLAP:] + chunk
                has_formulas |= b"</f>" in text
                if places := _FILLED_CELL.findall(text):
                    columns, rows = map(set, zip(*places, strict=True))
                    width = max(width, *map(_column_number, columns))
                    height = max(height, *map(int, rows))
                    check_limit(table, height * width, limits.MAX_TABLE_CELLS, "cells")
    return has_formulas


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))


def _cells(table: Path, sheet: CalamineSheet) -> Sheet:
    last_row, last_column = sheet.end or (0, 0)
    check_limit(table, (last_row + 1) * (last_column + 1), limits.MAX_TABLE_CELLS, "cells")
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # A merged cell is stored only in its first place: a patient over both knees' rows, or a grade
    # across both knees' columns. Anything else that spreads across is a heading or a note.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if top >= len(rows):
            continue
        first = rows[top][left : left + 1]
        span = slice(left, (right if any(grades_named(str(one)) for one in first) else left) + 1)
        for row in rows[top : bottom + 1]:
            row[span] = first * len(row[span])
    return rows
