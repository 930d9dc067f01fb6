"""How kda's DICOM objects and overlays are named and marked, and how they are known again."""

import hashlib
import json
import uuid
from functools import cache
from importlib.metadata import version

from kda.extras import DISTRIBUTION

MANUFACTURER = "kda"
OWN_OUTPUT = "The input is one of kda's own results."
OVERLAY_KEY = "kda overlay"
"""The keyword of a text chunk in each PNG overlay."""
MODEL_NAME = "kda knee grader"
IMPLEMENTATION_CLASS = "2.25.274673574332714401080943702134939756962"
"""Tells kda from other programs, in associations and files (PS3.7 D.3.3.2)."""


@cache
def software() -> str:
    """kda's version."""
    return version(DISTRIBUTION)


def implementation_version() -> str:
    """The name that goes with `IMPLEMENTATION_CLASS`."""
    return f"KDA_{software()}"[:16]


def digest(*parts: object) -> str:
    """32 hexadecimal digits that depend on these JSON values alone."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def derived_uid(*parts: object) -> str:
    """A name-based UID under 2.25 (PS3.5 B.2)."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, digest('kda', *parts)).int}"


def instance_in(series: str) -> str:
    """The UID of the one instance in a series of kda's."""
    return derived_uid(series)


def is_own(manufacturer: str, series: str, instance: str) -> bool:
    """Whether kda wrote an object. Either mark is enough, as a router may rewrite the other."""
    return manufacturer == MANUFACTURER or instance == instance_in(series)
