"""Decode one compressed frame. Each function refuses a stream that is not whole."""

import struct
from dataclasses import replace
from itertools import pairwise

import imagecodecs
import numpy as np

from kda.reading import jpeg
from kda.reading.dicom import jpeg_2000
from kda.reading.dicom.layout import Layout
from kda.reading.refusals import damaged
from kda.reading.tone import Pixels


def decode_jpeg(stream: bytes, layout: Layout) -> Pixels:
    """Decode baseline, 12-bit or lossless JPEG."""
    header = jpeg.read_header(stream)
    layout.expect(header.height, header.width, header.channels)
    # Naming one space for both sides stops libjpeg from guessing, and from converting.
    space = None if layout.samples == 1 else "YCBCR" if layout.ybr and header.lossy else "RGB"
    pixels = jpeg.decode_whole(
        stream, lambda data: imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)
    )
    if header.lossy and not layout.signed:
        return layout.clip(pixels)
    return _unpacked(pixels, layout, layout.bits_stored)


def decode_jpeg_ls(stream: bytes, layout: Layout) -> Pixels:
    """Decode lossless or near-lossless JPEG-LS."""
    header = jpeg.read_header(stream)
    layout.expect(header.height, header.width, header.channels)
    # CharLS takes seconds to give up on a stream that stops with no marker.
    if not stream.endswith((jpeg.END, jpeg.END + b"\0")):
        stream = jpeg.before_end(stream, header) + jpeg.END
    pixels = imagecodecs.jpegls_decode(stream)
    if pixels.shape[:2] != (layout.rows, layout.columns):
        pixels = np.moveaxis(pixels, 0, 2)
    return _unpacked(pixels, layout, min(header.precision, layout.bits_stored))


def decode_jpeg_2000(stream: bytes, layout: Layout) -> Pixels:
    """Decode JPEG 2000 or HTJ2K, at full resolution."""
    stream, header = jpeg_2000.checked(stream, layout)
    pixels = imagecodecs.jpeg2k_decode(stream, numthreads=jpeg_2000.threads(header))
    if header.signed == layout.signed:
        return layout.clip(pixels)
    # Some writers compress the bit patterns under the wrong sign. The dataset has the right one.
    return _unpacked(pixels, layout, min(header.precision, layout.bits_stored))


def decode_rle(stream: bytes, layout: Layout) -> Pixels:
    """Decode RLE (PS3.5 annex G): one PackBits segment for each byte of each sample."""
    count, *offsets = struct.unpack_from("<16I", stream)
    width, area = layout.dtype.itemsize, layout.rows * layout.columns
    if count != layout.samples * width:
        raise damaged()
    planes = np.empty((area, count), np.uint8)
    for index, (start, end) in enumerate(pairwise([*offsets[:count], len(stream)])):
        # Encoders may pad a segment, but only by a byte a row. A longer one fails to decode.
        plane = imagecodecs.packbits_decode(stream[start:end], out=area + layout.rows)
        planes[:, index] = np.frombuffer(plane, np.uint8, area)
    cells = planes.view(layout.dtype.newbyteorder(">")).astype(layout.dtype)
    cells = cells.reshape(layout.rows, layout.columns, layout.samples)
    return layout.unpack(cells[..., 0] if layout.samples == 1 else cells)


def _unpacked(pixels: Pixels, layout: Layout, bits: int) -> Pixels:
    """Take the low `bits` of each decoded sample as a value with the dataset's sign."""
    layout = replace(layout, bits_stored=bits, high_bit=bits - 1)
    return layout.unpack(pixels.astype(layout.dtype, copy=False))
