"""Read arrays, and reduce colour and transparency to grey."""

import cv2
import numpy as np

from kda.errors import ImageError, RefusalError
from kda.reading.colours import is_false_colour, middle_colours, plain_tone, rgb_bytes
from kda.reading.limits import check_pixels
from kda.reading.radiograph import Radiograph
from kda.reading.refusals import several_frames
from kda.reading.tone import Pixels, Tone, nominal_window

# For each EXIF or TIFF orientation: transpose, then step through the rows and the columns.
_ORIENTATIONS: dict[object, tuple[bool, int, int]] = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def read_array(
    array: Pixels,
    *,
    colour: bool = False,
    inverted: bool = False,
    aspect: float = 1.0,
    orientation: object = 1,
) -> Radiograph:
    """Read (H, W), (H, W, 1 to 4) or (1 or 3, H, W) numbers.

    Args:
        array: Grey, grey and alpha, RGB or RGBA values. It is never written to.
        colour: Whether to keep the colours too.
        inverted: Whether the lowest value is white.
        aspect: A pixel's height over its width, before `orientation` is applied.
        orientation: The EXIF orientation. Anything but 2 to 8 leaves the picture as it is.
    """
    pixels = _native(_channels_last(np.asarray(array)))
    stored, rgb = to_grey(pixels), None
    if colour:
        shown = stored if pixels.shape[2] < 3 else _over_black(pixels[..., :3], pixels[..., 3:])
        rgb = rgb_bytes(shown, plain_tone(shown, inverted=inverted))
    transpose, row_step, column_step = _ORIENTATIONS.get(orientation, (False, 1, 1))

    def upright(picture: Pixels) -> Pixels:
        return (picture.swapaxes(0, 1) if transpose else picture)[::row_step, ::column_step]

    return Radiograph(
        upright(stored),
        Tone((nominal_window(stored, inverted=inverted),)),
        1 / aspect if transpose else aspect,
        rgb=None if rgb is None else upright(rgb),
        false_colour=pixels.shape[2] > 1 and is_false_colour(middle_colours(pixels)),
    )


def to_grey(pixels: Pixels) -> Pixels:
    """Reduce (H, W, channels) to the Rec. 601 luma (H, W), laid over black where transparent."""
    channels = pixels.shape[2]
    grey = pixels[..., 0] if channels < 3 else _luma(pixels)
    return grey if channels in (1, 3) else _over_black(grey, pixels[..., -1])


def _native(pixels: Pixels) -> Pixels:
    if pixels.dtype.kind == "b":
        return np.asarray((pixels != 0) * np.uint8(255))
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _over_black(picture: Pixels, alpha: Pixels) -> Pixels:
    # Some writers leave the whole channel at zero to mean that it is unused.
    if not alpha.size or alpha.min() == alpha.max():
        return picture
    shown: Pixels = picture * (alpha.astype(np.float32) / float(alpha.max()))
    return shown.round().astype(picture.dtype) if picture.dtype.kind == "u" else shown


def _luma(pixels: Pixels) -> Pixels:
    if pixels.dtype not in (np.uint8, np.uint16):
        pixels = pixels.astype(np.float32, copy=False)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if pixels.shape[2] == 3 else cv2.COLOR_RGBA2GRAY)


def _channels_last(array: Pixels) -> Pixels:
    if array.dtype.kind not in "buif":
        raise ImageError(f"An array of {array.dtype.name} cannot be read; pass real numbers.")
    if array.ndim == 2:
        array = array[..., np.newaxis]
    elif array.ndim != 3 or array.size == 0:
        raise RefusalError(f"An array of shape {array.shape} is not one image.")
    elif array.shape[2] > 4:
        if len(array) not in (1, 3):
            raise several_frames(len(array))
        array = np.moveaxis(array, 0, 2)
    check_pixels(array.shape[1], array.shape[0])
    return array
