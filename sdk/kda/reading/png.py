"""Decode PNG whole and at full depth, where Pillow alone does neither."""

import io
import struct
import zlib
from itertools import count

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from kda.reading.limits import check_parts
from kda.reading.refusals import damaged
from kda.reading.tone import Pixels

_SAMPLES_BY_COLOUR_TYPE = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}


def decode(data: bytes, chunks: list[memoryview], image: PngImageFile) -> Pixels | None:
    """Check and load `image`, which was opened from `data`, whose `pixel_chunks` are `chunks`.

    Returns:
        The 16-bit samples of an image with colour or alpha, of which Pillow keeps only 8 bits.
        None for any other image, which `image` now holds in full.
    """
    raw_mode = str(image.tile[0].args)
    # Pillow leaves rows at zero when the stream closes early. Interlacing ends on an odd row.
    bottom = image.crop((0, max(image.height - 2, 0), image.width, image.height))
    if not all(row.any() for row in np.asarray(bottom)):
        _check_length(data, chunks)
    if raw_mode == "LA;16B":
        return _unpack(data, "RGBA").view(">u2")
    if raw_mode in ("RGB;16B", "RGBA;16B"):
        samples: Pixels = np.asarray(image).astype(np.uint16) << 8
        samples |= _unpack(data, f"{image.mode};16L")
        return samples
    return None


def pixel_chunks(data: bytes) -> list[memoryview]:
    """The contents of the IDAT chunks, checked against the checksums that Pillow skips."""
    view, position, steps = memoryview(data), 8, count()
    chunks: list[memoryview] = []
    while position + 8 <= len(data):
        check_parts(next(steps))
        length, kind = struct.unpack_from(">I4s", data, position)
        end = position + 8 + length
        if kind == b"IDAT":
            if zlib.crc32(view[position + 4 : end]).to_bytes(4) != data[end : end + 4]:
                raise damaged()
            chunks.append(view[position + 8 : end])
        elif kind == b"IEND" or (chunks and not kind.isalpha()):
            break
        position = end + 4
    return chunks


def _check_length(data: bytes, chunks: list[memoryview]) -> None:
    width, height, depth, colour_type = struct.unpack_from(">IIBB", data, 16)
    needed = height * (1 + (width * depth * _SAMPLES_BY_COLOUR_TYPE[colour_type] + 7) // 8)
    if len(zlib.decompressobj().decompress(b"".join(chunks), needed)) < needed:
        raise damaged()


def _unpack(data: bytes, raw_mode: str) -> Pixels:
    """Decode under another raw mode, which picks other bytes of each sample."""
    image = PngImageFile(io.BytesIO(data))
    image.tile = [image.tile[0]._replace(args=raw_mode)]
    return np.asarray(image)
