"""Read optional attributes, taking an empty or malformed one as absent."""

import string
from collections.abc import MutableSequence
from typing import Any

from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from kda.reading.limits import check_parts

_MAX_VALUE_BYTES = 2**21  # 16 lookup tables of full length
_LARGEST = 1e15  # beyond this and its inverse, float32 can turn a window into NaN


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """The attribute's values or sequence items, as a list whatever their number."""
    if keyword not in dataset:
        return []
    # pydicom has not parsed the value yet, and would make an object of every few bytes.
    raw = dataset.get_item(keyword, keep_deferred=True)
    if isinstance(raw, RawDataElement) and raw.length > _MAX_VALUE_BYTES:
        # Only a sequence can be so long and mean something, so the rest count as malformed.
        if keyword.endswith("Sequence"):
            check_parts(raw.length, _MAX_VALUE_BYTES)
        return []
    try:
        value = dataset[keyword].value
    except Exception:  # pydicom converts on first use, and fails in many ways.
        return []
    if value is None or value in ("", b""):
        return []
    return list(value) if isinstance(value, MutableSequence) else [value]


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """The attribute's values, if they are all numbers of a size that means something."""
    try:
        found = [float(value) for value in values(dataset, keyword)]
    except TypeError, ValueError:
        return []
    if not all(abs(value) <= _LARGEST for value in found):
        return []
    return [value if abs(value) * _LARGEST >= 1 else 0.0 for value in found]


def number(dataset: Dataset, keyword: str, default: float) -> float:
    """The attribute's first number."""
    return next(iter(numbers(dataset, keyword)), default)


def whole_text(dataset: Dataset, keyword: str) -> str:
    """A value with a stray backslash stays whole: half of an ID may be another patient's."""
    return "\\".join(map(str, values(dataset, keyword))).strip(string.whitespace)


def code(dataset: Dataset, keyword: str) -> str:
    """The attribute's first value, trimmed and in capitals; "" when absent."""
    return str(next(iter(values(dataset, keyword)), "")).strip(" \0").upper()
