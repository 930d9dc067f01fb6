"""Patients and sides that a set does not state, from file names and DICOM headers."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from kda.data.listing import Entry
from kda.data.sets import Side
from kda.data.splits import sharing, swamps
from kda.data.words import identifier, is_blank, parse_side
from kda.reading.formats import format_of
from kda.reading.quiet import quietly

if TYPE_CHECKING:
    from pydicom import Dataset

logger = logging.getLogger(__name__)

_KNEEKL_NAME = re.compile(r"(\d+)[-_ ]?([LR])")
_SIDED_NAME = re.compile(r"(\d+)[-_ ]?(l|r|left|right)", re.IGNORECASE)
_CODED_NAME = re.compile(r"(.*?\d)[-_ ]?(?:l|r|left|right)(?:[-_ ](?:ap|pa|knee))*", re.IGNORECASE)
"""Anything else after the side, as in `KL2_L_017`, may be what tells the patients apart."""
_LEAST_DISTINCT = 0.8
_IDENTITY = ("PatientID", "StudyInstanceUID")


def identify(entries: Sequence[Entry]) -> list[Entry]:
    """Fill in what is blank from PatientID, and from KneeKL-style names such as `9000099L`.

    Either may number a visit or a file rather than a patient, so both count.
    """
    ids = [None if entry.patient else dicom_identity(entry.path)[0] for entry in entries]
    # Anonymisers often write one constant, which would leave nothing to split.
    placeholders = {one for one, count in Counter(ids).items() if one and swamps(count, len(ids))}
    if placeholders:
        logger.warning(
            "Over a third of the images share one PatientID, which is taken for a placeholder; "
            "give a table with a patient column to keep patients together."
        )
    return [
        replace(entry, patient=one, alias=entry.alias or entry.patient)
        if one and one not in placeholders
        else entry
        for entry, one in zip(_from_names(entries), ids, strict=True)
    ]


def same_patient(entries: Sequence[Entry]) -> list[list[int]]:
    """The positions of each patient's entries, and of each file's."""
    names = [name and name.casefold() for one in entries for name in (one.patient, one.alias)]
    # Spellings are joined within one kind of name only, or file 5 would be patient 0005.
    kinds = (name and (at % 2, identifier(name)) for at, name in enumerate(names))
    links = (
        tuple(dict.fromkeys(at // 2 for at in link)) for link in sharing(names) + sharing(kinds)
    )
    patients = list(map(list, dict.fromkeys(links)))
    return patients + sharing(entry.path for entry in entries)


def _from_names(entries: Sequence[Entry]) -> list[Entry]:
    """A name such as `1_left` that recurs in many folders only counts the files in each."""
    names = [one.stem for one in {entry.path for entry in entries}]

    def seldom_recur(pattern: re.Pattern[str]) -> bool:
        matches = list(filter(pattern.fullmatch, names))
        return len(set(matches)) > _LEAST_DISTINCT * len(matches)

    pattern = _SIDED_NAME if seldom_recur(_SIDED_NAME) else _KNEEKL_NAME
    coded = seldom_recur(_CODED_NAME)
    return [_from_name(entry, pattern, coded=coded) for entry in entries]


def _from_name(entry: Entry, pattern: re.Pattern[str], *, coded: bool) -> Entry:
    """A looser name, such as `P001_L_AP`, only joins images: it may not be a patient's."""
    if name := pattern.fullmatch(entry.path.stem):
        side = entry.side or parse_side(name[2])
        return replace(entry, patient=entry.patient or name[1], side=side)
    named = entry.patient or entry.alias
    if coded and not named and (name := _CODED_NAME.fullmatch(entry.path.stem)):
        return replace(entry, alias=name[1], guessed=True)
    return entry


def dicom_identity(path: Path) -> tuple[str | None, str | None]:
    """A file's PatientID and StudyInstanceUID, where it has them."""
    if not (header := dicom_header(path)):
        return None, None
    from kda.reading.dicom.values import whole_text

    with quietly():
        patient, study = (whole_text(header, tag) for tag in _IDENTITY)
    return None if is_blank(patient) else patient, study or None


def tagged_side(header: Dataset) -> Side | None:
    """The one side that a film's tags name, if they do."""
    from kda.reading.dicom.anatomy import lateralities

    with quietly():
        sides = lateralities(header)
    return "left" if sides == ["left"] else "right" if sides == ["right"] else None


def dicom_header(path: Path) -> Dataset | None:
    """A DICOM file's attributes. Read them `quietly`, as pydicom's warnings quote values."""
    if format_of(path) != "DICOM":
        return None
    import pydicom

    try:
        with quietly():
            return pydicom.dcmread(path, defer_size=2**16, stop_before_pixels=True, force=True)
    except Exception:  # A damaged file is reported when its pixels are read.
        return None
