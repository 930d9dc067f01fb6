import io
from dataclasses import replace

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageFile
from pydicom import uid

import kda
from kda import drafts
from kda.reading import read
from tests.dicom_files import dicom_bytes, dicom_dataset, set_stream

J2K = uid.JPEG2000Lossless


def waves(rows=1400, columns=1500, *, bits=12, signed=False):
    """Smooth, but steep enough that a shift of two pixels shows."""
    shape = np.sin(np.arange(rows)[:, None] / 15) + np.sin(np.arange(columns) / 19)
    values = (shape / 4.2 + 0.5 * (not signed)) * 2**bits
    return values.astype(f"{'i' if signed else 'u'}{1 + (bits > 8)}")


def encoded(pixels, bits=12, **options):
    dataset = dicom_dataset(pixels[:8, :8], J2K, BitsStored=bits)
    dataset.Rows, dataset.Columns = pixels.shape
    options = {"codecformat": "J2K", "reversible": True, "bitspersample": bits} | options
    set_stream(dataset, imagecodecs.jpeg2k_encode(pixels, **options))
    return dataset


def by_pillow(pixels, **options):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "JPEG2000", no_jp2=True, **options)
    dataset = encoded(pixels[:8, :8], 8 * pixels.itemsize)
    dataset.Rows, dataset.Columns = pixels.shape
    set_stream(dataset, stream.getvalue())
    return dataset


def assert_drafted(dataset, pixels, bits):
    film = read(dataset, draft=True)

    assert film.draft
    assert (film.stored.shape, film.stored.dtype.kind) == (pixels.shape, pixels.dtype.kind)
    error = np.abs(film.stored - pixels.astype(float)) / 2**bits
    assert error.mean() < 0.011
    assert error.max() < 0.1


@pytest.mark.parametrize(
    ("extra", "bits", "signed"),
    [(0, 12, False), (1, 16, False), (2, 12, True), (3, 8, False), (1, 16, True), (0, 8, True)],
)
def test_a_draft_has_the_films_size_place_and_values(extra, bits, signed):
    pixels = waves(1400 + extra, 1500 + 3 * extra, bits=bits, signed=signed)

    assert_drafted(encoded(pixels, bits), pixels, bits)


@pytest.mark.parametrize("progression", ["LRCP", "RPCL", "CPRL"])
def test_tiles_precincts_and_layers_are_drafted(progression):
    pixels = waves(1401, 1503, bits=8)
    parts = {"tile_size": (510, 333), "precinct_size": (128, 128), "quality_layers": [40, 10, 1]}

    assert_drafted(by_pillow(pixels, progression=progression, **parts), pixels, 8)


def test_a_high_throughput_stream_is_drafted():
    pixels = waves(bits=16)

    assert_drafted(dicom_dataset(pixels, uid.HTJ2KLossless), pixels, 16)


@pytest.mark.parametrize("name", ["RG3_J2KR.dcm", "RG3_J2KI.dcm"])
def test_the_draft_of_a_conformance_file_looks_like_it(real_data, name):
    whole, draft = (read(real_data / "dicom" / name, draft=asked) for asked in (False, True))

    assert draft.draft
    assert np.abs(whole.overview((64, 64)) - draft.overview((64, 64))).mean() < 0.005


@pytest.mark.parametrize(
    "case", ["small", "one level", "offset", "padding", "wrong sign", "lenient Pillow", "not asked"]
)
def test_what_a_draft_would_get_wrong_is_decoded_in_full(case, monkeypatch):
    pixels = waves(1300 if case == "small" else 1400, bits=8) // 2
    options = {
        "one level": {"num_resolutions": 2},
        "offset": {"offset": (3, 3), "tile_size": (2048, 2048)},
    }
    dataset = by_pillow(pixels, **options.get(case, {}))
    if case == "padding":
        dataset.add_new("PixelPaddingValue", "US", 0)
    dataset.PixelRepresentation = int(case == "wrong sign")
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", case == "lenient Pillow")

    film = read(dataset, draft=case != "not asked")

    assert not film.draft
    assert np.array_equal(film.stored, pixels)


def test_a_stream_cut_short_is_refused_although_its_draft_is_whole():
    dataset = encoded(waves())
    stream = imagecodecs.jpeg2k_encode(waves(), codecformat="J2K", reversible=True)
    set_stream(dataset, stream[:-1000])

    result = kda.Grader(threads=1).grade(dataset)

    assert (result.status, "damaged" in result.reason) == ("refused", True)


def test_the_bounds_lie_either_side_and_further_out_the_more_doubt_there_is():
    sure, unsure = np.array([0.01, 0.98, 0.01, 0, 0]), np.array([0.3, 0.4, 0.3, 0, 0])

    (low, high), (lower, higher) = (drafts.bounds(one) @ np.arange(5) for one in (sure, unsure))

    assert 0.8 < lower < 0.85 < low < 1 < high < 1.15 < higher < 1.2


@pytest.fixture(scope="module")
def films(real_data):
    """Real films at three times their size, each as an uncompressed and a JPEG 2000 file."""
    pairs = []
    for path in sorted((real_data / "films" / "frontal").iterdir())[::40]:
        grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE).astype(np.uint16) * 16
        pixels = cv2.resize(grey, None, fx=3, fy=3)
        pairs.append([dicom_bytes(one) for one in (dicom_dataset(pixels), encoded(pixels))])
    return pairs


def test_drafts_settle_some_films_and_change_no_grade(films):
    grader = kda.Grader(threads=1)

    pairs = [[grader.grade(one).knees[0] for one in pair] for pair in films]

    assert 0 < sum(whole == small for whole, small in pairs) < len(pairs)
    for whole, small in pairs:
        assert replace(small, probabilities=whole.probabilities, box=whole.box) == whole
        assert small.probabilities == pytest.approx(whole.probabilities, abs=0.1)
        assert small.box == pytest.approx(whole.box, abs=15)


def test_a_close_case_a_small_knee_and_an_explanation_get_the_whole_film(films, monkeypatch):
    grader = kda.Grader(threads=1)
    whole, small = next(pair for pair in films if grader.grade(pair[0]) != grader.grade(pair[1]))
    expected = grader.grade(whole)

    assert grader.grade(grader.read(small)).knees == expected.knees
    assert grader.grade(small, explain=True).knees[0].box == expected.knees[0].box
    for name in ("_MARGIN", "_LEAST_SHRINK"):
        with monkeypatch.context() as patch:
            patch.setattr(drafts, name, 20)
            assert grader.grade(small) == expected
