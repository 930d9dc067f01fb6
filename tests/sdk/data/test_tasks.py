import pytest

from kda.data import add_set, check_set, load_set
from kda.errors import DataError, UsageError
from tests.sdk.data.making import classes, dicom, files, graded, parts


def test_folders_with_no_grade_among_them_are_classes(tmp_path):
    files(tmp_path, "deep/type 10/a.png", "deep/type 2/x/b.png", "deep/Äpfel/c.png")
    labelled = load_set(tmp_path)
    assert (labelled.task, labelled.classes) == ("classes", ("type 2", "type 10", "Äpfel"))
    assert graded(labelled) == {"a.png": 1, "b.png": 0, "c.png": 2}
    with pytest.raises(DataError, match="holds no labelled set"):
        load_set(tmp_path, task="knee")


def test_split_folders_share_their_classes_whatever_the_case(tmp_path):
    labelled = load_set(files(tmp_path, "train/Cat/a.png", "val/cat/b.png", "test/dog/c.png"))
    assert labelled.classes == ("Cat", "dog")
    assert graded(labelled) == {"a.png": 0, "b.png": 0, "c.png": 1}
    assert parts(labelled) == {"a.png": "train", "b.png": "val", "c.png": "test"}


def test_a_mix_needs_a_task(tmp_path):
    files(tmp_path, "normal/a.png", "tumour/b.png")
    with pytest.raises(DataError, match=r"'tumour' is not a KL grade.*--task"):
        load_set(tmp_path)
    assert load_set(tmp_path, task="classes").classes == ("normal", "tumour")


@pytest.mark.parametrize("names", [("0", "1", "4"), ("-2", "-1", "0.25", "0.5", "2", "10")])
def test_a_task_forces_the_general_reading(tmp_path, caplog, names):
    labelled = load_set(files(tmp_path, *(f"{name}/a.png" for name in names)), task="ordinal")
    assert (labelled.task, labelled.classes) == ("ordinal", names)
    assert "WARNING" not in caplog.text


def test_an_order_by_the_alphabet_is_shown(tmp_path, caplog):
    load_set(files(tmp_path, "low/a.png", "mid/b.png", "high/c.png"), task="ordinal")
    assert "in the order high, low, mid" in caplog.text


def test_names_are_matched_to_given_classes(tmp_path):
    files(tmp_path, "DOG/a.png", "cat/b.png")
    for spec in (tmp_path, load_set(tmp_path)):
        labelled = load_set(spec, task="classes", classes=["dog", "eel", "Cat"])
        assert labelled.classes == ("dog", "eel", "Cat")
        assert graded(labelled) == {"a.png": 0, "b.png": 2}
        with pytest.raises(DataError, match=r"'cat' is not one of the classes \(dog, eel\)"):
            load_set(spec, task="classes", classes=["dog", "eel"])


def test_two_domains_are_not_two_classes(tmp_path):
    files(tmp_path, *(f"{site}/{kind}/a.png" for site in ("east", "west") for kind in "xy"))
    with pytest.raises(DataError, match=r"2 labelled sets \(east, west\)"):
        load_set(tmp_path)


def test_patients_are_not_guessed_to_be_classes(tmp_path):
    for name in ("Ann", "Bo"):
        dicom(tmp_path / name / "IM1", patient=name)
    with pytest.raises(DataError, match="holds no labelled set"):
        load_set(tmp_path)


def test_a_table_with_any_labels_survives_being_added(tmp_path):
    table = files(tmp_path, "a.png", "b.png") / "t.csv"
    table.write_text("file,label,reader 2\na,polyp,none\nb,none,\n")
    add_set("site", table)
    for labelled in (load_set(table), load_set("site")):
        assert (labelled.task, labelled.classes) == ("classes", ("none", "polyp"))
        assert graded(labelled) == {"a.png": 1, "b.png": 0}
        assert labelled.samples[0].readers == {"reader 2": 0}


def test_an_added_set_remembers_its_task(tmp_path, home):
    stored = add_set("retina", classes(tmp_path / "in"), task="ordinal")
    assert stored.classes == ("0", "1", "2", "3", "4")
    assert load_set("retina").task == check_set("retina").task == "ordinal"
    (home / "retina/.kda-set.json").write_text("{")
    with pytest.raises(DataError, match="is damaged"):
        load_set("retina")


@pytest.mark.parametrize("wrong", [{"task": "hips"}, {"classes": "ab"}, {"classes": ["a", "A"]}])
def test_unusable_arguments(tmp_path, wrong):
    with pytest.raises(UsageError):
        load_set(classes(tmp_path), **wrong)
