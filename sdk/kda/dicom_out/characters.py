"""Choosing an object's character set."""

import re
from collections.abc import Iterator

from pydicom import Dataset, charset
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, TEXT_VR_DELIMS

_UTF_8 = "ISO_IR 192"
_KATAKANA = "ISO 2022 IR 13"


def declare(instance: Dataset, source_set: list[str]) -> None:
    """Set SpecificCharacterSet, if any text is not ASCII.

    The source's set is kept if it holds all text, even an absent or unknown one. A name that was
    declared wrongly then keeps its bytes, and an archive reads it as it read the film's. Code
    extensions, which fewer programs read, become UTF-8 unless they begin with half-width katakana,
    as a name in UTF-8 may not (PS3.5 6.2.1.2).
    """
    if beyond := [text for text in _texts(instance) if not text.isascii()]:
        extended = "2022" in source_set[-1] and source_set[0] != _KATAKANA
        if extended or not all(_holds(source_set, text) for text in beyond):
            instance.SpecificCharacterSet = _UTF_8
        elif any(source_set):
            instance.SpecificCharacterSet = source_set


def _texts(instance: Dataset) -> Iterator[str]:
    """Each run of characters that is encoded by itself."""
    for one in instance.iterall():
        if one.VR == "PN":
            yield from re.split("[=^]", str(one.value))
        elif one.VR in CUSTOMIZABLE_CHARSET_VR:
            yield str(one.value)


def _holds(terms: list[str], text: str) -> bool:
    try:
        codecs = charset.convert_encodings(terms)
        encoded = charset.encode_string(text, codecs)
        return charset.decode_bytes(encoded, codecs, TEXT_VR_DELIMS) == text
    except LookupError, UnicodeError:
        return False
