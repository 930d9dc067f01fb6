import hashlib
import io
import json
import logging
import sys
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pytest
from pydicom import dcmread, uid

from kda import ModelError, UsageError
from kda.node import process, retry, roll_back, switch_model
from kda.node.intake import DiskFullError
from kda.node.queue import Queue
from tests.dicom_files import dicom_bytes, dicom_dataset
from tests.sdk.node.making import accept, audit_log, edited_model, film, knee, reports
from tests.sdk.node.peers import HOST, PATIENCE, store, until


def post(node, content):
    url = f"http://{HOST}:{node.http_port}/grade"
    return httpx.post(url, content=content, timeout=PATIENCE, trust_env=False)


def settled(node):
    def idle():
        status = node.status()
        return not status.queued and not any(status.undelivered.values())

    until(idle)


def results_for(node, dataset):
    settled(node)
    found = reports(node.settings.out)
    return [one for one in found if (one["dicom"] or {}).get("source") == dataset.SOPInstanceUID]


def test_one_film_by_every_route_and_in_two_syntaxes_has_one_result(node):
    dataset = film(1)
    keys = ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
    transcoded = film(1, uid.JPEGLSLossless, **{key: dataset[key].value for key in keys})
    assert store(node.dicom_port, dataset, dataset, transcoded) == [0, 0, 0]
    name = post(node, dicom_bytes(dataset)).json()["name"]
    (node.settings.watch / "again.dcm").write_bytes(dicom_bytes(dataset))
    state = node.settings.state
    until(lambda: sum(event.get("result") == name for event in audit_log(state)) == 5)
    assert [one["name"] for one in results_for(node, dataset)] == [name]
    files = sorted(path.name for path in node.settings.out.glob(f"{name}*"))
    assert files == [f"{name}.json", f"{name}.sc.dcm", f"{name}.sr.dcm"]


def test_a_reused_uid_with_other_pixels_gets_its_own_result(node):
    first = film(1)
    second = film(6, SOPInstanceUID=first.SOPInstanceUID, StudyInstanceUID=first.StudyInstanceUID)
    store(node.dicom_port, first, second)
    assert len({one["dicom"]["report"] for one in results_for(node, first)}) == 2


def test_a_correction_that_is_undone_is_reported_again(node):
    dataset, answers = film(2), []
    for side in "LLRLLRR":
        dataset.Laterality = side
        answers.append(post(node, dicom_bytes(dataset)).json())
    assert "".join(one["knees"][0]["side"][0] for one in answers) == "llrllrr"
    names = list(dict.fromkeys(one["name"] for one in answers))
    assert [names.index(one["name"]) for one in answers] == [0, 0, 1, 2, 2, 3, 3]
    assert len(results_for(node, dataset)) == 4
    for suffix in ".sr.dcm", ".sc.dcm":
        made = [dcmread(node.settings.out / f"{name}{suffix}") for name in names]
        assert len({one.SOPInstanceUID for one in made}) == 4


def post_overtaken(node, content):
    """As if it had come before every other film."""
    add = Queue.add
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Queue, "add", lambda queue, one, *rest: add(queue, replace(one, received=1), *rest)
        )
        return post(node, content)


def test_a_resend_that_a_correction_overtakes_undoes_nothing(node):
    dataset = film(3, Laterality="L")
    wrong = dicom_bytes(dataset)
    first = post(node, wrong).json()
    dataset.Laterality = "R"
    post(node, dicom_bytes(dataset))
    assert post_overtaken(node, wrong).json()["name"] == first["name"]
    assert len(results_for(node, dataset)) == 2


def newest_side(node, dataset):
    def made(result):
        return dcmread(node.settings.out / f"{result['name']}.sr.dcm").ContentTime

    return max(results_for(node, dataset), key=made)["knees"][0]["side"]


