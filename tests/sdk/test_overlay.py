import json
import threading
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import kda
from kda import Knee, Result, overlay
from kda.reading import read
from kda.results import Evidence
from kda.saving import grade_and_save
from kda.synthetic import draw_knee
from kda.windows import Window


@pytest.fixture(scope="module")
def grader():
    return kda.Grader(locate=False, threads=2)


def film(width=512, height=256, **changes):
    pixels = np.full((height, width), 100, np.uint8)
    pixels[0, :2] = 0, 255
    return replace(read(pixels), **changes)


def evidence(window=(100, 60, 200, 160)):
    """Grade 3 is favoured at the upper right, and every grade is raised at the lower left."""
    activation = np.zeros((5, 5, 5), np.float32)
    activation[3, 1, 3], activation[:, 3, 1] = 1, 9
    crop = np.full((50, 50), 100, np.uint8)
    return Evidence(crop, Window(*window), np.zeros(1), activation, np.full(5, 0.2))


def graded(box=(100, 60, 200, 160), evidence=None):
    return Result("film", "graded", None, (Knee(3, (0, 0, 0, 1, 0), "left", box, None, evidence),))


def hottest(picture):
    warmth = picture[..., :2].sum(axis=2, dtype=int) - 2 * picture[..., 2].astype(int)
    return np.argwhere(warmth == warmth.max()).mean(axis=0)[::-1]


def test_the_map_of_a_levelled_joint_is_turned_back():
    picture = overlay.draw(film(), graded(evidence=replace(evidence(), turn=90)))

    assert hottest(picture[130:310, 210:390]) + np.array([210, 130]) == pytest.approx(
        (340, 260), abs=6
    )


