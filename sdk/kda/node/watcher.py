"""The watched folder. Its files are copied in, and never moved or changed."""

import fcntl
import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from kda import marks
from kda.errors import KdaError
from kda.node.intake import Intake, TooLargeError
from kda.reading import walk

_UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".filepart")
_CHUNK = 2**20


class Watcher:
    """Takes each version of each file once, when it has stopped changing.

    Attributes:
        unreadable: How many files could not be read at the latest look.
    """

    def __init__(self, intake: Intake, folder: Path) -> None:
        self._intake = intake
        self._folder = folder
        self.unreadable = 0
        self._taken = {one for (one,) in intake.state.rows("SELECT signature FROM watched")}
        self._first_seen: dict[str, float] = {}

    def step(self) -> float:
        """Look through the folder once, and return the seconds to pause.

        Raises:
            KdaError: The folder is gone, or the node is full.
        """
        if not self._folder.is_dir():
            raise KdaError("The watched folder is gone.")
        start = time.monotonic()
        files = dict(self._files())
        now = time.monotonic()
        self._forget(self._taken.difference(files))
        self._first_seen = {
            one: self._first_seen.get(one, now) for one in files if one not in self._taken
        }
        unreadable = 0
        for signature, since in self._first_seen.items():
            if now - since >= self._intake.settings.settle_seconds:
                try:
                    self._take(files[signature], signature)
                except FileNotFoundError:
                    continue
                except OSError:
                    unreadable += 1
        self.unreadable = unreadable
        return 0.25 + 5 * (now - start)

    def _files(self) -> Iterator[tuple[str, Path]]:
        for path in walk([self._folder]):
            try:
                if path.suffix.lower() not in _UNFINISHED:
                    yield _signature(path, path.stat()), path
            except OSError:
                continue

    def _take(self, path: Path, signature: str) -> None:
        # A link could lead anywhere on this machine, and back to the node's own folders.
        if not path.resolve().is_relative_to(self._folder):
            return self._pass_over(signature)
        with path.open("rb", buffering=0) as file:
            # Network drives deny leases for other reasons, so a writer cannot hold a file for ever.
            waited = time.monotonic() - self._first_seen[signature]
            if waited < self._intake.settings.incomplete_seconds and _has_writer(file.fileno()):
                return None
            if shortage := self._intake.shortage():
                raise shortage
            with self._intake.begin("watch") as upload:
                try:
                    upload.expect(os.fstat(file.fileno()).st_size)
                    while chunk := file.read(_CHUNK):
                        upload.write(chunk)
                except TooLargeError:
                    return self._pass_over(signature)
                if _signature(path, os.fstat(file.fileno())) != signature:
                    return None
                label = json.dumps(path.relative_to(self._folder).as_posix())
                upload.commit(label, signature)
        self._taken.add(signature)
        return None

    def _pass_over(self, signature: str) -> None:
        self._intake.state.change("INSERT OR IGNORE INTO watched VALUES (?)", signature)
        self._taken.add(signature)

    def _forget(self, signatures: set[str]) -> None:
        if signatures:
            with self._intake.state.transaction() as db:
                db.executemany("DELETE FROM watched WHERE signature = ?", zip(signatures))
            self._taken -= signatures


def _signature(path: Path, status: os.stat_result) -> str:
    return marks.digest(str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _has_writer(descriptor: int) -> bool:
    """Linux denies a read lease on a file that is open for writing, if we may take leases on it."""
    if sys.platform != "linux":
        return False
    try:
        # A writer that arrives meanwhile would otherwise end this process with SIGIO.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
