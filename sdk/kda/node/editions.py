"""Keeping an image's newest result that of the film that came last, as corrections come and go."""

import sqlite3
from typing import NamedTuple

from kda.node.messages import Outcome
from kda.node.state import State


class Arrival(NamedTuple):
    """A film's ID, and when it came; 0 for a watched file that was only taken again."""

    film: str
    time: float


class Edition(NamedTuple):
    """What an image's newest result says, its name, and the image's last film."""

    content: str
    result: str
    last: Arrival

    def yields_to(self, arrival: Arrival) -> bool:
        """Whether that film has the last word."""
        return arrival.time > self.last.time or arrival.film == self.last.film


def latest(state: State, image: str) -> Edition | None:
    """The edition of an `Outcome.image`, while its result is kept."""
    query = "SELECT content, result, film, received FROM editions WHERE image = ?"
    rows = state.rows(query, image)
    return Edition(rows[0][0], rows[0][1], Arrival(*rows[0][2:])) if rows else None


def note(
    db: sqlite3.Connection,
    earlier: Edition | None,
    outcome: Outcome,
    arrival: Arrival,
    *,
    new: bool,
) -> None:
    """Record a finished film. Films overtake each other, so the last may be queued again."""
    if not outcome.image:
        return
    values = outcome.model_dump(include={"image", "content", "name"}) | arrival._asdict()
    if new:
        db.execute(
            "INSERT INTO editions VALUES (:image, :content, :name, :film, :time, :content)"
            " ON CONFLICT DO UPDATE SET content = :content, result = :name",
            values,
        )
    if earlier and earlier.yields_to(arrival):
        db.execute(
            "UPDATE editions SET film = :film, received = :time, wanted = :content"
            " WHERE image = :image",
            values,
        )
    db.execute(
        "UPDATE films SET state = 'queued', due = 0, finished = NULL"
        " WHERE stored AND state = 'done'"
        " AND id = (SELECT film FROM editions WHERE image = :image AND wanted != content)",
        values,
    )
