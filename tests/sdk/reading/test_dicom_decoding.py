import copy
import io

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import encaps, uid

from kda.errors import ImageError, RefusalError
from kda.reading import limits, read
from kda.reading.dicom.decoding import TRANSFER_SYNTAXES
from tests.dicom_files import ENCODERS, dicom_bytes, dicom_dataset, set_stream
from tests.sdk.reading.pictures import assert_shows, deepened, picture, saved, shown

GREY = picture()
DEEP = deepened(GREY, 12)
COLOUR = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])
LUMA = COLOUR @ [0.299, 0.587, 0.114] / 255
LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
LOSSLESS = [syntax for syntax in TRANSFER_SYNTAXES if syntax not in LOSSY]


def each(syntaxes):
    return pytest.mark.parametrize("syntax", syntaxes, ids=lambda syntax: syntax.keyword)


def stream_of(dataset):
    return next(encaps.generate_frames(dataset.PixelData, number_of_frames=1))


def assert_damaged(dataset):
    with pytest.raises(RefusalError, match="cut short or damaged"):
        read(dataset)


@each(TRANSFER_SYNTAXES)
def test_every_syntax_as_a_file_and_as_a_dataset(syntax):
    pixels, bits = (GREY, 8) if syntax == uid.JPEGBaseline8Bit else (DEEP, 12)
    dataset = dicom_dataset(pixels, syntax, BitsStored=bits)
    data, before = dicom_bytes(dataset), copy.deepcopy(dataset)
    for source in data, dataset, pydicom.dcmread(io.BytesIO(data)):
        assert_shows(source, pixels / (2**bits - 1), 2.1 / 2**bits if syntax in LOSSY else 1e-6)
    assert dataset == before


@each(LOSSLESS)
def test_signed_pixels(syntax):
    dataset = dicom_dataset(DEEP.astype(np.int16) - 2048, syntax, BitsStored=12)
    assert_shows(dicom_bytes(dataset), DEEP / 4095)


@each(LOSSLESS)
def test_odd_sizes_in_8_bits(syntax):
    assert_shows(dicom_bytes(dicom_dataset(GREY[1:, 1:], syntax)), GREY[1:, 1:] / 255)


@each(LOSSLESS)
def test_rgb(syntax):
    assert_shows(dicom_bytes(dicom_dataset(COLOUR, syntax)), LUMA, 0.6 / 255)


def test_planar_rgb():
    dataset = dicom_dataset(COLOUR, PlanarConfiguration=1)
    dataset.PixelData = np.moveaxis(COLOUR, 2, 0).tobytes()
    assert_shows(dataset, LUMA, 0.6 / 255)


def test_ybr_gives_its_luma():
    assert_shows(dicom_dataset(COLOUR, PhotometricInterpretation="YBR_FULL"), GREY / 255)
    halved = dicom_dataset(COLOUR, PhotometricInterpretation="YBR_FULL_422")
    halved.PixelData = np.pad(GREY.reshape(-1, 2), ((0, 0), (0, 2)), constant_values=9).tobytes()
    assert_shows(halved, GREY / 255)


@pytest.mark.parametrize("photometric", ["YBR_FULL_422", "RGB"])
def test_colour_jpeg_whatever_the_dataset_calls_it(photometric):
    dataset = dicom_dataset(COLOUR, uid.JPEGBaseline8Bit, PhotometricInterpretation=photometric)
    assert_shows(dataset, LUMA, 2.1 / 255)


def test_palette():
    dataset = dicom_dataset(255 - GREY, PhotometricInterpretation="PALETTE COLOR")
    for colour in "Red", "Green", "Blue":
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        entries = np.arange(65535, -1, -257).astype("<u2").tobytes()
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", entries)
    assert_shows(dicom_bytes(dataset), GREY / 255)


def test_big_endian_bytes_in_words():
    dataset = dicom_dataset(GREY, uid.ExplicitVRBigEndian)
    dataset.add_new("PixelData", "OW", GREY.reshape(-1, 2)[:, ::-1].tobytes())
    assert_shows(dicom_bytes(dataset), GREY / 255)


def test_bits_around_the_stored_ones_are_dropped():
    assert_shows(dicom_dataset(DEEP | 0x8000, BitsStored=12), DEEP / 4095)
    assert_shows(dicom_dataset(DEEP << 4 | 5, BitsStored=12, HighBit=15), DEEP / 4095)
    unextended = (DEEP.astype(np.int16) - 2048) & 0xFFF
    assert_shows(dicom_dataset(unextended, BitsStored=12), DEEP / 4095)


def test_lossy_overshoot_stays_white():
    pixels = np.tile(np.array([0, 1030], np.uint16).repeat(8), (8, 1))
    assert_shows(dicom_dataset(pixels, uid.JPEGExtended12Bit, BitsStored=10), pixels > 0, 1e-3)


