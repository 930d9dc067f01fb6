"""Turn a file, an array or a DICOM dataset into display values, or refuse it."""

from kda.reading.folders import walk
from kda.reading.formats import looks_like_image
from kda.reading.limits import MAX_FILE_BYTES, MAX_PIXELS
from kda.reading.radiograph import Radiograph
from kda.reading.sources import Source, is_colour, read

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_PIXELS",
    "Radiograph",
    "Source",
    "is_colour",
    "looks_like_image",
    "read",
    "walk",
]
