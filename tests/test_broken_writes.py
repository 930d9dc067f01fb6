"""The commands that write models, reports and tables, when a kill or a full disk stops a write."""

import copy
import errno
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import kda
import kda_export
import kda_models
from kda.synthetic import write_set
from kda_export import grader
from tests.test_hard_use import assert_one_sentence, before_each_write
from tests.tiny import OPTIONS

resource = pytest.importorskip("resource")

OUT = Path("out")
OLD = b"last week's"
each_writer = pytest.mark.parametrize("name", ["export", "int8", "calibrate", "report"])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A labelled set, and a run with its model."""
    folder = tmp_path_factory.mktemp("site")
    knees = write_set(folder / "knees", "b", per_grade={"train": 8, "val": 1, "test": 1})
    seen = write_set(folder / "seen", "a", per_grade={"train": 2, "val": 1, "test": 1})
    with kda_models.runs.latest_kept():
        run = kda_models.train(seen, out=folder / "run", **OPTIONS)
    return knees, seen, run.folder


@pytest.fixture(scope="module")
def commands(site):
    """Each command with its output. Tracing takes seconds, so each network is traced once."""
    graphs, trace = {}, grader.trace

    def remembered(module, *arguments):
        key = b"".join(one.cpu().numpy().tobytes() for one in module.state_dict().values())
        if key not in graphs:
            graphs[key] = trace(module, *arguments)
        return copy.deepcopy(graphs[key])

    knees, seen, run = site
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grader, "trace", remembered)
        grading = [knees, "--model", kda_export.export(run).path, "--threads", 1]
        training = [
            "--backbone",
            "test_resnet",
            "--weights",
            "random",
            "--no-locate",
            "--epochs",
            1,
        ]
        study = ["--source", seen, "--target", knees, "--methods", "source-only", "--seeds", 1]
        yield {
            "export": ["export", run, "--out", OUT / "site.onnx"],
            "int8": ["export", run, "--precision", "int8", "--out", OUT / "site.onnx"],
            "calibrate": ["calibrate", *grading, "--out", OUT / "site.onnx"],
            "report": ["evaluate", *grading, "--split", "test", "--report", OUT / "report.html"],
            "compare": ["compare", *study, *training, "--out", OUT],
        }


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def with_an_old_output(command):
    OUT.mkdir()
    command[-1].write_bytes(OLD)
    return visible(OUT)


def killed(command, kda_command, monkeypatch, tmp_path_factory):
    """Run a command, and return what a kill halfway through each write would leave of `OUT`."""
    scenes = []

    def keep_scene(scratch):
        if scratch.resolve().is_relative_to(OUT.resolve()):
            scenes.append(shutil.copytree(OUT, tmp_path_factory.mktemp("killed") / OUT))
            os.truncate(scenes[-1] / os.path.relpath(scratch, OUT), scratch.stat().st_size // 2)

    with monkeypatch.context() as patch:
        before_each_write(patch, keep_scene)
        code, _, err = kda_command(*command)
    assert code == 0 and scenes, err
    return scenes


@each_writer
def test_a_kill_leaves_the_old_file_and_nothing_that_passes_for_a_model(
    name, commands, kda_command, monkeypatch, tmp_path_factory
):
    before = with_an_old_output(commands[name])
    (scene,) = killed(commands[name], kda_command, monkeypatch, tmp_path_factory)

    assert visible(scene) == before != visible(OUT)
    with pytest.raises(kda.ModelError):
        kda.Grader(next(scene.glob(".*")), threads=1)


@each_writer
def test_a_full_disk_leaves_the_old_file_and_names_the_place(name, commands, kda_command):
    before = with_an_old_output(commands[name])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        code, _, err = kda_command(*commands[name])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert code == 7 and visible(OUT) == before and not list(OUT.glob(".*"))
    assert_one_sentence(err)
    assert (tempfile.gettempdir() if name == "int8" else str(commands[name][-1])) in err


def outcome():
    """A comparison's model and figures."""
    (model,) = OUT.rglob("*.onnx")
    rows = (OUT / "table.csv").read_text().splitlines()
    figures = dict(zip(*(row.split(",") for row in rows), strict=True))
    assert (OUT / "table.md").read_text()
    return kda.Grader(model, threads=1).card.uid, figures["qwk"], figures["runs"]


def test_a_comparison_ends_the_same_after_a_kill_and_then_a_full_disk_at_any_write(
    commands, kda_command, monkeypatch, tmp_path_factory
):
    def no_room(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    scenes = killed(commands["compare"], kda_command, monkeypatch, tmp_path_factory)
    unbroken = outcome()

    for scene in scenes:
        shutil.rmtree(OUT)
        shutil.copytree(scene, OUT)
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", no_room)
            code, _, err = kda_command(*commands["compare"])
        assert code == 7 and "No space left on device: " in err
        assert_one_sentence(err)
        code, _, err = kda_command(*commands["compare"])
        assert code == 0 and outcome() == unbroken, err
