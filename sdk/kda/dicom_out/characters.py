"""Choosing an object's character set."""

import re
from collections.abc import Iterator

from pydicom import Dataset, charset
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, TEXT_VR_DELIMS

_UTF_8 = "ISO_IR 192"
_KATAKANA = ("ISO_IR 13", "ISO 2022 IR 13")


def declare(instance: Dataset, source_set: list[str]) -> None:
    """Set SpecificCharacterSet, if any text is not ASCII.

    In UTF-8, a name may not begin with half-width katakana (PS3.5 6.2.1.2). So a source that uses
    them keeps its own set.
    """
    if beyond := [text for text in _texts(instance) if not text.isascii()]:
        kept = source_set[0] in _KATAKANA and all(_holds(source_set, text) for text in beyond)
        instance.SpecificCharacterSet = source_set if kept else _UTF_8


def _texts(instance: Dataset) -> Iterator[str]:
    """Each run of characters that is encoded by itself."""
    for one in instance.iterall():
        if one.VR == "PN":
            yield from re.split("[=^]", str(one.value))
        elif one.VR in CUSTOMIZABLE_CHARSET_VR:
            yield str(one.value)


def _holds(terms: list[str], text: str) -> bool:
    try:
        codecs = [charset.python_encoding[term] for term in terms]
        encoded = charset.encode_string(text, codecs)
        return charset.decode_bytes(encoded, codecs, TEXT_VR_DELIMS) == text
    except KeyError, UnicodeError:
        return False
