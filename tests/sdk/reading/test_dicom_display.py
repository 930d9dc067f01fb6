import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from kda.errors import RefusalError
from kda.reading import read
from tests.dicom_files import dicom_bytes, dicom_dataset, item
from tests.sdk.reading.pictures import assert_shows, shown

RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)
WINDOW = {"WindowCenter": 1000, "WindowWidth": 501}
WINDOWED = np.clip((RAMP - 999.5) / 500 + 0.5, 0, 1)
ROOTS = np.round(np.sqrt(np.arange(4096) / 4095) * 65535)


def film(pixels=RAMP, syntax=uid.ExplicitVRLittleEndian, **attributes):
    return dicom_bytes(dicom_dataset(pixels, syntax, BitsStored=12, **attributes))


def lut(entries, first=0, bits=16, dtype="<u2"):
    table = item()
    table.add_new("LUTDescriptor", "US", [len(entries) % 2**16, first % 2**16, bits])
    table.add_new("LUTData", "OW", np.asarray(entries).astype(dtype).tobytes())
    return [table]


@given(
    st.sampled_from(["LINEAR", "LINEAR_EXACT", "SIGMOID"]),
    st.integers(0, 2000),
    st.integers(50, 5000),
    st.sampled_from([1, 1.5, 3]),
    st.integers(-1024, 0),
)
def test_windows_match_pydicom(function, centre, width, slope, intercept):
    dataset = dicom_dataset(
        RAMP,
        BitsStored=12,
        VOILUTFunction=function,
        WindowCenter=centre,
        WindowWidth=width,
        RescaleSlope=slope,
        RescaleIntercept=intercept,
    )
    expected = apply_voi_lut(apply_modality_lut(RAMP, dataset), dataset)
    assert_shows(dataset, (expected - intercept) / (4095 * slope), 1e-5)


@pytest.mark.parametrize(
    ("photometric", "shape"),
    [
        ("MONOCHROME1", None),
        ("MONOCHROME1", "INVERSE"),
        ("MONOCHROME1", "IDENTITY"),
        ("MONOCHROME2", "INVERSE"),
    ],
)
def test_one_inversion_after_an_off_centre_window(photometric, shape):
    data = film(PhotometricInterpretation=photometric, PresentationLUTShape=shape, **WINDOW)
    assert_shows(data, 1 - WINDOWED)


def test_mirrored_pixels_and_window_look_the_same():
    data = film(
        4095 - RAMP, PhotometricInterpretation="MONOCHROME1", WindowCenter=3096, WindowWidth=501
    )
    assert_shows(data, WINDOWED)


@pytest.mark.parametrize("top", [900, 3000])
def test_both_polarities_look_the_same_without_a_window(top):
    pixels = RAMP.clip(100, top)
    assert_shows(film(4095 - pixels, PhotometricInterpretation="MONOCHROME1"), shown(pixels))
    assert_shows(film(4095 - pixels, RescaleSlope=-2, RescaleIntercept=7), shown(pixels))


def test_first_usable_window():
    assert_shows(film(WindowCenter=[1000, 3000], WindowWidth=[501, 99]), WINDOWED)
    assert_shows(film(WindowCenter=[0, 1000], WindowWidth=[0, 501]), WINDOWED)


@pytest.mark.parametrize("width", [0, 1, -5, "", None])
def test_unusable_window_is_ignored(width):
    assert_shows(film(WindowCenter=0, WindowWidth=width), RAMP / 4095)


def test_malformed_numbers_are_ignored():
    data = film(WindowCenter="1234.5", WindowWidth=501, RescaleSlope="", RescaleIntercept="")
    assert_shows(data.replace(b"1234.5", b"1234,5"), RAMP / 4095)


def test_window_that_shows_nothing_is_blank():
    with pytest.raises(RefusalError, match="blank"):
        read(film(WindowCenter=9000, WindowWidth=100))


@pytest.mark.parametrize(
    ("syntax", "dtype"),
    [
        (uid.ExplicitVRLittleEndian, "<u2"),
        (uid.ImplicitVRLittleEndian, "<u2"),
        (uid.ExplicitVRBigEndian, ">u2"),
    ],
)
def test_voi_lut_wins_over_a_window(syntax, dtype):
    data = film(RAMP, syntax, VOILUTSequence=lut(ROOTS, dtype=dtype), **WINDOW)
    assert_shows(data, ROOTS[RAMP] / 65535)


