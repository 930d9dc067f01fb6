"""Decoding one small stored sample of each format and transfer syntax."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom.uid import UID

from kda.doctor.findings import Finding
from kda.errors import ImageError
from kda.reading import read

SAMPLES = Path(__file__).with_name("samples.zip")
"""Each file is `pattern()`, named by its format or by its transfer syntax's UID."""

_LOSSY_ERROR = 3


def pattern() -> NDArray[np.uint8]:
    """A ramp that no flip or turn leaves as it is."""
    rows, columns = np.indices((24, 32))
    return np.asarray(7 * rows + 2 * columns + 10, np.uint8)


def decoders() -> Finding:
    """Read each sample as grading would, and compare its pixels."""
    with zipfile.ZipFile(SAMPLES) as samples:
        works = {name: _decodes(samples.read(name)) for name in samples.namelist()}
    if failed := [UID(name).name if name[0] == "1" else name for name in works if not works[name]]:
        text = f"These do not decode: {'; '.join(failed)}. Install imagecodecs and pillow again."
        return Finding("fault", text, works)
    formats = [name for name in works if name[0] != "1"]
    text = f"Decoded {', '.join(formats)} and {len(works) - len(formats)} DICOM transfer syntaxes."
    return Finding("ok", text, works)


def _decodes(sample: bytes) -> bool:
    try:
        pixels, expected = read(sample).stored, pattern()
    except ImageError, ImportError:
        return False
    return pixels.shape == expected.shape and np.allclose(pixels, expected, atol=_LOSSY_ERROR)
