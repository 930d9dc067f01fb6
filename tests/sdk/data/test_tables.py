import re
import zipfile

import openpyxl
import pytest

from kda.data import add_set, cells, limits, load_set
from kda.errors import DataError
from tests.sdk.data.making import files, graded, zipped

CLEAN = {"a.png": 0, "b.png": 2, "17.png": 4}


@pytest.fixture
def table(tmp_path):
    files(tmp_path, *(f"images/{name}" for name in CLEAN))

    def write(text):
        path = tmp_path / "labels.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        "file,grade\nimages/a.png,0\nimages/b.png,2\nimages/17.png,4\n",
        "\ufeffFILE NAME;KL-Grade\r\na.png;0,0\r\nb.png;2,0\r\n17.png;4,0\r\n",
        "Grade\tImage\nNormal\ta\nMild\tb\nKL4\t17",
        '"Knees, 2024\n\nfile,grade,,\n,,,\na.png,0.0,,\n\nb.png,2\nfile,grade,,\n17.png,4\n',
        "sep=;\npath;kl\nC:\\Study\\images\\a.png;0\nimages\\b.png;2\n.\\IMAGES\\17.PNG;4\n",
        '"file", "grade"\r"a.png", "0"\r b.png , 2 \r17.png,4\r',
        "name,file,label,KL\nAnn,a,yes,0\nBo,b,no,2\nCy,17,no,4\n",
    ],
)
def test_a_table_as_people_save_it(table, text):
    assert graded(load_set(table(text))) == CLEAN


def test_a_workbook(table, tmp_path):
    rows = [[], ["Knees"], [None, "File", "Grade", "Patient"], [None, "a", 0, 9000099]]
    rows += [[], [None, "b", "Mild", 2], [None, 17, 4.0, 3]]
    labelled = load_set(workbook(tmp_path / "t.xlsx", notes=[["Read me"]], knees=rows))
    assert graded(labelled) == CLEAN
    assert [sample.patient for sample in labelled.samples] == ["3", "9000099", "2"]
    with pytest.raises(DataError, match="row 8: '7' is not a KL grade"):
        load_set(workbook(tmp_path / "t.xlsx", knees=[*rows, [None, "a", 7]]))
    with pytest.raises(DataError, match=r"several sheets \(one, two\)"):
        load_set(workbook(tmp_path / "t.xlsx", one=rows, two=rows))
    with pytest.raises(DataError, match="no readable workbook"):
        load_set(table("file,grade").rename(tmp_path / "text.xlsx"))


def test_a_merged_cell_holds_for_all_its_rows(table, tmp_path):
    book = openpyxl.Workbook()
    for row in [["file", "grade", "patient"], ["17", 1, "p"], ["a", 2], ["b", 2, "q"]]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(tmp_path / "t.xlsx")
    assert [sample.patient for sample in load_set(tmp_path / "t.xlsx").samples] == ["p", "p", "q"]


def test_optional_columns(table):
    labelled = load_set(
        table(
            "file,grade,Patient ID,Side,Split,Scanner,Reader 2,Reader\n"
            "a,1,p1,R,Training,GE,2,1\na,3,p1,Left,train,GE,,1\n"
            "b,2,N/A,,Validation,Fuji,KL2,2\n17,4,n/a,both,test,,4,2\n"
        )
    )
    last, left, right, other = labelled.samples
    assert (left.grade, left.side, right.grade, right.side) == (3, "left", 1, "right")
    assert [sample.split for sample in labelled.samples] == ["test", "train", "train", "val"]
    assert (left.patient, other.patient, other.side, last.side) == ("p1", None, None, None)
    assert left.group == right.group != other.group != last.group
    assert right.columns == {"Scanner": "GE", "Reader": "1"}
    assert (right.readers, left.readers) == ({"Reader 2": 2}, {})
    assert "p1" not in repr(left).replace(str(left.path), "")


@pytest.mark.parametrize(
    "header",
    ["Side (L/R)", "Knee (R/L)", "R/L", "Right or left", "Affected side", "Index knee", "LEG"],
)
def test_a_side_under_another_header(table, header):
    labelled = load_set(table(f"file,grade,{header},Sex\na,1,R,F\nb,2,left,M\n17,3,,F\n"))
    assert [sample.side for sample in labelled.samples] == [None, "right", "left"]