def test_the_film_that_came_last_has_the_newest_result_however_they_are_graded(node):
    dataset = film(4, Laterality="L")
    left = dicom_bytes(dataset)
    post(node, left)
    dataset.Laterality = "R"
    assert post_overtaken(node, dicom_bytes(dataset)).json()["knees"][0]["side"] == "right"
    assert (len(results_for(node, dataset)), newest_side(node, dataset)) == (3, "left")

    for _ in range(3):
        store(node.dicom_port, dataset, dcmread(io.BytesIO(left)))
        assert newest_side(node, dataset) == "left"


def test_new_permissions_do_not_bring_back_a_corrected_watched_file(node):
    dataset, state = film(5), node.settings.state

    def taken(side, times):
        digest = hashlib.sha256((node.settings.watch / f"{side}.dcm").read_bytes()).hexdigest()
        until(lambda: sum(one.get("input") == digest for one in audit_log(state)) == times)

    for side in "LR":
        dataset.Laterality = side
        (node.settings.watch / f"{side}.dcm").write_bytes(dicom_bytes(dataset))
        taken(side, 1)
    (node.settings.watch / "L.dcm").chmod(0o640)
    taken("L", 2)
    assert (len(results_for(node, dataset)), newest_side(node, dataset)) == (2, "right")


def test_a_raw_film_is_accepted_and_reported_as_refused(node):
    raw = film(1, SOPClassUID=uid.DigitalXRayImageStorageForProcessing)
    assert store(node.dicom_port, raw) == [0]
    (result,) = results_for(node, raw)
    assert result["status"] == "refused" and "raw detector values" in result["reason"]
    assert result["dicom"]["report"] and not result["dicom"]["capture"]


def test_its_own_output_is_acknowledged_and_never_graded(node):
    name = post(node, dicom_bytes(film(2))).json()["name"]
    settled(node)
    before = set(node.settings.out.iterdir())
    own = [dcmread(path) for path in node.settings.out.glob(f"{name}*.dcm")]
    assert store(node.dicom_port, *own) == [0, 0]
    assert post(node, dicom_bytes(own[0])).status_code == 422
    settled(node)
    assert set(node.settings.out.iterdir()) == before


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_the_audit_log_has_hashes_and_no_log_has_identity(node, caplog):
    caplog.set_level(logging.DEBUG)
    dataset = film(4, PatientName="Secret", PatientBirthDate="19Secret", AccessionNumber="Secret")
    content = dicom_bytes(dataset)
    answer = post(node, content).json()
    store(node.dicom_port, dataset)
    settled(node)
    log, digest = audit_log(node.settings.state), hashlib.sha256(content).hexdigest()
    (event,) = (event for event in log if event["input"] == digest and event["channel"] == "http")
    assert event.pop("time").endswith("+00:00")
    assert event == {
        "input": digest,
        "model": answer["model"]["sha256"],
        "outcome": "graded",
        "channel": "http",
        "result": answer["name"],
    }
    said = json.dumps(log) + caplog.text + repr(node.status())
    for identity in ("Secret", "P0042", dataset.SOPInstanceUID, dataset.StudyInstanceUID):
        assert identity not in said


@pytest.fixture
def faulty(monkeypatch):
    script = Path(__file__).with_name("faulty_worker.py")
    monkeypatch.setattr(process, "COMMAND", (sys.executable, "-P", str(script)))


def test_a_film_that_crashes_the_decoder_is_set_aside_alone(start_node, faulty, caplog):
    node = start_node()
    bad = [film(StudyID="CRASH"), film(StudyID="BUG")]
    store(node.dicom_port, film(1), bad[0], film(2), film(3), bad[1], film(4))
    settled(node)
    found = reports(node.settings.out)
    assert sorted(one["status"] for one in found) == ["error"] * 2 + ["graded"] * 4
    reasons = sorted(one["reason"] for one in found if one["reason"])
    assert reasons[0].startswith("The film was set aside. RuntimeError at")
    assert reasons[1] == "The film was set aside. The grading process crashed."
    assert node.status().set_aside == 2 and node.health().ok and "Doe" not in caplog.text
    node.close()
    assert retry(node.settings.state) == (2, 0)


