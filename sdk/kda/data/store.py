"""The sets kept by name in the data folder."""

import logging
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kda.card import GRADES, Task
from kda.data.archives import Unpacker, is_zip
from kda.data.discovery import candidates, choose, table_files
from kda.data.folders import subfolders
from kda.data.known import PUBLIC_SETS, PublicSet, recognise
from kda.data.labels import Labels
from kda.data.listing import Entry, Listing, relative_names
from kda.data.notes import NOTE_NAME, Note
from kda.data.specs import Address, Spec, absolute, is_name, reporting
from kda.data.staging import staging
from kda.data.tables import write_table
from kda.errors import DataError, UsageError
from kda.files import data_folder, exists

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredSet:
    """A name in the data folder.

    Attributes:
        name: What to type for it.
        path: Its folder.
        grades: How many images are in each of `classes`.
        known: The public set that it is, if any.
        problem: Why it cannot be loaded; None if it can.
        task: What kind of labels it has.
        classes: Their names.
        ungraded: How many images have none.
    """

    name: str
    path: Path
    grades: tuple[int, ...]
    known: str | None = None
    problem: str | None = None
    task: Task = "knee"
    classes: tuple[str, ...] = GRADES
    ungraded: int = 0


def list_sets() -> tuple[StoredSet, ...]:
    """Describe each folder in the data folder, in order of name. No image is decoded."""
    home = absolute(data_folder())
    with reporting(home):
        folders = subfolders(home) if exists(home) else []
    return tuple(map(_describe, folders))


def add_set(
    name: str, path: Spec, *, task: Task | None = None, ungraded: bool = False
) -> StoredSet:
    """Copy the set in a folder, table or zip into the data folder, under `name`.

    The set may lie at any depth, and in zips within zips. The source is never changed, and the
    name appears only once the copy is whole. `task` and `ungraded` are as for `load_set`, and are
    remembered.

    Raises:
        UsageError: `name` cannot name a folder.
        DataError: The name is taken, or `path` does not hold exactly one sound set.
    """
    if not is_name(name) or name != name.strip(". "):
        raise UsageError(f"'{name}' cannot name a set; use letters, digits, - and _.")
    public = PUBLIC_SETS.get(name.lower())
    source, home = absolute(path), absolute(data_folder())
    target = home / (public.name if public else name)
    with reporting(home):
        if not exists(source):
            raise DataError(f"There is no file or folder {source}; give a folder, table or zip.")
        if target.exists() or target.is_symlink():
            raise DataError(f"{target} already exists; choose another name, or move it away.")
        with staging(target) as staged:
            _copy(_find(source, staged.with_name("unpacked"), public, task, ungraded), staged)
    return _describe(target)


def _describe(folder: Path) -> StoredSet:
    try:
        listing = Address(folder, folder.name, PUBLIC_SETS.get(folder.name)).read()
        listing.require_sound()
    except DataError as error:
        return StoredSet(folder.name, folder, (0,) * len(GRADES), problem=str(error))
    public = recognise(listing.entries)
    return StoredSet(
        folder.name, folder, listing.counts(), public.name if public else None, None,
        listing.labels.task, listing.labels.classes, len(listing.ungraded),
    )  # fmt: skip


def _find(
    source: Path, unpacked: Path, public: PublicSet | None, task: Task | None, ungraded: bool
) -> Listing:
    """The sound set in `source`. The zips in a folder are opened only if it has no loose one."""
    labels = Labels.of(task, None, ungraded)
    found = [] if is_zip(source) else candidates(source, labels, guess=not task)
    # A table may find none of its images because they are in a zip beside it.
    loose = [one for one in found if one.entries or one.ungraded or one.source.is_dir()]
    settled = any(not (public and public.fault(listing.entries)) for listing in loose)
    zips = [] if settled else list(filter(is_zip, [source, *sorted(source.rglob("*"))]))
    try:
        if zips:
            unpacker = Unpacker()
            for archive in zips:
                inside = archive.relative_to(source)
                unpacker.unpack(archive, unpacked / inside.parent / inside.stem)
            _copy_tables(source, unpacked)
            found = loose + candidates(unpacked, labels, guess=not task)
        listing = choose(unpacked if zips else source, found, labels, public)
        if public and (fault := public.fault(listing.entries)):
            raise DataError(f"{source} {fault}; {public.remedy}, or choose another name.")
        listing.require_sound()
    except DataError as error:
        raise DataError(str(error).replace(str(unpacked), str(source))) from None
    for warning in listing.warnings:
        logger.warning("%s", warning.message.replace(str(unpacked), str(source)))
    return listing


def _copy_tables(source: Path, unpacked: Path) -> None:
    """Put the tables that lie beside or above the zips where they lie beside their contents."""
    for folder in source, *source.rglob("*/"):
        mirror = unpacked / folder.relative_to(source)
        if folder.is_dir() and mirror.is_dir():
            for table in table_files(folder):
                if not exists(mirror / table.name):
                    shutil.copyfile(table, mirror / table.name)


def _copy(listing: Listing, folder: Path) -> None:
    entries = [*listing.entries, *listing.ungraded]
    as_folders = listing.source.is_dir() and not listing.detailed
    if as_folders:
        # An `unlabelled` folder may lie higher up than the class folders.
        top = Path(os.path.commonpath([listing.source, *(one.path for one in entries)]))
        names = {one.path: one.path.relative_to(top).as_posix() for one in entries}
    else:
        names = _names_for_table(entries)
    for path, name in names.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open("rb") as source, (folder / name).open("xb") as sink:
            shutil.copyfileobj(source, sink)
    if not as_folders:
        with reporting(listing.folder):
            write_table(folder / "labels.csv", listing, names.__getitem__)
    note = Note(task=listing.labels.task, ungraded=bool(listing.ungraded))
    if note != Note(task="knee"):
        (folder / NOTE_NAME).write_text(note.model_dump_json(), encoding="utf-8")


def _names_for_table(entries: Sequence[Entry]) -> dict[Path, str]:
    # The names that seed the split are kept, so the copy is split as the original was.
    named = zip(entries, relative_names(entries), strict=True)
    return {entry.path: f"images/{name}" for entry, name in named}