def test_other_columns_are_not_taken_for_the_side(table):
    for text in ("file,grade,leg\na,1,long\n", "file,grade,operated,side\na,1,R,\n"):
        (sample,) = load_set(table(text)).samples
        assert sample.side is None and len(sample.columns) == 1


@pytest.mark.parametrize(
    ("header", "knees"),
    [
        ("KL right,KL left,Severity", [("left", 1), ("right", 3)]),
        ("K-L R,K-L L,label", [("left", 1), ("right", 3)]),
        ("R grade,L grade,Class", [("left", 1), ("right", 3)]),
        ("KL right,KL left,KL", [(None, 2)]),
        ("KL R,note,grade", [(None, 2)]),
    ],
)
def test_the_stronger_header_gives_the_grades(table, header, knees):
    labelled = load_set(table(f"file,{header}\na,3,1,2\n"))
    assert [(sample.side, sample.grade) for sample in labelled.samples] == knees


@pytest.mark.parametrize("kind", ["csv", "quoted", "xlsx"])
@pytest.mark.parametrize(
    ("upper", "lower"),
    [
        ("file,Patient ID,KL grade,,Age", ",,Right,Left,"),
        ("Knee study,,KL,,", "file,MRN,R,L,Age"),
        ("File,Patient,Right knee,Left knee,", "name,ID,KL,KL,Age"),
        ("file,MRN,KL,KL,Age", "file,MRN,right,left,Age"),
        ("file,Patient ID,KL,,Age", ",(anonymised),right,left,"),
    ],
)
def test_a_header_of_two_rows(table, tmp_path, upper, lower, kind):
    rows = [line.split(",") for line in ("Knees", upper, lower, "a,71,3,1,60")]
    if kind == "xlsx":
        path = workbook(tmp_path / "labels.xlsx", grades=rows)
    else:
        form = '"{}"' if kind == "quoted" else "{}"
        path = table("\n".join(";".join(map(form.format, row)) for row in rows))

    knees = [(one.side, one.grade, one.patient, one.columns) for one in load_set(path).samples]
    assert knees == [("left", 1, "71", {"Age": "60"}), ("right", 3, "71", {"Age": "60"})]


@pytest.mark.parametrize(
    "text",
    [
        "file,,KL,,Pain\n,L,R,L,R\na,1,3,0,2",
        "file,Age,,KL,,Pain\n,,L,R,L,R\na,60,1,3,0,2",
        "file,,KL,,,JSN,\n,R,L,Worst,R,L,Worst\na,4,1,4,2,0,2",
    ],
)
def test_a_centred_heading_gives_no_knee_another_columns_grade(table, text):
    with pytest.raises(DataError, match="head them 'KL left' and 'KL right'"):
        load_set(table(text))


@pytest.mark.parametrize("title", ["KL", ",,KL"])
def test_a_title_does_not_displace_a_whole_header(table, title):
    (sample,) = load_set(table(f"{title}\nfile,grade,Left,Right\na,3,1,0")).samples
    assert (sample.grade, sample.side) == (3, None)


def test_a_side_heads_the_columns_up_to_the_next(table):
    text = ",Right,,Left,\nfile,JSN,KL,JSN,KL\na,2,3,0,1\n"

    left, right = load_set(table(text)).samples
    assert (left.grade, right.grade) == (1, 3)
    assert left.columns == {"Right JSN": "2", "Left JSN": "0"}
    with pytest.raises(DataError, match="row 4: '7' is not a KL grade"):
        load_set(table(text + "b,0,7,0,1\n"))


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("Reader 2 left,reader2_right", "Reader 2"),
        ("KL left (rater B),KL right (rater B)", "KL rater B"),
        ("R2 KL L,R2 KL R", "R 2 KL"),
        ("KL_L_R2,KL_R_R2", "KL R 2"),
    ],
)
def test_further_readers_by_side(table, header, name):
    path = table(f"file,KL right,KL left,{header}\na,3,1,0,4\nb,2,2,,1\n")
    add_set("site", path)

    for labelled in load_set(path), load_set("site"):
        assert [one.readers for one in labelled.samples] == [{name: 0}, {name: 4}, {}, {name: 1}]
        assert not any(one.columns for one in labelled.samples)


