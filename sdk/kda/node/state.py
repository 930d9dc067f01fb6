"""The state folder and its SQLite database."""

import fcntl
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kda.errors import UsageError
from kda.files import exists
from kda.node.disk import sync

FORMAT = 1
FOLDERS = ("films", "results", "models", "audit")

_BUSY_SECONDS = 30
_DATABASE = "node.sqlite"
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS films (
    id TEXT PRIMARY KEY,      -- also its name in films/
    sha256 TEXT NOT NULL,
    channel TEXT NOT NULL,    -- dicom, watch or http
    label TEXT NOT NULL,      -- a watched file's name, as JSON
    received REAL NOT NULL,
    state TEXT NOT NULL,      -- queued, done or aside
    due REAL NOT NULL,        -- when a queued film may be graded
    finished REAL,
    stored INTEGER NOT NULL,  -- whether its file is still kept
    result TEXT
);
CREATE INDEX IF NOT EXISTS queue ON films (channel != 'http', received) WHERE state = 'queued';
CREATE INDEX IF NOT EXISTS versions ON films (label) WHERE channel = 'watch';
CREATE INDEX IF NOT EXISTS films_by_age ON films (state, stored, finished);
CREATE TABLE IF NOT EXISTS results (
    name TEXT PRIMARY KEY,
    stem TEXT NOT NULL,       -- its files are results/<stem><suffix>
    time REAL NOT NULL,
    model TEXT NOT NULL,
    status TEXT NOT NULL,
    scanner TEXT NOT NULL,
    report TEXT NOT NULL,     -- JSON
    grades TEXT NOT NULL,     -- JSON, one for each graded knee
    shifts BLOB NOT NULL      -- for each, its standardised features as little-endian float32
);
CREATE INDEX IF NOT EXISTS results_by_time ON results (time);
CREATE INDEX IF NOT EXISTS results_by_status ON results (status, time);
CREATE INDEX IF NOT EXISTS results_by_scanner ON results (model, scanner, time, status);
CREATE INDEX IF NOT EXISTS graded ON results (model, scanner, time) WHERE status = 'graded';
CREATE TABLE IF NOT EXISTS deliveries (
    result TEXT NOT NULL REFERENCES results ON DELETE CASCADE,
    suffix TEXT NOT NULL,
    target TEXT NOT NULL,     -- out or pacs
    due REAL,                 -- null once delivered
    attempts INTEGER NOT NULL DEFAULT 0,
    fault TEXT,
    PRIMARY KEY (result, suffix, target)
);
CREATE INDEX IF NOT EXISTS outbox ON deliveries (target, due) WHERE due IS NOT NULL;
CREATE TABLE IF NOT EXISTS editions (
    image TEXT PRIMARY KEY,   -- a hash of a film's UIDs and pixels
    content TEXT NOT NULL,    -- one of what its newest result says
    result TEXT NOT NULL REFERENCES results ON DELETE CASCADE,
    film TEXT NOT NULL,       -- the last that came
    received REAL NOT NULL,
    wanted TEXT NOT NULL      -- the content that this film calls for
);
CREATE INDEX IF NOT EXISTS editions_by_result ON editions (result);
CREATE TABLE IF NOT EXISTS watched (signature TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS models (
    position INTEGER PRIMARY KEY,  -- the last is in use
    sha256 TEXT                    -- names models/<sha256>.onnx; null is the bundled model
);
CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value TEXT);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class State:
    """An open state folder. Safe to share between threads; a commit is on disk when it returns.

    Args:
        root: The folder.
        own: Make it if it is absent, and lock other nodes out. Otherwise it must exist already.

    Raises:
        UsageError: It is in use, foreign, damaged or from a newer kda.
    """

    def __init__(self, root: Path, *, own: bool) -> None:
        self.root = root
        self.films, self.results, self.models, self.audit = (root / name for name in FOLDERS)
        self._mutex = threading.RLock()
        self.log_is_stale = False
        if not exists(root / _DATABASE):
            self._make(own)
        self._lock_file = (root / "lock").open("ab") if own else None
        self._db = sqlite3.connect(root / _DATABASE, timeout=_BUSY_SECONDS, check_same_thread=False)
        try:
            self._open(own)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Release the folder."""
        with self._mutex:
            self._db.close()
        if self._lock_file:
            self._lock_file.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commit everything in the block, or nothing."""
        with self._mutex, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def change(self, statement: str, *values: Any) -> int:
        """Commit one statement, and count the rows that it changed."""
        with self.transaction() as db:
            return db.execute(statement, values).rowcount

    def rows(self, query: str, *values: Any) -> list[Any]:
        """Run a query."""
        with self._mutex:
            return self._db.execute(query, values).fetchall()

    def empty_log(self) -> None:
        """Clear deleted rows from the write-ahead log, unless that means waiting for a reader."""
        with self._mutex:
            self._db.execute("PRAGMA busy_timeout=0")
            try:
                self.log_is_stale = bool(self.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0])
            finally:
                self._db.execute(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")

    def _make(self, own: bool) -> None:
        if not own:
            raise UsageError(f"{self.root} is no node's state folder; give the one of `kda serve`.")
        # The node deletes whatever it does not know in these folders.
        if any(next((self.root / name).glob("*"), None) for name in FOLDERS):
            raise UsageError(f"{self.root} holds other files but no {_DATABASE}; use a new folder.")
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        (self.root / _DATABASE).touch(0o600)

    def _open(self, own: bool) -> None:
        try:
            if self._lock_file:
                fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self.rows("PRAGMA user_version")[0][0] > FORMAT:
                raise UsageError(f"{self.root} was made by a newer kda; upgrade kda to open it.")
            for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=1"):
                self._db.execute(f"PRAGMA {pragma}")
            self._db.execute("PRAGMA secure_delete=1")
            self._db.executescript(_SCHEMA)
        except BlockingIOError:
            raise UsageError(f"Another node is using {self.root}; stop it first.") from None
        except sqlite3.Error as error:
            raise UsageError(f"Cannot open {self.root / _DATABASE}: {error}.") from error
        if own:
            for name in FOLDERS:
                (self.root / name).mkdir(0o700, exist_ok=True)
            sync(self.root)
