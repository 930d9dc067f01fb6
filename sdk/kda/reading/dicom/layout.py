"""How a DICOM image says that its pixels are stored."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydicom import Dataset

from kda.errors import ImageError
from kda.reading.dicom.values import code, number
from kda.reading.limits import check_bytes, check_pixels
from kda.reading.refusals import damaged
from kda.reading.tone import Pixels


@dataclass(frozen=True)
class Layout:
    """The attributes of the Image Pixel module (PS3.3 C.7.6.3)."""

    rows: int
    columns: int
    samples: int
    bits_allocated: int
    bits_stored: int
    high_bit: int
    signed: bool
    planar: bool
    photometric: str

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """Read the layout, and refuse one that is impossible or past the limits."""
        allocated = int(dataset.BitsAllocated)
        stored = min(int(number(dataset, "BitsStored", 0)) or allocated, allocated)
        high_bit = int(number(dataset, "HighBit", 0))
        layout = cls(
            rows=int(dataset.Rows),
            columns=int(dataset.Columns),
            samples=int(number(dataset, "SamplesPerPixel", 1)),
            bits_allocated=allocated,
            bits_stored=stored,
            high_bit=high_bit if stored <= high_bit < allocated else stored - 1,
            signed=number(dataset, "PixelRepresentation", 0) == 1,
            planar=number(dataset, "PlanarConfiguration", 0) == 1,
            photometric=code(dataset, "PhotometricInterpretation"),
        )
        check_pixels(layout.columns, layout.rows)
        if layout.samples not in (1, 3):
            raise damaged()
        if allocated not in (8, 16, 32):
            raise ImageError(f"DICOM pixels of {allocated} bits are not supported.")
        check_bytes(layout.rows * layout.columns * layout.samples * allocated // 8)
        return layout

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of one sample, in the machine's byte order."""
        return np.dtype(f"{'i' if self.signed else 'u'}{self.bits_allocated // 8}")

    @property
    def ybr(self) -> bool:
        """Whether the first of three samples is the luma. JPEG 2000 undoes its own transforms."""
        return self.photometric.startswith(("YBR_FULL", "YBR_PARTIAL"))

    @property
    def stored_range(self) -> tuple[int, int]:
        """The lowest and highest value that fit in the stored bits."""
        lowest = -(1 << (self.bits_stored - 1)) if self.signed else 0
        return lowest, lowest + (1 << self.bits_stored) - 1

    def expect(self, rows: int, columns: int, samples: int) -> None:
        """Refuse a compressed stream of another size, before it is decoded."""
        if (rows, columns, samples) != (self.rows, self.columns, self.samples):
            raise damaged()

    def clip(self, pixels: Pixels) -> Pixels:
        """Lossy coding can overshoot the stored bits, where masking would turn white into black."""
        room = np.iinfo(pixels.dtype)
        lowest, highest = self.stored_range
        return np.clip(pixels, max(lowest, room.min), min(highest, room.max), out=pixels)

    def unpack(self, cells: Pixels) -> Pixels:
        """Drop the bits around the stored ones, which may hold an overlay, and extend the sign."""
        spare = self.bits_allocated - self.bits_stored
        if spare == 0:
            return cells
        lowest, highest = self.stored_range
        fits = cells.max() <= highest and (not self.signed or cells.min() >= lowest)
        # Values that fit in the low bits are there, whatever HighBit says.
        if fits:
            return cells
        unpacked: Pixels = cells << (self.bits_allocated - 1 - self.high_bit)
        unpacked >>= spare
        return unpacked
