"""The audit log: one JSON line for each event, and one file for each day."""

import json
import os
import time
from datetime import UTC, datetime

from kda.node.state import State


def timestamp(seconds: float) -> str:
    """A time in UTC, as ISO 8601."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def record(
    state: State, outcome: str, *, input: str | None = None, model: str | None = None, **more: str
) -> None:
    """Append an event and flush it to disk. `input` and `model` are hashes; pass no identity."""
    now = timestamp(time.time())
    event = {"time": now, "input": input, "model": model, "outcome": outcome, **more}
    with (state.audit / f"{now[:10]}.jsonl").open("a+b") as file:
        if os.geteuid() == 0 and file.tell() == 0:
            # If root's `kda node switch` starts the day's file, the node must still write to it.
            owner = state.audit.stat()
            os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            file.write(b"\n")  # A full disk has cut the last line short.
        file.write(json.dumps(event).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
