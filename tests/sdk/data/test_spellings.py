"""Spellings that would silently part a patient, or merge or split a grade."""

import pytest

from kda.data import check_set, load_set
from kda.errors import DataError
from tests.sdk.data.making import files


def table(folder, header, cells):
    files(folder, *(f"x{at}.png" for at in range(len(cells))))
    rows = "".join(f"x{at}.png,{cell}\n" for at, cell in enumerate(cells))
    (folder / "t.csv").write_text(f"file,{header}\n{rows}")
    return folder / "t.csv"


def groups(labelled):
    return len({one.group for one in labelled.samples})


@pytest.mark.parametrize("name", ["participant", "Case", "pt", "Patienten-ID", "id_paciente"])
def test_a_column_of_patients_keeps_them_together(tmp_path, name):
    cells = [f"{at % 5},{at // 2}" for at in range(20)]
    assert groups(load_set(table(tmp_path, f"KL,{name}", cells))) == 10


@pytest.mark.parametrize("sides", [("_left", "_right"), ("l", "r"), (" Left", " RIGHT")])
def test_a_number_and_a_side_name_a_patient(tmp_path, sides):
    files(tmp_path, *(f"{at}/00{n}{side}.png" for n in range(5) for at, side in enumerate(sides)))
    labelled = load_set(tmp_path)
    assert groups(labelled) == 5
    assert {(one.grade, one.side) for one in labelled.samples} == {(0, "left"), (1, "right")}


@pytest.mark.parametrize("name", ["P00{}_{}", "knee-{} {}", "OA_1{}{}_AP", "2019_00{}_{}"])
@pytest.mark.parametrize("sides", ["LR", ("left", "Right")])
def test_a_code_and_a_side_join_images_but_name_no_patient(tmp_path, name, sides):
    names = (f"{at}/{name.format(n, side)}.png" for n in range(5) for at, side in enumerate(sides))
    labelled = load_set(files(tmp_path, *names))
    assert groups(labelled) == 5
    assert {(one.patient, one.side) for one in labelled.samples} == {(None, None)}


@pytest.mark.parametrize(
    "name", ["{0}/img{1}_left.png", "{0}/KL{0}_L_{1}.png", "{0}/site{0}_left_{2}.png"]
)
def test_a_code_that_is_no_patients_joins_nothing(tmp_path, name):
    files(tmp_path, *(name.format(grade, n, "wxyz"[n]) for grade in range(5) for n in range(4)))
    assert groups(load_set(tmp_path)) == 20


def test_a_code_does_not_hide_that_a_patients_folder_is_parted(tmp_path, caplog):
    load_set(files(tmp_path, *(f"{n % 2}/{'abc'[n % 3]}/img{n}_L.png" for n in range(90))))
    assert "too large to keep in one split" in caplog.text


def test_a_spreadsheet_that_is_not_read_is_named(tmp_path, caplog):
    files(tmp_path, *(f"{grade}/a.png" for grade in range(5)))
    (tmp_path / "labels.ODS").write_bytes(b"PK")
    with pytest.raises(DataError, match="save it as xlsx or CSV"):
        load_set(tmp_path / "labels.ODS")
    assert len(load_set(tmp_path).samples) == 5
    assert "labels.ODS is in a format that is not read" in caplog.text


def test_a_broken_formula_for_a_patient_is_a_fault_of_its_image(tmp_path):
    (error,) = check_set(table(tmp_path, "KL,patient", ["0,7", "1,#REF!"])).errors
    assert (error.kind, error.files) == ("layout", (tmp_path / "x1.png",))


def test_a_number_that_every_folder_has_names_no_patient(tmp_path):
    files(tmp_path, *(f"{n % 5}/p{n}/1_left.png" for n in range(20)))
    assert groups(load_set(tmp_path)) == 20


def test_minimal_and_mild_are_not_merged_where_one_may_be_kl_1(tmp_path):
    words = ["normal", "Minimal", "mild", "moderate", "severe"]
    folders = files(tmp_path / "folders", *(f"{word}/a.png" for word in words))
    for labelled in folders, table(tmp_path / "table", "KL", words):
        with pytest.raises(DataError, match="nothing names KL 1"):
            load_set(labelled)
    both = load_set(table(tmp_path / "both", "KL", [*words, "doubtful"]))
    assert [one.grade for one in both.samples] == [0, 2, 2, 3, 4, 1]


def test_a_scale_has_each_number_once_and_no_class_for_a_gap(tmp_path):
    path = table(tmp_path, "grade", ["0", "0.0", "7.0", "7", "7.5", '"7,25"', "NA"])
    labelled = load_set(path, task="ordinal", ungraded=True)
    assert labelled.classes == ("0", "7", "7,25", "7.5")
    assert [one.grade for one in labelled.samples] == [0, 0, 1, 1, 3, 2]
    with pytest.raises(DataError, match="row 8: it has no grade"):
        load_set(path, task="ordinal")


def test_many_visits_keep_their_patient(tmp_path):
    names = (
        f"{n}/v{visit}/900000{n}{side}.png" for n in (0, 1) for visit in range(9) for side in "LR"
    )
    assert groups(load_set(files(tmp_path, *names))) == 2


def test_a_number_that_restarts_in_each_class_names_no_patient(tmp_path):
    files(tmp_path, *(f"{grade}/{n}_left.png" for grade in range(5) for n in range(4)))
    assert groups(load_set(tmp_path)) == 20


def test_cases_and_controls_are_not_two_patients(tmp_path):
    cells = [f"{at % 5},{at // 2},{at % 2}" for at in range(20)]
    assert groups(load_set(table(tmp_path, "KL,Study ID,Case", cells))) == 10


def test_folders_and_a_models_classes_are_taken_as_they_are_named(tmp_path):
    folders = files(tmp_path / "folders", "0/a.png", "1/b.png", "unknown/c.png")
    assert load_set(folders, task="ordinal").classes == ("0", "1", "unknown")
    path = table(tmp_path / "table", "grade", ["1", "1.0"])
    labelled = load_set(path, task="ordinal", classes=["1.0", "1"])
    assert [one.grade for one in labelled.samples] == [1, 0]
