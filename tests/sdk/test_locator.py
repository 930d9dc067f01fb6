"""The bundled locator on real films, none of which it trained on."""

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import uid

import kda
from kda.data import Sample, load_set
from kda.locator import BUNDLED_LOCATOR, Locator
from kda.predictions import predict
from kda.reading import read, walk
from kda.runtime import Session
from kda_models.knees import load_knees
from tests.dicom_files import dicom_bytes, dicom_dataset
from tests.sdk.node.making import edited_model

FRAME = (78, 109, 328, 359)  # of film000, in boxes.csv


@pytest.fixture(scope="module")
def grader():
    return kda.Grader()


@pytest.fixture(scope="module")
def film(real_data):
    return cv2.imread(str(real_data / "films/frontal/film000.jpg"), 0)


@pytest.fixture(scope="module")
def replaced(real_data, film):
    image = cv2.imread(str(real_data / "films/implant/implant33.jpg"), 0)
    return cv2.resize(image, (image.shape[1] * len(film) // len(image), len(film)))


def severity(knee):
    return np.dot(knee.probabilities, range(5))


def test_the_joint_is_framed_as_in_kneekl(grader, film):
    (knee,) = grader.grade(film).knees
    assert knee.box == pytest.approx(FRAME, abs=25)
    assert (knee.side, knee.reason) == ("unknown", None)


def test_one_knee_gets_one_answer_however_it_was_saved(grader, film):
    deep = film.astype(np.uint16)
    forms = [
        cv2.imencode(".png", deep * 257)[1].tobytes(),
        cv2.imencode(".png", deep * 16)[1].tobytes(),
        film / 255,
        film * 8.0 - 1024,
        dicom_dataset(255 - film, PhotometricInterpretation="MONOCHROME1"),
        *(
            dicom_bytes(dicom_dataset(deep * 16, syntax))
            for syntax in (uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless)
        ),
    ]
    (expected,) = grader.grade(film).knees

    for result in grader.grade_many(forms):
        (knee,) = result.knees
        assert (knee.grade, knee.box) == (expected.grade, pytest.approx(expected.box, abs=1))
        assert knee.probabilities == pytest.approx(expected.probabilities, abs=0.03)


@pytest.mark.parametrize(
    ("change", "scale", "shift"),
    [
        (lambda film: cv2.resize(film, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC), (4, 4), 0),
        (lambda film: dicom_dataset(film.repeat(2, axis=1), PixelSpacing=[0.2, 0.1]), (2, 1), 0),
        (lambda film: np.pad(film, ((1100, 900), (250, 250))), (1, 1), (250, 1100) * 2),
        (lambda film: film[109:359, 78:328], (1, 1), (-78, -109) * 2),
        (lambda film: 255 - film, (1, 1), 0),
        (lambda film: cv2.resize(film, None, fx=1.4, fy=1), (1.4, 1), 0),
    ],
    ids=["large", "non-square pixels", "long-leg", "tight crop", "negative", "out of shape"],
)
def test_size_framing_and_polarity_do_not_matter(change, scale, shift, grader, film):
    (expected,) = grader.grade(film).knees

    (knee,) = grader.grade(change(film)).knees

    assert (np.subtract(knee.box, shift) / (scale * 2)).tolist() == pytest.approx(
        expected.box, abs=16
    )
    assert severity(knee) == pytest.approx(severity(expected), abs=0.3)


@pytest.mark.parametrize("size", [(640, 526), (960, 789)])
def test_a_knee_does_not_take_the_side_of_the_prosthesis_beside_it(grader, real_data, size):
    both = Image.open(real_data / "films/implant/implant03.jpg").convert("L").resize(size)
    replaced, native = grader.grade(dicom_dataset(np.asarray(both), Laterality="R")).knees
    assert "prosthesis" in replaced.reason and native.side == "unknown"


def test_a_label_for_one_side_of_both_does_not_go_to_a_lone_knee(grader, film, tmp_path):
    samples = []
    for pixels in (np.pad(film, ((0, 0), (0, 300))), film[109:359, 78:328]):
        path = tmp_path / f"{len(samples)}.dcm"
        path.write_bytes(dicom_bytes(dicom_dataset(pixels, ImageLaterality="B")))
        samples.append(Sample(path, 2, "train", None, "left", path.stem))

    whole, crop = predict(grader, samples)
    assert "side that the label names" in whole.reason and crop.knee
    assert load_knees(samples, grader.card.preprocessing, "site").samples == (samples[1],)


def test_a_model_of_crops_refuses_a_whole_film_unless_told(grader, film, tmp_path):
    of_crops = grader.card.preprocessing.model_dump() | {"locate": False}
    model = edited_model(tmp_path / "crops.onnx", preprocessing=of_crops)
    default, on, off = (kda.Grader(model, locate=one) for one in (None, True, False))
    crop = film[109:359, 78:328]

    assert "This is a whole film" in default.grade(film).reason
    assert default.grade(crop) == off.grade(crop)
    assert on.grade(film) == grader.grade(film)
    assert off.grade(film).status == "graded"


def test_two_knees_get_a_side_each_and_three_are_refused(grader, film):
    right, left = grader.grade(np.hstack([film, film[:, ::-1]])).knees
    assert (right.side, left.side) == ("right", "left")
    assert right.box[2] <= film.shape[1] <= left.box[0]
    assert "3 knees" in grader.grade(np.hstack([film] * 3)).reason


@pytest.mark.parametrize("name", ["film000", "film010", "film020"])
def test_two_panes_of_one_knee_get_no_sides_unless_the_tags_say_both(grader, real_data, name):
    film = cv2.imread(str(real_data / f"films/frontal/{name}.jpg"), 0)
    turn = cv2.getRotationMatrix2D((film.shape[1] / 2, len(film) / 2), 4, 0.93)
    other = cv2.warpAffine((255 * (film / 255) ** 0.7).astype(np.uint8), turn, film.shape[::-1])

    def sides(picture):
        return [knee.side for knee in grader.grade(picture).knees if knee.grade is not None]

    panes = np.hstack([film, other])
    assert sides(panes) == sides(np.hstack([film, 255 - other])) == ["unknown", "unknown"]
    assert sides(dicom_dataset(panes, ImageLaterality="B")) == ["right", "left"]
    assert sides(np.hstack([film, other[:, ::-1]])) == ["right", "left"]


@pytest.mark.parametrize("degrees", [-5, 0, 5])
def test_real_pairs_keep_their_sides_when_the_film_is_tilted(grader, real_data, degrees):
    samples = load_set(real_data / "mexp1").select("val")
    pairs = [one for sample in samples if (one := cv2.imread(str(sample.path), 0)).shape[1] > 600]
    turn = cv2.getRotationMatrix2D((380, 140), degrees, 1)
    films = (cv2.warpAffine(np.pad(one, 60), turn, (760, 281)) for one in pairs[:10])
    found = [[knee.side for knee in result.knees] for result in grader.grade_many(films)]
    assert found.count(["right", "left"]) >= 9


def test_a_prosthesis_refuses_that_knee_only(grader, film, replaced):
    result = grader.grade(np.hstack([replaced, film]))

    assert result.status == "graded"
    right, left = result.knees
    assert (right.grade, right.probabilities, right.side) == (None, None, "right")
    assert "prosthesis" in right.reason
    assert (left.reason, left.side) == (None, "left")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda film: film[:, :225], "cut off|No frontal knee"),
        (lambda film: film[:250], "cut off|No frontal knee"),
        (lambda film: film[420:], "No frontal knee"),
        (lambda film: film[::-1], "No frontal knee"),
        (np.rot90, "No frontal knee"),
        (
            lambda film: cv2.resize(film, None, fx=0.2, fy=0.2, interpolation=cv2.INTER_AREA),
            "small",
        ),
    ],
    ids=["one compartment", "no tibia", "shin", "upside down", "on its side", "thumbnail"],
)
def test_a_joint_that_cannot_be_read_is_refused(change, reason, grader, film):
    result = grader.grade(change(film))
    assert result.status == "refused"
    assert any(words in result.reason for words in reason.split("|"))


