"""The one way in: a film streams to disk within the limits, and is then queued."""

import contextlib
import hashlib
import logging
import os
import shutil
import sqlite3
import time
import uuid
from typing import BinaryIO, Self

from kda.errors import KdaError
from kda.node import audit, faults
from kda.node.disk import sync
from kda.node.metrics import Counters
from kda.node.queue import Channel, Film, Queue
from kda.node.settings import MEGABYTE, Settings
from kda.node.state import State

_FAILURE_SECONDS = 60

_log = logging.getLogger(__name__)


class FullError(KdaError):
    """There is no room for a film now. The sender should try again later."""


class DiskFullError(FullError):
    """The disk is full, or cannot be written."""


class TooLargeError(KdaError):
    """A film is above the size limit."""


class Intake:
    """Safe to share between threads.

    Attributes:
        failure: When and why a film could not be written, unless one has been written since.
    """

    def __init__(self, settings: Settings, state: State, queue: Queue, counters: Counters) -> None:
        self.settings = settings
        self.state = state
        self.queue = queue
        self._counters = counters
        self._open = 0
        self.failure: tuple[float, DiskFullError] | None = None

    def trouble(self) -> FullError | None:
        """A `shortage`, or a recent failure. That lapses, as senders may shun a node in trouble."""
        failure = self.failure
        if failure and time.monotonic() - failure[0] < _FAILURE_SECONDS:
            return failure[1]
        return self.shortage()

    def shortage(self) -> FullError | None:
        """Why no film can be taken now."""
        if shutil.disk_usage(self.state.root).free < self.settings.min_free_megabytes * MEGABYTE:
            return DiskFullError("The node's disk is full.")
        if not os.access(self.state.films, os.W_OK):
            return DiskFullError("The node cannot write to its state folder.")
        if len(self.queue) + self._open >= self.settings.max_queue:
            return FullError("The node's queue is full.")
        return None

    def begin(self, channel: Channel) -> Upload:
        """Take a place in the queue. A short wait for one slows a sender instead of failing it.

        Raises:
            FullError: There is no room.
        """
        with self.queue.changed:
            self.queue.changed.wait_for(
                lambda: type(self.shortage()) is not FullError, self.settings.full_wait_seconds
            )
            if not (error := self.shortage()):
                self._open += 1
                return Upload(self, channel)
        raise self.turn_away(channel, error)

    def release(self) -> None:
        """Give up the place that `begin` took."""
        with self.queue.changed:
            self._open -= 1
            self.queue.changed.notify_all()

    def turn_away(self, channel: Channel, error: KdaError) -> KdaError:
        """Record that a film was not accepted, and return the error."""
        _log.warning("Turned a film away (%s). %s", channel, error)
        self._counters.turned_away.labels(channel).inc()
        with contextlib.suppress(OSError):
            audit.record(self.state, "turned away", channel=channel, reason=str(error))
        return error


class Upload:
    """A film on its way in. Closing it before `commit` leaves nothing behind."""

    def __init__(self, intake: Intake, channel: Channel) -> None:
        self._intake = intake
        self._channel = channel
        self._path = intake.state.films / uuid.uuid4().hex
        self._file: BinaryIO | None = None
        self._hash = hashlib.sha256()
        self._size = 0
        self._closed = self._committed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, data: bytes) -> None:
        """Append bytes, or raise `TooLargeError` or `DiskFullError`."""
        self._size += len(data)
        self.expect(self._size)
        self._hash.update(data)
        try:
            self._opened().write(data)
        except OSError as error:
            raise self._unwritable(error) from error

    def expect(self, size: int) -> None:
        """Raise `TooLargeError` for a size above the limit."""
        if size > (limit := self._intake.settings.max_bytes):
            error = TooLargeError(f"The input is above the limit of {limit:,} bytes.")
            raise self._intake.turn_away(self._channel, error)

    def commit(self, label: str = "", signature: str | None = None, *, due: float = 0) -> Film:
        """Flush the film to disk and queue it, or raise `DiskFullError`. Acknowledge only after."""
        film = Film(self._path.name, self._hash.hexdigest(), self._channel, label, time.time(), due)
        try:
            file = self._opened()
            file.flush()
            os.fsync(file.fileno())
            sync(self._path.parent)
            self._intake.queue.add(film, signature)
        except (OSError, sqlite3.Error) as error:
            raise self._unwritable(error) from error
        self._committed, self._intake.failure = True, None
        self.close()
        return film

    def close(self) -> None:
        """Give up the place in the queue."""
        if self._closed:
            return
        self._closed = True
        self._intake.release()
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
            if not self._committed:
                self._path.unlink(missing_ok=True)

    def _opened(self) -> BinaryIO:
        self._file = self._file or self._path.open("xb")
        return self._file

    def _unwritable(self, error: Exception) -> KdaError:
        full = DiskFullError(f"The node cannot store the film. {faults.describe(error)}")
        self._intake.failure = time.monotonic(), full
        return self._intake.turn_away(self._channel, full)
