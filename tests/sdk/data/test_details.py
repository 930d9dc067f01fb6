import openpyxl
import pytest

from kda.data import add_set, check_set, load_set
from kda.errors import DataError
from tests.sdk.data.making import files, graded, mexp1_stand_in, parts, zipped

NAMES = [f"{n % 5}/k{n}.png" for n in range(40)]
ROWS = [["File name", "Patient ID", "Side", "Age"]]
ROWS += [[f"k{n}", f"p{n // 2}", "LR"[n % 2], 60] for n in range(40)]


def write(path, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def said(labelled):
    return [
        (one.path.name, one.grade, one.patient, one.side, one.split, one.group, one.columns)
        for one in labelled.samples
    ]


@pytest.fixture
def small(tmp_path):
    files(tmp_path, "0/a.png", "1/b.png", "1/c.png")

    def beside(text, name="patients.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path

    return beside


@pytest.mark.parametrize("inside", ["", "images"])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_class_folders_and_patients_load_as_one_table_of_both(tmp_path, caplog, inside, suffix):
    site = tmp_path / "site"
    files(site / inside, *NAMES)
    if suffix == ".csv":
        write(site / "patients.csv", ROWS)
    else:
        book = openpyxl.Workbook()
        for row in ROWS:
            book.active.append(row)
        book.save(site / "patients.xlsx")
    write(tmp_path / "all.csv", [[*ROWS[0], "KL"], *([*ROWS[n + 1], n % 5] for n in range(40))])

    labelled = load_set(site)

    assert said(labelled) == said(load_set(tmp_path / "all.csv"))
    assert said(labelled)[0][:4] == ("k0.png", 0, "p0", "left")
    assert len({(one.patient, one.split) for one in labelled.samples}) == 20
    assert not caplog.text


@pytest.mark.parametrize("header", ["Patient ID", "Study ID"])
def test_a_stored_copy_keeps_the_patients_and_the_split(tmp_path, header):
    site = files(tmp_path / "site", *NAMES)
    write(site / "patients.csv", [["file", header, "side", "Age"], *ROWS[1:]])
    add_set("copy", zipped(tmp_path / "site.zip", site))
    assert said(load_set("copy")) == said(load_set(site))
    assert len({one.group for one in load_set("copy").samples}) == 20


def test_other_classes_take_patients_too(tmp_path):
    files(tmp_path, "cat/a.png", "dog/b.png")
    write(tmp_path / "t.csv", [["file", "subject"], ["a", "x"], ["b", "y"]])
    assert [(one.grade, one.patient) for one in load_set(tmp_path).samples] == [(0, "x"), (1, "y")]


def test_the_table_gives_the_split_and_holds_out_ungraded_images(small):
    site = small("file,patient,split\na,x,train\nb,y,val\nc,z,test\nu,z,\nv,w,\n")
    labelled = load_set(files(site, "unlabelled/u.png", "unlabelled/v.png"))
    assert parts(labelled) == {"a.png": "train", "b.png": "val", "c.png": "test"}
    assert labelled.own_split
    assert [path.name for path in labelled.pool] == ["a.png", "v.png"]


def test_several_tables_add_up_and_a_film_of_both_knees_has_no_side(small):
    small("file,patient,side\na,x,L\na,x,R\n", "one.csv")
    samples = load_set(small("file,patient,side\nb,y,R\nc,y,L\n", "two.csv")).samples
    assert [(one.patient, one.side) for one in samples] == [
        ("x", None),
        ("y", "right"),
        ("y", "left"),
    ]


def test_gaps_on_either_side_are_counted(small, caplog):
    labelled = load_set(small("file,patient\na,x\ngone,y\n"))
    assert [one.patient for one in labelled.samples] == ["x", None, None]
    assert "1 row(s) of" in caplog.text and "name no image here" in caplog.text
    assert "2 image(s) of" in caplog.text and "have no patient" in caplog.text


@pytest.mark.parametrize(("rest", "warnings"), [("b,y", 1), ("b,y\nc,z", 0)])
def test_images_with_no_patient_are_counted_once_all_tables_are_read(small, caplog, rest, warnings):
    small("file,KL,patient\na,0,x\nb,1,\nc,1,\n", "grades.csv")
    load_set(small(f"file,patient\n{rest}\n"))
    assert caplog.text.count("no patient") == warnings


@pytest.mark.parametrize(
    ("spelt", "same"), [("012", True), ("12.0", True), ("12.1", False), ("120", False)]
)
def test_a_patients_number_is_known_however_a_program_saved_it(small, spelt, same):
    a, b, _ = load_set(small(f"file,patient\na,12\nb,{spelt}\nc,7\n")).samples
    assert (a.group == b.group) == same
    assert check_set(small(f"file,patient\na,{spelt}\n", "more.csv")).ok == same


def test_a_list_of_people_does_not_stop_the_set(small, caplog):
    labelled = load_set(small("name,MRN,operated\nAnn Secret,1,left\n"))
    assert graded(labelled) == {"a.png": 0, "b.png": 1, "c.png": 1}
    assert "name no image here" in caplog.text and "Secret" not in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,patient\na,x\na,y\n", "row 3: it names the same knee as row 2"),
        (
            "file,patient,side\na,x,L\na,y,R\n",
            r"a\.png has more than one patient in .*patients\.csv",
        ),
        ("file,patient,split\na,x,test\n", r"2 image\(s\), such as .*b\.png, get no split"),
        ("file,patient,split\na,x,later\n", "'later' is not a split"),
        ("file,MRN,patient id\na,x,y\n", "could be the patient"),
    ],
)
def test_a_faulty_table_is_named(small, text, message):
    with pytest.raises(DataError, match=message):
        load_set(small(text))


