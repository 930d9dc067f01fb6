"""The two SOP instances, around their content.

highdicom's classes for them load a table of the whole standard, which takes 50 MB, and copy and
search each report's tree. So the few modules that are needed are written here.
"""

import datetime
from typing import Any

import numpy as np
from highdicom.sr import CodedConcept
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.sr.codedict import codes

from kda import marks
from kda.dicom_out import characters
from kda.dicom_out.origin import Origin
from kda.dicom_out.report import SCHEME
from kda.grader import Grader
from kda.reading.radiograph import Laterality

_LATERALITY = {
    "left": {"Laterality": "L"},
    "right": {"Laterality": "R"},
    "both": {"ImageLaterality": "B"},
    None: {"Laterality": ""},
}


def structured_report(name: str, origin: Origin, content: Dataset, grader: Grader) -> Dataset:
    """An unverified Enhanced SR (PS3.3 A.35.2) with this root content item."""
    series = _item(SeriesInstanceUID=origin.series, ReferencedSOPSequence=[_reference(origin)])
    evidence = _item(StudyInstanceUID=origin.study, ReferencedSeriesSequence=[series])
    report = _item(
        SOPClassUID=uid.EnhancedSRStorage,
        Modality="SR",
        SeriesNumber=9001,
        ReferencedPerformedProcedureStepSequence=[],
        PerformedProcedureCodeSequence=[],
        CompletionFlag="COMPLETE",
        VerificationFlag="UNVERIFIED",
        PreliminaryFlag="PRELIMINARY",
        CurrentRequestedProcedureEvidenceSequence=[evidence],
        CodingSchemeIdentificationSequence=[
            _item(CodingSchemeDesignator=SCHEME, CodingSchemeName="kda")
        ],
    )
    report.update(content)
    return _completed(report, marks.derived_uid(name, "report"), "KL grade", origin, grader)


def secondary_capture(
    name: str, origin: Origin, picture: NDArray[np.uint8], side: Laterality | None, grader: Grader
) -> Dataset:
    """An uncompressed secondary capture (PS3.3 A.8.1) of an (H, W, 3) RGB picture."""
    source = _reference(origin)
    source.PurposeOfReferenceCodeSequence = [
        CodedConcept.from_code(codes.DCM.SourceImageForImageProcessingOperation)
    ]
    capture = _item(
        SOPClassUID=uid.SecondaryCaptureImageStorage,
        Modality="OT",
        SeriesNumber=9002,
        ConversionType="WSD",
        ImageType=["DERIVED", "SECONDARY", "OTHER"],
        ImageComments=grader.card.notice,
        SourceImageSequence=[source],
        Rows=picture.shape[0],
        Columns=picture.shape[1],
        SamplesPerPixel=3,
        PhotometricInterpretation="RGB",
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        **_LATERALITY[side],
        **origin.pixel_facts,
    )
    capture.add_new("PixelData", "OB", picture.tobytes())
    _completed(capture, marks.derived_uid(name, "capture"), "KL overlay", origin, grader)
    capture.DateOfSecondaryCapture = capture.ContentDate
    capture.TimeOfSecondaryCapture = capture.ContentTime
    return capture


def _completed(
    instance: Dataset, series: str, title: str, origin: Origin, grader: Grader
) -> Dataset:
    """Add the patient, the study, the series and the equipment."""
    # The study's offset holds for every time in the object (PS3.3 C.12.1.1.8).
    offset = origin.subject.get("TimezoneOffsetFromUTC")
    zone = datetime.datetime.strptime(offset, "%z").tzinfo if offset else None
    date, time = f"{datetime.datetime.now(zone):%Y%m%d %H%M%S.%f}".split()
    # Padding to an even length would otherwise follow the hash, which already fills an LO.
    version = marks.software()
    shared = _item(
        **origin.subject,
        StudyInstanceUID=origin.study,
        SeriesInstanceUID=series,
        SeriesDescription=f"kda {title} - research use only",
        SOPInstanceUID=marks.instance_in(series),
        InstanceNumber=1,
        InstanceCreationDate=date,
        InstanceCreationTime=time,
        ContentDate=date,
        ContentTime=time,
        ContentQualification="RESEARCH",
        Manufacturer=marks.MANUFACTURER,
        ManufacturerModelName=marks.MODEL_NAME,
        SoftwareVersions=[version.ljust(len(version) | 1), grader.sha256],
        DeviceUID=grader.card.uid,
    )
    instance.update(shared)
    characters.declare(instance, origin.character_set.split("\\"))
    meta = _item(
        TransferSyntaxUID=uid.ExplicitVRLittleEndian,
        ImplementationClassUID=marks.IMPLEMENTATION_CLASS,
        ImplementationVersionName=marks.implementation_version(),
    )
    instance.file_meta = FileMetaDataset(meta)
    return instance


def _reference(origin: Origin) -> Dataset:
    return _item(ReferencedSOPClassUID=origin.sop_class, ReferencedSOPInstanceUID=origin.instance)


def _item(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset
