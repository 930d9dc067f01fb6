import shutil
from dataclasses import replace

import pytest

from kda.data import add_set, archives, list_sets, load_set
from kda.errors import DataError, UsageError
from tests.sdk.data.making import classes, files, graded, mexp1_stand_in, parts, zipped


def test_a_folder_is_copied_and_listed(tmp_path, home):
    assert list_sets() == ()
    stored = add_set("site", classes(tmp_path / "in/deep").parent)
    assert (stored.path, stored.grades) == (home / "site", (2, 2, 2, 2, 2))
    assert parts(load_set("site")) == parts(load_set(tmp_path / "in/deep"))
    (home / "junk").mkdir()
    junk, site = list_sets()
    assert site == stored
    assert "holds no labelled set" in junk.problem


def test_a_table_is_copied_with_its_images_and_columns(tmp_path):
    files(tmp_path, "films/a.png", "films/x/b.png", "films/c.png", "films/unused.png")
    table = tmp_path / "sheets/t.csv"
    table.parent.mkdir()
    table.write_text(
        "image;grade;subject;side;label;reader 2\n../films/a.png;1;p;L;x, y;2\n"
        "../films/a.png;2;p;R;;\n../films/x/b.png;Mild;q;;z;3\n../films/c.png;0;;;;0\n"
    )
    before = load_set(table).samples
    add_set("site", table)
    shutil.rmtree(tmp_path / "films")
    after = load_set("site").samples
    assert [replace(one, path=one.path.read_bytes() and one.path.name) for one in after] == [
        replace(one, path=one.path.name) for one in before
    ]


def test_zips_within_zips_within_a_folder(tmp_path):
    inner = zipped(tmp_path / "inner.zip", classes(tmp_path / "set"), "a\\b/")
    members = {"x/inner.zip": inner.read_bytes(), "__MACOSX/x/._inner.zip": b"", "read.me": b""}
    zipped(tmp_path / "download/outer.zip", members)
    add_set("site", tmp_path / "download")
    assert graded(load_set("site")) == graded(load_set(tmp_path / "set"))


def test_a_zip_for_each_split(tmp_path):
    zipped(tmp_path / "in/test.zip", files(tmp_path / "a", "0/a.png"), "test/")
    zipped(tmp_path / "in/val.zip", files(tmp_path / "b", "0/b.png"))
    add_set("site", tmp_path / "in")
    assert parts(load_set("site")) == {"a.png": "test", "b.png": "val"}


def test_the_first_expert_is_picked_for_mexp1_alone(tmp_path):
    mexp1_stand_in(tmp_path / "in/Knee/MedicalExpert-I")
    files(tmp_path / "in/Knee/MedicalExpert-II", "0Normal/NormalG0 (1).png")
    archive = zipped(tmp_path / "download.zip", tmp_path / "in")
    with pytest.raises(DataError, match=r"download\.zip holds 2 .*Expert-I, Knee/MedicalExpert-II"):
        add_set("mine", archive)
    assert add_set("mexp1", archive).known == "mexp1"
    with pytest.raises(DataError, match="is incomplete, with 0 of the 8,260"):
        add_set("kneekl", tmp_path / "in")


def test_the_224_px_copy_is_picked_from_the_kneekl_download(real_data, tmp_path, home):
    names = [path.relative_to(real_data / "kneekl") for path in real_data.glob("kneekl/*/*/*")]
    members = {
        f"ClsKLData/kneeKL{size}/{name}": size.encode()
        for size in ("299", "224")
        for name in [*names, "auto_test/0/9003175_1.png"]
    }
    members |= {"DetKneeData/train/1.png": b"", "DetKneeData/H5/1.h5": b""}
    assert add_set("kneekl", zipped(tmp_path / "d.zip", members, "KneeXrayData/")).known == "kneekl"
    assert (home / "kneekl" / names[0]).read_text() == "224"
    assert sorted(path.name for path in (home / "kneekl").iterdir()) == ["test", "train", "val"]


def test_nothing_is_overwritten(tmp_path):
    add_set("site", files(tmp_path / "a", "0/a.png"))
    with pytest.raises(DataError, match="already exists"):
        add_set("site", files(tmp_path / "b", "1/b.png"))
    assert graded(load_set("site")) == {"a.png": 0}


def test_an_interrupted_add_leaves_nothing(tmp_path, home, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(shutil, "copyfileobj", interrupt)
    with pytest.raises(KeyboardInterrupt):
        add_set("site", classes(tmp_path))
    assert not list(home.iterdir())


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\\b", "a:random", ".hidden", "a "])
def test_a_name_must_be_one_plain_folder(tmp_path, name):
    with pytest.raises(UsageError, match="cannot name a set"):
        add_set(name, tmp_path)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"../../out.png": b""}, "leads outside"),
        ({"0\\..\\..\\out.png": b""}, "leads outside"),
        ({"C:out.png": b""}, "leads outside"),
        ({"0/a.png": b"", "0\\a.png": b""}, "twice"),
        ({"inner.zip": b"half a download"}, r"inner\.zip cannot be unpacked"),
        ({"0/a.png": b"", "1/": b""}, r"a\.zip.1 holds no images"),
        ({"read.me": b""}, r"a\.zip holds no labelled set"),
    ],
)
def test_a_faulty_zip_leaves_nothing(tmp_path, home, members, message):
    with pytest.raises(DataError, match=message):
        add_set("site", zipped(tmp_path / "a.zip", members))
    assert not list(home.iterdir())


def test_an_absolute_path_in_a_zip_is_refused(tmp_path):
    with pytest.raises(DataError, match="leads outside"):
        add_set("site", zipped(tmp_path / "a.zip", {str(tmp_path / "out.png"): b""}))
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_MEMBERS", "MAX_NESTING"])
def test_the_limits_of_a_zip(tmp_path, monkeypatch, limit):
    inner = zipped(tmp_path / "inner.zip", {"0/a.png": b"knee"})
    monkeypatch.setattr(archives, limit, 1)
    with pytest.raises(DataError, match="is over"):
        add_set("site", zipped(tmp_path / "a.zip", {"inner.zip": inner.read_bytes()}))


@pytest.mark.parametrize("column", ["patient", "KL"])
def test_a_table_beside_a_zip_counts_as_beside_its_images(tmp_path, column):
    loose = classes(tmp_path / "loose")
    download = zipped(tmp_path / "download/images.zip", loose).parent
    rows = "".join(f"{path.name},3\n" for path in loose.rglob("*.png"))
    (download / "table.csv").write_text(f"file,{column}\n{rows}")

    add_set("site", download)

    said = {one.patient or str(one.grade) for one in load_set("site").samples}
    assert said == {"3"}


@pytest.mark.parametrize(("folder", "archive"), [("train", "test.zip"), ("", "4.zip")])
def test_a_part_that_is_still_zipped_is_named(tmp_path, caplog, folder, archive):
    files(tmp_path / "in" / folder, "0/a.png", "1/b.png")
    for name in archive, "0.zip", "code.zip":
        zipped(tmp_path / "in" / (folder if name == "0.zip" else "") / name, {"x.png": b""})

    add_set("site", tmp_path / "in")

    assert [one.getMessage() for one in caplog.records] == [
        f"{tmp_path / 'in' / archive} is left out; unpack it, like the rest of the set."
    ]
