"""Read DICOM lookup tables: grey ones (PS3.3 C.11.1, C.11.2) and palettes (C.7.6.3.1.5)."""

import numpy as np
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut

from kda.errors import ImageError
from kda.reading.dicom.values import numbers, values
from kda.reading.refusals import damaged
from kda.reading.tone import Pixels

_CHANNELS = ("Red", "Green", "Blue", "Alpha")
_MOST_ENTRIES = 2**16


def lookup_table(
    item: Dataset, descriptor_keyword: str, data_keyword: str, signed: bool, byte_order: str
) -> tuple[int, Pixels] | None:
    """A table's first input and its entries, or None if it is incomplete.

    `signed` says whether inputs can be negative.
    """
    descriptor, data = numbers(item, descriptor_keyword), values(item, data_keyword)
    if len(descriptor) != 3 or not data:
        return None
    count, first = int(descriptor[0]) % _MOST_ENTRIES or _MOST_ENTRIES, int(descriptor[1])
    if isinstance(data[0], bytes):
        words = np.frombuffer(data[0], f"{byte_order}u2", len(data[0]) // 2)
    else:
        words = np.array(data)
    entries: Pixels = words.astype("<u2")
    if len(entries) < count and (descriptor[2] <= 8 or "Palette" in data_keyword):
        entries = entries.view(np.uint8)
    if len(entries) < count:
        return None
    # Implicit VR does not say whether the first input is signed, and pydicom goes by the pixels.
    if signed and first >= 2**15:
        first -= 2**16
    elif not signed and first + count <= 0:
        first += 2**16
    return first, entries[:count]


def apply_palette(indices: Pixels, dataset: Dataset, byte_order: str) -> Pixels:
    """Turn (rows, columns) stored values into RGB or RGBA.

    pydicom's function reads big-endian tables as little-endian, and wraps round when 8-bit entries
    number over 256, so it is left only the segmented ones.
    """
    if "RedPaletteColorLookupTableData" not in dataset:
        for channel in _CHANNELS:
            _check_segments(dataset, f"Segmented{channel}PaletteColorLookupTableData", byte_order)
        return apply_color_lut(indices, dataset)
    descriptor, signed = "RedPaletteColorLookupTableDescriptor", indices.dtype.kind == "i"
    tables = [
        lookup_table(dataset, descriptor, f"{name}PaletteColorLookupTableData", signed, byte_order)
        for name in _CHANNELS
    ]
    if not all(tables[:3]):
        raise damaged()
    firsts, channels = zip(*filter(None, tables), strict=True)
    places = np.subtract(indices, firsts[0], dtype=np.int32)
    return np.asarray(np.stack(channels, axis=1).take(places, axis=0, mode="clip"))


def _check_segments(dataset: Dataset, keyword: str, byte_order: str) -> None:
    """Refuse segments (C.7.9.2) that would expand to more than a table can hold."""
    depth = numbers(dataset, "RedPaletteColorLookupTableDescriptor")[2]
    data = b"".join(values(dataset, keyword))
    words = np.frombuffer(data, "u1" if depth == 8 else f"{byte_order}u2").tolist()
    position = total = 0
    while position + 1 < len(words):
        kind, length = words[position : position + 2]
        if kind == 2:
            raise ImageError("A palette with indirect segments is not supported; export as RGB.")
        position += 3 if kind else 2 + length
        if (total := total + length) > _MOST_ENTRIES:
            raise damaged()
