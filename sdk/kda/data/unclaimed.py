"""Columns whose headers claim no role, though their cells say that they have one.

Ignoring one could score the wrong labels, give a label to the other knee, or train on a test row.
An ambiguous side or split raises `ValueError` with the cause, as a clause.
"""

from collections.abc import Callable, Mapping, Sequence

from kda.data import headers
from kda.data.words import grades_named, is_blank, is_side, side_named, split_named, squeeze

Columns = Mapping[int, Sequence[str]]
"""The cells of each unclaimed column, by its place."""

_SIDE_CODES = 2, 3
_MOST_ROWS_A_PATIENT = 16  # on average; a site's or a study's number has more


def side_column(header: Sequence[str], columns: Columns) -> int | None:
    """The one that says which knee is graded."""
    sides = [at for at, cells in columns.items() if any(map(side_named, set(cells)))]
    if sum(not header[at] for at in sides) > 1:
        raise ValueError(
            "several columns with no header hold sides; if grades stand below those, "
            "head them 'KL left' and 'KL right' in one row"
        )
    if known := [at for at in sides if headers.may_be_side(header[at])]:
        return headers.settled({"side": known}, header)["side"]
    for at, cells in columns.items():
        coded = len(set(_filled(cells))) in _SIDE_CODES
        if coded and squeeze(header[at]) and headers.may_be_side(header[at]):
            raise ValueError(
                f"'{header[at]}' does not say left or right; write those in it if it says which "
                "knee is graded, or else add an empty column 'side'"
            )
    for at in sides:
        if _mostly(is_side, columns[at]):
            raise ValueError(
                f"'{header[at]}' holds sides; call it 'side' if it says which knee is graded, "
                "or else add an empty column 'side'"
            )
    return None


def split_column(header: Sequence[str], columns: Columns) -> int | None:
    """The one that deals the rows into splits."""
    found = [
        at
        for at, cells in columns.items()
        if len(set(map(split_named, set(cells))) - {None}) > 1 and _mostly(split_named, cells)
    ]
    return headers.settled({"split": found}, header).get("split")


def patient_column(header: Sequence[str], columns: Columns) -> int | None:
    """Of those that may number patients, the one that joins the most rows."""
    shares = {}
    for at, cells in columns.items():
        if headers.may_be_patient(header[at]):
            filled = _filled(cells)
            count = len(set(filled))
            flag = count == 2 and squeeze(header[at]) == "case"  # or control
            if not flag and count < len(filled) <= _MOST_ROWS_A_PATIENT * count:
                shares[at] = len(filled) - len(set(filled))
    return max(shares, key=shares.__getitem__, default=None)


def rival(header: Sequence[str], columns: Columns, chosen: Sequence[str]) -> str | None:
    """The header of other grades that may be meant, in place of the `chosen` or beside them."""
    own = list(map(grades_named, chosen))
    yes_or_no = set().union(*own) <= {0, 1}
    for at, cells in columns.items():
        name = header[at]
        if headers.may_be_grade(name) and _mostly(grades_named, cells):
            other = list(map(grades_named, cells))
            if not headers.is_reader(name):
                if other != own:
                    return name
            elif yes_or_no and not set().union(*other) <= {0, 1}:
                return name
    return None


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if not is_blank(cell)]


def _mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    """One odd cell must become its row's error, and not hide the column."""
    filled = _filled(cells)
    return 2 * sum(bool(test(cell)) for cell in filled) > len(filled)
