"""Check a JPEG 2000 codestream before it is decoded (ITU-T T.800 annex A)."""

import struct
from dataclasses import dataclass
from itertools import count

from kda.parallel import usable_cpus
from kda.reading.dicom.layout import Layout
from kda.reading.limits import check_parts
from kda.reading.refusals import damaged

_START, _TILE_PART, _END = b"\xff\x4f\xff\x51", b"\xff\x90", b"\xff\xd9"
_PIXELS_PER_THREAD = 250_000
_MAX_THREADS = 8


@dataclass(frozen=True)
class Header:
    """What the SIZ segment says of the image and of its first component."""

    height: int
    width: int
    channels: int
    precision: int
    signed: bool
    offset: bool


def checked(stream: bytes, layout: Layout) -> tuple[bytes, Header]:
    """The bare codestream and its header, if it is whole and has the dataset's size."""
    stream = codestream(stream)
    header = read_header(stream)
    layout.expect(header.height, header.width, header.channels)
    return stream, header


def codestream(stream: bytes) -> bytes:
    """Drop the JP2 boxes that some writers put first, against the DICOM standard."""
    return stream[stream.index(_START) :]


def read_header(stream: bytes) -> Header:
    """Parse the size, and refuse a stream with a tile missing or cut short."""
    fields = struct.unpack_from(">8IHB", stream, 8)
    right, bottom, left, top, tile_width, tile_height, tile_left, tile_top, channels, depth = fields
    tiles = len(range(tile_left, right, tile_width)) * len(range(tile_top, bottom, tile_height))
    if _count_tiles(stream) != tiles:
        raise damaged()
    precision, signed = (depth & 0x7F) + 1, depth > 0x7F
    return Header(bottom - top, right - left, channels, precision, signed, bool(left or top))


def threads(header: Header) -> int:
    """How many threads are worth starting for this image, on the CPUs that may be used."""
    worthwhile = header.height * header.width // _PIXELS_PER_THREAD
    return max(1, min(usable_cpus(), _MAX_THREADS, worthwhile))


def _count_tiles(stream: bytes) -> int:
    """Count the tiles that have all their parts. OpenJPEG would leave the others blank."""
    position, steps = 2, count()
    while not stream.startswith(_TILE_PART, position):
        check_parts(next(steps))
        position += 2 + struct.unpack_from(">H", stream, position + 2)[0]
    found: dict[int, int] = {}
    promised: dict[int, int] = {}
    while stream.startswith(_TILE_PART, position):
        check_parts(next(steps))
        tile, length, _, parts = struct.unpack_from(">HIBB", stream, position + 4)
        found[tile] = found.get(tile, 0) + 1
        promised[tile] = max(parts, promised.get(tile, 0))
        # The last part may leave its length open, and run to the end marker.
        position = position + length if length else stream.index(_END, position + 12)
    if not stream.startswith(_END, position):
        raise damaged()
    return sum(found[tile] >= promised[tile] for tile in found)