def test_jpeg_2000_in_boxes_and_under_the_wrong_sign():
    dataset = dicom_dataset(DEEP, uid.JPEG2000Lossless, BitsStored=12, PixelRepresentation=1)
    patterns = (DEEP - np.uint16(2048)) & 0xFFF
    set_stream(dataset, imagecodecs.jpeg2k_encode(patterns, codecformat="JP2", reversible=True))
    assert_shows(dataset, DEEP / 4095)


def test_fragments_are_joined_and_trailing_elements_ignored():
    dataset = dicom_dataset(DEEP, uid.JPEGLosslessSV1, DataSetTrailingPadding=bytes(10))
    set_stream(dataset, stream_of(dataset), fragments=5)
    assert_shows(dicom_bytes(dataset), DEEP / 4095)


@each([uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian])
def test_no_preamble_and_no_file_meta(syntax):
    dataset = dicom_dataset(DEEP, syntax)
    data = dicom_bytes(dataset)
    bare = data[144 + int.from_bytes(data[140:144], "little") :]
    for source in data[132:], bare, pydicom.dcmread(io.BytesIO(bare), force=True):
        assert_shows(source, DEEP / 4095)


def test_preamble_that_is_a_tiff_header():
    assert_shows(b"II*\0" + dicom_bytes(dicom_dataset(GREY))[4:], GREY / 255)


@each(TRANSFER_SYNTAXES)
def test_file_cut_short(syntax):
    data = dicom_bytes(dicom_dataset(GREY, syntax))
    for length in range(140, len(data) - 40, 97):
        with pytest.raises(RefusalError, match="cut short"):
            read(data[:length])


@each([*ENCODERS, uid.RLELossless])
@pytest.mark.parametrize("share", [0.5, 0.95])
def test_stream_cut_short_inside_a_whole_file(syntax, share):
    pixels, bits = (GREY, 8) if syntax == uid.JPEGBaseline8Bit else (DEEP, 12)
    dataset = dicom_dataset(pixels, syntax, BitsStored=bits)
    stream = stream_of(dataset)
    kept = int(len(stream) * share)
    for tail in b"", b"\xff\xd9", bytes(len(stream) - kept):
        set_stream(dataset, stream[:kept] + tail)
        assert_damaged(dataset)


def test_jpeg_2000_with_a_tile_missing():
    dataset = dicom_dataset(GREY, uid.JPEG2000Lossless)
    stream = saved(GREY, "JPEG2000", no_jp2=True, tile_size=(32, 32), num_resolutions=3)
    set_stream(dataset, stream)
    assert_shows(dataset, GREY / 255)
    set_stream(dataset, stream[: stream.rindex(b"\xff\x90")] + b"\xff\xd9")
    assert_damaged(dataset)


@each([uid.JPEGBaseline8Bit, uid.JPEGLSLossless, uid.JPEG2000, uid.RLELossless])
def test_stream_of_another_size(syntax):
    dataset = dicom_dataset(GREY, syntax)
    dataset.Columns = 32
    assert_damaged(dataset)


def test_several_frames_declared_or_not():
    compressed = dicom_dataset(GREY, uid.JPEGBaseline8Bit)
    compressed.PixelData = encaps.encapsulate([stream_of(compressed)] * 2)
    for dataset in dicom_dataset(GREY, NumberOfFrames=2), dicom_dataset(GREY, Rows=24), compressed:
        with pytest.raises(RefusalError, match="2 frames"):
            read(dicom_bytes(dataset))


@pytest.mark.parametrize("modality", ["CT", "MR", "US", "MG"])
def test_other_modalities(modality):
    with pytest.raises(RefusalError, match=rf"another modality \({modality}\)"):
        read(dicom_dataset(GREY, Modality=modality))


def test_modality_of_a_dataset_that_names_only_its_class():
    with pytest.raises(RefusalError, match="another modality"):
        read(dicom_dataset(GREY, Modality=None, SOPClassUID=uid.MRImageStorage))


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    "attributes",
    [
        {"PresentationIntentType": "FOR PROCESSING"},
        {"SOPClassUID": uid.DigitalXRayImageStorageForProcessing},
        {"SOPClassUID": uid.DigitalIntraOralXRayImageStorageForProcessing},
    ],
)
def test_raw_detector_values(attributes, colour):
    with pytest.raises(RefusalError, match="raw detector values"):
        read(dicom_bytes(dicom_dataset(GREY, **attributes)), colour=colour)
    assert_shows(dicom_dataset(GREY, PresentationIntentType="FOR PRESENTATION"), GREY / 255)


@pytest.mark.parametrize("modality", ["CR", "DX", "OT", "", None])
def test_radiographs_and_captures(modality):
    assert_shows(dicom_dataset(GREY, Modality=modality), GREY / 255)


