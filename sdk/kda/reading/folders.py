"""Expand folders to the files in them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

_LITTER = frozenset(
    {
        "$recycle.bin",
        "@eadir",
        "__macosx",
        "desktop.ini",
        "ehthumbs.db",
        "icon\r",
        "lost+found",
        "system volume information",
        "thumbs.db",
    }
)


def walk(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Yield `paths` in order, each folder replaced by the regular files under it, sorted by name.

    Hidden entries, operating-system litter, pipes, sockets and devices inside a folder are left
    out. Links are followed, and under one path no folder is entered twice. A missing path, a broken
    link and a folder that cannot be listed are yielded themselves, so that `read` reports them.
    """
    for path in paths:
        yield from _expand(Path(path))


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or one that an operating system leaves."""
    return name.startswith(".") or name.lower() in _LITTER or name.endswith(":Zone.Identifier")


def _expand(root: Path) -> Iterator[Path]:
    entered: set[tuple[int, int]] = set()
    pending = [(root, True)]
    while pending:
        path, may_be_folder = pending.pop()
        if not may_be_folder:
            yield path
            continue
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) in entered:
                continue
            with os.scandir(path) as entries:
                children = sorted(filter(None, map(_child, entries)), reverse=True)
        except OSError, ValueError:
            yield path
            continue
        # Some network drives give every folder the inode 0.
        if status.st_ino:
            entered.add((status.st_dev, status.st_ino))
        pending.extend((path / name, is_folder) for name, is_folder in children)


def _child(entry: os.DirEntry[str]) -> tuple[str, bool] | None:
    """An entry's name and whether it is a folder, or None if it is left out."""
    name = entry.name
    if is_litter(name):
        return None
    try:
        if entry.is_file() or entry.is_dir():
            return name, entry.is_dir()
        entry.stat()
    except OSError:
        return name, False
    return None
