import shutil
from collections import Counter

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.data import get_testdata_file

from kda.data import load_set, twins
from kda.data.splits import SHARES, draw
from tests.sdk.data.making import classes, dicom, files, parts, save, texture


def single(count):
    names = [f"{n}.png" for n in range(count)]
    return draw([[n] for n in range(count)], [n % 5 for n in range(count)], names, SHARES)


def test_each_grade_is_divided_70_15_15():
    counts = Counter((member % 5, split) for member, split in single(1000).items())
    assert counts == {(grade, s): 2 * share for grade in range(5) for s, share in SHARES.items()}


def test_the_seed_is_fixed():
    assert sorted(member for member, split in single(50).items() if split == "test") == [
        2,
        6,
        18,
        26,
        30,
        44,
        48,
    ]


def test_one_more_image_moves_few_others():
    before, after = single(1000), single(1001)
    assert sum(before[member] != after[member] for member in before) <= 2


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=9), min_size=3), st.randoms())
def test_groups_stay_whole_and_no_split_is_empty(patients, random):
    grades = [grade for patient in patients for grade in patient]
    members = iter(range(len(grades)))
    groups = [[next(members) for _ in patient] for patient in patients]
    names = list(map(str, range(len(grades))))
    drawn = draw(groups, grades, names, SHARES)
    assert set(drawn.values()) == set(SHARES)
    assert all(len({drawn[member] for member in group}) == 1 for group in groups)
    assert draw(random.sample(groups, len(groups)), grades, names, SHARES) == drawn


def test_fifty_images_split_alike_anywhere_and_in_any_order(tmp_path):
    labelled = load_set(classes(tmp_path / "here", 10))
    assert Counter(parts(labelled).values()) == {"train": 35, "val": 8, "test": 7}
    assert {sample.grade for sample in labelled.select("test")} == set(range(5))
    shutil.copytree(tmp_path / "here", tmp_path / "there/deeper")
    rows = [f"{sample.path.name},{sample.grade}" for sample in reversed(labelled.samples)]
    (tmp_path / "there/t.csv").write_text("\n".join(["file,grade", *rows]))
    assert parts(load_set(tmp_path / "there/t.csv")) == parts(labelled)


def test_twins_join_patients_and_are_remembered(tmp_path, monkeypatch, home):
    files(tmp_path, *(f"1/{n // 2}{'LR'[n % 2]}.png" for n in range(12)))
    save(tmp_path / "1/copy.png", texture(0)[:, ::-1])
    labelled = load_set(tmp_path)
    *_, copy = labelled.samples
    together = [sample for sample in labelled.samples if sample.group == copy.group]
    assert [sample.path.stem for sample in together] == ["0L", "0R", "copy"]
    assert {sample.split for sample in together} == {copy.split}
    (memory,) = home.with_name("cache").rglob("*.json")
    assert memory.read_text() == "[[0, 12]]"
    with monkeypatch.context() as patch:
        patch.setattr(twins, "scan", None)
        assert load_set(tmp_path) == labelled
    memory.write_text("[[0, ")
    assert load_set(tmp_path) == labelled
    save(copy.path, 99)
    assert len({sample.group for sample in load_set(tmp_path).samples}) == 7


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, home):
    home.with_name("cache").touch()
    assert len(load_set(classes(tmp_path)).samples) == 10


def test_a_set_of_one_picture_is_still_split_with_a_warning(tmp_path, caplog):
    for n in range(30):
        save(tmp_path / f"1/{n}.png", 0)
    assert load_set(tmp_path).select("test")
    assert "look like one film" in caplog.text


@pytest.mark.parametrize(("patients", "groups"), [(12, 12), (1, 24)])
def test_dicom_gives_the_patient_unless_it_is_a_placeholder(tmp_path, caplog, patients, groups):
    film = pydicom.dcmread(get_testdata_file("CT_small.dcm", download=False))
    (tmp_path / "2").mkdir()
    for n in range(24):
        film.PatientID = f"secret{n % patients}"
        film.PixelData = (texture(n, (128, 128)) * 1000).astype("<i2").tobytes()
        film.save_as(tmp_path / f"2/IM{n:02}")
    samples = load_set(tmp_path).samples
    assert len({sample.group for sample in samples}) == groups
    assert samples[0].patient == ("secret0" if patients > 1 else None)
    assert "secret" not in caplog.text


def test_dicom_under_a_pictures_suffix_still_gives_its_patient(tmp_path):
    for n in range(6):
        dicom(tmp_path / f"2/{n}.jpg", patient=f"p{n // 2}")
    assert len({sample.group for sample in load_set(tmp_path).samples}) == 3


def test_a_files_number_is_not_a_padded_patient_id(tmp_path):
    for number in range(20):
        dicom(tmp_path / f"{number % 5}/{number + 1}L.dcm", patient=f"{number // 2 + 1:04}")
    assert len({one.group for one in load_set(tmp_path).samples}) == 10
