"""A real film, spoiled in ways that would move its grade."""

import cv2
import numpy as np
import pytest

import kda
from kda.crops import knee_crops
from kda.locator import Locator
from kda.reading import read
from tests.dicom_files import dicom_dataset
from tests.sdk.test_locator import FRAME


@pytest.fixture(scope="module")
def grader():
    return kda.Grader()


@pytest.fixture(scope="module")
def film(real_data):
    return cv2.imread(str(real_data / "films/frontal/film000.jpg"), 0)


def test_bone_that_a_window_flattens_is_refused(grader, film):
    x0, y0, x1, y1 = FRAME
    brightest = np.percentile(film[y0:y1, x0:x1], 75)
    clipped = np.minimum(film, brightest).astype(np.uint8)

    for picture in (clipped, 255 - clipped):
        assert "flat grey" in grader.grade(picture).reason


def test_padding_is_refused_in_bone_and_not_around_it(grader, film):
    def graded(picture):
        options = {"PhotometricInterpretation": "MONOCHROME1", "PixelPaddingValue": 0}
        return grader.grade(dicom_dataset(255 - picture, **options))

    framed = np.pad(np.minimum(film, 254), 20, constant_values=255)
    assert graded(framed).status == "graded"
    framed[280:290, 200:210] = 255
    assert "padding value" in graded(framed).reason


def test_greys_that_overflowed_are_refused(grader, film):
    x0, y0, x1, y1 = FRAME
    values = film / np.percentile(film[y0:y1, x0:x1], 95)
    assert grader.grade((values * 2047).astype(np.uint16)).status == "graded"

    too_few_bits = dicom_dataset((values * 2047).astype(np.uint16), BitsStored=11)
    wrong_sign = dicom_dataset((values * 32767).astype(np.uint16), PixelRepresentation=1)
    cast = (values * 255).astype(np.uint16).astype(np.uint8)
    for picture in (too_few_bits, wrong_sign, cast):
        assert "bit depth or sign" in grader.grade(picture).reason


def test_a_stark_line_is_refused_over_the_joint_and_not_beside_it(grader, film):
    def ruled(column):
        return grader.grade(np.where(np.arange(film.shape[1]) == column, 0, film))

    assert "drawn over" in ruled(200).reason
    assert ruled(FRAME[0]).status == "graded"
    level = np.where(np.arange(len(film))[:, None] == 200, 0, film)
    assert "drawn over" in grader.grade(level).reason


@pytest.mark.parametrize("zoom", [1, 4])
def test_a_faint_axis_is_refused_over_the_joint_and_not_beside_it(grader, film, zoom):
    def ruled(*ends):
        large = cv2.resize(film, None, fx=zoom, fy=zoom)
        return grader.grade(cv2.line(large, *np.multiply(ends, zoom), 255, zoom, cv2.LINE_AA))

    assert "drawn over" in ruled((190, 0), (215, 1023)).reason
    assert "drawn over" in ruled((0, 225), (400, 240)).reason
    assert ruled((60, 0), (70, 1023)).status == "graded"


@pytest.mark.parametrize(("grey", "width"), [(0, 1), (255, 1), (255, 2), (0, 3), (255, 4)])
@pytest.mark.parametrize("degrees", range(0, 180, 15))
def test_a_line_is_refused_at_any_angle(grader, film, degrees, grey, width):
    middle = np.reshape(FRAME, (2, 2)).mean(axis=0)
    reach = 400 * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    ends = np.array([middle - reach, middle + reach], int).tolist()
    drawn = cv2.line(film.copy(), *ends, grey, width, cv2.LINE_AA)

    result = grader.grade(drawn)
    assert result.status == "refused"
    assert "drawn over" in result.reason


@pytest.mark.parametrize("grey", [0, 255])
@pytest.mark.parametrize(
    "ends", [((0, 290), (400, 280)), ((150, 0), (150, 1023)), ((60, 120), (360, 380))]
)
def test_a_band_is_refused(grader, film, ends, grey):
    banded = grader.grade(cv2.line(film.copy(), *ends, grey, 12, cv2.LINE_AA))
    assert "drawn over" in banded.reason


