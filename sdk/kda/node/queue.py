"""The films that wait for a result."""

import json
import sqlite3
import threading
import time
from dataclasses import dataclass
from typing import Any, Literal

from kda.node import editions, outbox, reports
from kda.node.messages import Outcome
from kda.node.state import State

Channel = Literal["dicom", "watch", "http"]

_QUEUED = (
    "SELECT id, sha256, channel, label, received, due, finished FROM films INDEXED BY queue"
    " WHERE state = 'queued'"
)


@dataclass(frozen=True)
class Film:
    """A row of the table `films`.

    Attributes:
        due: Only for a watched file that may be unfinished.
        finished: When it was set aside, if it is being tried again.
    """

    id: str
    sha256: str
    channel: Channel
    label: str
    received: float
    due: float = 0
    finished: float | None = None


class Queue:
    """A film stays queued on disk until its result is committed, so a kill needs no recovery.

    Attributes:
        changed: Notified when a film arrives or leaves.
    """

    def __init__(self, state: State, targets: tuple[str, ...]) -> None:
        self._state = state
        self._targets = targets
        self._taken: set[str] = set()
        self.changed = threading.Condition()

    def __len__(self) -> int:
        return int(self._state.rows("SELECT count(*) FROM films WHERE state = 'queued'")[0][0])

    def add(self, film: Film, signature: str | None = None) -> None:
        """Queue a stored film. `signature` marks a watched file as taken."""
        with self._state.transaction() as db:
            if signature:
                db.execute("INSERT OR IGNORE INTO watched VALUES (?)", (signature,))
                db.execute(
                    "UPDATE films SET due = 0 WHERE channel = 'watch' AND label = ?"
                    " AND finished IS NULL",
                    (film.label,),
                )
            db.execute(
                "INSERT INTO films VALUES (?, ?, ?, ?, ?, 'queued', ?, NULL, 1, NULL)",
                (film.id, film.sha256, film.channel, film.label, film.received, film.due),
            )
        self._notify()

    def take(self, seconds: float) -> Film | None:
        """Borrow the oldest film, or one that an HTTP caller waits for. Follow with `give_back`."""
        with self.changed:
            film = self.changed.wait_for(self._next, seconds)
            if film:
                self._taken.add(film.id)
            return film

    def give_back(self, film: Film) -> None:
        """End a loan, whether or not the film is finished."""
        with self.changed:
            self._taken.remove(film.id)
            self.changed.notify_all()

    def postpone(self, film: Film, until: float) -> None:
        """Leave a film queued, but pass it over until then, or until it is superseded."""
        self._state.change("UPDATE films SET due = ? WHERE id = ?", until, film.id)

    def postponed(self) -> list[Film]:
        """The queued films that may be unfinished, even if their wait is over."""
        return [Film(*row) for row in self._state.rows(f"{_QUEUED} AND due")]

    def has_taken(self, label: str) -> bool:
        """Whether a version of this watched file has been taken."""
        query = "SELECT 1 FROM films WHERE channel = 'watch' AND label = ? LIMIT 1"
        return bool(self._state.rows(query, label))

    def replaced(self, film: Film) -> str:
        """The ID of the latest earlier version of a watched file that had other content, or ""."""
        rows = self._state.rows(
            "SELECT id FROM films WHERE channel = 'watch' AND label = ? AND received < ?"
            " AND sha256 != ? AND (state = 'queued' OR result IS NOT NULL)"
            " ORDER BY received DESC LIMIT 1",
            *(film.label, film.received, film.sha256),
        )
        return str(rows[0][0]) if rows else ""

    def arrival(self, film: Film) -> editions.Arrival:
        """A watched file does not come anew when only its owner or its permissions change."""
        previous = film.channel == "watch" and self._state.rows(
            "SELECT sha256 FROM films WHERE channel = 'watch' AND label = ? AND received < ?"
            " ORDER BY received DESC LIMIT 1",
            *(film.label, film.received),
        )
        return editions.Arrival(film.id, 0 if previous == [(film.sha256,)] else film.received)

    def superseded(self, film: Film) -> bool:
        """Whether a later version of the same watched file has been taken."""
        query = "SELECT 1 FROM films WHERE channel = 'watch' AND label = ? AND received > ?"
        return bool(self._state.rows(query, film.label, film.received))

    def known(self, name: str) -> bool:
        """Whether there is a result of this name."""
        return bool(self._state.rows("SELECT 1 FROM results WHERE name = ?", name))

    def drop(self, film: Film) -> None:
        """Finish a film that needs no result."""
        with self._state.transaction() as db:
            _leave(db, film, "done", None)

    def finish(self, film: Film, outcome: Outcome, stem: str, *, aside: bool = False) -> bool:
        """Commit a film's result and its deliveries. False if that result was there already."""
        report = outcome.report
        grades = [knee["grade"] for knee in report["knees"] if knee["grade"] is not None]
        row = (outcome.name, stem, time.time(), report["model"]["sha256"], report["status"])
        with self._state.transaction() as db:
            new = db.execute(
                "INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*row, outcome.scanner, json.dumps(report), json.dumps(grades), outcome.shifts),
            ).rowcount
            outbox.post(db, outcome.name, outcome.suffixes, self._targets)
            _leave(db, film, "aside" if aside else "done", outcome.name)
            earlier = editions.latest(self._state, outcome.image)
            editions.note(db, earlier, outcome, self.arrival(film), new=bool(new))
        return bool(new)

    def answer(self, film_id: str) -> dict[str, Any] | Literal["queued", "ignored", "unknown"]:
        """A film's result as JSON, or why there is none."""
        rows = self._state.rows(
            "SELECT state, result, report, sha256, label FROM films"
            " LEFT JOIN results ON result = name WHERE id = ?",
            film_id,
        )
        for state, name, report, sha256, label in rows:
            if state == "queued":
                return "queued"
            if report:
                # A duplicate shares its result with an earlier input, whose name is not its own.
                return dict(json.loads(report)) | reports.source(sha256, label)
            if not name:
                return "ignored"
        return "unknown"

    def _next(self) -> Film | None:
        rows = self._state.rows(
            f"{_QUEUED} AND due <= ? ORDER BY channel != 'http', received LIMIT ?",
            time.time(),
            len(self._taken) + 1,
        )
        return next((Film(*row) for row in rows if row[0] not in self._taken), None)

    def _notify(self) -> None:
        with self.changed:
            self.changed.notify_all()


def _leave(db: sqlite3.Connection, film: Film, state: str, result: str | None) -> None:
    db.execute(
        "UPDATE films SET state = ?, finished = ?, result = ? WHERE id = ?",
        (state, time.time(), result, film.id),
    )
