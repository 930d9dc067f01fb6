"""Changing a node through its state folder, whether or not it is running."""

import os
from contextlib import closing
from pathlib import Path

from kda.dicom_out.models import require_knee_model
from kda.errors import ModelError
from kda.grader import Grader
from kda.node import audit, models
from kda.node.state import State


def switch_model(
    folder: str | os.PathLike[str], model: str | os.PathLike[str] | None = None
) -> Grader:
    """Self-test a model, then grade every later film with it. None is the bundled model.

    Raises:
        ModelError: The model is unusable, and nothing has changed.
        UsageError: The folder is no node's.
    """
    with closing(State(Path(folder), own=False)) as state:
        grader = _tested(model)
        copy = None if model is None else models.keep(state, Path(model))
        if copy and copy.stem != grader.sha256:
            raise ModelError(f"{model} changed while it was being tested; switch again.")
        audit.record(state, "model switched", model=grader.sha256)
        models.push(state, copy)
        return grader


def roll_back(folder: str | os.PathLike[str]) -> Grader:
    """Undo the latest switch, after a self-test of the earlier model. Raises as `switch_model`."""
    with closing(State(Path(folder), own=False)) as state:
        grader = _tested(models.previous(state))
        audit.record(state, "model rolled back", model=grader.sha256)
        models.pop(state)
        return grader


def retry(folder: str | os.PathLike[str]) -> tuple[int, int]:
    """Queue the films that were set aside, and the rejected objects; count each."""
    with closing(State(Path(folder), own=False)) as state:
        return (
            state.change("UPDATE films SET state = 'queued' WHERE state = 'aside' AND stored"),
            state.change("UPDATE deliveries SET due = 0 WHERE due IS NOT NULL AND attempts"),
        )


def _tested(model: str | os.PathLike[str] | None) -> Grader:
    grader = Grader(model, threads=1, locate=False)
    require_knee_model(grader.card)
    return grader
