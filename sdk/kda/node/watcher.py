"""The watched folder. Its files are copied in, and never moved or changed."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kda import marks
from kda.errors import KdaError
from kda.node import audit, unfinished
from kda.node.intake import Intake, TooLargeError
from kda.node.queue import Film
from kda.node.settings import DAY
from kda.reading import walk

_UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".filepart")
_CHUNK = 2**20
_MEMORY = 7 * DAY  # for a file that is gone, since a share that is not mounted looks empty


class Watcher:
    """Takes each version of each file once, when it has stopped changing.

    Attributes:
        problems: Which files could not be taken at the latest look.
    """

    def __init__(self, intake: Intake, folder: Path) -> None:
        self._intake = intake
        self._folder = folder
        self.problems: list[str] = []
        self._faults = 0
        self._taken = {one for (one,) in intake.state.rows("SELECT signature FROM watched")}
        self._oversize: set[str] = set()
        self._first_seen: dict[str, float] = {}
        self._missing: dict[str, float] = {}

    def step(self) -> float:
        """Look through the folder once, and return the seconds to pause.

        Raises:
            KdaError: The folder is gone, or the node is full.
        """
        if not (self._folder.is_dir() and os.access(self._folder, os.R_OK | os.X_OK)):
            raise KdaError("The watched folder is gone, or cannot be read.")
        start, self._faults = time.monotonic(), 0
        files = dict(self._files())
        now = time.monotonic()
        self._missing = {one: self._missing.get(one, now) for one in self._taken.difference(files)}
        self._forget({one for one, since in self._missing.items() if now - since > _MEMORY})
        self._oversize.intersection_update(files)
        self._first_seen = {
            one: self._first_seen.get(one, now)
            for one in files
            if one not in self._taken and one not in self._oversize
        }
        held = {film.label: film for film in self._intake.queue.postponed()}
        for waiting in held.values():
            self._vouch(waiting)
        for signature, since in self._first_seen.items():
            with self._counting_faults():
                if film := held.get(self._label(files[signature])):
                    self._withdraw(film, files[signature])
                if now - since >= self._intake.settings.settle_seconds:
                    self._take(files[signature], signature)
        counts = {"cannot be read": self._faults, "are too large": len(self._oversize)}
        self.problems = [f"{n} of the watched files {what}." for what, n in counts.items() if n]
        return 0.25 + 5 * (now - start)

    @contextmanager
    def _counting_faults(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass
        except OSError:
            self._faults += 1

    def _files(self) -> Iterator[tuple[str, Path]]:
        depth = len(self._folder.parts)
        for path in walk([self._folder]):
            if not any(name.lower().endswith(_UNFINISHED) for name in path.parts[depth:]):
                with self._counting_faults():
                    yield _signature(path, path.stat()), path

    def _label(self, path: Path) -> str:
        return json.dumps(path.relative_to(self._folder).as_posix())

    def _vouch(self, film: Film) -> None:
        """Clear a copy whose file has stood for its whole wait, and may now go."""
        if film.due > time.time() or film.finished is not None:
            return
        path = self._folder / json.loads(film.label)
        with suppress(OSError):
            if _signature(path, path.stat()) in self._taken:
                self._intake.queue.postpone(film, 0)

    def _withdraw(self, film: Film, path: Path) -> None:
        """Drop a copy that waits, if its file has changed only by being written further."""
        state = self._intake.state
        if unfinished.continues(path, state.films / film.id):
            audit.record(state, "superseded", input=film.sha256, channel=film.channel)
            self._intake.queue.drop(film)

    def _take(self, path: Path, signature: str) -> None:
        # A link could lead anywhere on this machine, and back to the node's own folders.
        if not path.resolve().is_relative_to(self._folder):
            return
        label, patience = self._label(path), self._intake.settings.incomplete_seconds
        with path.open("rb", buffering=0) as file:
            writer = unfinished.has_writer(file.fileno())
            # Network drives deny leases for other reasons, so a writer cannot hold a file for ever.
            if writer and time.monotonic() - self._first_seen[signature] < patience:
                return
            if shortage := self._intake.shortage():
                raise shortage
            # Zeros count in a closed file too, as a writer may close it between two pieces.
            doubtful = unfinished.ends_in_zeros(file.fileno()) or (
                writer is not False and self._intake.queue.has_taken(label)
            )
            with self._intake.begin("watch") as upload:
                try:
                    upload.expect(os.fstat(file.fileno()).st_size)
                    while chunk := file.read(_CHUNK):
                        upload.write(chunk)
                except TooLargeError:
                    self._oversize.add(signature)
                    return
                if _signature(path, os.fstat(file.fileno())) != signature:
                    return
                upload.commit(label, signature, due=time.time() + patience if doubtful else 0)
        self._taken.add(signature)

    def _forget(self, signatures: set[str]) -> None:
        if signatures:
            with self._intake.state.transaction() as db:
                db.executemany("DELETE FROM watched WHERE signature = ?", zip(signatures))
            self._taken -= signatures


def _signature(path: Path, status: os.stat_result) -> str:
    return marks.digest(str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
