"""Read TIFF files."""

import io
import math
from dataclasses import replace
from functools import partial

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from kda.errors import ImageError
from kda.reading.arrays import read_array
from kda.reading.colours import from_ybr
from kda.reading.limits import check_bytes, check_parts, check_pixels
from kda.reading.radiograph import Radiograph, pixel_aspect
from kda.reading.refusals import damaged, several_frames
from kda.reading.tone import Pixels

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_MAX_PAGES = 64  # thumbnails, masks and pyramid levels included


def read_tiff(data: bytes, colour: bool) -> Radiograph:
    """Read a TIFF file's bytes. Thumbnails and pyramid levels are not counted as pages."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        if len(file.pages) > _MAX_PAGES:
            raise several_frames(len(file.pages))
        pages = [page.aspage() for page in file.pages]
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        page = pages[0]
        if (frames := len(pages) * page.imagedepth) > 1:
            raise several_frames(frames)
        check_pixels(page.imagewidth, page.imagelength)
        check_bytes(max(page.nbytes, math.prod(page.chunks) * page.bitspersample // 8))
        check_parts(len(page.dataoffsets))
        # tifffile fills a missing strip with zeros.
        strips = zip(page.dataoffsets, page.databytecounts, strict=True)
        if not all(0 < start < start + length <= len(data) for start, length in strips):
            raise damaged()
        pixels, ybr = _pixels(page)
        read = partial(
            read_array,
            colour=colour,
            inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
            aspect=pixel_aspect(*page.resolution) or 1.0,
            orientation=page.tags.valueof("Orientation"),
        )
        if not ybr:
            return read(pixels)
        rgb = read(from_ybr(pixels[..., :3], page.bitspersample)).rgb if colour else None
        return replace(read(pixels[..., 0]), rgb=rgb)


def _pixels(page: tifffile.TiffPage) -> tuple[Pixels, bool]:
    """The page's samples, and whether they are luma and chroma."""
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise ImageError("This TIFF compression is not supported; save the image uncompressed.")
    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, 2)
    # Associated alpha is multiplied in already, and an unspecified sample is not alpha (TIFF 6.0).
    if page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNSPECIFIED,)):
        pixels = pixels[..., :-1]
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return np.asarray(page.colormap.T[pixels]), False
    if page.photometric in (*_GREY, PHOTOMETRIC.RGB):
        return pixels, False
    if page.photometric == PHOTOMETRIC.YCBCR:
        # The JPEG codec has already made RGB of it.
        return pixels, page.compression != tifffile.COMPRESSION.JPEG
    raise ImageError("This TIFF colour space is not supported; save the image as grey or RGB.")