@pytest.mark.parametrize("syntax", [uid.MPEG2MPML, "1.2.3.4"])
def test_unsupported_syntax_is_an_error(syntax):
    dataset = dicom_dataset(GREY, uid.JPEGBaseline8Bit)
    dataset.file_meta.TransferSyntaxUID = syntax
    with pytest.raises(ImageError, match="unsupported transfer syntax") as caught:
        read(dataset)
    assert caught.type is ImageError


def test_huge_image_is_refused_from_its_header():
    with pytest.raises(RefusalError, match="above the limit"):
        read(dicom_dataset(GREY, Rows=60_000, Columns=60_000))


def test_inflation_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 20_000)
    padded = dicom_dataset(
        GREY, uid.DeflatedExplicitVRLittleEndian, DataSetTrailingPadding=bytes(50_000)
    )
    with pytest.raises(RefusalError, match="limit of 20,000 bytes"):
        read(dicom_bytes(padded))


def test_real_encodings_of_one_film_agree(real_data):
    first, *others = (
        shown(real_data / "dicom" / name)
        for name in ("RG3_JLSL", "RG3_JPLL", "RG3_J2KR.dcm", "RG3_JPLY", "RG3_J2KI.dcm")
    )
    errors = [abs(other - first).mean() for other in others]
    assert errors[:2] == [0, 0]
    assert max(errors) < 0.005


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("CR-MONO1-10-chest", (440, 440)),
        ("HTJ2K_08_RGB.dcm", (640, 480)),
        ("JLSL_16_15_1_1F.dcm", (128, 128)),
        ("JPEGBaseline_1s_1f_u_08_08.dcm", (100, 100)),
        ("JPEGLosslessP14SV1_1s_1f_u_16_16.dcm", (800, 535)),
        ("RG2_JPLY.dcm", (1760, 2140)),
        ("SC_ybr_full_uncompressed.dcm", (100, 100)),
    ],
)
def test_real_images(real_data, name, size):
    image = read(real_data / "dicom" / name)
    assert (image.width, image.height) == size
    assert np.ptp(image.overview((64, 64))) > 0.5


@pytest.mark.parametrize(
    ("name", "error", "reason"),
    [
        ("DICOMDIR", RefusalError, "no pixel data"),
        ("sr_document.dcm", RefusalError, "no pixel data"),
        ("chrJapMulti.dcm", RefusalError, "no pixel data"),
        ("693_UNCI.dcm", RefusalError, "another modality"),
        ("emri_small.dcm", RefusalError, "another modality"),
        ("CT_progressive_jpeg.dcm", ImageError, "unsupported transfer syntax JPEG Full Progr"),
    ],
)
def test_real_files_with_a_reason(real_data, name, error, reason):
    with pytest.raises(error, match=reason) as caught:
        read(real_data / "dicom" / name)
    assert caught.type is error


def with_palette(indices, descriptor, data, syntax=uid.ExplicitVRLittleEndian, prefix=""):
    dataset = dicom_dataset(indices, syntax, PhotometricInterpretation="PALETTE COLOR")
    for colour in "Red", "Green", "Blue":
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", descriptor)
        dataset.add_new(f"{prefix}{colour}PaletteColorLookupTableData", "OW", data.tobytes())
    return dicom_bytes(dataset)


def test_palette_that_is_big_endian_long_or_segmented():
    entries = (np.arange(256) * 256).astype(">u2")
    big_endian = with_palette(GREY, [256, 0, 16], entries, uid.ExplicitVRBigEndian)
    assert_shows(big_endian, GREY / 256, 1e-4)
    entries = (np.arange(4096) // 16).astype(np.uint8)
    assert_shows(with_palette(GREY * np.uint16(16) + 9, [4096, 9, 8], entries), GREY / 255)
    segments = np.array([0, 1, 0, 1, 255, 65535], "<u2")
    assert_shows(with_palette(GREY, [256, 0, 16], segments, prefix="Segmented"), GREY / 255)


def test_jpeg_whose_components_are_named_rgb():
    rgb = np.dstack([GREY, GREY // 2, 255 - GREY])
    dataset = dicom_dataset(rgb, uid.JPEGBaseline8Bit, PhotometricInterpretation="YBR_FULL_422")
    set_stream(dataset, saved(rgb, "JPEG", keep_rgb=True, quality=100))
    assert_shows(dataset, shown(rgb), 0.02)


def test_pixel_data_held_as_an_open_file():
    dataset = dicom_dataset(GREY)
    dataset.PixelData = io.BytesIO(dataset.PixelData)
    assert_shows(dataset, GREY / 255)
    assert dataset.PixelData.tell() == 0


def test_a_deflated_dataset_is_inflated_whole_after_it_is_measured(monkeypatch):
    monkeypatch.setattr("kda.reading.dicom.parsing._INFLATE_BYTES", 500)
    assert_shows(dicom_bytes(dicom_dataset(GREY, uid.DeflatedExplicitVRLittleEndian)), GREY / 255)
