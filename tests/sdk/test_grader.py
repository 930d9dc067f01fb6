import io
import itertools
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from pydicom import dcmread

import kda
from kda import runtime
from kda.card import METADATA_KEY, Decision
from kda.locator import BUNDLED_LOCATOR
from kda.model import BUNDLED_GRADER
from kda.sealing import sealed
from kda.synthetic import draw_knee
from tests.dicom_files import dicom_bytes, dicom_dataset, write_dicom

KNEES = [draw_knee(grade, "a", np.random.default_rng(grade)) for grade in range(5)]


@pytest.fixture(scope="module")
def grader():
    return kda.Grader(locate=False)


def in_new_process(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return done.stdout.strip()


def test_every_kind_of_input_gives_one_answer(grader):
    knee = KNEES[2]
    Image.fromarray(knee).save("knee.png")
    Image.fromarray(knee.astype(np.uint16) * 257).save("deep.png")
    Image.fromarray(knee).save("knee.tif")
    write_dicom(Path("knee.dcm"), knee)
    sources = [
        *("knee.png", Path("deep.png"), "knee.tif", "knee.dcm", Path("knee.dcm").read_bytes()),
        *(knee / 255, knee * 8.0 - 1024, Image.fromarray(knee).convert("RGB"), dicom_dataset(knee)),
    ]

    expected = grader.grade(knee)

    assert (expected.input, expected.status, expected.reason) == ("<ndarray>", "graded", None)
    assert expected.knees[0].box == (0, 0, 160, 160)
    assert sum(expected.knees[0].probabilities) == pytest.approx(1)
    assert [result.knees for result in grader.grade_many(sources)] == [expected.knees] * 9


def test_a_bad_input_gets_a_reason_and_the_stream_goes_on(grader):
    whole = io.BytesIO()
    Image.fromarray(KNEES[0]).save(whole, "JPEG")
    sources = ["absent.png", b"text", whole.getvalue()[:900], KNEES[0] * 0, KNEES[0][:40], None]

    *bad, good = grader.grade_many([*sources, whole.getvalue()])

    assert [result.status for result in bad] == ["error", *["refused"] * 4, "error"]
    assert all(result.reason and not any(k.grade for k in result.knees) for result in bad)
    assert good.status == "graded"


@pytest.mark.parametrize("kind", ["array", "film", "bytes", "pil", "dataset", "path"])
def test_a_stream_may_refill_one_buffer(grader, tmp_path, kind):
    def frames():
        array, content, dataset = KNEES[0].copy(), bytearray(), dicom_dataset(KNEES[0])
        film, picture = grader.read(array), Image.new("L", array.shape)
        held = {"array": array, "film": film, "bytes": content, "pil": picture, "dataset": dataset}
        held["path"] = tmp_path / "frame.dcm"
        for knee in KNEES:
            array[:], dataset.PixelData = knee, knee.tobytes()
            picture.paste(Image.fromarray(knee))
            content[:] = dicom_bytes(dataset)
            held["path"].write_bytes(content)
            yield held[kind]

    expected = list(map(grader.grade, frames()))
    assert len({one.knees[0].probabilities for one in expected}) == len(KNEES)
    assert list(grader.grade_many(frames())) == expected


def test_a_stream_takes_datasets_whose_pixels_are_still_in_a_file(grader):
    buffered, gone = dicom_dataset(KNEES[2]), memoryview(b"")
    gone.release()
    with tempfile.TemporaryFile() as whole, tempfile.TemporaryFile() as pixels:
        whole.write(dicom_bytes(buffered))
        pixels.write(KNEES[2].tobytes())
        whole.seek(0), pixels.seek(0)
        buffered.PixelData = pixels

        *good, bad = grader.grade_many([dcmread(whole, defer_size=100), buffered, gone])

    assert [one.knees for one in good] == [grader.grade(KNEES[2]).knees] * 2
    assert bad.status == "refused"


def test_threads_share_one_grader(grader):
    expected = [grader.grade(knee) for knee in KNEES]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(grader.grade, KNEES * 8)) == expected * 8


def test_a_stream_is_read_only_a_little_ahead(grader):
    counter = itertools.count()
    next(grader.grade_many(KNEES[0] for _ in counter))
    assert next(counter) <= 2 * grader.threads + 1


