"""Colours: the 8-bit values that a colour model is shown, and whether they stand for greys."""

import cv2
import numpy as np
from numpy.typing import NDArray

from kda.reading.resampling import subsample
from kda.reading.tone import Pixels, Tone, Window, nominal_window

_BAND_ROWS = 256
_LEAST_STEP = 0.02  # of the range
_MOST_OPPOSED = 0.04
_RGB_FROM_YBR = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])


def rgb_bytes(pixels: Pixels, tone: Tone) -> NDArray[np.uint8]:
    """Turn (H, W) or (H, W, 3) stored values into (H, W, 3) bytes. Grey fills each channel."""
    if pixels.dtype != np.uint8 or tone != Tone((Window(0, 255),)):
        bands = (pixels[top : top + _BAND_ROWS] for top in range(0, len(pixels), _BAND_ROWS))
        pixels = np.concatenate([(tone(band) * 255 + 0.5).astype(np.uint8) for band in bands])
    return np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3))


def plain_tone(pixels: Pixels, *, inverted: bool = False) -> Tone:
    """The tone that leaves a picture as it is: signed numbers span 0..1 or 0..255 if they fit."""
    window = nominal_window(pixels, inverted=inverted)
    low, high = sorted((window.black, window.white))
    if pixels.dtype.kind != "u" and low >= 0 and high <= 255:
        top = 1 if high <= 1 and pixels.dtype.kind == "f" else 255
        window = Window(top, 0) if inverted else Window(0, top)
    return Tone((window,))


def is_coloured(rgb: NDArray[np.uint8]) -> bool:
    """Whether the channels differ by more than compression or a small marker would explain."""
    spread = np.ptp(subsample(rgb, (128, 128)), axis=2)
    return bool((spread > 8).mean() > 0.01)


def middle_colours(pixels: Pixels) -> Pixels:
    """A few samples from the middle of (H, W, channels) values, where labels seldom lie."""
    down, across = (side // 6 for side in pixels.shape[:2])
    return subsample(pixels[down : -down or None, across : -across or None, :3], (64, 64))


def is_false_colour(samples: Pixels) -> bool:
    """Whether one channel often rises where another falls, as it never does in a tinted grey."""
    samples = samples.astype(np.float32)
    greys = np.ptp(samples, axis=2) <= _LEAST_STEP * np.ptp(samples)
    if samples.shape[2] == 3 and greys.mean() > 0.5:  # a coloured mark on a grey picture
        return False
    small = cv2.resize(samples, (16, 16), interpolation=cv2.INTER_AREA)
    steps = np.concatenate([np.diff(small, axis=axis).reshape(240, -1) for axis in (0, 1)])
    opposed = np.minimum(steps.max(axis=1), -steps.min(axis=1)) > _LEAST_STEP * np.ptp(small)
    return bool(opposed.mean() > _MOST_OPPOSED)


def from_ybr(pixels: Pixels, bits: int, *, partial: bool = False) -> Pixels:
    """Convert luma, blue and red differences to RGB (DICOM PS3.3 C.7.6.3.1.2).

    Args:
        pixels: (H, W, 3) unsigned values.
        bits: How many bits each uses.
        partial: Whether they leave television's margins, so that 8-bit black is 16.
    """
    gains, black = ((255 / 219, 255 / 224, 255 / 224), 16) if partial else ((1, 1, 1), 0)
    matrix = _RGB_FROM_YBR * gains
    offsets = -matrix @ (black, 128, 128) * 2.0 ** (bits - 8)
    rgb = cv2.transform(np.ascontiguousarray(pixels), np.column_stack([matrix, offsets]))
    return np.asarray(np.minimum(rgb, 2**bits - 1, out=rgb))