def test_unusable_voi_lut_falls_back_to_the_window():
    short = lut(ROOTS)
    short[0].LUTData = short[0].LUTData[:100]
    for table in short, lut([7] * 9), [item()]:
        assert_shows(film(VOILUTSequence=table, **WINDOW), WINDOWED)


@pytest.mark.parametrize("dtype", ["u1", "<u2"])
def test_8_bit_lut_packed_or_not_clamps_at_its_ends(dtype):
    data = film(VOILUTSequence=lut(range(256), first=100, bits=8, dtype=dtype))
    assert_shows(data, np.clip(RAMP - 100.0, 0, 255) / 255)


def test_lut_of_65536_entries():
    assert_shows(film(VOILUTSequence=lut(range(65535, -1, -1))), 1 - RAMP / 65535)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_voi_lut_after_a_rescale_to_negative_values(syntax):
    table = lut(ROOTS, first=-1024)
    data = film(RAMP, syntax, RescaleSlope=1, RescaleIntercept=-1024, VOILUTSequence=table)
    assert_shows(data, ROOTS[RAMP] / 65535)


def test_modality_lut_comes_first():
    halves = lut(np.arange(4096) // 2)
    assert_shows(film(ModalityLUTSequence=halves), RAMP // 2 / 2047)
    assert_shows(film(ModalityLUTSequence=halves, **WINDOW), WINDOWED.ravel()[RAMP // 2])
    data = film(ModalityLUTSequence=halves, VOILUTSequence=lut(ROOTS))
    assert_shows(data, ROOTS[RAMP // 2] / 65535)


def test_padding_is_black_after_the_inversion():
    dataset = dicom_dataset(RAMP, PhotometricInterpretation="MONOCHROME1", **WINDOW)
    dataset.add_new("PixelPaddingValue", "US", 20)
    dataset.add_new("PixelPaddingRangeLimit", "US", 0)
    assert_shows(dicom_bytes(dataset), np.where(RAMP <= 20, 0, 1 - WINDOWED))


@pytest.mark.parametrize(("vr", "value"), [("SS", -2000), ("US", 2**16 - 2000)])
def test_padding_is_left_out_of_the_range(vr, value):
    dataset = dicom_dataset(np.array([[-2000, 10, 20, 50]], np.int16))
    dataset.add_new("PixelPaddingValue", vr, value)
    assert_shows(dicom_bytes(dataset), [[0, 0, 0.25, 1]])


def test_real_inverse_film_is_inverted_once(real_data):
    path = real_data / "dicom" / "dx_image.dcm"
    assert_shows(path, 1 - pydicom.dcmread(path).pixel_array / 255)


def test_real_modality_lut(real_data):
    dataset = pydicom.dcmread(real_data / "dicom" / "mlut_18.dcm")
    assert_shows(dataset, apply_modality_lut(dataset.pixel_array, dataset) / 65535)


def test_real_voi_lut_is_unmoved_by_an_identity_rescale(real_data):
    dataset = pydicom.dcmread(real_data / "dicom" / "vlut_04.dcm")
    expected = apply_voi_lut(dataset.pixel_array, dataset) / 65535
    assert_shows(dataset, expected)
    dataset.RescaleSlope, dataset.RescaleIntercept = 1, 0
    assert_shows(dataset, expected)


def test_voi_lut_from_a_high_input_after_signed_pixels_are_rescaled():
    ramp = np.arange(256).reshape(16, 16)
    table = item()
    table.add_new("LUTDescriptor", "US", [256, 40_000, 8])
    table.add_new("LUTData", "OW", ramp.astype("<u2").tobytes())
    dataset = dicom_dataset(
        (ramp + 40_000 - 2**15).astype(np.int16),
        uid.ImplicitVRLittleEndian,
        RescaleSlope=1,
        RescaleIntercept=2**15,
        VOILUTSequence=[table],
    )
    assert_shows(dicom_bytes(dataset), ramp / 255)


@pytest.mark.parametrize("function", ["LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize(
    ("centre", "width", "slope"),
    [("2048", "1e-300", "1"), ("1e308", "4096", "1e38"), ("0", "1e308", "1e308")],
)
def test_absurd_numbers_never_make_nan(function, centre, width, slope):
    window = {"WindowCenter": centre, "WindowWidth": width, "VOILUTFunction": function}
    assert_shows(film(RescaleSlope=slope, **window), RAMP / 4095)
