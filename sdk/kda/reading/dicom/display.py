"""Build the grey pipeline of a DICOM image: modality LUT, one VOI transform, one inversion."""

import numpy as np
from pydicom import Dataset

from kda.reading.dicom.layout import Layout
from kda.reading.dicom.tables import lookup_table
from kda.reading.dicom.values import code, number, numbers, values
from kda.reading.tone import (
    INVERT,
    Pixels,
    Rescale,
    Sigmoid,
    Step,
    Table,
    Tone,
    Window,
    is_padding,
    nominal_window,
)

_IDENTITY = Rescale(1.0, 0.0)


def grey_tone(dataset: Dataset, layout: Layout, stored: Pixels, byte_order: str) -> Tone:
    """The pipeline that the dataset asks for (PS3.3 C.11), for its monochrome `stored` values."""
    # Both attributes describe the same inversion (PS3.3 C.8.11.3.1.2).
    inverted = (
        layout.photometric == "MONOCHROME1" or code(dataset, "PresentationLUTShape") == "INVERSE"
    )
    padding = _padding(dataset, layout)
    modality = _modality(dataset, layout, byte_order)
    signed = isinstance(modality, Rescale) and min(_rescaled_range(modality, layout)) < 0
    if voi := _voi_table(dataset, signed, byte_order) or _window(dataset):
        steps = (modality, voi, INVERT if inverted else _IDENTITY)
        return Tone(tuple(step for step in steps if step != _IDENTITY), padding)
    if isinstance(modality, Table):
        window = nominal_window(modality.entries.astype(np.uint16), inverted=inverted)
        return Tone((modality, window), padding)
    if padding is not None and (shown := stored[~is_padding(stored, padding)]).size:
        stored = shown
    # With no window to place, a rescale matters only through its sign.
    return Tone((nominal_window(stored, inverted=inverted != (modality.slope < 0)),), padding)


def _rescaled_range(rescale: Rescale, layout: Layout) -> Pixels:
    """The rescaled ends of the stored range."""
    return rescale(np.array(layout.stored_range, dtype=float))


def _modality(dataset: Dataset, layout: Layout, byte_order: str) -> Table | Rescale:
    for item in values(dataset, "ModalityLUTSequence"):
        if table := _table(item, layout.signed, byte_order):
            return table
    slope = number(dataset, "RescaleSlope", 1) or 1
    return Rescale(slope, number(dataset, "RescaleIntercept", 0))


def _voi_table(dataset: Dataset, signed: bool, byte_order: str) -> Table | None:
    for item in values(dataset, "VOILUTSequence"):
        if table := _table(item, signed, byte_order):
            declared = min(int(numbers(item, "LUTDescriptor")[2]), 16)
            bits = max(declared, int(table.entries.max()).bit_length())
            return Table(table.first, table.entries / np.float32(2**bits - 1))
    return None


def _window(dataset: Dataset) -> Step | None:
    """The first usable window (PS3.3 C.11.2.1.2 and C.11.2.1.3)."""
    function = code(dataset, "VOILUTFunction")
    centres, widths = numbers(dataset, "WindowCenter"), numbers(dataset, "WindowWidth")
    for centre, width in zip(centres, widths, strict=False):
        if function == "SIGMOID" and width > 0:
            return Sigmoid(centre, width)
        if function == "LINEAR_EXACT" and width > 0:
            return Window(centre - width / 2, centre + width / 2)
        # A width of 1 is a threshold, which no one could grade; writers use it as a placeholder.
        if width > 1:
            return Window(centre - width / 2, centre + width / 2 - 1)
    return None


def _table(item: Dataset, signed: bool, byte_order: str) -> Table | None:
    """A LUT item's table, or None if it is unusable. `signed` says if inputs can be negative."""
    table = lookup_table(item, "LUTDescriptor", "LUTData", signed, byte_order)
    if table is None or np.ptp(table[1]) == 0:
        return None
    return Table(table[0], table[1].astype(np.float32))


def _padding(dataset: Dataset, layout: Layout) -> tuple[int, int] | None:
    """The range of padding values (PS3.3 C.7.5.1.1.2), whichever sign they were written with."""
    if not (value := numbers(dataset, "PixelPaddingValue")):
        return None
    ends = np.array([value[0], number(dataset, "PixelPaddingRangeLimit", value[0])], np.int64)
    ends = ends.astype(np.int16 if layout.signed else np.uint16)
    return int(ends.min()), int(ends.max())
