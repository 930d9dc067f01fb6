import json
import os
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from kda import KdaError
from kda.node import unfinished
from kda.node.queue import Film
from kda.node.watcher import Watcher
from tests.dicom_files import dicom_bytes
from tests.sdk.node.making import audit_log, film, knee, reports
from tests.sdk.node.peers import until


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "watch").mkdir()
    return tmp_path / "watch"


def queued(intake):
    rows = intake.state.rows("SELECT label, id FROM films WHERE state = 'queued' ORDER BY received")
    return [(json.loads(label), (intake.state.films / name).read_bytes()) for label, name in rows]


def test_each_version_is_taken_once_even_after_a_restart(make_intake, folder):
    intake = make_intake()
    (folder / "sub").mkdir()
    (folder / "sub" / "a").write_bytes(b"one")
    Watcher(intake, folder).step()
    watcher = Watcher(intake, folder)
    watcher.step()
    (folder / "sub" / "a").write_bytes(b"other")
    watcher.step(), watcher.step()
    assert queued(intake) == [("sub/a", b"one"), ("sub/a", b"other")]
    assert (folder / "sub" / "a").read_bytes() == b"other"


def test_a_file_waits_until_it_has_settled(make_intake, folder, monkeypatch):
    intake = make_intake(settle_seconds=2)
    watcher = Watcher(intake, folder)
    (folder / "gone").write_bytes(b"x")
    (folder / "a").write_bytes(b"half")
    for now, expected in ((0, []), (1.5, []), (3, []), (4, [("a", b"whole file")])):
        if now == 1.5:
            (folder / "a").write_bytes(b"whole file"), (folder / "gone").unlink()
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        watcher.step()
        assert queued(intake) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs file leases")
def test_a_file_waits_while_it_is_open_for_writing(make_intake, folder):
    intake = make_intake()
    watcher = Watcher(intake, folder)
    with (folder / "a").open("wb", buffering=0) as file:
        file.write(b"half")
        watcher.step()
        assert queued(intake) == []
    until(lambda: watcher.step() and queued(intake))


def test_temporary_names_links_out_and_huge_files_are_passed_over(make_intake, folder, tmp_path):
    intake = make_intake(max_megabytes=0.001)
    for path in (folder / ".a.dcm", folder / "a.dcm.part", tmp_path / "outside"):
        path.write_bytes(b"x")
    (folder / "staging.TMP").mkdir()
    (folder / "staging.TMP" / "a.dcm").write_bytes(b"x")
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "huge").write_bytes(bytes(1001))
    watcher = Watcher(intake, folder)
    watcher.step(), watcher.step()
    assert queued(intake) == []
    assert [event["outcome"] for event in audit_log(intake.state.root)] == ["turned away"]
    assert watcher.problems == ["1 of the watched files are too large."]

    intake.settings = intake.settings.model_copy(update={"max_megabytes": 1})
    Watcher(intake, folder).step()
    assert queued(intake) == [("huge", bytes(1001))]


def test_a_file_that_cannot_be_reached_is_a_problem(make_intake, folder, monkeypatch):
    (folder / "a").write_bytes(b"x")
    watcher, stat = Watcher(make_intake(), folder), Path.stat

    def denied(path, **options):
        if path.name == "a":
            raise PermissionError
        return stat(path, **options)

    monkeypatch.setattr(Path, "stat", denied)
    watcher.step()
    assert watcher.problems == ["1 of the watched files cannot be read."]


def test_a_folder_that_cannot_be_read_is_not_taken_for_empty(make_intake, folder, monkeypatch):
    watcher = Watcher(make_intake(), folder)
    monkeypatch.setattr(os, "access", lambda path, mode: path != folder)
    with pytest.raises(KdaError, match="cannot be read"):
        watcher.step()


def test_a_share_that_is_briefly_empty_is_not_taken_again(make_intake, folder, monkeypatch):
    intake, away = make_intake(), folder.with_name("away")
    (folder / "a").write_bytes(b"a")
    watcher = Watcher(intake, folder)
    watcher.step()
    folder.rename(away), folder.mkdir(), watcher.step()
    away.replace(folder), watcher.step()
    assert queued(intake) == [("a", b"a")]

    (folder / "a").unlink(), watcher.step()
    later = time.monotonic() + 8 * 86400
    monkeypatch.setattr(time, "monotonic", lambda: later)
    watcher.step()
    assert not intake.state.rows("SELECT 1 FROM watched")


@pytest.mark.parametrize("written", [0, 100, 6000])
def test_a_file_of_full_length_that_is_still_being_filled_gets_no_grade(
    make_intake, folder, monkeypatch, written
):
    monkeypatch.setattr(unfinished, "has_writer", lambda _: None)
    intake, whole = make_intake(), b"film" * 3000
    watcher = Watcher(intake, folder)
    (folder / "a").write_bytes(whole[:written].ljust(len(whole), b"\0"))
    watcher.step()
    assert intake.queue.take(0) is None

    (folder / "a").write_bytes(whole), watcher.step()

    assert queued(intake) == [("a", whole)]
    assert [event["outcome"] for event in audit_log(intake.state.root)] == ["superseded"]


