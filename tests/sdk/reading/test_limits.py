"""Small files that ask for huge amounts of memory or work, read under a cap on both."""

import json
import struct
import subprocess
import sys
import zlib

import pytest
from pydicom import encaps, uid

from kda.reading.limits import MAX_FILE_BYTES, MAX_PARTS
from tests.dicom_files import dicom_bytes, dicom_dataset, set_stream
from tests.sdk.reading.pictures import picture, saved

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")

GREY = picture()
PIXEL_TAG = b"\xe0\x7f\x10\x00"
EMPTY_ITEM = b"\xfe\xff\x00\xe0" + bytes(4)
CAPPED = """
import json, pathlib, resource, psutil
import kda.reading.dicom, kda.reading.tiff
from kda.errors import RefusalError
from kda.reading import read
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**28,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
reasons = {}
for path in pathlib.Path().iterdir():
    try:
        read(path, colour=True)
    except RefusalError as error:
        reasons[path.name] = str(error)
print(json.dumps(reasons))
"""


def chunk(kind, data=b""):
    return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)


def huge_png():
    data = saved(GREY, "PNG")
    return data[:8] + chunk(b"IHDR", struct.pack(">II", 60_000, 60_000) + data[24:29]) + data[33:]


def huge_jpeg():
    data = saved(GREY, "JPEG")
    start = data.index(b"\xff\xc0") + 5
    return data[:start] + struct.pack(">HH", 60_000, 60_000) + data[start + 4 :]


def huge_bmp():
    data = saved(GREY, "BMP")
    return data[:18] + struct.pack("<II", 60_000, 60_000) + data[26:]


def huge_tiff():
    data = saved(GREY, "TIFF")
    for tag, side in ((256, 64), (257, 48)):
        data = data.replace(*(struct.pack("<HHII", tag, 4, 1, one) for one in (side, 60_000)))
    return data


def deflate_bomb():
    # A long value first moves the transfer syntax far into the file.
    syntax = uid.DeflatedExplicitVRLittleEndian.encode()
    meta = struct.pack("<HH2sHI", 2, 1, b"OB", 0, 8000) + bytes(8000)
    meta += struct.pack("<HH2sH", 2, 0x10, b"UI", len(syntax)) + syntax
    deflater = zlib.compressobj(wbits=-15)
    block = deflater.compress(bytes(2**20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    return bytes(128) + b"DICM" + meta + block * (MAX_FILE_BYTES // 2**20 + 1) + deflater.flush()


def before_pixels(extra):
    return dicom_bytes(dicom_dataset(GREY)).replace(PIXEL_TAG, extra + PIXEL_TAG, 1)


def rle_bomb():
    dataset = dicom_dataset(GREY, uid.RLELossless)
    set_stream(dataset, struct.pack("<16I", 1, 64, *[0] * 14) + b"\x81\x07" * 2**22)
    return dicom_bytes(dataset)


def fragments():
    dataset = dicom_dataset(GREY, uid.JPEGBaseline8Bit)
    dataset.PixelData += EMPTY_ITEM * MAX_PARTS
    return dicom_bytes(dataset)


def unlisted_frames():
    dataset = dicom_dataset(GREY, uid.JPEGBaseline8Bit)
    dataset.PixelData = encaps.encapsulate([saved(GREY, "JPEG")] * 3, has_bot=False)
    return dicom_bytes(dataset)


def palette_bomb():
    dataset = dicom_dataset(GREY, PhotometricInterpretation="PALETTE COLOR")
    dataset.add_new("RedPaletteColorLookupTableDescriptor", "US", [256, 0, 16])
    segments = struct.pack("<3H", 0, 1, 9) + struct.pack("<3H", 1, 65535, 9) * 9999
    for name in ("Red", "Green", "Blue"):
        dataset.add_new(f"Segmented{name}PaletteColorLookupTableData", "OW", segments)
    return dicom_bytes(dataset)


def scans():
    data = saved(GREY, "JPEG", progressive=True)
    return data[:-2] + data[data.rindex(b"\xff\xda") : -2] * 500 + data[-2:]


def spliced(file_format, place, extra):
    data = saved(GREY, file_format)
    return data[:place] + extra + data[place:]


CASES = {
    "PNG size": (huge_png, "pixels"),
    "JPEG size": (huge_jpeg, "pixels"),
    "BMP size": (huge_bmp, "pixels"),
    "TIFF size": (huge_tiff, "pixels"),
    "DICOM size": (lambda: dicom_bytes(dicom_dataset(GREY, Rows=60_000, Columns=60_000)), "pixels"),
    "DICOM frames": (lambda: dicom_bytes(dicom_dataset(GREY, NumberOfFrames=10**9)), "frames"),
    "unlisted frames": (unlisted_frames, "3 frames"),
    "deflate": (deflate_bomb, "bytes"),
    "RLE": (rle_bomb, "damaged"),
    "palette": (palette_bomb, "damaged"),
    "fragments": (fragments, "parts"),
    "attributes": (lambda: before_pixels(b"\x41\x00\x10\x00LO\0\0" * MAX_PARTS), "parts"),
    "items": (
        lambda: before_pixels(
            struct.pack("<HH2sHI", 0x28, 0x3010, b"SQ", 0, 2**23) + EMPTY_ITEM * 2**20
        ),
        "parts",
    ),
    "PNG chunks": (lambda: spliced("PNG", 33, chunk(b"abCd") * MAX_PARTS), "parts"),
    "JPEG segments": (lambda: spliced("JPEG", 2, b"\xff\xfe\x00\x02" * MAX_PARTS), "parts"),
    "JPEG scans": (scans, "parts"),
}


@pytest.fixture(scope="module")
def reasons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (make, _) in CASES.items():
        (folder / name).write_bytes(make())
    with (folder / "long file").open("wb") as file:
        file.write(saved(GREY, "PNG"))
        file.truncate(MAX_FILE_BYTES + 1)
    return json.loads(subprocess.check_output([sys.executable, "-c", CAPPED], cwd=folder))


@pytest.mark.parametrize("name", CASES)
def test_it_is_refused_within_256_mb(name, reasons):
    assert CASES[name][1] in reasons[name]


def test_a_long_file_is_refused_unread(reasons):
    assert "bytes" in reasons["long file"]
