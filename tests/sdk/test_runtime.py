"""Threads, and a grade that depends on neither the encoding nor the batch."""

import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

import kda
from kda import parallel, runtime
from kda.model import BUNDLED_GRADER
from kda.synthetic import draw_knee
from tests.dicom_files import dicom_bytes, dicom_dataset
from tests.sdk.reading.pictures import saved

LOSSLESS = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
]
knees = st.builds(
    lambda grade, scanner, seed: draw_knee(grade, scanner, np.random.default_rng(seed)),
    st.integers(0, 4),
    st.sampled_from("ab"),
    st.integers(0, 2**16),
)


@pytest.fixture(scope="module")
def grader():
    return kda.Grader(locate=False, threads=2)


@settings(max_examples=15)
@given(knees, st.sampled_from(LOSSLESS), st.sampled_from(["PNG", "TIFF"]), st.integers(0, 8))
def test_every_lossless_encoding_gets_the_same_grade(grader, knee, syntax, picture, shift):
    deep = knee.astype(np.uint16) << shift
    forms = [
        saved(deep, picture),
        saved(np.dstack([knee] * 3), "BMP"),
        knee * 8.0 - 1024,
        dicom_bytes(dicom_dataset(deep, syntax)),
        dicom_bytes(dicom_dataset(~deep, syntax, PhotometricInterpretation="MONOCHROME1")),
        dicom_bytes(dicom_dataset(knee.astype(np.int16) - 100, syntax, RescaleSlope=3)),
    ]
    (expected,) = grader.grade(knee).knees
    for result in grader.grade_many(forms):
        assert result.knees[0].grade == expected.grade
        assert result.knees[0].probabilities == pytest.approx(expected.probabilities, abs=0.02)


@settings(max_examples=8)
@given(st.lists(knees, min_size=2, max_size=6))
def test_an_answer_does_not_depend_on_its_batch(grader, images):
    crops = np.stack([grader.grade(one, explain=True).knees[0].evidence.crop for one in images])
    session = runtime.Session(BUNDLED_GRADER.read_bytes(), provider="cpu", threads=1)
    alone = np.concatenate([session(crop[None])[0] for crop in crops])
    np.testing.assert_allclose(session(crops)[0], alone, atol=1e-5)
    assert list(grader.grade_many(images)) == [grader.grade(one) for one in images]


def test_a_full_stream_runs_each_call_on_one_thread(monkeypatch):
    opened, real = [], runtime._open
    monkeypatch.setattr(runtime, "_open", lambda *given: opened.append(given[2]) or real(*given))
    session = runtime.Session(BUNDLED_GRADER.read_bytes(), provider="cpu", threads=2)
    image = np.zeros((1, *kda.Grader(threads=1).card.preprocessing.shape), np.uint8)
    opened.clear()
    list(parallel.ordered_map(session, [image], 2))
    assert opened == []

    queued = threading.Event()

    def stream():
        yield from [image] * 4
        queued.set()
        yield from [image] * 8

    list(parallel.ordered_map(lambda one: queued.wait() and session(one), stream(), 2))
    assert opened == [1]
    assert not parallel.crowded()


@pytest.mark.parametrize(("quota", "expected"), [(150_000, 2), (-1, 8)])
def test_the_cpu_limit_of_an_older_container(quota, expected, tmp_path, monkeypatch):
    files = [tmp_path / "quota", tmp_path / "period"]
    for file, number in zip(files, (quota, 100_000), strict=True):
        file.write_text(f"{number}\n")
    monkeypatch.setattr(parallel, "_CONTAINER_LIMIT", tmp_path / "absent")
    monkeypatch.setattr(parallel, "_OLDER_LIMIT", files)
    monkeypatch.setattr("os.process_cpu_count", lambda: 8)
    assert parallel.usable_cpus() == expected


def test_grading_needs_nothing_that_windows_lacks(tmp_path):
    knee = draw_knee(2, "a", np.random.default_rng(0))
    (tmp_path / "膝 1").write_bytes(dicom_bytes(dicom_dataset(knee, uid.JPEG2000Lossless)))
    script = """
import os, sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
for name in "sched_getaffinity", "fork", "getuid", "sysconf", "O_NONBLOCK":
    vars(os).pop(name, None)
os.process_cpu_count = os.cpu_count  # as `os` defines it there
from kda_cli.app import main
main(["grade", "--no-locate", "."])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert b" KL " in printed
