"""Patients, sides and splits that a table with no grades gives to the images of class folders."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kda.data.cells import Table
from kda.data.known import recognise
from kda.data.listing import Entry, Listing, Problem
from kda.data.tables import read_details
from kda.errors import DataError

Rows = list[tuple[Path, Entry]]
"""What is said of one image, and by which table."""


def add_details(listing: Listing, tables: Sequence[Table]) -> None:
    """Complete a listing from tables of files and patients, or warn of why they are not used."""
    if not (tables and listing.entries):
        return
    if reason := _reason_to_ignore(listing):
        listing.warnings += [
            Problem("layout", f"The patients in {table.path} are left out, as {reason}.")
            for table in tables
        ]
        return
    if not (said := _read(listing, tables)):
        return
    for entries in listing.entries, listing.ungraded:
        entries[:] = [
            _completed(one, said[one.path], listing.errors) if one.path in said else one
            for one in entries
        ]
    listing.detailed = True
    _note_gaps(listing, " and ".join(str(table.path) for table in tables))


def _reason_to_ignore(listing: Listing) -> str | None:
    if public := recognise(listing.entries):
        return f"{public.name} keeps its own split"
    if listing.source.is_file():
        return f"the set is {listing.source}; give that table a patient column"
    return None


def _read(listing: Listing, tables: Sequence[Table]) -> dict[Path, Rows]:
    said: dict[Path, Rows] = defaultdict(list)
    images = {one.path for one in (*listing.entries, *listing.ungraded)}
    for table in tables:
        try:
            details = read_details(table, listing.labels)
        except DataError as error:
            listing.errors.append(Problem("layout", str(error)))
            continue
        listing.errors += details.errors
        listing.warnings += details.warnings
        for row in details.ungraded:
            if row.path in images:
                said[row.path].append((table.path, row))
    return said


def _completed(entry: Entry, rows: Rows, errors: list[Problem]) -> Entry:
    table, first = rows[0]
    if len({(row.patient, row.split) for _, row in rows}) > 1:
        where = " and ".join(dict.fromkeys(str(path) for path, _ in rows))
        message = f"The rows for {entry.path} in {where} differ in patient or split; settle on one."
        errors.append(Problem("conflict", message, (entry.path,)))
    elif entry.split and first.split not in (None, entry.split):
        message = (
            f"{table} puts {entry.path} in {first.split}, but its folder is {entry.split}; "
            "move the image, or mend its row."
        )
        errors.append(Problem("conflict", message, (entry.path,)))
    # A class folder does not say which knee of a film with a row for each it grades.
    sides = {row.side for _, row in rows} - {None}
    side = sides.pop() if len(sides) == 1 else None
    return replace(first, grade=entry.grade, split=entry.split or first.split, side=side)


def _note_gaps(listing: Listing, tables: str) -> None:
    entries = listing.entries
    splitless = tuple(one.path for one in entries if not one.split)
    if 0 < len(splitless) < len(entries):
        message = (
            f"{len(splitless):,} image(s), such as {splitless[0]}, get no split from {tables}; "
            "give one to every image, or to none."
        )
        listing.errors.append(Problem("layout", message, splitless))
    if nameless := tuple(one.path for one in entries if not (one.patient or one.alias)):
        message = f"{len(nameless):,} image(s) of the class folders get no patient from {tables}."
        listing.warnings.append(Problem("layout", message, nameless))
