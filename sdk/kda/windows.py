"""Cutting a window of a radiograph into a small array of bytes."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from kda.reading import Radiograph

Box = tuple[int, int, int, int]

_FLAT = 0.02  # of a window's range
_MASKED = 0.12  # likewise, with room for noise
_FADING = 0.015  # likewise, from one row's mean to the next


class Window(NamedTuple):
    """A rectangle in the input's pixels. It may reach past the image."""

    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def around(cls, x: float, y: float, width: float, height: float) -> Window:
        """The window of this size whose centre is (x, y)."""
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    def middle(self, share: float) -> Window:
        """This share of each side, about the same centre."""
        x0, y0, x1, y1 = self
        return self.around((x0 + x1) / 2, (y0 + y1) / 2, (x1 - x0) * share, (y1 - y0) * share)

    def inside(self, film: Radiograph) -> Box:
        """The whole pixels of `film` that the window covers, at least one."""
        x0 = min(max(round(self.x0), 0), film.width - 1)
        y0 = min(max(round(self.y0), 0), film.height - 1)
        x1 = min(max(round(self.x1), x0 + 1), film.width)
        y1 = min(max(round(self.y1), y0 + 1), film.height)
        return x0, y0, x1, y1


def stretched(values: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Spread values over 0 to 255, which removes any linear difference between encodings."""
    low, high = values.min(), values.max()
    # The small offset keeps exact halves, common in integer images, off the rounding edge.
    return np.asarray((values - low) * (255 / np.maximum(high - low, 1e-12)) + 0.5013, np.uint8)


def cut(
    film: Radiograph,
    window: Window,
    size: tuple[int, int],
    *,
    rough: bool = False,
    stretch: bool = True,
    box: Box | None = None,
) -> tuple[NDArray[np.uint8], Window]:
    """Resample a window to `size` (width, height).

    Args:
        film: The image.
        window: The part to take.
        size: The result's size.
        rough: For a wide view: a large window is subsampled, and what lies past the edge is
            black. Otherwise every pixel counts and the edge is repeated.
        stretch: Spread the values over the whole range, or keep them as stored.
        box: The pixels of the window to use, if the image should count as ending sooner.

    Returns:
        The bytes, and the window that they show after rounding to whole pixels.
    """
    box = box or window.inside(film)
    left, right, x0, x1 = _fit(box[0], box[2], window.x0, window.x1, size[0])
    top, bottom, y0, y1 = _fit(box[1], box[3], window.y0, window.y1, size[1])
    shown = (size[0] - left - right, size[1] - top - bottom)
    values = film.overview(shown, box) if rough else film.region(box, shown)
    pixels = stretched(values) if stretch else cv2.convertScaleAbs(values, alpha=255)
    border = cv2.BORDER_CONSTANT if rough else cv2.BORDER_REPLICATE
    padded = cv2.copyMakeBorder(pixels, top, bottom, left, right, border)
    return np.asarray(padded, np.uint8), Window(x0, y0, x1, y1)


def turned(pixels: NDArray[Any], degrees: float) -> NDArray[Any]:
    """Turn a picture anticlockwise about its centre, repeating its edges as training does."""
    if not degrees:
        return pixels
    height, width = pixels.shape[:2]
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    return cv2.warpAffine(
        pixels, turn, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )


def unmasked(pixels: NDArray[np.uint8], window: Window) -> Window:
    """The window that `pixels` show, less any collimation or padding at its top and its bottom."""
    span = np.ptp(pixels)
    blank = np.ptp(pixels, axis=1) <= _MASKED * span
    if not (blank[0] or blank[-1]):
        return window
    # A soft or tilted edge takes several rows.
    fading = np.abs(np.gradient(pixels.mean(axis=1))) > _FADING * span
    clear = ~(blank | fading)
    row = (window.y1 - window.y0) / len(pixels)
    above, below = int(clear.argmax() * blank[0]), int(clear[::-1].argmax() * blank[-1])
    return window._replace(y0=window.y0 + above * row, y1=window.y1 - below * row)


def without_margins(film: Radiograph, box: Box, size: tuple[int, int]) -> Window:
    """A box less its outer rows and columns of one grey, as they look at about `size`."""
    x0, y0, x1, y1 = box
    values = film.overview(size, box)
    flat = _FLAT * np.ptp(values)

    def span(start: int, end: int, axis: int) -> tuple[float, float]:
        shown = np.flatnonzero(np.ptp(values, axis=axis) > flat)
        count = values.shape[1 - axis]
        if len(shown) < 3:
            return start, end
        # The line next to a margin is partly margin.
        first, last = shown[0] + (shown[0] > 0), shown[-1] + (shown[-1] == count - 1)
        return start + (end - start) * first / count, start + (end - start) * last / count

    (left, right), (top, bottom) = span(x0, x1, 0), span(y0, y1, 1)
    return Window(*Window(left, top, right, bottom).inside(film))


def _fit(
    first: int, last: int, start: float, end: float, length: int
) -> tuple[int, int, float, float]:
    """Along one side: the padding before and after the pixels, and the span that results."""
    scale = length / (end - start)
    before = min(max(round((first - start) * scale), 0), length - 1)
    after = min(max(round((end - last) * scale), 0), length - 1 - before)
    step = (last - first) / (length - before - after)
    return before, after, first - before * step, last + after * step
