"""Turn a DICOM object into a radiograph, or say why it is none."""

from pydicom import Dataset, config, uid

from kda import marks
from kda.errors import RefusalError
from kda.reading.arrays import to_grey
from kda.reading.colours import from_ybr, is_false_colour, middle_colours, plain_tone, rgb_bytes
from kda.reading.dicom import anatomy, parsing
from kda.reading.dicom.decoding import check_syntax, decode, decode_draft
from kda.reading.dicom.display import grey_tone
from kda.reading.dicom.layout import Layout
from kda.reading.dicom.tables import apply_palette
from kda.reading.dicom.values import code, number, whole_text
from kda.reading.radiograph import Radiograph
from kda.reading.refusals import several_frames
from kda.reading.tone import Pixels, Tone, nominal_window

# Projection X-ray, and what scanners and converters write. DR and SC are not standard, but occur.
_MODALITIES = frozenset({"CR", "DX", "RG", "RF", "DR", "OT", "SC", ""})
_MARKED = ("Manufacturer", "SeriesInstanceUID", "SOPInstanceUID")
_MODALITY_BY_CLASS: dict[str, str] = {
    uid.CTImageStorage: "CT",
    uid.MRImageStorage: "MR",
    uid.UltrasoundImageStorage: "US",
}


def read_dicom(data: bytes, colour: bool = False, draft: bool = False) -> Radiograph:
    """Read a DICOM file's bytes."""
    return _read(parsing.from_bytes(data), colour, draft)


def read_dataset(dataset: Dataset, colour: bool = False, draft: bool = False) -> Radiograph:
    """Read a pydicom dataset, leaving it as it was."""
    return _read(parsing.from_dataset(dataset), colour, draft)


def _read(instance: parsing.Instance, colour: bool, draft: bool) -> Radiograph:
    _check(instance, any_modality=colour)
    dataset, layout = instance.dataset, Layout.of(instance.dataset)
    drafted = decode_draft(instance, layout) if draft else None
    pixels, layout = decode(instance, layout) if drafted is None else (drafted, layout)
    if layout.photometric == "PALETTE COLOR" and layout.samples == 1:
        pixels = apply_palette(pixels, dataset, instance.byte_order)
    # The standard defines the grey pipeline for monochrome images alone.
    if pixels.ndim == 2:
        stored, tone = pixels, grey_tone(dataset, layout, pixels, instance.byte_order)
        rgb = rgb_bytes(stored, tone) if colour else None
    else:
        stored = pixels[..., 0] if layout.ybr else to_grey(pixels)
        tone = Tone((nominal_window(stored),))
        rgb = _colours(pixels, layout) if colour else None
    sides = anatomy.lateralities(dataset)
    return Radiograph(
        stored,
        tone,
        aspect=anatomy.aspect(dataset),
        laterality=sides[0] if len(sides) == 1 else None,
        laterality_conflict=len(sides) > 1 or anatomy.is_head_down(dataset),
        image_right=anatomy.image_right(dataset),
        rgb=rgb,
        draft=drafted is not None,
        false_colour=pixels.ndim == 3 and is_false_colour(_colours(middle_colours(pixels), layout)),
    )


def _colours(pixels: Pixels, layout: Layout) -> Pixels:
    if layout.ybr:
        pixels = from_ybr(pixels, layout.bits_stored, partial="PARTIAL" in layout.photometric)
    return rgb_bytes(pixels[..., :3], plain_tone(pixels[..., :3]))


def _check(instance: parsing.Instance, *, any_modality: bool) -> None:
    if not instance.pixel_data.nbytes:
        raise RefusalError("The DICOM object has no pixel data: it is not an image, or cut short.")
    if marks.is_own(*(whole_text(instance.dataset, keyword) for keyword in _MARKED)):
        raise RefusalError(marks.OWN_OUTPUT)
    check_syntax(instance.syntax)
    if not any_modality and (modality := _modality(instance.dataset)) not in _MODALITIES:
        # Anything longer than a defined term is free text, which is never repeated.
        named = f" ({modality})" if len(modality) <= 3 and modality.isalpha() else ""
        raise RefusalError(f"The image is from another modality{named}, not a plain radiograph.")
    if _is_raw(instance.dataset):
        raise RefusalError(
            "The image holds raw detector values (for processing), which no model has seen; "
            "send the one meant for presentation."
        )
    if (frames := int(number(instance.dataset, "NumberOfFrames", 1))) > 1:
        raise several_frames(frames)


def _is_raw(dataset: Dataset) -> bool:
    sop_class = uid.UID(code(dataset, "SOPClassUID"), config.IGNORE)
    intent = code(dataset, "PresentationIntentType").replace("_", " ")
    return intent == "FOR PROCESSING" or sop_class.name.endswith("For Processing")


def _modality(dataset: Dataset) -> str:
    return code(dataset, "Modality") or _MODALITY_BY_CLASS.get(code(dataset, "SOPClassUID"), "")
