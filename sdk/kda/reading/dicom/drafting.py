"""Decode a large JPEG 2000 film without its two finest levels, in a sixteenth of the work."""

import io

import cv2
import numpy as np
from PIL import ImageFile
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from kda.reading.dicom import jpeg_2000
from kda.reading.dicom.layout import Layout
from kda.reading.tone import Pixels

_LEVELS = 2
_STEP = 2**_LEVELS
_LEAST_PIXELS = 2_000_000


class _Reduced(Jpeg2KImageFile):
    """Of kda's decoders only Pillow drops levels. It would round the size that T.800 rounds up."""

    def _open(self) -> None:
        super()._open()
        self._size = (self.width + -self.width % _STEP, self.height + -self.height % _STEP)
        self.reduce = _LEVELS


def draft_jpeg_2000(stream: bytes, layout: Layout) -> Pixels | None:
    """The stored values, blurred but at their full size. None where only a full decode will do."""
    stream, header = jpeg_2000.checked(stream, layout)
    usual = header.channels == 1 and header.signed == layout.signed and header.precision <= 16
    # Any code in the process can tell Pillow to leave the rest of a broken image black.
    if not usual or header.offset or ImageFile.LOAD_TRUNCATED_IMAGES:
        return None
    if layout.rows * layout.columns < _LEAST_PIXELS:
        return None
    try:
        low = np.asarray(_Reduced(io.BytesIO(stream)))
    except OSError, ValueError:  # such as too few levels
        return None
    # Pillow fills its type from the top bit down, and makes it unsigned.
    low = low >> (8 * low.itemsize - header.precision)
    if header.signed:
        low = (low.astype(np.int32) - 2 ** (header.precision - 1)).astype(np.int16)
    # The padding makes room for a shift: a sample lies on its block's first pixel, not its middle.
    padded = cv2.copyMakeBorder(low, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
    large = cv2.resize(padded, None, fx=_STEP, fy=_STEP, interpolation=cv2.INTER_CUBIC)
    shift = (_STEP - 1) // 2
    return layout.clip(large[shift : shift + layout.rows, shift : shift + layout.columns])
