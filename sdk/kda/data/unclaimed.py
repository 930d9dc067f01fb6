"""Columns whose headers claim no role, though their cells say that they have one.

Ignoring one could score the wrong labels, give a label to the other knee, or train on a test row.
Each function raises `ValueError` with the cause, as a clause, where the table is ambiguous.
"""

from collections.abc import Callable, Mapping, Sequence

from kda.data import headers
from kda.data.words import grades_named, is_blank, is_side, side_named, split_named

Columns = Mapping[int, Sequence[str]]
"""The cells of each unclaimed column, by its place."""


def side_column(header: Sequence[str], columns: Columns) -> int | None:
    """The one that says which knee is graded."""
    sides = [at for at, cells in columns.items() if any(map(side_named, set(cells)))]
    if known := [at for at in sides if headers.may_be_side(header[at])]:
        return headers.settled({"side": known}, header)["side"]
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


def check_no_rival(header: Sequence[str], columns: Columns, chosen: str) -> None:
    """Make sure that none holds grades that may be meant in place of `chosen`, or beside it."""
    for at, cells in columns.items():
        name = header[at]
        if headers.may_be_grade(name) and _mostly(grades_named, cells):
            raise ValueError(
                f"both '{chosen}' and '{name}' hold grades; call the one to use 'KL', "
                "or those of the two knees 'KL left' and 'KL right'"
            )


def _mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    """One odd cell must become its row's error, and not hide the column."""
    filled = [cell for cell in cells if not is_blank(cell)]
    return 2 * sum(bool(test(cell)) for cell in filled) > len(filled)
