"""Telling whether a watched file that has stopped changing may still be half written.

Many tools set a file's length before they fill it, so its missing part is zeros or, if they write
over an older file, that file's picture. Such a file decodes without an error.
"""

import fcntl
import filecmp
import json
import os
import signal
import sys
from pathlib import Path
from typing import Literal

from kda.files import is_file

_BLOCK = 4096


def has_writer(descriptor: int) -> bool | None:
    """Linux denies a read lease on a file that is open for writing. None if we may take none."""
    if sys.platform != "linux":
        return None
    try:
        # A writer that arrives meanwhile would otherwise end this process with SIGIO.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return True if isinstance(error, BlockingIOError) else None
    return False


def ends_in_zeros(descriptor: int) -> bool:
    """Whether its last block holds nothing."""
    return not any(os.pread(descriptor, _BLOCK, max(os.fstat(descriptor).st_size - _BLOCK, 0)))


def ends_unwritten(descriptor: int) -> bool:
    """Whether its last byte is in a hole, as when a writer has closed it between two pieces."""
    last = os.fstat(descriptor).st_size - 1
    try:
        return last >= 0 and os.lseek(descriptor, last, os.SEEK_HOLE) == last
    finally:
        os.lseek(descriptor, 0, os.SEEK_SET)


def fate(folder: Path | None, label: str, copy: Path) -> Literal["stands", "grown", "gone"]:
    """What has become of the file of a copy that has waited."""
    if folder is None:
        return "gone"
    file = folder / json.loads(label)
    try:
        same = filecmp.cmp(file, copy, shallow=False)
        return "grown" if not same and continues(file, copy) else "stands"
    except OSError:
        return "gone"


def continues(file: Path, copy: Path) -> bool:
    """Whether a file is still the one that was copied, by its length and its header."""
    if not is_file(file) or file.stat().st_size != copy.stat().st_size:
        return False
    with file.open("rb") as now, copy.open("rb") as then:
        return now.read(_BLOCK).startswith(then.read(_BLOCK).rstrip(b"\0"))
