import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile, ImageOps

from kda.errors import ImageError, RefusalError
from kda.reading import read
from tests.sdk.reading.pictures import assert_shows, deepened, picture, saved, shown

GREY = picture()
DEEP = deepened(GREY, 12)


def tiff(pixels, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, **options)
    return buffer.getvalue()


def reversed_palette():
    image = Image.fromarray(255 - GREY)
    image.putpalette(np.arange(255, -1, -1, dtype=np.uint8).repeat(3).tobytes())
    return image


def deep_png(channels, alpha=False):
    planes = [DEEP] * channels + [np.full_like(DEEP, 65535)] * alpha
    return bytes(imagecodecs.png_encode(np.dstack(planes)))


def png_file(width, height, rows):
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )


SAME_PICTURE = {
    "PNG": saved(GREY, "PNG"),
    "PNG 16": saved(deepened(GREY, 16), "PNG"),
    "PNG 12 in 16": saved(DEEP, "PNG"),
    "PNG RGB": saved(np.dstack([GREY] * 3), "PNG"),
    "PNG RGBA": saved(Image.fromarray(GREY).convert("RGBA"), "PNG"),
    "PNG grey and alpha": saved(Image.fromarray(GREY).convert("LA"), "PNG"),
    "PNG palette": saved(reversed_palette(), "PNG"),
    "PNG 16 RGB": deep_png(3),
    "PNG 16 RGBA": deep_png(3, alpha=True),
    "PNG 16 grey and alpha": deep_png(1, alpha=True),
    "PNG with broken EXIF": saved(GREY, "PNG", exif=b"Exif\0\0nonsense"),
    "BMP": saved(GREY, "BMP"),
    "BMP RGB": saved(np.dstack([GREY] * 3), "BMP"),
    "BMP palette": saved(reversed_palette(), "BMP"),
    "TIFF LZW": saved(GREY, "TIFF", compression="tiff_lzw"),
    "TIFF palette": tiff(255 - GREY, colormap=[np.arange(65535, -1, -257, dtype=np.uint16)] * 3),
    "TIFF big endian": tiff(DEEP, byteorder=">"),
    "TIFF tiled BigTIFF": tiff(DEEP, tile=(16, 16), bigtiff=True, compression="zlib"),
    "TIFF float": tiff(GREY / 3 - 9),
    "TIFF planar RGB": tiff(np.stack([DEEP] * 3), photometric="rgb", planarconfig="separate"),
    "TIFF WhiteIsZero": tiff(255 - GREY, photometric="miniswhite"),
    "TIFF WhiteIsZero 12": tiff(4095 - DEEP, photometric="miniswhite"),
    "TIFF WhiteIsZero 12 from the top": tiff(65535 - DEEP, photometric="miniswhite"),
    "TIFF WhiteIsZero float": tiff(-GREY.astype(np.float32), photometric="miniswhite"),
}


@pytest.mark.parametrize("data", SAME_PICTURE.values(), ids=SAME_PICTURE)
def test_one_picture_however_saved(data):
    assert_shows(data, GREY / 255, 1 / 8000)


@pytest.mark.parametrize(
    "name",
    ["PNG", "PNG 12 in 16", "PNG palette", "TIFF WhiteIsZero", "TIFF WhiteIsZero 12"],
)
def test_pil_images_match_their_files(name):
    assert_shows(Image.open(io.BytesIO(SAME_PICTURE[name])), GREY / 255, 1 / 8000)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg(mode, progressive):
    image = Image.fromarray(GREY).convert(mode)
    assert_shows(saved(image, "JPEG", quality=100, progressive=progressive), GREY / 255, 2.1 / 255)


