"""Deleting what is old. A queued film and an undelivered result are never old."""

import time

from kda.node.messages import SUFFIXES
from kda.node.settings import DAY, Settings
from kda.node.state import State

_BATCH = 500


def expire(state: State, settings: Settings) -> float:
    """Delete one batch, and return the seconds until it is worth looking again."""
    films_before = time.time() - settings.keep_films_days * DAY
    results_before = time.time() - settings.keep_results_days * DAY
    with state.transaction() as db:
        films = [
            film
            for kind, before in (("done", films_before), ("aside", results_before))
            for (film,) in db.execute(
                "UPDATE films SET stored = 0 WHERE id IN (SELECT id FROM films"
                " WHERE state = ? AND stored = 1 AND finished < ? LIMIT ?) RETURNING id",
                (kind, before, _BATCH),
            ).fetchall()
        ]
        forgotten = db.execute(
            "DELETE FROM films WHERE state IN ('done', 'aside') AND stored = 0 AND finished < ?",
            (results_before,),
        ).rowcount
        stems = db.execute(
            "DELETE FROM results WHERE name IN (SELECT name FROM results WHERE time < ? AND"
            " NOT EXISTS (SELECT 1 FROM deliveries WHERE result = name AND due IS NOT NULL)"
            " LIMIT ?) RETURNING stem",
            (results_before, _BATCH),
        ).fetchall()
    if forgotten or stems or state.log_is_stale:
        # The write-ahead log still holds the rows, whose file names may name a patient.
        state.empty_log()
    for film in films:
        (state.films / film).unlink(missing_ok=True)
    for (stem,) in stems:
        delete_files(state, stem)
    return 0 if max(len(films), len(stems)) >= _BATCH else 1


def delete_files(state: State, stem: str) -> None:
    """Delete a result's files."""
    for suffix in SUFFIXES:
        (state.results / f"{stem}{suffix}").unlink(missing_ok=True)


def sweep(state: State) -> None:
    """Delete the files that a kill left without a row. Only for a node that is not yet working."""
    for folder, query in (
        (state.films, "SELECT id FROM films WHERE stored"),
        (state.results, "SELECT stem FROM results"),
    ):
        known = {name for (name,) in state.rows(query)}
        for path in folder.iterdir():
            if path.name.partition(".")[0] not in known and path.is_file():
                path.unlink()
