"""Parse JPEG headers, and catch the streams that libjpeg would finish in grey."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np

from kda.reading.limits import check_parts
from kda.reading.refusals import damaged
from kda.reading.tone import Pixels

END = b"\xff\xd9"
_SCAN, _JFIF, _PROGRESSIVE, _LOSSLESS, _JPEG_LS = 0xDA, 0xE0, 0xC2, 0xC3, 0xF7
_FRAMES = frozenset({0xC0, 0xC1, _PROGRESSIVE, _LOSSLESS, 0xC9, 0xCA, _JPEG_LS})
_MAX_SCANS = 200
# Arbitrary scan data, repeated behind each restart marker in case the decoder awaits one.
_FILLER = b"".join(bytes(range(37, 250, 3)) + bytes([0xFF, 0xD0 + index]) for index in range(8))


@dataclass(frozen=True)
class Header:
    """What a JPEG or JPEG-LS stream says of itself before the first scan, at `scan_start`."""

    process: int
    precision: int
    height: int
    width: int
    channels: int
    named_rgb: bool
    jfif: bool
    scan_start: int

    @property
    def lossy(self) -> bool:
        """Whether the stream is coded with the DCT."""
        return self.process not in (_LOSSLESS, _JPEG_LS)


def read_header(stream: bytes) -> Header:
    """Parse the marker segments up to the first scan."""
    position, jfif, steps = 2, False, count()
    frame: tuple[int, int, int, int, int, bool] | None = None
    while (position := stream.find(b"\xff", position)) >= 0:
        check_parts(next(steps))
        marker, length = struct.unpack_from(">xBH", stream, position)
        if marker in (0x00, 0xFF):
            position += 1
            continue
        if marker == _SCAN and frame:
            return Header(*frame, jfif, position)
        if marker in _FRAMES:
            named_rgb = stream[position + 10 : position + 17 : 3] in (b"RGB", b"rgb")
            precision, height, width, channels = struct.unpack_from(">BHHB", stream, position + 4)
            frame = (marker, precision, height, width, channels, named_rgb)
        jfif |= marker == _JFIF and stream.startswith(b"JFIF", position + 4)
        position += 2 + length
    raise damaged()


def before_end(stream: bytes, header: Header) -> bytes:
    """The stream up to its end marker, or up to its last data if it has none."""
    end = stream.find(END, header.scan_start)
    # An interrupted copy can leave zeros in place of the tail, and zeros decode.
    body = stream.rstrip(b"\0") if end < 0 else stream[:end]
    # dcmtk puts a fill byte before the end. In a progressive stream, it may begin a lost scan.
    return body if header.process == _PROGRESSIVE else body.rstrip(b"\xff")


def decode_whole(stream: bytes, decode: Callable[[bytes], Pixels]) -> Pixels:
    """Return `decode(stream)`, unless the stream ends before its picture does.

    When libjpeg runs out of data it only warns, and makes the rest mid-grey. A stream that may
    have done so is decoded again with filler at its end: a whole one never reads the filler, so
    its pixels stay the same.
    """
    header = read_header(stream)
    body = before_end(stream, header)
    if header.process == _PROGRESSIVE:
        # Each scan, however short, is a pass over the whole picture.
        check_parts(body.count(bytes([0xFF, _SCAN]), header.scan_start), _MAX_SCANS)
    pixels = decode(body + END)
    ends_grey = np.any(pixels[-1, -1] == 1 << (header.precision - 1))
    suspect = ends_grey or header.process == _PROGRESSIVE
    if suspect and not np.array_equal(pixels, decode(body + _FILLER + END)):
        raise damaged()
    return pixels
