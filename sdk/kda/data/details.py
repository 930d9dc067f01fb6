"""Patients, sides and splits that a table with no grades gives to the images of a set."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from kda.data.cells import Table
from kda.data.known import recognise
from kda.data.listing import Entry, Listing, Problem
from kda.data.tables import read_details
from kda.data.words import identifier
from kda.errors import DataError

Rows = list[tuple[Path, Entry]]
"""What is said of one image, and by which table."""


def add_details(listing: Listing, tables: Sequence[Table]) -> None:
    """Complete a listing from tables with no grades. A public set only warns of them."""
    if not (tables and listing.entries):
        return
    if public := recognise(listing.entries):
        listing.warnings += [
            Problem("layout", f"{table.path} is left out, as {public.name} keeps its own split.")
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
    _require_splits(listing, " and ".join(str(table.path) for table in tables))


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
    said = [row for _, row in rows]
    everything = [entry, *said]
    patients = _stated(one.patient for one in everything)
    # As within one table, a column that only may number patients yields to one that does.
    aliases = [] if patients else _stated(one.alias for one in everything)
    splits = _stated(one.split for one in everything)
    sides = _stated(row.side for row in said)
    clashes = {
        "patient": len(set(map(identifier, patients or aliases))) > 1,
        "split": len(splits) > 1,
        "side": entry.side and sides and entry.side not in sides,
    }
    for what in filter(clashes.get, clashes):
        where = " and ".join(dict.fromkeys(str(path) for path, _ in rows))
        message = f"{entry.path} has more than one {what} in the set and {where}; settle on one."
        errors.append(Problem("conflict", message, (entry.path,)))
    own = [one for one in everything if entry.side is None or one.side in (None, entry.side)]
    return replace(
        entry,
        patient=next(iter(patients), None),
        alias=next(iter(aliases), None),
        split=next(iter(splits), None),
        # One grade does not say which knee of a film with a row for each it means.
        side=entry.side or (sides[0] if len(sides) == 1 else None),
        columns=dict(ChainMap(*(dict(one.columns) for one in own))),
    )


def _stated[Value](values: Iterable[Value | None]) -> list[Value]:
    return [value for value in dict.fromkeys(values) if value]


def _require_splits(listing: Listing, tables: str) -> None:
    entries = listing.entries
    splitless = tuple(one.path for one in entries if not one.split)
    if splitless and any(one.split for one in (*entries, *listing.ungraded)):
        message = (
            f"{len(splitless):,} image(s), such as {splitless[0]}, get no split from {tables}; "
            "give one to every image, or to none."
        )
        listing.errors.append(Problem("layout", message, splitless))