def test_a_limb_that_ends_in_a_curve_is_a_skyline_view_but_a_straight_edge_is_not(grader, film):
    rounded, collimated = film.copy(), film.copy()
    rows, columns = np.indices(film.shape)
    rounded[(rows > 230) & (np.hypot(rows - 230, columns - 203) > 130)] = 0
    collimated[360:] = 0

    assert "skyline" in grader.grade(rounded).reason
    assert "skyline" in grader.grade(255 - rounded).reason
    assert grader.grade(collimated).status == "graded"


@pytest.mark.parametrize("shape", [(224, 224), (3, 2), (1, 5000), (5000, 2), (900, 700)])
def test_noise_and_ramps_are_refused(shape, grader):
    noise = np.random.default_rng(0).random(shape)
    ramp = np.arange(noise.size).reshape(shape)
    assert [result.status for result in grader.grade_many([noise, ramp])] == ["refused"] * 2


def test_what_is_no_frontal_knee_is_refused(grader, real_data):
    folders = [real_data / "films" / kind for kind in ("lateral", "not-knee", "implant")]
    paths = [path for path in walk(folders) if not path.match("implant*[02468].jpg")]
    assert np.mean([result.status == "refused" for result in grader.grade_many(paths)]) >= 0.95


def test_no_conformance_file_gets_a_grade(grader, real_data):
    results = list(grader.grade_many(walk([real_data / "dicom"])))
    assert len(results) == 22
    assert [
        result.input for result in results if result.status == "graded" or not result.reason
    ] == []


@pytest.mark.parametrize(("name", "least"), [("kneekl", 0.8), ("mexp1", 0.72)])
def test_the_bundled_model_grades_real_validation_images(name, least, grader, real_data):
    scored = kda.evaluate(load_set(real_data / name), grader, split="val")
    assert scored.qwk > least
    assert scored.refused <= 0.01 * scored.n


def test_the_wide_look_is_taken_only_where_another_knee_would_fit(film):
    network, looks = Session(BUNDLED_LOCATOR.read_bytes(), provider="cpu", threads=1), []
    locator = Locator(lambda pixels: looks.append(pixels.size) or network(pixels))
    assert len(locator.find(read(film))) == 1
    assert max(looks) < 150**2
    assert len(locator.find(read(np.pad(film, ((0, 0), (0, 300)))))) == 1
    assert max(looks) > 150**2
