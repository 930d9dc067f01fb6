import json

import pytest
from typer.testing import CliRunner

from kda.errors import DataError
from kda_cli.data import app
from tests.sdk.data.making import classes, files, save


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("KDA_DATA", str(tmp_path / "data"))
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_add_then_list(run, tmp_path):
    empty = run("list")
    assert (empty.stdout, "kda data add" in empty.stderr) == ("", True)
    added = run("add", "[red]site", classes(tmp_path / "in"))
    assert added.stdout.startswith("Added [red]site: 10 knees")
    assert run("list").stdout == "[red]site  10 knees (KL 0-4: 2 / 2 / 2 / 2 / 2)\n"


def test_check_passes_a_sound_set(run, tmp_path):
    result = run("check", classes(tmp_path / "in"))
    assert result.exit_code == 0
    assert "Errors: 0. Warnings: 0." in result.stdout


def test_check_lists_faults_as_text_and_json(run, tmp_path):
    folder = classes(tmp_path / "in")
    copy = save(folder / "4/[bold]copy.png", 0)
    text, as_json = run("check", folder), run("check", folder, "--json")
    assert (text.exit_code, as_json.exit_code) == (3, 3)
    assert "error (conflict): Twins have grades 0 and 4" in text.stdout
    assert str(copy) in text.stdout
    report = json.loads(as_json.stdout)
    assert (report["ok"], report["n"], report["grades"]) == (False, 11, [2, 2, 2, 2, 3])
    assert report["twins"] == [[str(folder / "0/knee0-0.png"), str(copy)]]


def test_errors_are_left_to_the_main_app(run):
    with pytest.raises(DataError, match="kda data add kneekl"):
        run("check", "kneekl")


def test_other_tasks_and_ungraded_images(run, tmp_path):
    run("add", "eyes", files(tmp_path / "a", "0/a.png", "2/b.png"), "--task", "ordinal")
    run("add", "films", files(tmp_path / "b", "x/a.png", "y/b.png"), "--ungraded")
    assert run("list").stdout.splitlines() == [
        "eyes   2 images in 2 ordered classes (0: 1, 2: 1)",
        "films  2 ungraded images",
    ]
    report = json.loads(run("check", tmp_path / "a", "--task", "classes", "--json").stdout)
    assert (report["task"], report["classes"], report["grades"]) == ("classes", ["0", "2"], [1, 1])
