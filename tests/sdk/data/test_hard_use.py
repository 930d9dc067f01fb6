import errno
import os
import shutil
import subprocess
import sys
import tracemalloc
import zipfile

import openpyxl
import pytest

from kda.data import add_set, check_set, limits, list_sets, load_set
from kda.errors import DataError
from tests.sdk.data.making import classes, files, graded, save, texture, zipped


@pytest.mark.parametrize(
    ("limit", "unit"),
    [("MAX_TABLE_ROWS", "rows"), ("MAX_TABLE_CELLS", "cells"), ("MAX_TABLE_BYTES", "bytes")],
)
def test_a_table_over_a_limit_is_refused_without_being_held(tmp_path, monkeypatch, limit, unit):
    (tmp_path / "t.csv").write_text("file,grade\n" + f"{'a' * 2000},1\n" * 2002)
    monkeypatch.setattr(limits, limit, 2000)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=f"limit of 2,000 {unit}"):
            load_set(tmp_path / "t.csv")
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_an_endless_line(tmp_path):
    (tmp_path / "t.csv").write_text("," * 200_000)
    with pytest.raises(DataError, match="characters in a line"):
        load_set(tmp_path / "t.csv")


def test_a_stray_cell_counts_but_stray_formatting_does_not(tmp_path):
    book, table = openpyxl.Workbook(), files(tmp_path, "a.png") / "t.xlsx"
    book.active.append(["file", "grade"])
    book.active.append(["a", 1])
    book.active["CA1000000"].number_format = "0.0"
    book.save(table)
    assert graded(load_set(table)) == {"a.png": 1}
    book.active["CA1000000"] = "x"
    book.save(table)
    with pytest.raises(DataError, match="limit of 30,000,000 cells"):
        load_set(table)


def test_an_index_in_another_encoding_is_no_faulty_table(tmp_path):
    (files(tmp_path, "a.png") / "index.csv").write_bytes(b"study,who\n1,Ren\xe9\n")
    assert len(load_set(tmp_path, ungraded=True).pool) == 1
    (tmp_path / "index.csv").write_text("file\tgrade\na\t1\n", encoding="utf-16")
    with pytest.raises(DataError, match="CSV UTF-8"):
        load_set(tmp_path, ungraded=True)


def test_names_in_other_scripts_in_a_zip_that_does_not_flag_them(tmp_path):
    archive = zipped(tmp_path / "a.zip", {"AAAAAA/a b.png": b"", "кот/c.png": b""})
    archive.write_bytes(archive.read_bytes().replace(b"AAAAAA", "正常".encode()))
    add_set("病院 1", archive)
    assert load_set("病院 1").classes == ("кот", "正常")


def test_a_damaged_lzma_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("0/a.png", bytes(range(200)))
    content = (tmp_path / "a.zip").read_bytes()
    (tmp_path / "a.zip").write_bytes(content[:46] + b"\xff" * 20 + content[66:])
    with pytest.raises(DataError, match="cannot be unpacked"):
        add_set("site", tmp_path / "a.zip")


def test_a_full_disk_leaves_nothing(tmp_path, home, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(shutil, "copyfileobj", full)
    with pytest.raises(DataError, match="No space left"):
        add_set("site", classes(tmp_path))
    assert not list(home.iterdir())


def test_a_killed_add_leaves_the_name_free(tmp_path):
    script = (
        "import os, shutil, sys, kda.data\n"
        "shutil.copyfileobj = lambda *_: os._exit(9)\n"
        "kda.data.add_set('site', sys.argv[1])"
    )
    killed = subprocess.run([sys.executable, "-c", script, classes(tmp_path)], check=False)
    assert (killed.returncode, list_sets()) == (9, ())
    assert sum(add_set("site", tmp_path).grades) == 10


def test_a_home_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KDA_DATA", str(tmp_path / "file/data"))
    monkeypatch.setenv("KDA_CACHE", str(tmp_path / "file/cache"))
    assert len(load_set(classes(tmp_path / "site")).samples) == 10
    assert list_sets() == ()
    with pytest.raises(DataError, match="cannot be used"):
        add_set("site", tmp_path / "site")


def test_copies_of_a_colour_picture_stay_together(tmp_path):
    for seed in range(6):
        save(tmp_path / f"{'ab'[seed % 2]}/{seed}.png", texture(seed)[..., None] * (0.2, 0.5, 1))
    copy = shutil.copy(tmp_path / "a/0.png", tmp_path / "a/copy.png")
    report = check_set(tmp_path)
    assert (report.ok, report.twins) == (True, ((tmp_path / "a/0.png", copy),))
    assert len({sample.group for sample in load_set(tmp_path).samples}) == 6
