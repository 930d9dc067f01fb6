"""Finding out before a long job that its output cannot be written."""

import os
from pathlib import Path

from kda.errors import UsageError


def obstacle(folder: Path) -> Path | None:
    """What keeps files from being made in a folder, which need not exist yet."""
    nearest = next(one for one in (folder, *folder.absolute().parents) if os.path.lexists(one))
    return None if nearest.is_dir() and os.access(nearest, os.W_OK) else nearest


def check_writable(path: Path) -> None:
    """Raise `UsageError` unless the file, and any folder missing above it, can be made."""
    if folder := obstacle(path.absolute().parent):
        raise UsageError(f"Cannot write {path}: {folder} is not a folder that you may write to.")
