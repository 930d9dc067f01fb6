"""The files that wait to be delivered."""

import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kda.node.state import State

OUT = "out"
PACS = "pacs"

_BATCH = 50
_LONGEST_WAIT = 6 * 3600


@dataclass(frozen=True)
class Parcel:
    """One file of one result, for one target."""

    result: str
    suffix: str
    target: str
    attempts: int
    path: Path


def post(
    db: sqlite3.Connection, result: str, suffixes: Iterable[str], targets: Iterable[str]
) -> None:
    """Add deliveries. For a resend, a file gone from the out folder returns; no PACS gets two."""
    for target in targets:
        db.executemany(
            "INSERT INTO deliveries (result, suffix, target, due) VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET due = excluded.due WHERE due IS NOT NULL OR target = 'out'",
            [
                (result, suffix, target, time.time())
                # The JSON comes last, so whoever finds it finds the objects too.
                for suffix in sorted(suffixes, key=lambda suffix: suffix == ".json")
                if target == OUT or suffix != ".json"
            ],
        )


def address_to(state: State, pacs: str) -> None:
    """Name the PACS. A new one has had nothing, so a film that comes again is sent to it."""
    with state.transaction() as db:
        if db.execute("SELECT 1 FROM notes WHERE key = ? AND value != ?", (PACS, pacs)).fetchone():
            db.execute("DELETE FROM deliveries WHERE target = ? AND due IS NULL", (PACS,))
        db.execute("REPLACE INTO notes VALUES (?, ?)", (PACS, pacs))


def due(state: State, target: str) -> list[Parcel]:
    """The next parcels for a target, oldest first."""
    rows = state.rows(
        "SELECT result, suffix, attempts, stem FROM deliveries JOIN results ON result = name"
        " WHERE target = ? AND due <= ? ORDER BY due, deliveries.rowid LIMIT ?",
        target,
        time.time(),
        _BATCH,
    )
    return [
        Parcel(result, suffix, target, attempts, state.results / f"{stem}{suffix}")
        for result, suffix, attempts, stem in rows
    ]


def settle(state: State, parcels: Iterable[Parcel], fault: str | None = None) -> None:
    """Record parcels as delivered. With a fault, each waits twice as long as it did last time."""
    with state.transaction() as db:
        for parcel in parcels:
            wait = min(2**parcel.attempts, _LONGEST_WAIT)
            retry = (time.time() + wait, parcel.attempts + 1, fault) if fault else (None, 0, None)
            db.execute(
                "UPDATE deliveries SET due = ?, attempts = ?, fault = ?"
                " WHERE result = ? AND suffix = ? AND target = ?",
                (*retry, parcel.result, parcel.suffix, parcel.target),
            )