def test_jpeg_inside_tiff():
    data = tiff(np.dstack([GREY] * 3), compression="jpeg", compressionargs={"level": 100})
    assert_shows(data, GREY / 255, 2.1 / 255)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(file_format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(GREY, file_format, exif=exif, dpi=(200, 100))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert read(data).aspect == pytest.approx(2 if orientation < 5 else 0.5, rel=1e-3)
    for source in data, Image.open(io.BytesIO(data)):
        image = read(source)
        assert (image.height, image.width) == upright.shape
        assert_shows(source, upright / 255)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF"])
def test_several_pages_are_refused(file_format):
    data = saved(GREY, file_format, save_all=True, append_images=[Image.fromarray(255 - GREY)])
    for source in data, Image.open(io.BytesIO(data)):
        with pytest.raises(RefusalError, match="2 frames or pages"):
            read(source)


def test_previews_are_not_pages():
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        writer.write(GREY[::4, ::4], subfiletype=1)
        writer.write(GREY)
    assert_shows(buffer.getvalue(), GREY / 255)
    phone = saved(GREY, "MPO", save_all=True, append_images=[Image.fromarray(GREY[::4, ::4])])
    assert_shows(phone, shown(saved(GREY, "JPEG")))


def test_unsupported_tiff_colour_space():
    with pytest.raises(ImageError, match="colour space is not supported"):
        read(saved(Image.fromarray(GREY).convert("CMYK"), "TIFF"))


@pytest.mark.parametrize("lenient_pillow", [False, True])
@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "TIFF", "BMP"])
@pytest.mark.parametrize("share", [0.02, 0.6, 0.95])
def test_cut_short(file_format, share, lenient_pillow, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient_pillow)
    data = saved(picture(96, 128), file_format)
    with pytest.raises(RefusalError, match="cut short"):
        read(data[: int(len(data) * share)])


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_jpeg_cut_short_and_closed_again(mode, options):
    data = saved(Image.fromarray(GREY).convert(mode), "JPEG", quality=95, **options)
    # A cut inside the very last block goes unnoticed, and costs that corner alone.
    for length in range(len(data) // 2, len(data) - 150, 37):
        for tail in b"\xff\xd9", bytes(len(data) - length):
            with pytest.raises(RefusalError, match="cut short"):
                read(data[:length] + tail)


def test_jpeg_cut_at_a_restart_marker():
    data = saved(GREY, "JPEG", restart_marker_rows=1)
    with pytest.raises(RefusalError, match="cut short"):
        read(data[: data.index(b"\xff\xd2")] + b"\xff\xd9")


@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}])
def test_whole_jpeg_may_end_in_grey_or_lack_its_end_marker(options):
    grey = GREY.copy()
    grey[24:] = 128
    data = saved(grey, "JPEG", quality=100, **options)
    for variant in data, data[:-2], data + b"trailer":
        assert_shows(variant, grey / 255, 2.1 / 255)


def test_png_with_a_wrong_checksum():
    data = bytearray(saved(GREY, "PNG"))
    data[-13] ^= 1
    with pytest.raises(RefusalError, match="damaged"):
        read(bytes(data))


def test_png_with_too_few_rows():
    rows = np.pad(GREY, ((0, 8), (1, 0)))
    assert_shows(png_file(64, 56, rows.tobytes()), rows[:, 1:] / 255)
    with pytest.raises(RefusalError, match="cut short"):
        read(png_file(64, 56, rows[:48].tobytes()))


def test_huge_png_is_refused_from_its_header():
    with pytest.raises(RefusalError, match="50000 x 60000, above the limit"):
        read(png_file(50_000, 60_000, b""))


@pytest.mark.parametrize("kind", ["assocalpha", "unspecified"])
@pytest.mark.parametrize(("photometric", "channels"), [("rgb", 3), ("minisblack", 1)])
def test_only_a_tiffs_straight_alpha_is_multiplied_in(kind, photometric, channels):
    samples = np.dstack([*[GREY] * channels, np.maximum(GREY, GREY[::-1])])
    data = tiff(samples, photometric=photometric, extrasamples=[kind])

    assert (read(data).stored == GREY).all()


@pytest.mark.parametrize("fill", [1, 3])
def test_a_jpeg_may_have_fill_bytes_before_its_end(fill):
    whole = imagecodecs.jpeg8_encode(np.pad(GREY, (0, 32), constant_values=128), level=100)
    filled = whole[:-2] + b"\xff" * fill + whole[-2:]
    assert np.array_equal(read(filled).stored, read(whole).stored)
