"""Tell a file's format from its first bytes."""

import os
import re
from pathlib import Path
from typing import Literal

Format = Literal["DICOM", "PNG", "JPEG", "TIFF", "BMP"]

HEAD_BYTES = 132

# The order matters: a DICOM preamble may itself be a TIFF header.
_SIGNATURES: tuple[tuple[Format, bytes], ...] = (
    ("DICOM", rb".{128}DICM"),
    ("PNG", rb"\x89PNG\r\n\x1a\n"),
    ("JPEG", rb"\xff\xd8\xff"),
    ("TIFF", rb"II[*+]\x00|MM\x00[*+]"),
    ("BMP", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00{3}"),
    # With no preamble, an early tag of group 2 or 8 comes first, then a VR or a short length.
    ("DICOM", rb"[\x02\x08]\x00.\x00(?:[A-Z]{2}|.\x00{3}|\xff{4})|\x00\x08\x00.[A-Z]{2}"),
    # A dataset saved straight from the network can open with the length of its command group.
    ("DICOM", rb"\x00{4}\x04\x00{3}..\x00{4}[\x01\x02]\x00"),
)
_PATTERNS = tuple((name, re.compile(pattern, re.DOTALL)) for name, pattern in _SIGNATURES)


def sniff(head: bytes) -> Format | None:
    """Name the format of data that starts with `head`, of which `HEAD_BYTES` are enough."""
    return next((name for name, pattern in _PATTERNS if pattern.match(head)), None)


def format_of(path: str | os.PathLike[str]) -> Format | None:
    """The format that `path` starts as, if it is a readable regular file."""
    try:
        if not Path(path).is_file():
            return None
        with Path(path).open("rb", buffering=0) as file:
            return sniff(file.read(HEAD_BYTES))
    except OSError:
        return None


def looks_like_image(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a readable regular file that starts as DICOM, PNG, JPEG, TIFF or BMP."""
    return format_of(path) is not None