def test_grading_and_evaluating_import_no_training_library():
    code = (
        "import sys, numpy, kda; kda.evaluate; kda.Grader().grade(numpy.eye(200));"
        "print({'torch', 'timm', 'onnx', 'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    assert in_new_process(code) == "set()"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_cpus_that_the_process_may_use(tmp_path, monkeypatch):
    code = "import os, kda; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
    assert in_new_process(code + "print(kda.Grader().threads)") == "1"
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    monkeypatch.setattr("kda.parallel._CONTAINER_LIMIT", tmp_path / "cpu.max")
    assert kda.Grader().threads == 1


def test_an_absent_provider_is_an_error():
    with pytest.raises(kda.SetupError, match="MadeUpExecutionProvider is not installed"):
        kda.Grader(provider="MadeUpExecutionProvider")
    assert kda.Grader(provider="cpu").provider == "CPUExecutionProvider"


def test_cuda_that_does_not_start_is_passed_over_unless_asked_for(monkeypatch):
    real = runtime._open

    def without_a_driver(model, provider, threads):
        if provider == runtime.CUDA:
            raise RuntimeError("CUDA failure 35")
        return real(model, provider, threads)

    monkeypatch.setattr(runtime, "_open", without_a_driver)
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: [runtime.CUDA, runtime.CPU])
    assert kda.Grader().provider == runtime.CPU
    with pytest.raises(kda.SetupError, match="did not start"):
        kda.Grader(provider="cuda")


def with_card(**changes):
    graph = onnx.load(BUNDLED_GRADER)
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    card = json.loads(metadata[METADATA_KEY]) | changes
    onnx.helper.set_model_props(graph, {METADATA_KEY: json.dumps(card)})
    return graph.SerializeToString()


def with_damaged_weights():
    content = bytearray(BUNDLED_GRADER.read_bytes())
    largest = max((one.raw_data for one in onnx.load(BUNDLED_GRADER).graph.initializer), key=len)
    start = content.find(largest)
    content[start : start + len(largest)] = bytes(len(largest))
    return sealed(bytes(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (bytes, "not an ONNX model"),
        (lambda: BUNDLED_GRADER.read_bytes()[:100_000], "damaged"),
        (BUNDLED_LOCATOR.read_bytes, "no kda card"),
        (lambda: with_card(format=99, decision=None), "newer kda"),
        (lambda: with_card(decision=None), "card .* is damaged"),
        (with_damaged_weights, "self-test"),
    ],
)
def test_a_bad_model_is_named(content, message):
    if content:
        Path("model.onnx").write_bytes(content())
    with pytest.raises(kda.ModelError, match=message):
        kda.Grader("model.onnx")


def test_a_confidence_changes_the_probabilities_and_never_the_grade():
    stated = {"temperature": 3, "offsets": [2, 1, 0, -1, -2], "threshold": 0.15}
    Path("old.onnx").write_bytes(with_card(format=1, confidence=None))
    Path("new.onnx").write_bytes(with_card(confidence=stated | {"coverage": 0.9, "images": 99}))
    graders = [kda.Grader(name, locate=False, threads=1) for name in ("old.onnx", "new.onnx")]
    for image in KNEES[::2]:
        old, new = (one.grade(image, explain=True).knees[0] for one in graders)
        assert old.probabilities == tuple(new.evidence.probabilities) != new.probabilities
        assert (old.grade_range, old.needs_review) == (None, None)
        assert new.grade_range[0] <= new.grade == old.grade <= new.grade_range[1]
        assert new.label == f"KL{new.grade}"
        assert new.severity == pytest.approx(np.arange(5) @ new.probabilities)
        assert new.p_definite == pytest.approx(1 - sum(new.probabilities[:2]))


def test_decision_rules():
    probabilities = np.array([[0.4, 0.3, 0.3, 0, 0], [0, 0, 0, 0.1, 0.9]])
    assert Decision(cuts=None).grades(probabilities).tolist() == [0, 4]
    assert Decision(cuts=(0.5, 1.5, 2.5, 3.5)).grades(probabilities).tolist() == [1, 4]
