"""Each command that writes, under a kill, a full disk, a rival, a poor home and odd names."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kda
from kda import files
from kda.model import BUNDLED_GRADER
from kda.synthetic import write_set
from tests.dicom_files import write_dicom

pwd = pytest.importorskip("pwd")
resource = pytest.importorskip("resource")

# Every name has spaces, other scripts, and characters that mean something to a glob or a shell.
PLACE = Path("Knie März [膝] ركبة 100% #1 $x")
KNEES, FILM, OUT = (PLACE / name for name in ("мои колени", "фильм 1.dcm", "结果 out"))
_GRADING = ["--no-locate", "--threads", "1"]
_TRAINING = ["--backbone", "test_efficientnet", "--weights", "random", "--no-locate", "--epochs", 1]
COMMANDS = {
    "grade": ["grade", FILM, *_GRADING, "--overlay", OUT, "--dicom-out", OUT],
    "evaluate": ["evaluate", KNEES, *_GRADING, "--csv", OUT / "é.csv"],
    "add": ["data", "add", "膝 set", KNEES],
    "train": ["train", KNEES, *_TRAINING, "--out", OUT],
}
each_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


@pytest.fixture(autouse=True)
def _site(_empty_working_folder, monkeypatch, tmp_path):
    """All that a command reads lies in `PLACE`, and all that it writes in the working folder."""
    write_set(KNEES, "a", per_grade={"train": 1, "val": 1, "test": 1})
    write_dicom(FILM, np.asarray(Image.open(next(KNEES.rglob("*.png")))))
    for name in ("DATA", "CACHE"):
        monkeypatch.setenv(f"KDA_{name}", str(tmp_path / name))


def before_each_write(patch, action):
    """Call `action` just before anything written takes its final name."""
    for name in ("replace", "rename", "link"):

        def hooked(source, target, real=getattr(os, name)):  # noqa: B008
            action(Path(source))
            return real(source, target)

        patch.setattr(os, name, hooked)


def results():
    """The names of what a user would take for results."""
    found = (path for home in (OUT, Path("DATA")) for path in home.rglob("*") if path.is_file())
    return {path for path in found if not any(part[0] == "." for part in path.parts)}


def assert_one_sentence(err):
    assert err.splitlines()[-1].startswith("Error: ") and "Traceback" not in err
    assert ".partial" not in err


@each_command
def test_a_kill_during_any_write_is_mended_by_running_again(
    command, kda_command, monkeypatch, tmp_path_factory
):
    scenes = []

    def keep_scene(scratch):
        """What a kill now would leave, with the file half written."""
        scene = tmp_path_factory.mktemp("killed")
        shutil.copytree(".", scene, dirs_exist_ok=True, ignore=lambda *_: [KNEES.name])
        if (half := scene / os.path.relpath(scratch)).is_file():
            os.truncate(half, half.stat().st_size // 2)
        scenes.append(scene)

    with monkeypatch.context() as patch:
        before_each_write(patch, keep_scene)
        code, _, err = kda_command(*command)
    assert code == 0, err
    whole = results()
    assert scenes and whole

    for scene in scenes:
        for folder in (OUT, "DATA", "CACHE", "runs"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(scene, ".", dirs_exist_ok=True)
        code, _, err = kda_command(*command)
        assert code == 0, err
        assert whole <= results() and not list(Path("DATA").glob(".adding-*"))


@each_command
def test_a_full_disk_ends_in_one_sentence_and_spoils_nothing(command, kda_command):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        code, _, err = kda_command(*command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert code > 1 and not results() and not list(Path().rglob("*.partial"))
    assert_one_sentence(err)
    assert kda_command(*command)[0] == 0


@each_command
def test_of_two_runs_at_once_one_succeeds_and_neither_crashes(command, kda_command, monkeypatch):
    endings, writes = [], itertools.count()

    def start_rival(scratch):
        if "CACHE" not in scratch.parts and next(writes) == 0:
            endings.append(kda_command(*command))

    before_each_write(monkeypatch, start_rival)
    endings.append(kda_command(*command))

    assert len(endings) == 2 and min(code for code, _, _ in endings) == 0 and results()
    if "--overlay" in command:
        assert len(list(OUT.glob("*.overlay.png"))) == 2
    for code, _, err in endings:
        if code:
            assert_one_sentence(err)


@pytest.mark.parametrize("home", ["unwritable", "absent"])
@pytest.mark.parametrize("name", ["grade", "evaluate"])
def test_grading_and_evaluating_need_no_home(name, home, kda_command, monkeypatch):
    for variable in ("KDA_DATA", "KDA_CACHE", "XDG_DATA_HOME", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(variable, raising=False)
    if home == "absent":
        monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    else:
        # Permissions do not bind root, but nobody can make a folder inside a file.
        monkeypatch.setenv("HOME", str(FILM.absolute()))
    for image in KNEES.glob("*/*/*.png"):  # A set with no split would use the cache.
        (KNEES / image.parent.name).mkdir(exist_ok=True)
        image.rename(KNEES / image.parent.name / image.name)
    for split in ("train", "val", "test"):
        shutil.rmtree(KNEES / split)

    code, _, err = kda_command(*COMMANDS[name])

    assert code == 0, err
    assert results()


def test_grading_leaves_no_trace_in_the_home(tmp_path_factory):
    """onnxruntime would keep a device identifier there, and events to upload."""
    home = tmp_path_factory.mktemp("home")
    command = [sys.executable, "-m", "kda_cli", "grade", FILM, *_GRADING, "--json"]
    done = subprocess.run(command, env={"HOME": str(home), "LC_ALL": "C"}, capture_output=True)
    result = json.loads(done.stdout)
    assert (result["input"], result["status"]) == (str(FILM), "graded")
    assert not list(home.iterdir())


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:-1],
        lambda content: content[:2_000_000] + bytes(4_000_000) + content[6_000_000:],
        lambda content: content.replace(b"\n", b"\r\n"),
        lambda content: content.replace(b'"preprocessing"', b'"preprocessinG"'),
    ],
    ids=["empty", "half", "short", "hole", "sent as text", "card"],
)
def test_a_damaged_model_grades_nothing(damage, kda_command):
    model = PLACE / "модель.onnx"
    model.write_bytes(damage(BUNDLED_GRADER.read_bytes()))
    with pytest.raises(kda.ModelError, match=model.name):
        kda.Grader(model, threads=1)
    for name in ("grade", "evaluate"):
        code, out, err = kda_command(*COMMANDS[name], "--model", model)
        assert (code, out, results()) == (4, "", set())
        assert_one_sentence(err)


def test_a_failed_write_keeps_the_old_file_and_a_new_one_keeps_its_permissions():
    path = Path("private.csv")
    files.write_text(path, "old")
    path.chmod(0o600)
    with pytest.raises(OSError) as caught, files.replacing(path) as scratch:
        scratch.write_text("ne")
        raise OSError(28, "No space left on device")
    assert (caught.value.filename, path.read_text()) == ("private.csv", "old")
    files.write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("links", [True, False])
def test_a_new_file_replaces_none(links, monkeypatch):
    def no_links(*_):
        raise PermissionError(1, "Operation not permitted")

    if not links:
        monkeypatch.setattr(os, "link", no_links)
    files.write_new(Path("sheet.csv"), b"first")
    with pytest.raises(FileExistsError, match=r"sheet\.csv"):
        files.write_new(Path("sheet.csv"), b"second")
    assert Path("sheet.csv").read_bytes() == b"first" and not list(Path().glob(".*"))
