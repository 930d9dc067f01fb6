import re
from collections import Counter

import pytest

from kda.data import load_set
from kda.errors import DataError
from tests.sdk.data.making import classes, files, graded, parts


def test_class_folders_in_any_spelling(tmp_path):
    names = ["0/a.png", "Grade 1/b.PNG", "Mild/deep/c.png", "3Moderate/d", "KL4/e.png"]
    labelled = load_set(files(tmp_path / "site", *names))
    assert graded(labelled) == {"a.png": 0, "b.PNG": 1, "c.png": 2, "d": 3, "e.png": 4}
    assert (labelled.name, labelled.own_split, labelled.known) == ("site", False, None)
    assert load_set(labelled) is labelled


@pytest.mark.parametrize("name", ["test", "labels.csv"])
def test_what_cannot_be_looked_at_is_not_taken_for_absent(tmp_path, name):
    files(tmp_path, "train/0/a.png", "val/2/b.png")
    (tmp_path / name).symlink_to("x" * 300)  # it fails as a closed folder does, even for root
    with pytest.raises(DataError, match=f"{name} cannot be used"):
        load_set(tmp_path)


def test_split_folders_are_kept(tmp_path):
    labelled = load_set(files(tmp_path, "Train/0/a.png", "VALID/2/b.png", "test/2/c.png"))
    assert parts(labelled) == {"a.png": "train", "b.png": "val", "c.png": "test"}
    assert labelled.own_split
    assert {sample.path.name for sample in labelled.select("val+test")} == {"b.png", "c.png"}
    assert labelled.select("all") == labelled.samples
    with pytest.raises(DataError, match="no split 'dev'"):
        labelled.select("dev")


def test_validation_is_carved_from_training_alone(tmp_path):
    files(tmp_path, *(f"train/1/{n}.png" for n in range(20)), "test/1/a.png", "test/1/b.png")
    labelled = load_set(tmp_path)
    assert Counter(parts(labelled).values()) == {"train": 17, "val": 3, "test": 2}
    assert {sample.path.name for sample in labelled.select("test")} == {"a.png", "b.png"}


def test_a_set_of_only_test_images_has_no_training_split(tmp_path):
    with pytest.raises(DataError, match="has no train split"):
        load_set(files(tmp_path, "test/1/a.png")).select("train")


def test_kneekl_names_give_patient_and_side(tmp_path):
    right, left = load_set(files(tmp_path, "0/9000099R.png", "3/9000099L.png")).samples
    assert (left.patient, left.side, right.side) == ("9000099", "left", "right")
    assert left.group == right.group
    assert "9000099" not in left.group


def test_paths_are_absolute(tmp_path, monkeypatch):
    files(tmp_path, "site/0/a.png")
    monkeypatch.chdir(tmp_path)
    assert load_set("site").samples[0].path == tmp_path / "site/0/a.png"


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("train/1Severe/x.png", "1Severe.*both grade 1 and grade 4"),
        ("train/5/x.png", "'5' is not a KL grade"),
        ("holdout/0/x.png", "holdout lies beside split folders"),
        ("train/x.png", "directly in .*train have no grade"),
        ("train/2/.hidden.png", "2 holds no images"),
    ],
)
def test_a_faulty_folder_is_named(tmp_path, extra, message):
    with pytest.raises(DataError, match=message):
        load_set(files(tmp_path, "train/0/a.png", extra))


def test_a_broken_link_is_a_missing_file(tmp_path):
    (classes(tmp_path) / "0/gone.png").symlink_to("nowhere")
    with pytest.raises(DataError, match=r"gone\.png is a broken link"):
        load_set(tmp_path)


def test_a_damaged_image_stays_and_other_files_are_mentioned(tmp_path, caplog):
    files(tmp_path, "0/a.png", "__MACOSX/0/a.png")
    for name in ("empty.png", "Thumbs.db", "photo.heic"):
        (tmp_path / "0" / name).touch()
    assert graded(load_set(tmp_path)) == {"a.png": 0, "empty.png": 0}
    assert "1 file(s) in no known image format" in caplog.text


def test_a_buried_set_is_found_and_several_are_named(tmp_path, caplog):
    files(tmp_path, "a/b/0/x.png", "unsorted/y.png")
    assert graded(load_set(tmp_path)) == {"x.png": 0}
    assert "1 image(s) outside it are left out" in caplog.text
    files(tmp_path, "c/1/z.png")
    with pytest.raises(DataError, match=r"2 labelled sets \(a/b, c\)"):
        load_set(tmp_path)


def test_a_table_beside_class_folders_wins_with_a_warning(tmp_path, caplog):
    (files(tmp_path, "0/a.png", "1/b.png") / "labels.csv").write_text("file,grade\na.png,2\n")
    assert graded(load_set(tmp_path)) == {"a.png": 2}
    assert "leaves out or regrades 2 image(s)" in caplog.text


@pytest.mark.parametrize(
    "rows, differing",
    [("a.png,0", 2), ("a.png,2\nb.png,1", 2), ("a.png,0\nb.png,1\nc.png,1", 0)],
)
def test_a_table_above_class_folders_warns_where_they_differ(tmp_path, caplog, rows, differing):
    files(tmp_path, "knees/png/0/a.png", "knees/png/1/b.png", "knees/png/1/c.png")
    (tmp_path / "labels.csv").write_text(f"file,grade\n{rows}\n")
    assert len(load_set(tmp_path).samples) == len(rows.split())
    counts = re.findall(r"leaves out or regrades (\d+) image", caplog.text)
    assert sum(map(int, counts)) == differing


@pytest.mark.parametrize("folders", [3, 8])
def test_a_table_above_numbered_batches_takes_them_for_no_grades(tmp_path, caplog, folders):
    files(tmp_path, *(f"films/{film % folders + 1}/{film}.png" for film in range(8)))
    rows = "".join(f"{film}.png,{film // 2}\n" for film in range(8))
    (tmp_path / "labels.csv").write_text(f"file,grade\n{rows}")
    assert len(load_set(tmp_path).samples) == 8
    assert "regrades" not in caplog.text


def test_a_foreign_table_does_not_hide_class_folders(tmp_path):
    (files(tmp_path, "0/a.png") / "notes.csv").write_bytes(b"caf\xe9")
    assert graded(load_set(tmp_path)) == {"a.png": 0}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "name is empty"),
        ("nowhere", "kda data list"),
        ("no/where", "no file or folder"),
        ("empty", "holds no labelled set"),
        ("a.zip", "kda data add"),
        ("site/0/a.png", "is not a set"),
        ("site:random", "only a whole mexp1"),
        ("x" * 300, "cannot be used"),
    ],
)
def test_what_is_no_set(tmp_path, monkeypatch, spec, message):
    monkeypatch.chdir(files(tmp_path, "site/0/a.png", "a.zip"))
    (tmp_path / "empty").mkdir()
    with pytest.raises(DataError, match=message):
        load_set(spec)
