"""The one entry point: send each kind of source to its reader."""

import copy
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeIs

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from kda.errors import ImageError, RefusalError
from kda.reading import pictures
from kda.reading.arrays import read_array
from kda.reading.colours import is_coloured
from kda.reading.formats import HEAD_BYTES, Format, sniff
from kda.reading.limits import check_bytes
from kda.reading.quiet import quietly
from kda.reading.radiograph import Radiograph
from kda.reading.refusals import damaged

if TYPE_CHECKING:
    from pydicom import Dataset

type Source = str | os.PathLike[str] | bytes | NDArray[Any] | Image.Image | Dataset


def read(source: Source, *, colour: bool = False, draft: bool = False) -> Radiograph:
    """Decode one image. Thread-safe, silent, and `source` is left as it was.

    Args:
        source: A path, a file's bytes, an array, a PIL image or a pydicom dataset.
        colour: Read any picture, not only a radiograph, and keep its colours in `rgb`.
        draft: Leave out the finest detail where that is much quicker, as in large JPEG 2000.

    Raises:
        RefusalError: The content must get no grade: it is not one whole radiograph, or is too big.
        ImageError: The file cannot be opened, or its encoding or type is not supported.
    """
    with _reporting():
        return _read(source, colour, draft)


def detached(source: Source | Radiograph, *, colour: bool) -> Source | Radiograph:
    """The same image, safe from the caller's refilling `source` or its file. Raises as `read`."""
    with _reporting():
        if isinstance(source, str | os.PathLike):
            return _load(source)
        if isinstance(source, bytearray | memoryview):
            check_bytes(len(source))
            return bytes(source)
        if _is_dataset(source) and isinstance(source.get("PixelData"), bytes):
            # The copy shares those bytes, so decoding can wait. A slice leaves the file behind.
            dataset = copy.deepcopy(source[:])
            if meta := getattr(source, "file_meta", None):
                dataset.file_meta = copy.deepcopy(meta)
            return dataset
        if isinstance(source, np.ndarray | Image.Image) or _is_dataset(source):
            source = _read(source, colour, draft=False)
        if isinstance(source, Radiograph):
            rgb = None if source.rgb is None else source.rgb.copy()
            return replace(source, stored=source.stored.copy(), rgb=rgb)
        return source


def is_colour(source: Source) -> bool:
    """Whether a picture is coloured. Grey stored as RGB is not, nor is what cannot be read."""
    try:
        rgb = read(source, colour=True).rgb
    except ImageError:
        return False
    return rgb is not None and is_coloured(rgb)


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        with quietly():
            yield
    except ImageError:
        raise
    except MemoryError:
        raise ImageError("There is not enough memory to read the image.") from None
    except ImportError as error:
        raise ImageError(f"The decoder {error.name} cannot be loaded; reinstall kda.") from error
    except Exception:
        # Decoders raise every type of error on bad data, and their text can quote patient details.
        raise damaged() from None


def _read(source: Source, colour: bool, draft: bool) -> Radiograph:
    if isinstance(source, str | os.PathLike):
        return _decode(_load(source), colour, draft)
    if isinstance(source, bytes | bytearray | memoryview):
        check_bytes(len(source))
        return _decode(bytes(source), colour, draft)
    if isinstance(source, np.ndarray):
        return read_array(source, colour=colour)
    if isinstance(source, Image.Image):
        return pictures.read_pil(source, colour)
    if _is_dataset(source):
        from kda.reading.dicom import read_dataset

        return read_dataset(source, colour, draft)
    raise ImageError(
        f"A source of type {type(source).__name__} cannot be read; "
        "pass a path, bytes, an array, a PIL image or a pydicom Dataset."
    )


def _is_dataset(source: object) -> TypeIs[Dataset]:
    # Whoever holds a dataset has imported pydicom already.
    return isinstance(source, getattr(sys.modules.get("pydicom"), "Dataset", ()))


def _load(name: str | os.PathLike[str]) -> bytes:
    path = Path(os.fsdecode(name))
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            os.scandir(path).close()
            raise ImageError("The path is a folder, not a file.")
        if not stat.S_ISREG(status.st_mode):
            raise ImageError("The path is not a regular file.")
        with path.open("rb", buffering=0) as file:
            _format_of(file.read(HEAD_BYTES))
            check_bytes(status.st_size)
            file.seek(0)
            # Not mapped: a mapped file that shrinks, or whose drive drops out, kills the process.
            return file.readall()
    except FileNotFoundError:
        raise ImageError("The file does not exist.") from None
    except OSError as error:
        raise ImageError(f"The path cannot be read: {str(error.strerror).lower()}.") from None
    except ValueError:
        raise ImageError("The path is not a valid file name.") from None


def _format_of(head: bytes) -> Format:
    if not head:
        raise RefusalError("The file is empty.")
    if (name := sniff(head)) is None:
        raise RefusalError("The file is not an image in DICOM, PNG, JPEG, TIFF or BMP format.")
    return name


def _decode(data: bytes, colour: bool, draft: bool) -> Radiograph:
    match _format_of(data):
        case "PNG":
            return pictures.read_png(data, colour)
        case "JPEG":
            return pictures.read_jpeg(data, colour)
        case "BMP":
            return pictures.read_bmp(data, colour)
        case "TIFF":
            from kda.reading.tiff import read_tiff

            return read_tiff(data, colour)
        case "DICOM":
            from kda.reading.dicom import read_dicom

            return read_dicom(data, colour, draft)