def save_knee(path, grade=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(draw_knee(grade, "a", np.random.default_rng(grade))).save(path, "PNG")
    return path


@pytest.mark.parametrize(
    ("size", "aspect", "shape"),
    [((512, 256), 1, (512, 1024)), ((512, 256), 4, (1024, 512)), ((40, 4000), 1, (1024, 10))],
)
def test_the_picture_has_true_proportions(size, aspect, shape):
    picture = overlay.draw(film(*size, aspect=aspect), graded((0, 0, *size)))
    assert (picture.shape, picture.dtype) == ((*shape, 3), np.uint8)


def test_boxes_follow_the_scale_and_leave_the_film_alone():
    result = graded()
    refused = Knee(None, None, "right", (300, 60, 400, 160), "The knee has a prosthesis.")
    picture = overlay.draw(film(), replace(result, knees=(*result.knees, refused)))
    assert tuple(picture[220, 200]) == tuple(picture[319, 300]) == overlay.GRADED
    assert tuple(picture[220, 600]) == overlay.REFUSED
    assert (picture[130:310, 210:390] == 100).all()


def test_close_knees_keep_both_labels_readable():
    first = graded((10, 400, 110, 500))
    second = replace(first.knees[0], box=(150, 400, 250, 500))
    alone = overlay.draw(film(400, 1024), first)
    both = overlay.draw(film(400, 1024), replace(first, knees=(*first.knees, second)))
    assert (both[:400] == alone[:400]).all() and (both[502:540] != alone[502:540]).any()


@pytest.mark.parametrize("order", [1, -1])
def test_stacked_knees_each_keep_their_label(order):
    upper, lower = (graded((100, y, 300, y + 200)).knees[0] for y in (200, 420))

    def rows_of_label(changed):
        knees = [replace(one, grade=0) if one is changed else one for one in (upper, lower)]
        before, after = (
            overlay.draw(film(512, 1024), Result("film", "graded", None, tuple(some[::order])))
            for some in ([upper, lower], knees)
        )
        return np.flatnonzero((before != after).any(axis=(1, 2)))

    assert rows_of_label(upper).max() <= 200
    assert rows_of_label(lower).min() >= 420


def test_sides_grades_and_reasons_are_written_but_no_name():
    result = graded()
    plain = overlay.draw(film(), result)
    for change in ({"side": "right"}, {"grade": 2}):
        other = replace(result, knees=(replace(result.knees[0], **change),))
        assert (overlay.draw(film(), other) != plain).any()
    assert (overlay.draw(film(), replace(result, input="Jane Doe.dcm")) == plain).all()
    one, another = (overlay.draw(film(), Result("film", "refused", why)) for why in ("A.", "B."))
    assert (one != another).any()


@pytest.mark.parametrize(
    ("window", "aspect", "place"),
    [((100, 60, 200, 160), 1, (340, 180)), ((-40, 60, 60, 160), 2, (60, 360))],
)
def test_the_heat_lies_where_the_grade_is_favoured(window, aspect, place):
    picture = overlay.draw(film(aspect=aspect), graded(evidence=evidence(window)))
    assert hottest(picture) == pytest.approx(place, abs=3)


def test_one_map_for_all_grades_is_still_shown():
    same = evidence()
    same.activation[:] = same.activation[0]
    assert hottest(overlay.heat_map(same, 3)) == pytest.approx((15, 35), abs=1)


def write_overlays(grader, paths, folder):
    return ((one.result, one.overlay) for one in grade_and_save(grader, paths, overlays=folder))


def test_inputs_of_one_name_get_a_picture_each(grader, tmp_path):
    names = ["a/knee.png", "a/knee.tif", "b/knee.png", f"b/{'膝' * 83}.png"]
    inputs = [save_knee(tmp_path / name, grade) for grade, name in enumerate(names)]
    junk = tmp_path / "b" / "junk.png"
    junk.write_text("junk")
    made = list(write_overlays(grader, [tmp_path / "a", tmp_path / "b"], tmp_path / "out"))
    assert [result.input for result, picture in made if not picture] == [str(junk)]
    for path, (result, picture) in zip(inputs, [one for one in made if one[1]], strict=True):
        assert result == grader.grade(path)
        expected = overlay.draw(read(path), grader.grade(path, explain=True))
        assert (np.asarray(Image.open(picture)) == expected).all()


def test_no_file_is_replaced_and_no_picture_graded_unasked(grader, tmp_path):
    knee, taken = save_knee(tmp_path / "knee.png"), save_knee(tmp_path / "00001-knee.overlay.png")
    before = taken.read_bytes()
    assert [picture.name for _, picture in write_overlays(grader, [knee, taken], tmp_path)] == [
        "00001-knee-2.overlay.png",
        "00002-00001-knee.overlay.overlay.png",
    ]
    assert taken.read_bytes() == before
    assert [result.input for result, _ in write_overlays(grader, [tmp_path], tmp_path)] == [
        str(knee)
    ]


def test_pictures_are_drawn_in_parallel_and_on_demand(grader, tmp_path, monkeypatch):
    both = threading.Barrier(2, timeout=30)

    def draw(*_):
        both.wait()
        return np.zeros((4, 4, 3), np.uint8)

    monkeypatch.setattr("kda.saving.draw", draw)
    paths = iter([save_knee(tmp_path / "knee.png")] * 10)
    made = write_overlays(grader, paths, tmp_path / "out")
    next(made)
    assert next(paths) and next(paths)
    assert len(list(made)) == 7


def test_the_command_names_each_picture(kda_command, tmp_path):
    save_knee(tmp_path / "knee.png")
    options = ["--no-locate", "--threads", 1, "--overlay"]
    code, out, _ = kda_command("grade", "knee.png", "gone.png", "--json", *options, "out")
    pictures = [json.loads(line)["overlay"] for line in out.splitlines()]
    assert (code, pictures[1], Image.open(pictures[0]).size) == (1, None, (1024, 1024))
    assert kda_command("grade", "knee.png", *options, "knee.png")[0] == 2


def test_an_overlay_is_never_graded_as_a_film(grader, tmp_path):
    ((_, picture),) = write_overlays(grader, [save_knee(tmp_path / "knee.png")], tmp_path)
    renamed = picture.rename(tmp_path / "film.png")

    with Image.open(renamed) as opened:
        for source in (renamed, renamed.read_bytes(), opened):
            assert "kda's own results" in grader.grade(source).reason
