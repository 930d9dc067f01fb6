import datetime

import numpy as np
import pytest

from kda.data import add_set, check_set, load_set
from kda.data.words import days_named
from kda.errors import DataError
from tests.dicom_files import write_dicom
from tests.sdk.data.making import dicom, texture
from tests.sdk.data.test_tables import workbook

FILMS = {
    "ann-left": {"PatientID": "0071", "ImageLaterality": "L", "ViewPosition": "AP"},
    "ann-right": {"PatientID": "0071", "ImageLaterality": "R"},
    "ann-side": {"PatientID": "0071", "ImageLaterality": "R", "ViewPosition": "RL"},
    "ann-raw": {"PatientID": "0071", "PresentationIntentType": "FOR PROCESSING"},
    "ann-mr": {"PatientID": "0071", "Modality": "MR", "StudyDate": "20190101"},
    "bo-both": {"PatientID": "B82", "AccessionNumber": "A2", "SeriesDescription": "AP bilateral"},
    "bo-side": {"PatientID": "B82", "AccessionNumber": "A2", "SeriesDescription": "Knee_lat"},
    "cy-old": {"PatientID": "93", "AccessionNumber": "A3", "StudyDate": "20200304"},
    "cy-new": {"PatientID": "93", "AccessionNumber": "A4", "ViewPosition": "LL"},
}
KNEES = {("ann-left", "left", 1), ("ann-right", "right", 2)}
KNEES |= {("bo-both", "left", 0), ("bo-both", "right", 4)}


@pytest.fixture
def table(tmp_path):
    (tmp_path / "films").mkdir()
    for seed, (name, tags) in enumerate(FILMS.items()):
        usual = {"Modality": "DX", "StudyDate": "20240201", "AccessionNumber": "A1"}
        pixels = (texture(seed) * 4095).astype(np.uint16)
        write_dicom(tmp_path / "films" / name, pixels, **usual | tags)
    dicom(tmp_path / "films/report.dcm", patient="B82")

    def write(text):
        (tmp_path / "readings.csv").write_text(text)
        return tmp_path / "readings.csv"

    return write


def knees(spec):
    return {(one.path.name, one.side, one.grade) for one in load_set(spec).samples}


@pytest.mark.parametrize(
    "text",
    [
        "Patient ID,Side,KL\n71,L,1\n0071,R,2\nb82,L,0\nB82,R,4\n93,L,\nTotal,,\n",
        "Accession No.;Knee;Grade\nA1;left;1\nA1;right;2\nA2;left;0\nA2;right;4\n",
        "Name,MRN,KL right,KL left\nAnn,71,2,1\nBo,B82,4,0\nCy,93,-,\n",
        "Name,MRN,Side,KL\nAnn,71,L,1\nAnn,71,R,2\nBo,B82,L,0\nBo,B82,R,4\n",
        "MRN,Grader,Date,L knee K-L grade,KLRight\n71,X,1/2/24,1,2\nB82,Y,2/1/2024,0,4\n",
        "file,KL_L,KL_R\nann-left,1,\nann-right,,2\nbo-both,0,4\n",
    ],
)
def test_a_table_as_a_clinic_keeps_it(table, text):
    assert knees(table(text)) == KNEES


def test_a_file_exported_twice_is_one_film(table, tmp_path):
    (tmp_path / "films/copy").write_bytes((tmp_path / "films/ann-left").read_bytes())
    assert knees(table("MRN,Side,KL\n71,L,1")) == {("ann-left", "left", 1)}


def test_rows_with_no_grade_are_counted(table, caplog):
    assert len(load_set(table("MRN,Side,KL\n71,L,1\n71,R,n/a\nB82,L,")).samples) == 1
    assert "2 row(s)" in caplog.text