def test_a_repeated_row_counts_once(table, caplog):
    assert len(load_set(table("file,grade\na,1\na.png,1\n")).samples) == 1
    assert "row 3: it repeats row 2" in caplog.text


def test_a_patient_in_two_splits_is_warned_of(table, caplog):
    load_set(table("file,grade,patient,split\na,1,Ann,val\nb,1,ANN,test\n"))
    assert "patients in more than one split" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nfile,grade\na,1\n\nb,5\n", "row 6: '5' is not a KL grade"),
        ("file,grade\na,0E+00\nb,2E+00\n", "row 2: '0E.00' is not a KL grade"),
        ("file,grade\na,\n", "row 2: it has no grade"),
        ("file,grade\n,2\n", "row 2: it has a grade but no file"),
        ("file,grade\nc.png,1\nd.png,1\n", r"row 2: there is no file 'c.png'.* lists 1 more"),
        ("file,grade\nother/a.png,1\n", "row 2: there is no file"),
        ("file,grade\na,2,5\n", "row 2: it has more cells than the header"),
        ("file,grade\na,1\na,2\n", "row 3: it names the same knee as row 2"),
        ("file,grade,side\na,1,L\na,2,\n", "row 3: it names the same knee as row 2"),
        ("file,grade,operated\na,1,L\n", "row 1: 'operated' holds sides; call it 'side'"),
        ("file,grade,leg,limb\na,1,L,R\n", "row 1: both 'leg' and 'limb' could be the side"),
        ("file,grade,side\na,1,1\n", "row 2: '1' is not a side"),
        ("file,grade,split\na,1,train\nb,1,\n", "row 3: '' is not a split"),
        ("file,grade,Grade\na,1,2\n", "row 1: both 'grade' and 'Grade'"),
        ('file,grade,note\na,1,"open\nb,2,\n', "row 2: not valid CSV"),
        ("file,grade\n", "no rows below its header"),
        ("a.png,1\n", "no header"),
        ("", "no header"),
        (b"file,grade\ncaf\xe9,1\n", "CSV UTF-8"),
    ],
)
def test_a_fault_names_its_row_and_cause(table, text, message):
    with pytest.raises(DataError, match=message):
        load_set(table(text))


def test_a_name_that_fits_two_files_is_refused(table, tmp_path):
    files(tmp_path, "old/a.png")
    with pytest.raises(DataError, match=r"row 2: 'a' could be images.a\.png or old.a\.png"):
        load_set(table("file,grade\na,1\n"))


