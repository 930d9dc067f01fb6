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
from contextlib import suppress
from pathlib import Path
from typing import Literal

from kda.files import is_file
from kda.node.queue import Film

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


def fate(folder: Path | None, film: Film, copy: Path) -> Literal["stands", "grown", "lost"]:
    """What its file says of a copy that has waited. One is lost if it may be an aborted one."""
    with suppress(OSError):
        if folder:
            file = folder / json.loads(film.label)
            if filecmp.cmp(file, copy, shallow=False):
                return "stands"
            if continues(file, copy):
                return "grown"
            # A device may save each film under one name, but that clears no copy that was lost.
            if film.finished is None:
                return "stands"
    with copy.open("rb") as file_copy:
        return "lost" if ends_in_zeros(file_copy.fileno()) else "stands"


def continues(file: Path, copy: Path) -> bool:
    """Whether a file is still the one that was copied, by its length and its header."""
    if not is_file(file) or file.stat().st_size != copy.stat().st_size:
        return False
    with file.open("rb") as now, copy.open("rb") as then:
        return now.read(_BLOCK).startswith(then.read(_BLOCK).rstrip(b"\0"))
