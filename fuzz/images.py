"""Fuzz the image readers for a bounded time, on Linux: python -m fuzz.images --seconds 120

Valid files are changed at random, in their bytes or in their DICOM attributes. Each must be read
and cropped, or get an `ImageError`: quickly, within a cap on memory, silently, naming no patient.
Files that break this are kept in `--out`. After a crash, the file to blame is `last` there.
"""

import argparse
import faulthandler
import io
import os
import random
import resource
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pydicom
import tifffile
from PIL import Image
from pydicom import uid

from kda.card import Preprocessing
from kda.crops import knee_crops
from kda.errors import ImageError
from kda.fingerprints import fingerprint
from kda.reading import read
from kda.reading.dicom import TRANSFER_SYNTAXES
from tests.dicom_files import dicom_bytes, dicom_dataset, item
from tests.sdk.reading.pictures import deepened, picture, saved

SPARE_BYTES = 2**31
SLOW_SECONDS = 3
INTEGERS = (0, 1, 2, 3, 7, 8, 12, 16, 17, 32, 64, 127, 128, 255, 256, 4095, 32767, 32768, 65535)
DECIMALS = ("0", "1", "-1", "0.5", "1e-45", "1e-300", "1e38", "-1e39", "1e308", "-1e308", "2048")
ATTRIBUTES = {
    "Rows Columns SamplesPerPixel BitsAllocated BitsStored HighBit PixelRepresentation": INTEGERS,
    "PlanarConfiguration NumberOfFrames": INTEGERS[:4],
    "WindowCenter WindowWidth RescaleSlope RescaleIntercept": DECIMALS,
    "PixelSpacing ImagerPixelSpacing": [[a, b] for a in DECIMALS for b in DECIMALS],
    "VOILUTFunction": ("SIGMOID", "LINEAR_EXACT", ""),
    "PhotometricInterpretation": (
        *("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB", ""),
        *("YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_420", "YBR_RCT"),
    ),
}


def valid_files():
    grey = picture(84, 90)
    deep, rgb = deepened(grey, 12), np.dstack([grey, grey // 2, 255 - grey])
    for pixels in grey, rgb:
        yield from (saved(pixels, name) for name in ("PNG", "JPEG", "BMP", "TIFF"))
        yield saved(pixels, "JPEG", progressive=True)
    yield from (saved(Image.fromarray(rgb).convert("P"), name) for name in ("PNG", "BMP", "TIFF"))
    yield saved(deep, "PNG")
    for pixels, compression in (deep, "lzw"), (rgb, "jpeg"), (grey / 255, "zlib"):
        for tile in None, (32, 32):
            tifffile.imwrite(buffer := io.BytesIO(), pixels, compression=compression, tile=tile)
            yield buffer.getvalue()
    table = item()
    table.add_new("LUTDescriptor", "US", [256, 0, 16])
    table.add_new("LUTData", "OW", np.arange(0, 65536, 256, "<u2").tobytes())
    uids = dict.fromkeys(("SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"), "1.2.3")
    for syntax in TRANSFER_SYNTAXES:
        tables = {random.choice(["VOILUTSequence", "ModalityLUTSequence"]): [table]}
        yield dicom_bytes(dicom_dataset(grey, syntax, **uids, **tables))
        yield dicom_bytes(dicom_dataset(rgb, syntax, **uids))
        if syntax != uid.JPEGBaseline8Bit:
            window = {"WindowCenter": 2048, "WindowWidth": 4096}
            yield dicom_bytes(dicom_dataset(deep, syntax, BitsStored=12, **uids, **window))


def with_other_attributes(data):
    dataset = pydicom.dcmread(io.BytesIO(data))
    for keywords, choices in random.choices(list(ATTRIBUTES.items()), k=random.randint(1, 4)):
        setattr(dataset, random.choice(keywords.split()), random.choice(choices))
    return dicom_bytes(dataset)


def with_other_bytes(data):
    changed = bytearray(data)
    # Most of what steers a decoder lies just after the start of the file or of its pixels.
    anchors = 0, max(data.rfind(b"\xe0\x7f\x10\x00"), 0)
    for _ in range(random.randint(1, 4)):
        place = random.choice(anchors) + random.randrange(random.choice([160, 900, len(data)]))
        number = random.choice(INTEGERS).to_bytes(2, random.choice(["big", "little"]))
        new = random.choice([random.randbytes(1), random.randbytes(4), number, number * 2])
        changed[place : place + random.choice([len(new)] * 8 + [0, 64, len(data)])] = new
    return bytes(changed)


def mutated(data):
    if data[128:132] == b"DICM" and random.random() < 0.3:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return with_other_attributes(data)
    return with_other_bytes(data)


def use(data, colour):
    """Do with a file what grading and training do, and return the outcome."""
    try:
        film = read(data, colour=colour)
        if not 0 <= film.overview((64, 64)).mean() <= 1:
            return "FAULT: values outside 0..1"
        fingerprint(film)
        knee_crops(film, Preprocessing(locate=False, width=32, height=32, colour=colour), None)
    except ImageError as error:
        if "Doe" in str(error) or "memory" in str(error):
            return f"FAULT: {error}"
        return type(error).__name__
    except Exception as error:
        return f"FAULT: {type(error).__name__}"
    return "read"


@contextmanager
def captured_errors():
    """Collect what Python and C libraries write to stderr."""
    with tempfile.TemporaryFile(buffering=0) as file:
        faulthandler.enable(real := os.dup(2))
        os.dup2(file.fileno(), 2)
        try:
            yield file
        finally:
            os.dup2(real, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="of CPU time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(tempfile.gettempdir(), "kda-fuzz-images"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    random.seed(options.seed)
    files, outcomes = list(valid_files()), Counter()
    warnings.simplefilter("always", RuntimeWarning)
    cap = psutil.Process().memory_info().vms + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    end = time.process_time() + options.seconds
    with captured_errors() as errors:
        while (started := time.process_time()) < end:
            data, written = mutated(random.choice(files)), errors.tell()
            (options.out / "last").write_bytes(data)
            outcome = use(data, colour=random.random() < 0.3)
            if time.process_time() - started > SLOW_SECONDS:
                outcome = "FAULT: slow"
            elif errors.tell() > written:
                outcome = "FAULT: printed"
            outcomes[outcome] += 1
            if outcome.startswith("FAULT") and outcomes[outcome] <= 5:
                kept = options.out / f"{options.seed}-{outcomes.total()}"
                kept.write_bytes(data)
                print(kept, outcome, flush=True)
    print(dict(outcomes))
    sys.exit(any(outcome.startswith("FAULT") for outcome in outcomes))


if __name__ == "__main__":
    main()
