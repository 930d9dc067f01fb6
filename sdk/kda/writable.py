"""Finding out before a long job that its output cannot be written."""

import os
from pathlib import Path

from kda.errors import UsageError


def check_writable(path: Path) -> None:
    """Raise `UsageError` unless the file, and any folder missing above it, can be made."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UsageError(f"Cannot write {path}: {folder} is not a folder that you may write to.")
