"""The latest result of each film, so that a correction that is undone can be reported again."""

import sqlite3
from typing import NamedTuple

from kda.node.messages import Outcome
from kda.node.state import State


class Edition(NamedTuple):
    """What a film's latest result says, its name, and when the film last came for it."""

    content: str
    result: str
    received: float


def latest(state: State, image: str) -> Edition | None:
    """The edition of an `Outcome.image`, while its result is kept."""
    rows = state.rows("SELECT content, result, received FROM editions WHERE image = ?", image)
    return Edition(*rows[0]) if rows else None


def note(db: sqlite3.Connection, outcome: Outcome, received: float, *, new: bool) -> None:
    """Record a result. A duplicate of an earlier one is not sent, so it is not the latest."""
    if outcome.image:
        db.execute(
            "INSERT INTO editions VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
            " SET content = excluded.content, result = excluded.result,"
            " received = max(received, excluded.received) WHERE ? OR result = excluded.result",
            (outcome.image, outcome.content, outcome.name, received, new),
        )
