"""A CSV file or a workbook as numbered rows of text, from its header on."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise, tee
from operator import methodcaller
from pathlib import Path

from python_calamine import CellError

from kda.data import headers, limits
from kda.data.limits import HEADER_SEARCH_ROWS, check_limit
from kda.data.words import grades_named
from kda.data.workbooks import WORKBOOK_SUFFIXES, Sheet, read_sheets
from kda.errors import DataError

_UNREAD_SUFFIXES = frozenset({".ods", ".xlsb", ".numbers"})
TABLE_SUFFIXES = WORKBOOK_SUFFIXES | _UNREAD_SUFFIXES | {".csv", ".tsv"}
_DELIMITERS = ",;\t|"

Row = tuple[int, list[str]]
HeaderTest = Callable[[list[str]], bool]


class NotATableError(DataError):
    """The file has no header that names files and grades."""

    def __init__(self, table: Path) -> None:
        super().__init__(
            f"{table} has no header in its first {HEADER_SEARCH_ROWS} rows; head one column 'file' "
            "or 'patient ID', and another 'grade', or two others 'KL left' and 'KL right'."
        )


@dataclass(frozen=True)
class Table:
    """A file whose header has been found.

    Attributes:
        kind: The test that its header passed.
        rows: The header and every non-empty row below it, numbered as a spreadsheet shows them.
            They can be read once. That raises `DataError` if they are damaged or too many, or if
            several sheets hold such rows.
    """

    path: Path
    kind: HeaderTest
    rows: Iterator[Row]


def open_table(table: Path, *kinds: HeaderTest) -> Table:
    """Find a header of the earliest of `kinds` that the file has.

    Raises:
        NotATableError: No header was found.
        DataError: The file is damaged, too large or in a format that is not read.
    """
    if table.suffix.lower() in _UNREAD_SUFFIXES:
        raise DataError(f"{table} is in a format that is not read; save it as xlsx or CSV.")
    check_limit(table, table.stat().st_size, limits.MAX_TABLE_BYTES, "bytes")
    if table.suffix.lower() in WORKBOOK_SUFFIXES:
        return _open_workbook(table, kinds)
    for kind in kinds:
        if header := _text_header(table, kind):
            return Table(table, kind, _measured_rows(table, *header))
    raise NotATableError(table)


def _filled(table: Path, rows: Iterable[Row]) -> Iterator[Row]:
    widest = 0
    for count, row in enumerate(row for row in rows if any(row[1])):
        widest = max(widest, len(row[1]))
        check_limit(table, count, limits.MAX_TABLE_ROWS, "rows")
        check_limit(table, count * widest, limits.MAX_TABLE_CELLS, "cells")
        yield row


def _lines(table: Path, errors: str) -> Iterator[str]:
    with table.open(encoding="utf-8-sig", errors=errors, newline="") as file:
        while line := file.readline(limits.MAX_LINE_LENGTH + 1):
            check_limit(table, len(line), limits.MAX_LINE_LENGTH, "characters in a line")
            yield line


def _text_header(table: Path, is_header: HeaderTest) -> tuple[int, str] | None:
    """The header's line and its delimiter. A file with none is no table, in any encoding."""
    # Each line is tried alone, so that a stray quote in a title cannot swallow the header.
    lines = islice(_lines(table, "replace"), HEADER_SEARCH_ROWS)
    copies = tee((line.replace('"', "") for line in lines), len(_DELIMITERS))
    searches = (
        _may_be_headers(map(methodcaller("split", delimiter), copy))
        for delimiter, copy in zip(_DELIMITERS, copies, strict=True)
    )
    for start, splits in enumerate(zip(*searches, strict=True)):
        for delimiter, cells in zip(_DELIMITERS, splits, strict=True):
            if is_header(cells):
                return start, delimiter
    return None


def _may_be_headers(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    """Each row as a header. One of two rows stands in its first, and leaves the second empty."""
    joined = None
    for cells, below in pairwise(chain(rows, [list[str]()])):
        cells, joined = ([], None) if joined else (cells, headers.stacked(cells, below))
        yield joined or cells


def _headed(rows: Iterator[Row]) -> Iterator[Row]:
    """The rows from a header on, with a header of two rows joined."""
    first = list(islice(rows, 2))
    header = len(first) > 1 and headers.stacked(first[0][1], first[1][1])
    return chain([(first[0][0], header)] if header else first, rows)


def _measured_rows(table: Path, start: int, delimiter: str) -> Iterator[Row]:
    # A first pass keeps nothing, so a table over a limit is refused in little memory.
    for _ in _filled(table, _text_rows(table, start, delimiter)):
        pass
    yield from _filled(table, _headed(_text_rows(table, start, delimiter)))


def _text_rows(table: Path, start: int, delimiter: str) -> Iterator[Row]:
    number = start
    padless = (line.rstrip(" \r\n") + "\n" for line in islice(_lines(table, "strict"), start, None))
    try:
        for cells in csv.reader(padless, delimiter=delimiter, skipinitialspace=True, strict=True):
            number += 1
            yield number, [cell.strip() for cell in cells]
    except UnicodeDecodeError:
        raise DataError(f"{table} is not UTF-8 text; save it as 'CSV UTF-8' or xlsx.") from None
    except csv.Error as cause:
        raise DataError(
            f"{table}, row {number + 1}: not valid CSV ({cause}); look for a stray quote."
        ) from None


def _open_workbook(table: Path, kinds: Sequence[HeaderTest]) -> Table:
    found: dict[HeaderTest, dict[str, Iterator[Row]]] = {kind: {} for kind in kinds}
    graded = {}
    for name, sheet in read_sheets(table):
        graded[name] = _holds_grades(sheet)
        for kind in kinds:
            if rows := _from_header(sheet, kind):
                found[kind][name] = rows
    for kind, sheets in found.items():
        if sheets:
            rivals = [name for name in graded if graded[name] or name in sheets]
            return Table(table, kind, _only_sheet(table, rivals, next(iter(sheets.values()))))
    raise NotATableError(table)


def _only_sheet(table: Path, rivals: Sequence[str], rows: Iterator[Row]) -> Iterator[Row]:
    if len(rivals) > 1:
        raise DataError(f"{table} has tables on several sheets ({', '.join(rivals)}); keep one.")
    yield from _filled(table, rows)


def _holds_grades(sheet: Sheet) -> bool:
    """Whether it plainly has KL grades, in any layout."""
    if not (rows := _from_header(sheet, headers.is_clinical_header)):
        return False
    columns = [at for at, name in enumerate(next(rows)[1]) if headers.may_be_grade(name)]
    return any(grades_named(cells[at]) for _, cells in rows for at in columns)


def _from_header(sheet: Sheet, is_header: HeaderTest) -> Iterator[Row] | None:
    top = (list(map(_text, cells)) for cells in sheet[:HEADER_SEARCH_ROWS])
    for start, cells in enumerate(_may_be_headers(top)):
        if is_header(cells):
            rows = enumerate(sheet[start:], start + 1)
            return _headed((number, list(map(_text, cells))) for number, cells in rows)
    return None


def _text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    # A workbook keeps every number as a float, patient 9000099 included.
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip()
