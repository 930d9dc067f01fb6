"""Split a DICOM object into its attributes and its pixel bytes, without copying the pixels."""

import io
import zlib
from dataclasses import dataclass
from typing import Literal

from pydicom import Dataset, filereader, uid
from pydicom.fileutil import reset_buffer_position

from kda.reading import limits
from kda.reading.dicom.values import code
from kda.reading.refusals import damaged

_PIXEL_DATA = 0x7FE00010
_UNDEFINED_LENGTH = 0xFFFFFFFF
_INFLATE_BYTES = 2**25


@dataclass(frozen=True)
class Instance:
    """One DICOM object.

    Attributes:
        dataset: Its attributes.
        syntax: Its transfer syntax UID.
        pixel_data: The value of PixelData, empty when absent. When its length is undefined, this
            runs to the end of the file.
        words: Whether PixelData has the VR OW.
        encapsulated: Whether the length of PixelData is undefined.
    """

    dataset: Dataset
    syntax: str
    pixel_data: memoryview
    words: bool = False
    encapsulated: bool = False

    @property
    def byte_order(self) -> Literal["<", ">"]:
        """NumPy's sign for the byte order of binary values."""
        return ">" if self.syntax == uid.ExplicitVRBigEndian else "<"


class CountedStream(io.BytesIO):
    """Bytes for pydicom's parsers, which end in a refusal after `MAX_PARTS` reads."""

    reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads += 1
        limits.check_parts(self.reads)
        return super().read(size)


class _StopAtPixels:
    """A stop condition for pydicom's parser that remembers the element at which it stopped."""

    vr: str | None = None
    length = 0

    def __call__(self, tag: int, vr: str | None, length: int) -> bool:
        if int(tag) != _PIXEL_DATA:
            return False
        self.vr, self.length = vr, length
        return True


def from_bytes(data: bytes) -> Instance:
    """Parse a DICOM file, with or without its preamble and file meta information."""
    stop = _StopAtPixels()
    syntax: str
    if (inflated := _inflate(data)) is None:
        stream = CountedStream(data)
        dataset: Dataset = filereader.read_partial(stream, stop, force=True)
        syntax = _syntax(dataset)
    else:
        data, syntax = inflated, uid.DeflatedExplicitVRLittleEndian
        stream = CountedStream(data)
        dataset = filereader.read_dataset(stream, False, True, stop_when=stop)
    # The parser has stepped back to the start of the element.
    start = stream.tell() + (8 if stop.vr is None else 12)
    pixel_data = memoryview(data)[start : start + stop.length]
    return Instance(dataset, syntax, pixel_data, stop.vr == "OW", stop.length == _UNDEFINED_LENGTH)


def from_dataset(dataset: Dataset) -> Instance:
    """View a dataset that is already in memory."""
    if _PIXEL_DATA not in dataset:
        return Instance(dataset, _syntax(dataset), memoryview(b""))
    element = dataset[_PIXEL_DATA]
    if element.is_buffered:
        with reset_buffer_position(element.value):
            pixel_data = memoryview(element.value.read())
    else:
        pixel_data = memoryview(element.value or b"")
    words = element.VR == "OW"
    return Instance(dataset, _syntax(dataset), pixel_data, words, element.is_undefined_length)


def _syntax(dataset: Dataset) -> str:
    if declared := code(getattr(dataset, "file_meta", None) or Dataset(), "TransferSyntaxUID"):
        return declared
    big_endian = dataset.original_encoding[1] is False
    return uid.ExplicitVRBigEndian if big_endian else uid.ExplicitVRLittleEndian


def _inflate(data: bytes) -> bytes | None:
    """The dataset of a deflated file, or None. pydicom would inflate it without any limit."""
    stream = CountedStream(data)
    filereader.read_preamble(stream, force=True)
    meta = filereader.read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if code(meta, "TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return None
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    deflated = stream.read()
    inflated = inflater.decompress(deflated, _INFLATE_BYTES)
    # A large dataset is measured first, so that one past the limit never takes the memory.
    size = len(inflated)
    while not inflater.eof and size <= limits.MAX_FILE_BYTES:
        if not (more := inflater.decompress(inflater.unconsumed_tail, _INFLATE_BYTES)):
            break
        size += len(more)
    limits.check_bytes(size)
    if not inflater.eof:
        raise damaged()
    return inflated if size == len(inflated) else zlib.decompress(deflated, -zlib.MAX_WBITS, size)