def test_a_film_that_hangs_the_decoder_is_set_aside(start_node, faulty, monkeypatch):
    node = start_node(grade_seconds=1)
    answer = post(node, dicom_bytes(film(StudyID="HANG"))).json()
    assert answer["reason"] == "The film was set aside. Grading took more than 1 seconds."
    monkeypatch.setattr(node._grading._supervisor, "_seconds", PATIENCE)
    assert post(node, dicom_bytes(film())).json()["status"] == "graded"


def test_a_film_stays_queued_while_its_result_cannot_be_written(start_node, tmp_path):
    (tmp_path / "watch").mkdir()
    node = start_node(watch=tmp_path / "watch", incomplete_seconds=0.5)
    results = node.settings.state / "results"
    results.rmdir()
    (tmp_path / "watch" / "short.dcm").write_bytes(dicom_bytes(dicom_dataset(knee()))[:9000])
    until(lambda: not node.health().ok)
    (tmp_path / "watch" / "short.dcm").unlink()
    assert (node.status().queued, node.status().set_aside) == (1, 0)
    results.mkdir()
    (report,) = until(lambda: reports(node.settings.out))
    assert report["status"] == "refused" and "cut short" in report["reason"]
    until(lambda: node.health().ok)


def test_no_model_turns_the_locator_off(start_node, tmp_path):
    of_crops = {"locate": False, "width": 192, "height": 128}
    model = edited_model(tmp_path / "crops.onnx", preprocessing=of_crops)
    noise = np.random.default_rng(0).integers(256, size=(200, 200), dtype=np.uint8)
    answer = post(start_node(model=model, locate=None), dicom_bytes(dicom_dataset(noise))).json()
    assert "No frontal knee" in answer["reason"]


def test_a_new_pacs_gets_a_film_that_comes_again(start_node, pacs):
    pacs.start()
    content = dicom_bytes(film())
    for title, total in (("TEST", 2), ("TEST", 2), ("LIVE", 4)):
        with start_node(send=f"{title}@127.0.0.1:{pacs.port}") as node:
            post(node, content)
            settled(node)
        assert len(pacs.stored) == total


def test_switching_models_while_running(start_node, tmp_path):
    always_4 = edited_model(tmp_path / "4.onnx", uid="2.25.4", decision={"cuts": [-1] * 4})
    always_0 = edited_model(tmp_path / "0.onnx", uid="2.25.1", decision={"cuts": [9] * 4})
    broken = edited_model(
        tmp_path / "x.onnx", self_test={"probabilities": [1] * 5, "features": [9]}
    )
    node, content = start_node(model=always_0), dicom_bytes(film())
    state = node.settings.state

    def graded():
        answer = post(node, content).json()
        return answer["model"]["uid"], answer["knees"][0]["grade"]

    with pytest.raises(UsageError, match="no earlier model"):
        roll_back(state)
    with pytest.raises(ModelError, match="self-test"):
        switch_model(state, broken)
    assert graded() == ("2.25.1", 0)
    store(node.dicom_port, *map(film, range(10)))
    switch_model(state, always_4)
    always_4.unlink()
    assert graded() == ("2.25.4", 4)
    settled(node)
    pairs = {(one["model"]["uid"], one["knees"][0]["grade"]) for one in reports(node.settings.out)}
    assert pairs == {("2.25.1", 0), ("2.25.4", 4)} and len(reports(node.settings.out)) == 12

    node.close()
    node = start_node(model=always_0)
    assert node.status().model_uid == "2.25.4"
    assert roll_back(state).card.uid == "2.25.1"
    assert graded() == ("2.25.1", 0)


def test_a_film_that_cannot_be_stored_shows_in_the_health_until_one_can(start_node, monkeypatch):
    node = start_node()
    with monkeypatch.context() as patch, pytest.raises(DiskFullError):
        patch.setattr(node._intake.state, "films", node.settings.state / "lock")
        accept(node._intake)
    assert not node.health().ok
    accept(node._intake)
    assert node.health().ok
