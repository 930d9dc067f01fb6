import pytest

from kda.data import add_set, check_set, load_set
from kda.errors import DataError
from tests.sdk.data.making import classes, dicom, files, graded, mexp1_stand_in, save


def pool(labelled):
    return [path.name for path in labelled.pool]


def test_a_folder_with_no_grades(tmp_path):
    files(tmp_path, "a.png", "Ann/2024/b", "Bo/c.png")
    (tmp_path / "notes.png").write_text("no image")
    dicom(tmp_path / "DICOMDIR", patient="")
    labelled = load_set(tmp_path, ungraded=True)
    assert (labelled.task, labelled.samples) == ("knee", ())
    assert pool(labelled) == ["a.png", "b", "c.png"]
    with pytest.raises(DataError, match="has no grades"):
        labelled.select("all")
    other = load_set(tmp_path, task="classes", classes=["x", "y"], ungraded=True)
    assert (other.classes, other.samples, other.pool) == (("x", "y"), (), labelled.pool)


@pytest.mark.parametrize(
    "layout", ["{p}/{s}/IM{i}", "P{p}/{s}/IM{i}", "P{p}/S{s}/{i}/IM", "DICOM/0{p}/S{s}/IM{i}"]
)
def test_numbered_folders_of_an_export_are_no_grades(tmp_path, layout):
    for p, s, i in ((p, s, i) for p in (1, 2, 3) for s in (1, 2) for i in (1, 2)):
        dicom(tmp_path / layout.format(p=p, s=s, i=i), patient=f"id{p}", study=f"{p}.{s}")
    labelled = load_set(tmp_path, task="knee", ungraded=True)
    assert (labelled.samples, len(labelled.pool)) == ((), 12)


def test_many_numbered_folders_are_no_grades(tmp_path):
    labelled = load_set(files(tmp_path, *(f"{n}/a.png" for n in range(1, 21))), ungraded=True)
    assert (labelled.samples, len(labelled.pool)) == ((), 20)


@pytest.mark.parametrize("patient", ["id{}", "anonymous"])
def test_graded_dicom_files_keep_their_grades(tmp_path, patient):
    for n in range(4):
        dicom(tmp_path / f"{n % 2}/IM{n}", patient=patient.format(n))
    assert graded(load_set(tmp_path, ungraded=True)) == {"IM0": 0, "IM1": 1, "IM2": 0, "IM3": 1}


@pytest.mark.parametrize(
    ("names", "table", "message"),
    [
        (["0/a.png", "bad/b.png"], None, "'bad' is not a KL grade"),
        (["x/1/a.png", "y/b.png", "y/c.png"], None, "most images .* lie outside"),
        (["a.png"], "file,grade\na,7\n", "'7' is not a KL grade"),
        (["a.png"], "file,grade\nb,\n", "there is no file"),
        ([], None, "holds no images"),
    ],
)
def test_a_botched_set_is_not_taken_for_an_ungraded_one(tmp_path, names, table, message):
    if table:
        (tmp_path / "t.csv").write_text(table)
    with pytest.raises(DataError, match=message):
        load_set(files(tmp_path, *names), task="knee", ungraded=True)


def test_blank_grades_join_the_pool_unless_their_patient_is_held_out(tmp_path):
    table = files(tmp_path / "in", *(f"{name}.png" for name in "abcdefg")) / "t.csv"
    table.write_text(
        "file,grade,patient,split\na,1,p,train\nb,2,q,val\nc,,Q,\nd,?,r,\ne,,s,test\nf,,s,\n"
    )
    labelled = load_set(table, ungraded=True)
    assert (graded(labelled), pool(labelled)) == ({"a.png": 1, "b.png": 2}, ["a.png", "d.png"])
    assert pool(load_set(table.parent, ungraded=True)) == ["a.png", "d.png", "g.png"]
    with pytest.raises(DataError, match="row 4: it has no grade"):
        load_set(table)
    assert add_set("site", table, ungraded=True).ungraded == 4
    assert pool(load_set("site")) == pool(labelled)


@pytest.mark.parametrize(
    ("grades", "others"),
    [("", "Unlabelled"), ("train", "unlabeled"), ("train", "train/ungraded"), ("x", "ungraded")],
)
def test_an_unlabelled_folder_beside_the_classes(tmp_path, grades, others):
    files(tmp_path / "in", f"./{grades}/2/a.png", f"{others}/1/b.png")
    add_set("site", tmp_path / "in")
    for labelled in (load_set(tmp_path / "in"), load_set("site")):
        assert (graded(labelled), pool(labelled)) == ({"a.png": 2}, ["a.png", "b.png"])


def test_an_ungraded_folder_is_added_and_checked(tmp_path):
    save(files(tmp_path, "x/a.png", "y/b.png") / "y/copy.png", 0)
    dicom(tmp_path / "x/report", patient="p")
    assert add_set("films", tmp_path, ungraded=True).ungraded == 4
    report = check_set("films")
    assert report.ok
    assert sorted(problem.kind for problem in report.warnings) == ["twins", "unreadable"]
    with pytest.raises(DataError, match="has no grades"):
        load_set("films")


def test_labels_have_no_say_in_the_pool_or_its_order(tmp_path):
    def contents(name, grade):
        for seed in range(20):
            save(tmp_path / name / f"{grade(seed)}/{seed}/{seed % 2}.png", seed)
        return [path.read_bytes() for path in load_set(tmp_path / name).pool]

    first = contents("one", lambda seed: seed % 5)
    assert len(first) == 20
    assert contents("other", lambda seed: 4 - seed // 4) == first


def test_a_carved_split_is_ignored_and_an_own_one_is_not(tmp_path):
    classes(tmp_path / "site/train")
    assert len(load_set(files(tmp_path / "site", "test/0/a.png")).pool) == 10
    mexp1 = load_set(mexp1_stand_in(tmp_path / "mexp1"))
    assert set(mexp1.pool) == {sample.path for sample in mexp1.select("train")}
    films = files(tmp_path / "films", "train/a.png", "test/b.png")
    assert pool(load_set(films, ungraded=True)) == ["a.png"]


@pytest.mark.parametrize(
    "text",
    [
        "file,KL\na,Mild\nb,None\n",
        "file,KL left,KL right\na,1,2\nb,none,2\n",
        "file,KL\na,KL 1\nb,KL None\n",
    ],
)
def test_none_is_taken_neither_for_kl_0_nor_for_a_blank(tmp_path, text):
    (files(tmp_path, "a.png", "b.png") / "t.csv").write_text(text)
    with pytest.raises(DataError, match=r"row 3: '.*one' may mean KL 0 or no grade"):
        load_set(tmp_path / "t.csv", ungraded=True)


def test_a_further_readers_none_is_blank_with_a_warning(tmp_path, caplog):
    (files(tmp_path, "a.png", "b.png") / "t.csv").write_text("file,KL,reader 2\na,1,2\nb,0,None\n")
    assert [one.readers for one in load_set(tmp_path / "t.csv").samples] == [{"reader 2": 2}, {}]
    assert "'None'" in caplog.text
