"""Change the size of a block of pixels."""

import cv2
import numpy as np

from kda.reading.tone import Pixels


def subsample(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Keep evenly spaced pixels, at most `size` (width, height) of them. May return `pixels`."""
    for axis, count in enumerate(reversed(size)):
        length = pixels.shape[axis]
        if length > count:
            centres = (2 * np.arange(count) + 1) * length // (2 * count)
            # On the whole image `take` would first copy a view that is not contiguous.
            pixels = pixels.take(centres, axis=1) if axis else pixels[centres]
    return pixels


def resize(values: Pixels, size: tuple[int, int]) -> Pixels:
    """Resize bytes, or floats in 0..1: by area where an axis shrinks, bilinear where it grows."""
    height, width = values.shape[:2]
    if size == (width, height):
        return values
    resized: Pixels = values
    shrunk = (min(width, size[0]), min(height, size[1]))
    if shrunk != (width, height):
        resized = cv2.resize(resized, shrunk, interpolation=cv2.INTER_AREA)
    if shrunk != size:
        resized = cv2.resize(resized, size, interpolation=cv2.INTER_LINEAR)
    if resized.dtype.kind == "f":
        # The weights of an average can sum to just over 1.
        np.clip(resized, 0, 1, out=resized)
    return resized
