import cv2
import numpy as np
import pytest

from kda.data import check_set, load_set
from kda.data.twins import scan
from tests.sdk.data.making import classes, files, save, texture


def summary(problems):
    return sorted((problem.kind, *(path.name for path in problem.files)) for problem in problems)


def test_knees_that_share_only_an_outline_are_sound(tmp_path):
    report = check_set(classes(tmp_path, 6))
    assert (report.ok, report.warnings, report.twins, report.grades) == (True, (), (), (6,) * 5)


@pytest.mark.parametrize(
    "alter",
    [
        lambda film: film[:200, :200],
        lambda film: film[:200, :200][:, ::-1],
        lambda film: film[15:215, 11:211],
        lambda film: ((film[:200, :200] - 0.2) * 1.6).clip(0, 1) ** 1.5,
        lambda film: cv2.resize(film[:200, :200], (333, 333)),
        lambda film: np.sqrt(film[7:207, 18:218][:, ::-1]),
    ],
    ids=["exact", "mirrored", "shifted", "re-windowed", "resized", "several"],
)
def test_a_copy_is_a_twin(tmp_path, alter):
    for seed in range(20):
        save(tmp_path / f"2/{seed}.png", texture(seed, (220, 220))[:200, :200])
    copy = save(tmp_path / "2/copy.png", alter(texture(0, (220, 220))))
    report = check_set(tmp_path)
    assert report.twins == ((tmp_path / "2/0.png", copy),)
    assert report.ok


def test_every_fault_is_listed(tmp_path):
    files(tmp_path, *(f"{name}.png" for name in "abcde"))
    save(tmp_path / "twin.png", texture(0)[:, ::-1])
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:200])
    (tmp_path / "t.csv").write_text(
        "file,grade,patient,split\na,0,,train\ntwin,1,,test\nb,2,Smith,train\nc,2,Smith,val\n"
        "d,,,train\ne,3,,train\ne,2,,train\ngone,1,,train\ncut,1,,train\n"
    )
    report = check_set(tmp_path / "t.csv")
    assert summary(report.errors) == [
        ("conflict", "a.png", "twin.png"),
        ("conflict", "e.png"),
        ("leak", "a.png", "twin.png"),
        ("leak", "b.png", "c.png"),
        ("missing-file",),
        ("missing-grade", "d.png"),
        ("unreadable", "cut.png"),
    ]
    nameless, absent = report.warnings
    assert "4 image(s)" in nameless.message
    assert absent.message == "No knee has grade 4."
    assert "Smith" not in str(report.to_dict())


def test_the_two_knees_of_a_film_may_differ(tmp_path):
    save(files(tmp_path, "a.png") / "copy.png", 0)
    (tmp_path / "t.csv").write_text("file,grade,side\na,1,L\na,3,R\ncopy,1,L\ncopy,3,R\n")
    report = check_set(load_set(tmp_path / "t.csv"))
    assert report.ok
    assert report.twins == ((tmp_path / "a.png", tmp_path / "copy.png"),)


def test_a_set_with_nothing_usable_is_still_reported(tmp_path):
    (tmp_path / "t.csv").write_text("file,grade\na,1\nb,2\n")
    assert summary(check_set(tmp_path / "t.csv").errors) == [("missing-file",)] * 2


def test_recall_on_mexp1(real_data):
    labelled = load_set(real_data / "mexp1")
    listed = {sample.path: sample.group for sample in labelled.samples}
    groups = [[listed[path] for path in group] for group in check_set(labelled).twins]
    assert sum(group.count(label) > 1 for group in groups for label in group) >= 0.95 * 750


def test_whole_films_with_like_outlines_are_not_joined(real_data):
    films = sorted((real_data / "films/frontal").iterdir())
    assert scan([films[at] for at in (1, 41, 11, 47, 19, 78, 152, 193, 17, 58)]).twins == [[8, 9]]


def test_distinct_real_knees_are_not_joined(real_data):
    assert check_set(real_data / "kneekl/val").twins == ()
