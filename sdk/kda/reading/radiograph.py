"""A decoded image, from which display values are cut on demand."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from kda.errors import RefusalError
from kda.reading.resampling import resize, subsample
from kda.reading.tone import Pixels, Tone

Side = Literal["left", "right"]
Laterality = Literal["left", "right", "both"]

_OVERVIEW_SAMPLES = 3
_HOLE_SAMPLES = 96, 96
_LEAP_LINES = 32
_MAX_ASPECT = 10.0
_BAND_ROWS = 256


@dataclass(frozen=True, eq=False)
class Radiograph:
    """One image that is not blank. Made by `read`, and safe to share between threads.

    Attributes:
        stored: The values as decoded, (height, width). May share memory with the caller's array.
        tone: The pipeline from stored values to display values.
        aspect: The physical height of a pixel over its width; 1.0 when unknown.
        laterality: The side that the tags name; None when they name none, or disagree.
        laterality_conflict: Whether the tags disagree on the side, or say that it is upside down.
        image_right: The side of the patient towards the right edge of the picture, if stated.
        rgb: The picture as (height, width, 3) bytes; None unless it was read with `colour`.
        draft: Whether the finest detail was left undecoded.
        false_colour: Whether it had colours that are no tint of its greys.
    """

    stored: Pixels = field(repr=False)
    tone: Tone = field(repr=False)
    aspect: float = 1.0
    laterality: Laterality | None = None
    laterality_conflict: bool = False
    image_right: Side | None = None
    rgb: NDArray[np.uint8] | None = field(default=None, repr=False)
    draft: bool = False
    false_colour: bool = False

    def __post_init__(self) -> None:
        if self._is_one_grey() and (self.rgb is None or (self.rgb == self.rgb[0, 0]).all()):
            raise RefusalError("The image is blank: every pixel shows the same grey.")

    @property
    def width(self) -> int:
        """The number of pixel columns."""
        return int(self.stored.shape[1])

    @property
    def height(self) -> int:
        """The number of pixel rows."""
        return int(self.stored.shape[0])

    def region(self, box: tuple[int, int, int, int], size: tuple[int, int]) -> NDArray[np.float32]:
        """Cut display values, in 0..1 with bone bright, from the full-resolution pixels.

        Args:
            box: x0, y0, x1, y1 in the input's pixels; x1 and y1 are exclusive.
            size: The width and height of the result.

        Raises:
            ValueError: The box is empty or reaches outside the image.
        """
        x0, y0, x1, y1 = box
        if not (0 <= x0 < x1 <= self.width and 0 <= y0 < y1 <= self.height):
            raise ValueError(f"The box {box} is not inside {self.width} x {self.height} pixels.")
        return resize(self.tone(self.stored[y0:y1, x0:x1]), size)

    def overview(
        self, size: tuple[int, int], box: tuple[int, int, int, int] | None = None
    ) -> NDArray[np.float32]:
        """The whole image, or a box, as `region` gives it, from at most 3 x 3 samples a pixel."""
        width, height = size
        part = self.stored[box[1] : box[3], box[0] : box[2]] if box else self.stored
        samples = subsample(part, (width * _OVERVIEW_SAMPLES, height * _OVERVIEW_SAMPLES))
        return resize(self.tone(samples), size)

    def holes(self, box: tuple[int, int, int, int]) -> float:
        """The share of a box that is black only because its stored value is said to be padding."""
        if self.tone.padding is None:
            return 0
        samples = subsample(self.stored[box[1] : box[3], box[0] : box[2]], _HOLE_SAMPLES)
        return float((replace(self.tone, padding=None)(samples) - self.tone(samples) > 0.5).mean())

    def leaps(self, box: tuple[int, int, int, int]) -> list[NDArray[np.float32]]:
        """The steps from pixel to pixel, as shares of the range, along some rows of a box.

        Then the same down some of its columns.
        """
        part = self.stored[box[1] : box[3], box[0] : box[2]]
        lines = (self.tone(one[:: len(one) // _LEAP_LINES + 1]) for one in (part, part.T))
        return [np.abs(np.diff(one)) / np.maximum(np.ptp(one), 1e-12) for one in lines]

    def _is_one_grey(self) -> bool:
        # A coarse grid settles nearly every image; the bands prove the rest in little memory.
        grid = self.tone(self.stored[:: self.height // 16 + 1, :: self.width // 16 + 1])
        if grid.min() < grid.max():
            return False
        bands = (self.stored[top : top + _BAND_ROWS] for top in range(0, self.height, _BAND_ROWS))
        return not any((abs(self.tone(band) - grid[0, 0]) > 0).any() for band in bands)


def pixel_aspect(height: float, width: float) -> float | None:
    """The ratio of a pixel's stated height to its width, or None if no detector could have it."""
    if height > 0 and width > 0 and 1 / _MAX_ASPECT <= height / width <= _MAX_ASPECT:
        return height / width
    return None