def test_the_row_limit(table, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_ROWS", 2)
    assert len(load_set(table("file,grade\na,1\nb,1\n")).samples) == 2
    with pytest.raises(DataError, match="limit of 2 rows"):
        load_set(table("file,grade\na,1\nb,1\n17,1\n"))


@pytest.mark.parametrize("vague", ["label", "Class", "severity"])
@pytest.mark.parametrize("name", ["KL grade (consensus)", "Radiologist KL", "V00XRKL", "k-l final"])
def test_a_vague_header_does_not_displace_a_column_of_kl_grades(table, vague, name):
    rows = "a,0,0\nb,2,1\n17,4,1\n"

    with pytest.raises(DataError, match=f"both '{vague}' and .* hold grades"):
        load_set(table(f"file,{name},{vague}\n{rows}"))
    assert graded(load_set(table(f"file,KL,{vague}\n{rows}"))) == CLEAN
    assert graded(load_set(table(f"file,{vague},weekly falls\n{rows}"))) == CLEAN


@pytest.mark.parametrize("other", ["KL right (final)", "KL rigth"])
def test_one_knees_column_is_not_dropped_for_its_header(table, other):
    with pytest.raises(DataError, match=r"both 'KL left' and 'KL rig"):
        load_set(table(f"file,KL left,{other}\na,0,1\nb,2,3\n"))


@pytest.mark.parametrize("name", ["Train/Test", "dataset", "phase"])
def test_a_column_of_splits_is_the_split_under_any_header(table, name):
    labelled = load_set(table(f"file,KL,{name}\na,0,Train\nb,2,val\n17,4,TEST\n"))

    assert [one.split for one in labelled.samples if one.grade == 4] == ["test"]
    with pytest.raises(DataError, match="row 4: 'tset' is not a split"):
        load_set(table(f"file,KL,{name}\na,0,train\nb,2,val\n17,4,tset\n"))


def test_two_columns_of_splits_are_ambiguous(table):
    with pytest.raises(DataError, match="both 'fold 1' and 'fold 2' could be the split"):
        load_set(table("file,KL,fold 1,fold 2\na,0,train,test\nb,2,test,train\n"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("Affected side", r"row 4: 'L\+R' is not a side"), ("operated", "'operated' holds sides")],
)
def test_one_odd_cell_does_not_hide_a_column_of_sides(table, name, cause):
    with pytest.raises(DataError, match=cause):
        load_set(table(f"file,KL,{name}\na,0,L\nb,2,R\n17,4,L+R\n"))


@pytest.mark.parametrize("header", [["MRN", "KL right", "KL left"], ["file", "KL_R", "KL_L"]])
def test_a_sheet_of_another_layout_is_not_passed_over(table, tmp_path, header):
    sheets = {"new": [header, ["b", 2, 1]], "old": [["file", "label"], ["a", 0]]}

    with pytest.raises(DataError, match=r"several sheets \(new, old\)"):
        load_set(workbook(tmp_path / "labels.xlsx", **sheets))


def test_a_broken_formula_is_an_error_as_in_text(table, tmp_path):
    rows = [["file", "KL right", "KL left"], ["a", "#N/A", 1], ["b", "#REF!", 1]]

    with pytest.raises(DataError, match="row 3: its grade is a broken formula, #REF!"):
        load_set(workbook(tmp_path / "labels.xlsx", grades=rows))


def test_a_grade_merged_across_is_both_knees(table, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Knees"], ["file", "KL right", "KL left"], ["a", 2], ["b", 0, 1]):
        book.active.append(row)
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("B3:C3")
    book.save(tmp_path / "labels.xlsx")

    samples = load_set(tmp_path / "labels.xlsx").samples
    assert {one.side for one in samples if one.grade == 2} == {"left", "right"}


def test_a_folder_says_that_its_table_by_side_is_left_out(table, tmp_path, caplog):
    table("file,KL left,KL right\na,0,1\n")
    (tmp_path / "ages.csv").write_text("file,age\na,60\n")

    assert len(load_set(tmp_path, ungraded=True).pool) == 3
    assert "labels.csv are left out" in caplog.text
    assert "ages.csv" not in caplog.text


@pytest.mark.parametrize(("folders", "sheets"), [("01", "a"), (("cat", "dog"), "a"), ("01", "ab")])
def test_a_workbook_by_patient_is_parsed_once_and_reported_once(
    tmp_path, monkeypatch, caplog, folders, sheets
):
    files(tmp_path, *(f"{name}/{name}.png" for name in folders))
    rows = [["MRN", "KL left", "KL right"], [71, 1, 2]]
    book = workbook(tmp_path / "clinic.xlsx", **dict.fromkeys(sheets, rows))
    parsed, read_sheets = [], cells.read_sheets
    monkeypatch.setattr(cells, "read_sheets", lambda path: parsed.append(path) or read_sheets(path))

    assert [one.grade for one in load_set(tmp_path).samples] == [0, 1]
    assert parsed == [book]
    assert caplog.text.count("clinic.xlsx are left out") == 1


@pytest.mark.parametrize("name", ["Side (1=R, 2=L)", "Index knee"])
def test_coded_sides_are_not_passed_over(table, name):
    with pytest.raises(DataError, match="does not say left or right"):
        load_set(table(f'file,KL,"{name}"\na,0,1\nb,2,2\n17,4,1\n'))


@pytest.mark.parametrize("name", ["Study ID", "Patient ID (anon)", "PatID", "NHS number", "ID"])
def test_a_patient_under_a_loose_header_stays_together_also_once_added(table, name):
    path = table(f"file,KL,{name},site id\na,0,x,1\nb,2,x,2\n17,4,y,2\n")
    add_set("site", path)

    for spec in (path, "site"):
        groups = {one.path.stem: one.group for one in load_set(spec).samples}
        assert groups["a"] == groups["b"] != groups["17"]


@pytest.mark.parametrize("name", ["17L", "17_L", "17-L", "17 L"])
def test_a_name_gives_the_patient_and_the_side(tmp_path, name):
    files(tmp_path, f"0/{name}.png", "2/other.png")

    assert ("17", "left") in {(one.patient, one.side) for one in load_set(tmp_path).samples}


def test_a_broken_formula_is_no_patient(table):
    with pytest.raises(DataError, match="row 2: its patient is a broken formula"):
        load_set(table("file,KL,patient\na,0,#REF!\n"))


def test_a_yes_or_no_label_does_not_displace_the_readers_grades(table):
    with pytest.raises(DataError, match="both 'label' and 'KL reader 1' hold grades"):
        load_set(table("file,label,KL reader 1\na,0,0\nb,1,2\n17,1,4\n"))


def test_other_grades_beside_a_clear_header_get_a_warning(table, caplog):
    assert graded(load_set(table("file,KL,Final grade\na,0,1\nb,2,2\n17,4,4\n"))) == CLEAN
    assert "'Final grade' hold grades; the second is not used" in caplog.text


def test_columns_that_only_look_like_grades_are_just_columns(table):
    header = "file,label,grader,JSN grade,kl_name,KL>=2,KL reader ID"
    labelled = load_set(
        table(f"{header}\na,0,1,0,normal,0,1\nb,2,2,1,mild,1,2\n17,4,1,3,severe,1,1")
    )

    assert graded(labelled) == CLEAN
    assert not any(one.readers for one in labelled.samples)


def test_other_sheets_and_merged_headings_do_no_harm(table, tmp_path):
    rows = [["file", "KL grade"], ["a", 0, "normal"], ["b", 2], ["17", 4], [None, None, "By A"]]
    others = {"pain": [["MRN", "Severity"], [1, "mild"]], "left out": [["MRN", "KL"], [2]]}
    path = workbook(tmp_path / "labels.xlsx", grades=rows, **others)
    book = openpyxl.load_workbook(path)
    book["grades"].merge_cells("B1:C1")
    book.save(path)

    assert graded(load_set(path)) == CLEAN


def with_results(path, result, settings):
    """The workbook as another program stores it: each formula with a result."""
    with zipfile.ZipFile(path) as parts:
        members = {name: parts.read(name) for name in parts.namelist()}
    for name, content in members.items():
        content = re.sub(rb"</f><v( ?/>|></v>)", b"</f><v>%d</v>" % result, content)
        members[name] = content.replace(b'fullCalcOnLoad="1"', settings)
    return zipped(path, members)


def test_a_formula_counts_only_once_it_is_calculated(table, tmp_path):
    path, rows = tmp_path / "t.xlsx", [["file", "KL right", "KL left"], ["a", 1, "=B2+2"]]
    for stored in (lambda book: book, lambda book: with_results(book, 0, b'fullCalcOnLoad="1"')):
        with pytest.raises(DataError, match="row 2: its grade is a formula with no result"):
            load_set(stored(workbook(path, knees=rows)))
    for result, settings in (0, b""), (3, b'fullCalcOnLoad="1"'):
        samples = load_set(with_results(workbook(path, knees=rows), result, settings)).samples
        assert [one.grade for one in samples] == [result, 1]
    unused = workbook(path, knees=[["file", "KL", "age"], ["a", 1, "=60+2"]])
    assert [one.grade for one in load_set(unused).samples] == [1]


def test_a_column_of_peoples_names_is_not_quoted(table):
    with pytest.raises(DataError, match="nothing under 'Name' names an image") as raised:
        load_set(table("Name,Age,KL\nJane Doe,60,2\n"))
    assert "Jane" not in str(raised.value)
