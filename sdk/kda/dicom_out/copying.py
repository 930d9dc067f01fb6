"""Reading a source's attributes in a form that may be written again (PS3.5 6.2)."""

import re

from pydicom import Dataset
from pydicom.valuerep import DA, TM

from kda.errors import ImageError
from kda.reading.dicom.values import values, whole_text

# Not 0x80 to 0x9F: they are letters in Windows text or UTF-8 that is declared as Latin-1.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")


def text(dataset: Dataset, keyword: str) -> str:
    """The attribute without control characters."""
    return _CONTROLS.sub("", whole_text(dataset, keyword)).strip(" ")


def matching(dataset: Dataset, keyword: str, pattern: str) -> str:
    """The text if it has this form, else ""."""
    found = text(dataset, keyword)
    return found if re.fullmatch(pattern, found) else ""


def uid(dataset: Dataset, keyword: str) -> str:
    """Leading zeros break the standard, but archives hold such UIDs, so they are kept."""
    return matching(dataset, keyword, r"[0-9.]{1,64}")


def date(dataset: Dataset, keyword: str) -> str:
    """A valid DA, also from the old form with dots, else ""."""
    return _moment(DA, text(dataset, keyword).replace(".", ""))


def time(dataset: Dataset, keyword: str) -> str:
    """A valid TM, also from the old form with colons, else ""."""
    return _moment(TM, text(dataset, keyword).replace(":", "").removesuffix("."))


def issuer(dataset: Dataset, keyword: str) -> list[Dataset]:
    """A sequence that names an assigning authority (PS3.3 10.14), or no item."""
    try:
        source = next(one for one in values(dataset, keyword) if isinstance(one, Dataset))
    except StopIteration, ImageError:
        return []
    item = Dataset()
    if local := text(source, "LocalNamespaceEntityID"):
        item.LocalNamespaceEntityID = local
    kind = matching(source, "UniversalEntityIDType", r"[A-Z0-9_ ]{1,16}")
    if kind and (universal := text(source, "UniversalEntityID")):
        item.UniversalEntityID, item.UniversalEntityIDType = universal, kind
    return [item] if item else []


def _moment(kind: type[DA] | type[TM], value: str) -> str:
    try:
        kind(value)
    except ValueError:
        return ""
    # pydicom lets spaces and the digits of other scripts into a date.
    return value if re.fullmatch(r"[0-9.]+", value) else ""
