"""The content of the structured report: TID 1500, with one TID 1410 group for each knee."""

import numpy as np
from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from kda import marks
from kda.card import Card
from kda.dicom_out.origin import Origin
from kda.results import Knee, Result

SCHEME = "99KDA"

_OUTCOME = Code("OUTCOME", SCHEME, "Grading outcome")
_GRADED = Code("GRADED", SCHEME, "Graded")
_REFUSED = Code("REFUSED", SCHEME, "Refused: no grade was given")
_REASON = Code("REASON", SCHEME, "Reason for refusal")
_GRADE = Code("KL", SCHEME, "Kellgren-Lawrence grade")
_RANGE = (
    Code("KL-LOWEST", SCHEME, "Lowest plausible Kellgren-Lawrence grade"),
    Code("KL-HIGHEST", SCHEME, "Highest plausible Kellgren-Lawrence grade"),
)
_REVIEW = Code("REVIEW", SCHEME, "Needs review by a reader")
_PROCEDURE = codes.cid100.XRUnspecifiedBodyRegion
_SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}
_CONTAINS = sr.RelationshipTypeValues.CONTAINS

_Group = sr.MeasurementsAndQualitativeEvaluations


def content(
    name: str, origin: Origin, result: Result, card: Card, sha256: str
) -> sr.MeasurementReport:
    """The report's tree. A film with no knee gets one TID 1501 group that holds the refusal."""
    algorithm = sr.AlgorithmIdentification(marks.MODEL_NAME, sha256)
    groups: list[_Group] = [
        _knee(_tracking(name, f"Knee {number}"), origin, knee, algorithm)
        for number, knee in enumerate(result.knees, 1)
    ] or [_no_knee(_tracking(name, "Film"), origin, str(result.reason), algorithm)]
    device = sr.DeviceObserverIdentifyingAttributes(card.uid, name=marks.MODEL_NAME)
    context = sr.ObservationContext(
        observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
    )
    report = sr.MeasurementReport(context, _PROCEDURE, groups)
    evaluations = sr.ContainerContentItem(
        Code("C0034375", "UMLS", "Qualitative Evaluations"), relationship_type=_CONTAINS
    )
    notice = sr.TextContentItem(codes.DCM.Comment, card.notice, _CONTAINS)
    evaluations.ContentSequence = sr.ContentSequence([notice])
    root = report[0]
    # highdicom's default tells a viewer to run a container's items together as one sentence.
    for container in (root, root.ContentSequence[-1], evaluations, *(one[0] for one in groups)):
        container.ContinuityOfContent = "SEPARATE"
    root.ContentSequence.append(evaluations)
    return report


def _tracking(name: str, label: str) -> sr.TrackingIdentifier:
    return sr.TrackingIdentifier(marks.derived_uid(name, label), label)


def _knee(
    tracking: sr.TrackingIdentifier,
    origin: Origin,
    knee: Knee,
    algorithm: sr.AlgorithmIdentification,
) -> _Group:
    """Not highdicom's `ImageRegion`, which fails on a source of a private SOP class."""
    x0, y0, x1, y1 = knee.box
    outline = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)], float)
    region = sr.ScoordContentItem(
        codes.DCM.ImageRegion, sr.GraphicTypeValues.POLYLINE, outline, relationship_type=_CONTAINS
    )
    image = sr.SourceImageForRegion(origin.sop_class, origin.instance)
    region.ContentSequence = sr.ContentSequence([image])
    site = sr.FindingSite(codes.SCT.Knee, _SIDES.get(knee.side))
    group = _Group(tracking, finding_sites=[site], algorithm_id=algorithm)
    group[0].ContentTemplateSequence[0].TemplateIdentifier = "1410"
    findings = _refusal(str(knee.reason)) if knee.grade is None else _grading(knee, knee.grade)
    group[0].ContentSequence.extend([region, *findings])
    return group


def _no_knee(
    tracking: sr.TrackingIdentifier,
    origin: Origin,
    reason: str,
    algorithm: sr.AlgorithmIdentification,
) -> _Group:
    image = sr.SourceImageForMeasurementGroup(origin.sop_class, origin.instance)
    group = _Group(tracking, algorithm_id=algorithm, source_images=[image])
    group[0].ContentSequence.extend(_refusal(reason))
    return group


def _grading(knee: Knee, grade: int) -> list[sr.ContentItem]:
    chances = [
        sr.NumContentItem(
            Code(f"P-KL{number}", SCHEME, f"Probability of KL {number}"),
            round(chance, 4),
            codes.UCUM.NoUnits,
            relationship_type=_CONTAINS,
        )
        for number, chance in enumerate(knee.probabilities or ())
    ]
    coded = [(_OUTCOME, _GRADED), (_GRADE, _kl(grade))]
    if knee.grade_range:
        coded += zip(_RANGE, map(_kl, knee.grade_range), strict=True)
    if knee.needs_review is not None:
        coded.append((_REVIEW, codes.SCT.Yes if knee.needs_review else codes.SCT.No))
    return [*chances, *(sr.CodeContentItem(name, value, _CONTAINS) for name, value in coded)]


def _kl(grade: int) -> Code:
    return Code(f"KL{grade}", SCHEME, f"KL {grade}")


def _refusal(reason: str) -> list[sr.ContentItem]:
    return [
        sr.CodeContentItem(_OUTCOME, _REFUSED, _CONTAINS),
        sr.TextContentItem(_REASON, reason, _CONTAINS),
    ]
