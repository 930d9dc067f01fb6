import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image

from kda.locator import BUNDLED_LOCATOR
from kda_models import Run
from tests.dicom_files import write_dicom

QUICK = ["--backbone", "test_resnet", "--weights", "random", "--no-locate"]


def test_the_main_job(kda_command, tiny_sets):
    source, target = tiny_sets
    code, out, err = kda_command(
        "adapt", "--source", source, "--target", target, *QUICK, "--epochs", 1
    )
    assert code == 0
    assert "site-b, before" in out
    assert "site-b, after" in out
    assert "Epoch 1/1" in err
    assert "kda adapt --target .../site-b" in (Run.open().folder / "report.html").read_text()

    code, out, _ = kda_command("export")
    model = out.strip()
    assert (code, Path(model)) == (0, Run.open().folder / "model.onnx")

    code, out, _ = kda_command("evaluate", target, "--split", "test", "--model", model, "--json")
    assert (code, json.loads(out)["n"]) == (0, 10)

    Path("notes.dcm").write_text("not an image")
    code, out, _ = kda_command("grade", "notes.dcm", target / "test/4", "--model", model, "--json")
    results = [json.loads(line) for line in out.splitlines()]
    assert (code, [result["status"] for result in results]) == (0, ["refused", "graded", "graded"])
    assert {"grade", "probabilities", "side", "box"} <= set(results[1]["knees"][0])


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_a_run_survives_ctrl_c_and_a_kill(kda_command, tiny_sets):
    command = ["train", str(tiny_sets[0]), *QUICK, "--epochs", "6", "--out", "run"]
    log = Path("run/log.jsonl")
    for stop, epochs, code in ((signal.SIGINT, 1, 130), (signal.SIGKILL, 3, -9)):
        with subprocess.Popen(
            [sys.executable, "-m", "kda_cli", *command],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while process.poll() is None and not (
                log.exists() and log.read_text().count("\n") >= epochs
            ):
                time.sleep(0.01)
            process.send_signal(stop)
            assert b"Traceback" not in process.communicate()[1]
        assert process.returncode == code

    code, _, err = kda_command(*command)

    assert (code, Run.open("run").outcome.epochs) == (0, 6)
    assert "Resuming after epoch" in err
    assert "Epoch 3/6" not in err


def test_a_start_without_the_locator_does_not_turn_it_off(kda_command, tiny_sets):
    kda_command("train", tiny_sets[0], *QUICK, "--epochs", 1, "--out", "first")

    code, _, err = kda_command("train", tiny_sets[1], *QUICK[:2], "--epochs", 1, "--start", "first")

    assert (code, Run.open().settings.preprocessing.locate) == (0, True)
    assert "trained without the locator" in err


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["adapt", "--source", "kneekl", "--target", "mexp1"], 3, "kda data add kneekl"),
        (["adapt", "--target", "site", "--method", "merge"], 2, "needs --source"),
        (["train", "site", "--backbone", "abacus"], 2, "no backbone called abacus"),
        (["train", "empty-class"], 3, "no image"),
        (["evaluate", "grades.csv"], 3, "'7'"),
        (["evaluate", "missing.csv"], 3, "absent.png"),
        (["grade", "site", "--model", BUNDLED_LOCATOR], 4, "no kda card"),
        (["grade", "site", "--provider", "abacus"], 5, "not installed"),
        (["grade", "empty-class/train/0"], 3, "no files"),
        (["export"], 6, "No run"),
        (["export", "site"], 6, "not a kda run"),
        (["adapt", "--target", "site", "--start", BUNDLED_LOCATOR], 6, "folder of the run"),
        (["demo", "--out", "site"], 2, "not empty"),
    ],
)
def test_bad_input_gets_one_sentence_and_its_code(arguments, code, message, kda_command, tiny_sets):
    shutil.copytree(tiny_sets[0], "site")
    shutil.copytree("site", "empty-class", ignore=shutil.ignore_patterns("*-train-0-*"))
    Path("grades.csv").write_text("file,grade\nsite/val/0/synthetic-a-val-0-0.png,7\n")
    Path("missing.csv").write_text("file,grade\nabsent.png,1\n")

    outcome = kda_command(*arguments)

    assert outcome[:2] == (code, "")
    assert outcome[2].startswith("Error: ")
    assert outcome[2].count("\n") == 1
    assert message in outcome[2]


def test_a_missing_file_fails_the_batch_but_does_not_stop_it(kda_command, tiny_sets):
    code, out, _ = kda_command("grade", "absent\x1b[2J.png", tiny_sets[0] / "val/0", "--no-locate")
    first, *rest = out.splitlines()
    assert code == 1
    assert first.startswith("absent\\x1b[2J.png: error: ")
    assert [" knee KL " in line for line in rest] == [True, True]


def test_grade_writes_dicom_results_and_does_not_grade_them(kda_command, tiny_sets):
    shutil.copy(next(tiny_sets[0].glob("val/2/*")), "b.png")
    write_dicom(Path("a.dcm"), np.asarray(Image.open("b.png")))

    for _ in range(2):
        code, out, err = kda_command("grade", ".", "--no-locate", "--json", "--dicom-out", "z")
        film, picture = map(json.loads, out.splitlines())

    assert (code, picture["dicom"]) == (0, [])
    assert "b.png: no DICOM result" in err
    assert sorted(pydicom.dcmread(path).Modality for path in film["dicom"]) == ["OT", "SR"]
    assert sorted(map(Path, film["dicom"])) == sorted(Path("z").iterdir())