def test_half_of_one_film_over_another_is_dropped_and_no_whole_one_is(
    make_intake, folder, monkeypatch
):
    monkeypatch.setattr(unfinished, "has_writer", lambda _: None)
    intake, (one, two, three) = make_intake(), (bytes([n]) * 9000 for n in (1, 2, 3))
    watcher = Watcher(intake, folder)
    for content in (one, two[:5000] + one[5000:], two, three):
        (folder / "a").write_bytes(content), watcher.step()

    assert [content for _, content in queued(intake)] == [one, two, three]
    assert len(intake.queue.postponed()) == 1


def test_a_file_waits_for_room(make_intake, folder):
    intake = make_intake(max_queue=1)
    (folder / "a").write_bytes(b"a"), (folder / "b").write_bytes(b"b")
    watcher = Watcher(intake, folder)
    with pytest.raises(KdaError, match="queue is full"):
        watcher.step()
    intake.queue.drop(intake.queue.take(0))
    watcher.step()
    assert queued(intake) == [("b", b"b")]


def test_a_copy_that_stalls_gets_one_result_and_no_refusal(node):
    content, path = dicom_bytes(film(7)), node.settings.watch / "stalled.dcm"
    path.write_bytes(content[:9000])
    until(lambda: node._intake.state.rows("SELECT 1 FROM films WHERE due"))
    path.write_bytes(content)
    found = until(lambda: [r for r in reports(node.settings.out) if r["input"] == path.name])
    assert [report["status"] for report in found] == ["graded"]
    until(lambda: node.status().queued == 0)


def placed(node, name, seed, count):
    """Put a picture in the watched folder, and wait for so many results of names like it."""
    path = node.settings.watch / name
    Image.fromarray(knee(seed)).save(path.with_suffix(".part"), "PNG")
    path.with_suffix(".part").replace(path)

    def found():
        alike = [one for one in reports(node.settings.out) if one["input"][-8:] == name[-8:]]
        return len(alike) == count and alike

    return until(found)


def test_a_name_that_is_not_utf_8_is_graded(node):
    (report,) = placed(node, os.fsdecode(b"M\xfcller.png"), 1, 1)
    assert (report["input"], report["status"]) == ("M\\xfcller.png", "graded")


def test_a_picture_that_returns_to_its_name_gets_the_newest_result(node):
    for count, seed in enumerate((1, 2, 1), 1):
        found = placed(node, "latest.png", seed, count)
    assert len({report["sha256"] for report in found}) == 2


@pytest.mark.parametrize(
    ("event", "outcomes"),
    [
        ("finished", ["superseded", "graded"]),
        ("renamed", ["set aside", "graded"]),
        ("deleted", ["set aside"]),
    ],
)
def test_a_half_written_copy_is_not_graded_once_its_wait_is_over(
    make_intake, start_node, folder, event, outcomes
):
    intake, whole, path = make_intake(incomplete_seconds=0), dicom_bytes(film(7)), folder / "a.dcm"
    path.write_bytes(whole[:-5000] + bytes(5000))
    Watcher(intake, folder).step()
    assert len(intake.queue.postponed()) == 1
    intake.state.close()
    path.write_bytes(whole)
    if event == "renamed":
        path.rename(folder / "b.dcm")
    if event == "deleted":
        path.unlink()

    node = start_node(watch=folder, incomplete_seconds=0, settle_seconds=1)

    def found():
        log = [one for one in audit_log(node.settings.state) if one["input"]]
        return {one["input"]: one["outcome"] for one in log}

    until(lambda: len(found()) == len(outcomes))
    assert list(found().values()) == outcomes


def test_a_film_that_truly_ends_in_zeros_is_graded_after_its_wait(start_node, folder):
    node = start_node(watch=folder, incomplete_seconds=0.5)
    (folder / "a.dcm").write_bytes(dicom_bytes(film(7, DataSetTrailingPadding=bytes(5000))))
    (report,) = until(lambda: reports(node.settings.out))
    assert report["status"] == "graded"
    received, finished = node._intake.state.rows("SELECT received, finished FROM films")[0]
    assert finished - received > 0.4


def test_a_copy_whose_file_stood_for_its_wait_needs_it_no_more(make_intake, folder, monkeypatch):
    monkeypatch.setattr(unfinished, "has_writer", lambda _: None)
    intake = make_intake(incomplete_seconds=0)
    watcher = Watcher(intake, folder)
    (folder / "a").write_bytes(b"film" + bytes(9000))
    watcher.step()
    assert intake.queue.postponed()
    watcher.step()
    assert intake.queue.take(0).due == 0


@pytest.mark.parametrize(
    ("tail", "now", "retried", "fate"),
    [
        (b"\1", None, False, "stands"),
        (b"\0", None, False, "lost"),
        (b"\0", b"another film", False, "stands"),
        (b"\0", b"another film", True, "lost"),
        (b"\0", b"film" + bytes(9000), True, "stands"),
    ],
    ids=["whole", "aborted", "next", "retried beside another", "back"],
)
def test_only_a_copy_that_may_be_aborted_needs_its_file(folder, tmp_path, tail, now, retried, fate):
    (tmp_path / "copy").write_bytes(b"film" + tail * 9000)
    if now:
        (folder / "a").write_bytes(now)
    held = Film("copy", "", "watch", '"a"', 0, due=1, finished=2 if retried else None)
    assert unfinished.fate(folder, held, tmp_path / "copy") == fate
