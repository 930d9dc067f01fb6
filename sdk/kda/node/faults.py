"""Describing an error without quoting a film."""

import sqlite3
import ssl
import traceback
from pathlib import Path

from kda.errors import KdaError


def describe(error: BaseException) -> str:
    """Other libraries' messages can name the patient, so only their type and place are given."""
    if isinstance(error, KdaError):
        return str(error)
    if isinstance(error, sqlite3.OperationalError):
        return f"The database failed: {error}."
    if isinstance(error, ssl.SSLError) and error.reason:
        cause = getattr(error, "verify_message", None) or error.reason.replace("_", " ").lower()
        return f"TLS failed: {cause.rstrip('.')}."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    place = "".join(f" at {Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__}{place}."