def test_a_name_in_two_class_folders_is_ambiguous(small):
    with pytest.raises(DataError, match=r"'a' could be 0/a\.png or 1/a\.png"):
        load_set(files(small("file,patient\na,x\n"), "1/a.png"))


def test_the_table_is_checked_against_split_folders(tmp_path):
    files(tmp_path, "train/0/a.png", "test/0/b.png")
    (tmp_path / "t.csv").write_text("file,patient\na,x\nb,x\n")
    assert [one.kind for one in check_set(tmp_path).errors] == ["leak"]
    (tmp_path / "t.csv").write_text("file,patient,split\na,x,train\nb,y,val\n")
    with pytest.raises(DataError, match=r"b\.png has more than one split"):
        load_set(tmp_path)


def test_a_table_of_grades_takes_patients_and_keeps_what_it_says(small):
    small("file,grade,side,age\na,0,L,50\na,2,R,50\nb,1,L,60\nc,1,R,70\n", "labels.csv")
    site = small("file,patient,sex\na,x,f\nb,y,m\nc,y,m\n")
    samples = load_set(site).samples
    assert [(one.grade, one.side, one.patient) for one in samples] == [
        (0, "left", "x"),
        (2, "right", "x"),
        (1, "left", "y"),
        (1, "right", "y"),
    ]
    assert samples[0].columns == {"age": "50", "sex": "f"}
    add_set("both", site)
    assert said(load_set("both")) == said(load_set(site))


def test_a_table_may_give_the_split_alone_or_beside_another(small, caplog):
    site = small("file,split\na,train\nb,val\nc,test\n", "splits.csv")
    assert parts(load_set(site)) == {"a.png": "train", "b.png": "val", "c.png": "test"}
    assert not caplog.text
    samples = load_set(small("file,patient\na,x\nb,y\nc,z\n")).samples
    assert [(one.patient, one.split) for one in samples][2] == ("z", "test")


@pytest.mark.parametrize(
    ("graded_by", "values", "column", "others", "clash"),
    [
        ("patient", "123", "MRN", "xxy", "patient"),
        ("Study ID", "112", "Pat ID", "xyy", "patient"),
        ("side", "RRR", "patient,side", ["x,L", "y,R", "z,R"], "side"),
    ],
)
def test_two_tables_that_disagree_are_refused(small, graded_by, values, column, others, clash):
    small(f"file,KL,{graded_by}\n" + "a,0,{}\nb,1,{}\nc,1,{}\n".format(*values), "labels.csv")
    with pytest.raises(DataError, match=rf"a\.png has more than one {clash}"):
        load_set(small(f"file,{column}\n" + "a,{}\nb,{}\nc,{}\n".format(*others)))


@pytest.mark.parametrize(
    "text", ["id,file,side\n1,a,1\n2,b,2\n", "case,file,split,model_grade\n1,1/b.png,test,1\n"]
)
def test_numbered_rows_and_predictions_tell_nothing(small, text, caplog):
    before = load_set(small("", "empty.txt"))
    assert load_set(small(text)) == before
    assert not caplog.text


def test_a_split_for_ungraded_images_alone_is_refused(small):
    site = files(small("file,split\nu,test\n"), "unlabelled/u.png")
    with pytest.raises(DataError, match="get no split"):
        load_set(site, ungraded=True)


def test_a_public_set_keeps_its_split(tmp_path, caplog):
    before = load_set(mexp1_stand_in(tmp_path))
    rows = ([one.path.name, "x", "test"] for one in before.samples)
    write(tmp_path / "t.csv", [["file", "patient", "split"], *rows])
    assert load_set(tmp_path) == before
    assert "mexp1 keeps its own split" in caplog.text


def test_sides_in_another_language_are_read_or_asked_about(small):
    rows = "a,x,links\nb,y,Droite\nc,z,derecha\n"
    samples = load_set(small(f"file,patient,side\n{rows}")).samples
    assert [one.side for one in samples] == ["left", "right", "right"]
    with pytest.raises(DataError, match="'Seite' holds sides"):
        load_set(small(f"file,patient,Seite\n{rows}"))
