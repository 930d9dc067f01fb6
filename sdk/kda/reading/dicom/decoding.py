"""Decode PixelData, by transfer syntax."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pydicom import encaps, uid

from kda.errors import ImageError
from kda.reading import jpeg
from kda.reading.dicom import codecs
from kda.reading.dicom.drafting import draft_jpeg_2000
from kda.reading.dicom.layout import Layout
from kda.reading.dicom.parsing import CountedStream, Instance
from kda.reading.refusals import damaged, several_frames
from kda.reading.tone import Pixels

_NATIVE = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
)
_CODECS: dict[str, Callable[[bytes, Layout], Pixels]] = {
    uid.JPEGLosslessSV1: codecs.decode_jpeg,
    uid.JPEGLossless: codecs.decode_jpeg,
    uid.JPEGLSLossless: codecs.decode_jpeg_ls,
    uid.HTJ2KLossless: codecs.decode_jpeg_2000,
    uid.HTJ2KLosslessRPCL: codecs.decode_jpeg_2000,
    uid.JPEG2000Lossless: codecs.decode_jpeg_2000,
    uid.RLELossless: codecs.decode_rle,
    uid.JPEGLSNearLossless: codecs.decode_jpeg_ls,
    uid.HTJ2K: codecs.decode_jpeg_2000,
    uid.JPEG2000: codecs.decode_jpeg_2000,
    uid.JPEGExtended12Bit: codecs.decode_jpeg,
    uid.JPEGBaseline8Bit: codecs.decode_jpeg,
}
_OPENINGS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51")

TRANSFER_SYNTAXES: tuple[str, ...] = (*_NATIVE, *_CODECS)
"""The UIDs that `decode` takes: uncompressed first, then lossless, then lossy."""


def check_syntax(syntax: str) -> None:
    """Raise `ImageError` unless `syntax` is one of `TRANSFER_SYNTAXES`."""
    if syntax not in TRANSFER_SYNTAXES:
        known = uid.UID(syntax)
        name = f"transfer syntax {known.name}" if known.name != syntax else "transfer syntax"
        raise ImageError(f"The image has the unsupported {name}; export it uncompressed.")


def decode(instance: Instance, layout: Layout) -> tuple[Pixels, Layout]:
    """Return the stored values, (rows, columns) or (rows, columns, 3), and their true layout.

    Uncompressed values are a view of `instance.pixel_data` wherever they can be.
    """
    if instance.syntax in _NATIVE:
        return layout.unpack(_native(instance, layout)), layout
    codec, stream = _CODECS[instance.syntax], _only_frame(instance.pixel_data)
    if codec in (codecs.decode_jpeg, codecs.decode_jpeg_ls) and layout.samples == 3:
        # The stream knows its colour space better than the dataset does.
        header = jpeg.read_header(stream)
        if header.named_rgb:
            layout = replace(layout, photometric="RGB")
        elif header.lossy and header.jfif and not layout.ybr:
            layout = replace(layout, photometric="YBR_FULL")
    return codec(stream, layout), layout


def decode_draft(instance: Instance, layout: Layout) -> Pixels | None:
    """Return grey stored values without their finest detail, if that is quicker than `decode`."""
    if _CODECS.get(instance.syntax) is not codecs.decode_jpeg_2000:
        return None
    # Blurred indices into a palette mean nothing, and blurred padding would not be known as such.
    if not layout.photometric.startswith("MONOCHROME") or "PixelPaddingValue" in instance.dataset:
        return None
    return draft_jpeg_2000(_only_frame(instance.pixel_data), layout)


def _native(instance: Instance, layout: Layout) -> Pixels:
    data, shape = instance.pixel_data, (layout.rows, layout.columns)
    halved_chroma = layout.photometric.endswith("_422")
    halved_chroma &= data.nbytes < layout.rows * layout.columns * 3 * layout.dtype.itemsize
    count = layout.rows * layout.columns * (2 if halved_chroma else layout.samples)
    needed = count * layout.dtype.itemsize
    if instance.encapsulated or data.nbytes < needed:
        raise damaged()
    if (frames := data.nbytes // (needed + needed % 2)) > 1:
        raise several_frames(frames)
    if instance.byte_order == ">" and instance.words and layout.bits_allocated == 8:
        data = np.frombuffer(data, np.uint16).byteswap().data
    cells = np.frombuffer(data, layout.dtype.newbyteorder(instance.byte_order), count)
    cells = cells.astype(layout.dtype, copy=False)
    if layout.samples == 1:
        return cells.reshape(shape)
    if halved_chroma:
        return cells.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]].reshape(*shape, 3)
    if layout.planar:
        return np.moveaxis(cells.reshape(3, *shape), 0, 2)
    return cells.reshape(*shape, 3)


def _only_frame(pixel_data: memoryview) -> bytes:
    stream = CountedStream(pixel_data)
    listed = len(encaps.parse_basic_offsets(stream))
    fragments = list(encaps.generate_fragments(stream))
    # The offset table may be empty. Coded pixels never hold the marker that opens a stream.
    opened = sum(fragment.startswith(_OPENINGS) for fragment in fragments)
    if (frames := max(listed, opened)) > 1:
        raise several_frames(frames)
    return b"".join(fragments)