def test_a_workbook_by_patient_is_checked_split_and_stored(table, tmp_path):
    day = datetime.date(2024, 2, 1)
    rows = [["Readings"], ["MRN", "Exam date", "Left KL", "Right KL", "Age"]]
    book = workbook(tmp_path / "t.xlsx", knees=[*rows, [71, day, 1, 2, 60], ["B82", day, 0, 4, 70]])
    samples = load_set(book).samples
    assert {(one.patient, one.columns["Age"]) for one in samples} == {("0071", "60"), ("B82", "70")}
    assert len({(one.group, one.split) for one in samples}) == 2
    assert check_set(book).ok
    assert knees(add_set("clinic", book).path) == KNEES


DATES = "Study date", "Exam date (dd/mm/yyyy)", "StudyDateTime", "XR date", "Date of service"


def test_a_date_that_is_not_used_is_named(table, caplog):
    knees(table("Patient,KL,Date of birth,Aufnahmedatum\nB82,3,1950-01-01,2020-03-04"))
    assert "'Aufnahmedatum' is not compared" in caplog.text and "birth" not in caplog.text


@pytest.mark.parametrize(
    "column",
    [*(f"{name}\n93,3,2020-03-04" for name in DATES), "Accession\n93,3,a3", "Acc #\n93,3,a3"],
)
def test_a_date_or_an_accession_number_chooses_the_visit(table, column):
    assert knees(table(f"Patient,KL,{column}")) == {("cy-old", None, 3)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("MRN,KL\n93,3", "films from several visits"),
        ("MRN,KL\n71,3", "could mean films.ann-left or films.ann-right; give its side"),
        ("MRN,KL\n5551234,3", "no DICOM image in or below .* has its patient ID"),
        ("MRN,KL\n,3", "a grade but no patient"),
        ("MRN,KL,Date\nB82,3,2023-02-01", "no film of its patient has its date"),
        ("MRN,KL,Date\nB82,3,5551234 spring", "its date cannot be read"),
        ("MRN,KL,Accession\nB82,3,A1", "has its accession number"),
        ("MRN,KL left\nB82,3\nB82,2", "same knee as row 2"),
        ("MRN,KL left,Left grade\nB82,3,3", "both 'KL left' and 'Left grade'"),
        ("MRN,Left,Right\nB82,3,3", "no header"),
    ],
)
def test_nothing_is_guessed_and_no_patient_is_named(table, text, message):
    with pytest.raises(DataError, match=message) as refusal:
        load_set(table(text))
    assert not any(secret in str(refusal.value) for secret in ("5551234", "B82"))


def test_numbers_that_differ_only_in_leading_zeros_are_not_merged(table, tmp_path):
    write_dicom(tmp_path / "films/other", np.eye(8, dtype=np.uint8), PatientID="71")
    with pytest.raises(DataError, match="fits several patients"):
        load_set(table("MRN,Side,KL\n71,L,1"))


def test_an_anonymisers_one_patient_id_does_not_join_every_visit(tmp_path):
    for visit in range(21):
        pixels = (texture(visit) * 255).astype(np.uint8)
        write_dicom(tmp_path / f"{visit}.dcm", pixels, PatientID="X", AccessionNumber=f"A{visit}")
    rows = "".join(f"A{visit},1,2\n" for visit in range(21))
    (tmp_path / "t.csv").write_text(f"Accession,KL left,KL right\n{rows}")
    assert len({one.group for one in load_set(tmp_path / "t.csv").samples}) == 21


def test_a_table_by_patient_is_used_only_when_it_is_named(table):
    folder = table("MRN,KL left,KL right\n71,1,2").parent
    assert not load_set(folder, ungraded=True).samples
    with pytest.raises(DataError, match="give its own path"):
        load_set(folder)


@pytest.mark.parametrize(
    "text",
    ["2024-01-31 00:00:00", "20240131", "31.01.2024", "1/31/24", "31-Jan-24", "Jan 31, 2024"],
)
def test_a_date_as_people_write_it(text):
    assert days_named(text) == {"20240131"}
