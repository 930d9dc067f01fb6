"""What a result takes from the DICOM object that was graded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydicom import Dataset, uid

from kda import marks
from kda.dicom_out import copying
from kda.reading.dicom import parsing
from kda.reading.dicom.values import code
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
_ISSUERS = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
# Lossy compression is never undone (PS3.3 C.7.6.1.1.5), and de-identifiers look for burnt-in text.
_INHERITED = {"LossyImageCompression": "01", "BurnedInAnnotation": "YES"}
_ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_SCANNER = ("Manufacturer", "ManufacturerModelName", "StationName")
_OFFSET = r"(?!-0000)[+-](0[0-9]|1[0-4])[0-5][0-9]"
_ORIENTATION = r"[APRLHF]{1,3}\\[APRLHF]{1,3}"


@dataclass(frozen=True)
class Origin:
    """The attributes of a source, cleaned so that they can be written. A missing UID is "".

    Attributes:
        subject: Patient and study attributes by keyword. Missing type 2 ones are "".
        character_set: Its terms, joined by backslashes.
        pixel_facts: What the source says of its pixels that holds for any picture of them.
        scanner: The maker, model and station, as far as they are stated.
        own: Whether kda wrote the object.
    """

    sop_class: str
    instance: str
    series: str
    study: str
    subject: Mapping[str, Any] = field(repr=False)
    character_set: str
    pixel_facts: Mapping[str, str]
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
            copying.uid(dataset, f"{level}UID")
            for level in ("SOPClass", "SOPInstance", "SeriesInstance", "StudyInstance")
        )
        scanner = (copying.text(dataset, keyword)[:64] for keyword in _SCANNER)
        return cls(
            *(sop_class, instance, series, study),
            subject=_subject(dataset),
            character_set=copying.text(dataset, "SpecificCharacterSet"),
            pixel_facts=_pixel_facts(dataset),
            scanner=" ".join(filter(None, scanner)),
            own=marks.is_own(copying.text(dataset, "Manufacturer"), series, instance),
        )


def _subject(dataset: Dataset) -> dict[str, Any]:
    sex = code(dataset, "PatientSex")
    optional = {
        **{keyword: copying.text(dataset, keyword) for keyword in _OPTIONAL_TEXT},
        **{keyword: copying.issuer(dataset, keyword) for keyword in _ISSUERS},
        "TimezoneOffsetFromUTC": copying.matching(dataset, "TimezoneOffsetFromUTC", _OFFSET),
    }
    return {
        **{keyword: copying.text(dataset, keyword) for keyword in _TYPE_2_TEXT},
        **{keyword: value for keyword, value in optional.items() if value},
        "PatientSex": sex if sex in ("M", "F", "O") else "",
        "PatientBirthDate": copying.date(dataset, "PatientBirthDate"),
        "StudyDate": copying.date(dataset, "StudyDate"),
        "StudyTime": copying.time(dataset, "StudyTime"),
    }


def _pixel_facts(dataset: Dataset) -> dict[str, str]:
    facts = {key: value for key, value in _INHERITED.items() if code(dataset, key) == value}
    meta = getattr(dataset, "file_meta", None) or Dataset()
    if code(meta, "TransferSyntaxUID") in _ALWAYS_LOSSY:
        facts["LossyImageCompression"] = "01"
    facts["PatientOrientation"] = copying.matching(dataset, "PatientOrientation", _ORIENTATION)
    return facts
