import io

import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import uid
from pydicom.pixels import convert_color_space

from kda.card import Preprocessing
from kda.crops import knee_crops
from kda.errors import ImageError, RefusalError
from kda.fingerprints import fingerprint
from kda.reading import is_colour, read
from tests.dicom_files import dicom_bytes, dicom_dataset
from tests.sdk.reading.pictures import picture, saved

GREY = picture()
ROWS, COLUMNS = np.mgrid[:48, :64]
RGB = np.dstack([ROWS * 3 + 60, COLUMNS * 2 + 40, 200 - ROWS - COLUMNS]).astype(np.uint8)
YBR = convert_color_space(RGB, "RGB", "YBR_FULL")


def tiff(pixels, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, **options)
    return buffer.getvalue()


def halved_chroma():
    dataset = dicom_dataset(YBR, PhotometricInterpretation="YBR_FULL_422")
    dataset.PixelData = YBR.reshape(-1, 6)[:, [0, 3, 1, 2]].tobytes()
    return dataset


def crop(source, side=32):
    shape = Preprocessing(locate=False, width=side, height=side, colour=True)
    (only,) = knee_crops(read(source, colour=True), shape, None)
    return only.pixels


SOURCES = {
    "array": (lambda: RGB, 0),
    "floats": (lambda: RGB / 255, 0),
    "integers": (lambda: RGB.astype(int), 0),
    "channels first": (lambda: np.moveaxis(RGB, 2, 0), 0),
    "PIL": (lambda: Image.fromarray(RGB).convert("RGBA"), 0),
    "PNG": (lambda: saved(RGB, "PNG"), 0),
    "BMP": (lambda: saved(RGB, "BMP"), 0),
    "JPEG": (lambda: saved(RGB, "JPEG", quality=98, subsampling=0), 4),
    "16-bit TIFF": (lambda: tiff(RGB * np.uint16(257)), 0),
    "YCbCr TIFF": (lambda: tiff(YBR, photometric="ycbcr"), 1),
    "DICOM": (lambda: dicom_bytes(dicom_dataset(RGB, Modality="XC")), 0),
    "YBR": (lambda: dicom_dataset(YBR, PhotometricInterpretation="YBR_FULL"), 1),
    "YBR 422": (halved_chroma, 3),
    "JFIF called RGB": (lambda: dicom_dataset(RGB, uid.JPEGBaseline8Bit), 6),
    "JPEG 2000": (lambda: dicom_dataset(RGB, uid.JPEG2000Lossless), 0),
}


@pytest.mark.parametrize("name", SOURCES)
def test_colours_survive_each_encoding(name):
    make, tolerance = SOURCES[name]
    film = read(make(), colour=True)
    assert film.rgb.dtype == np.uint8
    np.testing.assert_allclose(film.rgb.astype(int), RGB, atol=tolerance)


def test_a_dicom_palette_gives_its_colours():
    dataset = dicom_dataset(GREY, PhotometricInterpretation="PALETTE COLOR")
    table = np.random.default_rng(0).integers(0, 256, (3, 256))
    for name, entries in zip(("Red", "Green", "Blue"), table, strict=True):
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        data = (entries * 257).astype("<u2").tobytes()
        dataset.add_new(f"{name}PaletteColorLookupTableData", "OW", data)
    np.testing.assert_array_equal(read(dataset, colour=True).rgb, table.T[GREY])


def test_grey_fills_each_channel_as_it_is_shown():
    inverted = dicom_dataset(255 - GREY, PhotometricInterpretation="MONOCHROME1")
    for source in (GREY, inverted):
        np.testing.assert_array_equal(read(source, colour=True).rgb, np.dstack([GREY] * 3))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_colours_turn_with_the_grey(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    film = read(saved(np.dstack([GREY] * 3), "PNG", exif=exif), colour=True)
    np.testing.assert_array_equal(film.rgb[..., 1], film.stored)


def test_a_crop_is_the_whole_picture_averaged_and_not_stretched():
    board = np.zeros((64, 64, 3), np.uint8)
    board[::2, :, 0], board[:, :32, 2] = 100, 80
    pixels = crop(board)
    assert pixels.shape == (32, 32, 3)
    assert (pixels[:, :16] == (50, 0, 80)).all() and (pixels[:, 16:] == (50, 0, 0)).all()


def test_only_one_colour_throughout_is_blank():
    same_luma = np.full((20, 20, 3), (255, 0, 0), np.uint8)
    with pytest.raises(RefusalError, match="blank"):
        crop(same_luma)
    same_luma[10:] = (0, 130, 0)
    assert crop(same_luma, 20).tolist() == same_luma.tolist()


def test_a_colour_model_is_never_shown_grey_by_mistake():
    shape = Preprocessing(locate=False, width=32, height=32, colour=True)
    with pytest.raises(ImageError, match="colour=True"):
        knee_crops(read(RGB), shape, None)


def test_the_fingerprint_ignores_how_the_picture_was_read():
    assert fingerprint(read(RGB, colour=True)) == fingerprint(read(RGB))


def test_is_colour(tmp_path):
    marked = np.dstack([GREY] * 3)
    marked[:3, :3] = (255, 0, 0)
    for pixels, expected in ((RGB, True), (GREY, False), (marked, False)):
        (tmp_path / "one").write_bytes(saved(pixels, "PNG"))
        assert is_colour(tmp_path / "one") is expected
    assert not is_colour(tmp_path / "absent")