def test_enlarged_pixels_and_few_greys_are_no_band(grader, film):
    for coarse in (film.repeat(4, axis=0).repeat(4, axis=1), film // 4 * 4, film // 8 * 8):
        assert grader.grade(coarse).status == "graded"


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_slant_is_left_alone_then_levelled_then_refused(grader, film, sign):
    def slanted(degrees):
        turn = cv2.getRotationMatrix2D((203, 246), degrees, 1)
        return grader.grade(cv2.warpAffine(film, turn, film.shape[::-1])[:, ::sign], explain=True)

    # The joint's own slant is about 6 degrees.
    (upright,), (slight,), (clear,) = (slanted(degrees).knees for degrees in (-6, 0, 13))

    assert upright.evidence.turn == slight.evidence.turn == 0
    assert clear.evidence.turn == pytest.approx(-19 * sign, abs=4)
    assert np.corrcoef(clear.evidence.crop.flat, upright.evidence.crop.flat)[0, 1] > 0.8
    assert clear.severity == pytest.approx(upright.severity, abs=0.2)
    assert "steep slant" in slanted(28).reason


def test_a_blurred_joint_is_refused_and_a_small_one_is_not(grader, film):
    assert "too blurred" in grader.grade(cv2.GaussianBlur(film, (0, 0), 6)).reason
    small = cv2.resize(film, None, fx=0.36, fy=0.36, interpolation=cv2.INTER_AREA)
    assert grader.grade(small).status == "graded"


@pytest.mark.parametrize(("grey", "noise", "softness"), [(0, 0, 0.1), (255, 0, 0.1), (12, 3, 2)])
@pytest.mark.parametrize("shown", [slice(290), slice(195, None)], ids=["below", "above"])
def test_a_mask_near_the_joint_counts_as_the_edge(grader, film, shown, grey, noise, softness):
    opening = np.zeros(film.shape)
    opening[shown] = 1
    opening = cv2.GaussianBlur(opening, (0, 0), softness)
    mask = np.random.default_rng(0).normal(grey, noise, film.shape)
    masked = (opening * film + (1 - opening) * mask).clip(0, 255).astype(np.uint8)

    (ended,), (knee,) = (grader.grade(one, explain=True).knees for one in (film[shown], masked))

    assert np.ptp(knee.evidence.crop, axis=1).min() > 100
    assert knee.severity == pytest.approx(ended.severity, abs=0.2)
    both_views = grader.card.preprocessing.model_copy(update={"surroundings": 1.8})
    (crop,) = knee_crops(read(masked), both_views, Locator.bundled())
    assert np.ptp(crop.pixels[..., 1], axis=1).min() > 100


def test_false_colour_is_refused_and_a_tint_or_a_coloured_label_is_not(grader, film):
    stack = np.stack([film, film[:, ::-1], np.roll(film, 60, axis=0)])
    mapped = cv2.applyColorMap(film, cv2.COLORMAP_JET)
    ybr = cv2.cvtColor(mapped, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]
    as_ybr = dicom_dataset(ybr, PhotometricInterpretation="YBR_FULL")
    exact = kda.Grader(locate=False)
    for picture in (stack, np.dstack(stack[::2]), mapped, dicom_dataset(mapped), as_ybr):
        assert "false colour" in exact.grade(picture).reason
        assert grader.grade(picture).status == "refused"

    tinted = np.dstack([255 * (film / 255) ** gamma for gamma in (1.4, 1, 0.7)]).astype(np.uint8)
    labelled = cv2.putText(np.dstack([film] * 3), "R 12 cm", (100, 150), 0, 1, (255, 0, 0), 2)
    for picture in (tinted, dicom_dataset(tinted), labelled):
        assert grader.grade(picture).status == "graded"
