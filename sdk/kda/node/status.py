"""What a node reports of itself. Nothing here identifies a patient."""

import json
from dataclasses import dataclass
from typing import Any

from kda.node import drift
from kda.node.drift import Drift
from kda.node.messages import Loaded
from kda.node.state import State

_SHOWN = 20


@dataclass(frozen=True)
class Health:
    """Whether films can be taken and graded.

    Attributes:
        ok: False if they cannot. A PACS that is down loses nothing, so it is only a problem.
        problems: Sentences for the operator.
    """

    ok: bool
    problems: tuple[str, ...]


@dataclass(frozen=True)
class Status:
    """A snapshot.

    Attributes:
        card_knees: How many `expected_mix` rests on; 0 if the card does not say.
        shadow: Whether nothing is sent to a PACS.
        queued: Films without a result yet.
        set_aside: Films that crashed or hung the grader, or may be unfinished, and are still kept.
        undelivered: Files that wait, by target.
        rejected: Those of them that have failed, by fault.
        recent: The latest results, newest first.
        refusals: The latest results without a grade.
    """

    health: Health
    model_uid: str
    model_sha256: str
    expected_mix: tuple[float, ...]
    card_knees: int
    shadow: bool
    queued: int
    set_aside: int
    undelivered: dict[str, int]
    rejected: dict[str, int]
    recent: list[dict[str, Any]]
    refusals: list[dict[str, Any]]
    drift: list[Drift]


def snapshot(state: State, model: Loaded, health: Health, *, shadow: bool) -> Status:
    """Read the status from the state folder."""
    waiting = "count(*) FROM deliveries WHERE due IS NOT NULL"
    return Status(
        health,
        model.card.uid,
        model.sha256,
        model.card.validation.grade_mix,
        model.card.validation.knees,
        shadow,
        queued=state.rows("SELECT count(*) FROM films WHERE state = 'queued'")[0][0],
        set_aside=state.rows("SELECT count(*) FROM films WHERE state = 'aside' AND stored")[0][0],
        undelivered={"out": 0, "pacs": 0}
        | dict(state.rows(f"SELECT target, {waiting} GROUP BY target")),
        rejected=dict(state.rows(f"SELECT fault, {waiting} AND attempts GROUP BY fault")),
        recent=_latest(state, "1"),
        refusals=_latest(state, "status IN ('refused', 'error')"),
        drift=drift.by_scanner(state, model),
    )


def _latest(state: State, condition: str) -> list[dict[str, Any]]:
    rows = state.rows(
        f"SELECT scanner, report FROM results WHERE {condition} ORDER BY time DESC LIMIT ?", _SHOWN
    )
    # A report also holds UIDs and a file's name.
    shown = ("name", "time", "sha256", "status", "reason", "knees")
    reports = ((scanner, json.loads(report)) for scanner, report in rows)
    return [{"scanner": scanner} | {key: one[key] for key in shown} for scanner, one in reports]
