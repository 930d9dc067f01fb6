"""What a DICOM image says of the patient's sides and of the shape of its pixels."""

from collections.abc import Iterator

from pydicom import Dataset

from kda.reading.dicom.values import code, numbers, values
from kda.reading.radiograph import Laterality, Side, pixel_aspect

_LETTERS: dict[str, Side] = {"L": "left", "R": "right"}
# Enumerated values, the words that some writers spell out, and CID 244 in SNOMED CT and SNOMED RT.
_LATERALITIES: dict[Laterality, tuple[str, ...]] = {
    "left": ("L", "LEFT", "7771000", "G-A101"),
    "right": ("R", "RIGHT", "24028007", "G-A100"),
    "both": ("B", "BOTH", "BILATERAL", "51440002", "G-A102"),
}
_MODIFIERS = {
    "AnatomicRegionSequence": "AnatomicRegionModifierSequence",
    "PrimaryAnatomicStructureSequence": "PrimaryAnatomicStructureModifierSequence",
}
# Each gives the vertical measure first.
_SPACINGS = (
    "PixelSpacing",
    "ImagerPixelSpacing",
    "NominalScannedPixelSpacing",
    "PixelAspectRatio",
)


def lateralities(dataset: Dataset) -> list[Laterality]:
    """Each different side that some attribute names. More than one is a contradiction."""
    stated = set(_stated(dataset))
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in values(dataset, groups):
            for anatomy in values(group, "FrameAnatomySequence"):
                stated.update(_stated(anatomy))
    return [side for side, names in _LATERALITIES.items() if stated.intersection(names)]


def image_right(dataset: Dataset) -> Side | None:
    """The side of the patient towards which the rows run (PS3.3 C.7.6.1.1.1)."""
    return _LETTERS.get(code(dataset, "PatientOrientation")[:1])


def is_head_down(dataset: Dataset) -> bool:
    """Whether the columns are said to run towards the head, as those of no graded picture do."""
    return any(
        str(one).upper().startswith("H") for one in values(dataset, "PatientOrientation")[1:]
    )


def aspect(dataset: Dataset) -> float:
    """A pixel's height over its width, from the first attribute that gives a usable one."""
    for keyword in _SPACINGS:
        measures = numbers(dataset, keyword)
        if len(measures) == 2 and (ratio := pixel_aspect(*measures)):
            return ratio
    return 1.0


def _stated(dataset: Dataset) -> Iterator[str]:
    for keyword in ("ImageLaterality", "Laterality", "FrameLaterality"):
        yield code(dataset, keyword)
    for sequence, modifiers in _MODIFIERS.items():
        for item in values(dataset, sequence):
            for modifier in values(item, modifiers):
                yield code(modifier, "CodeValue")
