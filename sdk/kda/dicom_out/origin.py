"""What a result takes from the DICOM object that was graded."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from pydicom import Dataset, uid
from pydicom.valuerep import DA, TM

from kda.dicom_out import marks
from kda.reading.dicom import parsing
from kda.reading.dicom.values import code, values
from kda.reading.formats import sniff
from kda.reading.quiet import quietly

FILM_CLASSES = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
    uid.XRayRadiofluoroscopicImageStorage,
    uid.SecondaryCaptureImageStorage,
)
"""The SOP classes in which radiographs arrive."""

_TYPE_2_TEXT = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "ReferringPhysicianName")
# An archive may overwrite a study's attributes with those of its latest object.
_OPTIONAL_TEXT = ("IssuerOfPatientID", "StudyDescription")
# Lossy compression is never undone (PS3.3 C.7.6.1.1.5), and de-identifiers look for burnt-in text.
_INHERITED = {"LossyImageCompression": "01", "BurnedInAnnotation": "YES"}
_SCANNER = ("Manufacturer", "ManufacturerModelName", "StationName")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True)
class Origin:
    """The attributes of a source, cleaned so that they can be written. A missing UID is "".

    Attributes:
        subject: Patient and study attributes by keyword. Missing type 2 ones are "".
        pixel_history: What the source says of its pixels that holds for any picture of them.
        scanner: The maker, model and station, as far as they are stated.
        own: Whether kda wrote the object.
    """

    sop_class: str
    instance: str
    series: str
    study: str
    subject: Mapping[str, str] = field(repr=False)
    pixel_history: Mapping[str, str]
    scanner: str
    own: bool

    @classmethod
    def of(cls, source: bytes | Dataset) -> Self | None:
        """Read a file's bytes or a dataset. None if it is not DICOM, or cannot be parsed."""
        with quietly():
            if isinstance(source, Dataset):
                return cls._of(source)
            if sniff(source) != "DICOM":
                return None
            try:
                dataset = parsing.from_bytes(source).dataset
            except Exception:  # pydicom fails in many ways, and its text can name the patient.
                return None
            return cls._of(dataset)

    @classmethod
    def _of(cls, dataset: Dataset) -> Self:
        sop_class, instance, series, study = (
            _uid(dataset, f"{level}UID")
            for level in ("SOPClass", "SOPInstance", "SeriesInstance", "StudyInstance")
        )
        scanner = " ".join(filter(None, (_text(dataset, keyword)[:64] for keyword in _SCANNER)))
        own = marks.is_own(_text(dataset, "Manufacturer"), series, instance)
        history = {key: value for key, value in _INHERITED.items() if code(dataset, key) == value}
        return cls(sop_class, instance, series, study, _subject(dataset), history, scanner, own)


def _subject(dataset: Dataset) -> dict[str, str]:
    sex = code(dataset, "PatientSex")
    return {
        **{keyword: _text(dataset, keyword) for keyword in _TYPE_2_TEXT},
        **{keyword: text for keyword in _OPTIONAL_TEXT if (text := _text(dataset, keyword))},
        "PatientSex": sex if sex in ("M", "F", "O") else "",
        "PatientBirthDate": _moment(DA, _text(dataset, "PatientBirthDate").replace(".", "")),
        "StudyDate": _moment(DA, _text(dataset, "StudyDate").replace(".", "")),
        "StudyTime": _moment(TM, _text(dataset, "StudyTime").replace(":", "")),
    }


def _text(dataset: Dataset, keyword: str) -> str:
    return _CONTROLS.sub("", str(next(iter(values(dataset, keyword)), ""))).strip()


def _uid(dataset: Dataset, keyword: str) -> str:
    """Leading zeros break the standard, but archives hold such UIDs, so they are kept."""
    text = _text(dataset, keyword)
    return text if re.fullmatch(r"[0-9.]{1,64}", text) else ""


def _moment(kind: type[DA] | type[TM], text: str) -> str:
    try:
        kind(text)
    except ValueError:
        return ""
    return text
