"""Read PNG, JPEG, BMP and PIL images."""

import io

import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin

from kda import marks
from kda.errors import RefusalError
from kda.reading import jpeg, png
from kda.reading.arrays import read_array
from kda.reading.limits import check_pixels
from kda.reading.radiograph import Radiograph, pixel_aspect
from kda.reading.refusals import damaged, several_frames
from kda.reading.tone import Pixels

_ARRAY_MODES = frozenset({"1", "L", "LA", "RGB", "RGBA", "F", "I", "I;16", "I;16L", "I;16B"})


def read_png(data: bytes, colour: bool) -> Radiograph:
    """Read a PNG file's bytes, at their full depth."""
    chunks = png.pixel_chunks(data)
    image = PngImagePlugin.PngImageFile(io.BytesIO(data))
    _check(image)
    deep = png.decode(data, chunks, image)
    return _as_shown(_pixels(image) if deep is None else deep, image, colour)


def read_jpeg(data: bytes, colour: bool) -> Radiograph:
    """Read a JPEG file's bytes. Previews and gain maps after the main picture are ignored."""

    def decode(stream: bytes) -> Pixels:
        return _pixels(JpegImagePlugin.JpegImageFile(io.BytesIO(stream)))

    # Pillow would parse any number of segments, and may raise its own error on a huge size.
    header = jpeg.read_header(data)
    check_pixels(header.width, header.height)
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    _check(image)
    return _as_shown(jpeg.decode_whole(data, decode), image, colour)


def read_bmp(data: bytes, colour: bool) -> Radiograph:
    """Read a BMP file's bytes."""
    image = BmpImagePlugin.BmpImageFile(io.BytesIO(data))
    _check(image)
    # Any code in the process can tell Pillow to accept truncated files.
    codec, _, start, arguments = image.tile[0]
    if codec == "raw" and isinstance(arguments, tuple):
        row_bytes = arguments[1]
        if len(data) < start + row_bytes * image.height:
            raise damaged()
    return read_pil(image, colour)


def read_pil(image: Image.Image, colour: bool) -> Radiograph:
    """Read the pixels that Pillow holds for `image`."""
    _check(image)
    # Pillow itself inverts a WhiteIsZero TIFF only up to 8 bits.
    white_is_zero = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
    return _as_shown(
        _pixels(image), image, colour, inverted=white_is_zero and image.mode[0] in "IF"
    )


def _check(image: Image.Image) -> None:
    check_pixels(*image.size)
    if marks.OVERLAY_KEY in image.info:
        raise RefusalError(marks.OWN_OUTPUT)
    if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
        raise several_frames(frames)


def _pixels(image: Image.Image) -> Pixels:
    if image.mode not in _ARRAY_MODES:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return np.asarray(image)


def _as_shown(
    pixels: Pixels, image: Image.Image, colour: bool, *, inverted: bool = False
) -> Radiograph:
    """Apply the orientation and the pixel shape that the file states."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Broken EXIF data does no harm to the pixels.
        orientation = None
    across, down = next(
        (image.info[key] for key in ("jfif_density", "dpi", "aspect") if key in image.info), (1, 1)
    )
    aspect = pixel_aspect(float(across), float(down)) or 1.0
    return read_array(
        pixels, colour=colour, inverted=inverted, aspect=aspect, orientation=orientation
    )
