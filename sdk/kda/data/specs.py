"""From what a user types for a set to its listing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kda.card import Task
from kda.data.discovery import candidates, choose
from kda.data.known import MEXP1_SPLITS, PUBLIC_SETS, PublicSet
from kda.data.labels import Labels
from kda.data.listing import Listing, Problem
from kda.data.notes import read_note
from kda.errors import DataError
from kda.files import data_folder, exists

Spec = str | os.PathLike[str]


@dataclass(frozen=True)
class Address:
    """Where a set is, its short name, the public set that it must be, and the split asked for."""

    path: Path
    name: str
    public: PublicSet | None = None
    variant: str | None = None

    def read(
        self, task: Task | None = None, classes: Sequence[str] | None = None, ungraded: bool = False
    ) -> Listing:
        """List the set, as `load_set` would. Only faults that leave nothing to list are raised."""
        with reporting(self.path):
            note = read_note(self.path)
            if not task and not (classes and note.task == "knee"):
                task = note.task
            labels = Labels.of(task, classes, ungraded or note.ungraded)
            found = candidates(self.path, labels, guess=not (task or classes))
            listing = choose(self.path, found, labels, self.public)
        if self.public and (fault := self.public.fault(listing.entries)):
            message = f"{self.path} {fault}; move it away, then {self.public.remedy}."
            listing.errors.insert(0, Problem("layout", message))
        return listing


def address(spec: Spec) -> Address:
    """Resolve a name or a path. A name in the data folder wins over `./name`.

    Raises:
        DataError: Nothing is there.
    """
    text, variant = os.fspath(spec), None
    if not text.strip():
        raise DataError("The set's name is empty; give a name, a folder or a table.")
    with reporting(text):
        base, _, ending = text.rpartition(":")
        if base and not exists(Path(text)) and (ending in MEXP1_SPLITS or base == "mexp1"):
            text, variant = base, ending
        public = PUBLIC_SETS.get(text.lower())
        stored = data_folder() / (public.name if public else text)
        if is_name(text) and exists(stored):
            return Address(absolute(stored), stored.name, public, variant)
        path = absolute(text)
        if exists(path):
            return Address(path, path.stem if path.is_file() else path.name, public, variant)
    if public:
        raise DataError(f"{public.name} is not in {data_folder()}; {public.remedy}.")
    if is_name(text):
        raise DataError(
            f"There is no set '{text}' in {data_folder()} and no such file or folder here; "
            "see `kda data list`, or add it with `kda data add NAME PATH`."
        )
    raise DataError(f"There is no file or folder {path}; give a set's name, folder or table.")


def is_name(text: str) -> bool:
    """Whether `text` could name a set in the data folder, on any operating system."""
    return bool(text) and text[0] not in ".~" and not set(text) & set('/\\:*?"<>|\0')


def absolute(path: Spec) -> Path:
    """An absolute path that keeps links as they are, since a link's name may be a grade."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


@contextmanager
def reporting(path: Spec) -> Iterator[None]:
    """Turn the file system's refusals into a `DataError`."""
    try:
        yield
    except OSError as error:
        where = error.filename or os.fspath(path)
        raise DataError(f"{where} cannot be used: {error.strerror or error}.") from error
    except UnicodeEncodeError:
        raise DataError(f"A file in {path} has a name that is not Unicode; rename it.") from None
    except MemoryError:
        raise DataError(f"There is not enough memory to list {path}.") from None
