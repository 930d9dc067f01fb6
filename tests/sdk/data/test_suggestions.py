import csv
import shutil

import numpy as np
import openpyxl
import pytest

from kda import Grader
from kda.data import load_set, suggest
from kda.data.medoids import medoids
from kda.data.sheets import can_name, write_sheet
from kda.errors import DataError, UsageError
from tests.sdk.data.making import files, graded, save, texture

NAMES = ["=1+1.png", "-2", "0012", "a;@b, c.png", "膝 左/é.png", '"q".png']


@pytest.fixture(scope="module")
def grader():
    return Grader(threads=1, locate=False)


@pytest.fixture
def films(tmp_path):
    return files(tmp_path / "films", *NAMES)


def rows(sheet):
    return list(csv.reader(sheet.read_text(encoding="utf-8-sig").splitlines()))


def test_each_cluster_gets_one_choice_and_taken_ones_get_none():
    rng = np.random.default_rng(0)
    cluster = np.repeat([0, 1, 2], [30, 10, 5])
    features = rng.normal(size=(3, 64))[cluster] + rng.normal(0, 0.1, (45, 64))
    assert cluster[medoids(features, 3)].tolist() == [0, 1, 2]
    assert cluster[medoids(features, 2, taken=1)].tolist() == [1, 2]
    assert medoids(features, 9)[:3] == medoids(features, 3)
    assert sorted(medoids(np.ones((4, 2)), 9)) == [0, 1, 2, 3]


def test_copies_and_refused_images_are_skipped(films, grader, caplog):
    save(films / "mirrored.png", texture(0)[:, ::-1])
    save(films / "blank.png", np.zeros((90, 90)))
    made = suggest(films, 8, model=grader)
    assert (set(made.images), made.considered) == ({films / name for name in NAMES}, 6)
    assert "only 6 distinct images" in caplog.text
    header, *cells = rows(made.sheet)
    assert header == ["file", "side", "grade", "split"]
    assert sorted(cells) == sorted([f"./{name}", "", "", "train"] for name in NAMES)


@pytest.mark.parametrize("saved_as", ["csv", "xlsx"])
def test_a_half_filled_sheet_is_read_back(films, grader, saved_as):
    made = suggest(films, 4, model=grader)
    assert load_set(films, ungraded=True).samples == ()
    header, *cells = rows(made.sheet)
    cells[0][2], cells[1][2] = 3, 0
    if saved_as == "csv":
        with made.sheet.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";").writerows([header, *cells])
    else:
        book = openpyxl.Workbook()
        for row in (header, *cells):
            book.active.append(row)
        book.save(made.sheet.with_suffix(".xlsx"))
    labelled = load_set(shutil.move(films, films.with_name("moved")), ungraded=True)
    assert graded(labelled) == {made.images[0].name: 3, made.images[1].name: 0}
    assert len(labelled.pool) == 6


def test_a_partly_graded_set_gets_other_images_and_keeps_its_grades(tmp_path, grader):
    site = files(tmp_path / "site", "2/a.png", "ungraded/b.png", "ungraded/c.png")
    with pytest.raises(UsageError, match="would hide"):
        suggest(site, 2, model=grader)
    made = suggest(site, 2, model=grader, out=tmp_path / "more.csv")
    assert {path.name for path in made.images} == {"b.png", "c.png"}
    shutil.rmtree(site / "ungraded")
    with pytest.raises(DataError, match="no ungraded image"):
        suggest(site, model=grader)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "old.csv"}, "already exists"),
        ({"out": "sheet.xlsx"}, "must end in .csv"),
        ({"out": "old.csv/sheet.csv"}, "Cannot write"),
        ({"count": 0}, "Ask for 1 to"),
    ],
)
def test_unusable_options(films, tmp_path, grader, options, message):
    (tmp_path / "old.csv").write_text("a morning's work")
    with pytest.raises(UsageError, match=message):
        suggest(films, model=grader, **options)
    assert (tmp_path / "old.csv").read_text() == "a morning's work"


def test_a_folder_of_refused_images_gets_no_sheet(tmp_path, grader):
    save(tmp_path / "blank.png", np.zeros((90, 90)))
    with pytest.raises(DataError, match="accepts none"):
        suggest(tmp_path, model=grader)
    assert not list(tmp_path.glob("*.csv"))


def test_a_sheet_elsewhere_with_a_row_for_each_side(films, tmp_path):
    sheet, film = tmp_path / "sheets/s.csv", films / NAMES[0]
    write_sheet(sheet, [(film, "right"), (film, "left")])
    sheet.write_bytes(sheet.read_bytes().replace(b',""', b",2"))
    found = [(one.path, one.side) for one in load_set(sheet).samples]
    assert found == [(film, "left"), (film, "right")]
    assert not any(can_name(sheet, films / name) for name in ("a\nb", "a ", "caf\udce9"))
