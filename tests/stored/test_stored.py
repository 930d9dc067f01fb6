"""What each release stored must open whole. `make.py` writes the archives."""

import json
import tarfile
from pathlib import Path

import httpx
import onnx
import pytest
import torch
from pydicom import dcmread
from safetensors.torch import load_file

import kda_export
from kda import Grader, RunError
from kda.card import METADATA_KEY
from kda.node import Node, Settings, roll_back
from kda.node.schemas import Result
from kda_models import Run
from kda_models.runs import FORMAT
from tests.sdk.node.peers import PATIENCE, Pacs, store, until
from tests.stored import calls
from tests.tiny import tell_drawings_apart

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(autouse=True, params=ARCHIVES, ids=lambda path: path.name)
def _unpacked(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")


def read(path):
    return json.loads(Path(path).read_text())


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def assert_holds(now, stored, where="it"):
    """Every stored value is still there. Keys may have been added."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(stored, list):
        for one, value in zip(now, stored, strict=True):
            assert_holds(one, value, where)
    else:
        assert now == pytest.approx(stored, abs=1e-3), where


def assert_gives_the_stored_answers(model):
    grader, answers = Grader(model, threads=1), read("answers.json")
    assert len({one["knees"][0]["grade"] for one in answers}) > 2
    assert_holds([grader.grade(one["input"]).to_dict() for one in answers], answers)


def test_the_model_gives_its_stored_answers_and_its_whole_card():
    assert_gives_the_stored_answers("model.onnx")
    metadata = {one.key: one.value for one in onnx.load("model.onnx").metadata_props}
    card = Grader("model.onnx", threads=1).card
    assert_holds(card.model_dump(mode="json"), json.loads(metadata[METADATA_KEY]))


def test_the_finished_run_opens_whole():
    run = Run.open("finished")
    assert_holds(run.settings.model_dump(mode="json"), read("finished/settings.json"))
    assert_holds(run.outcome.model_dump(mode="json"), read("finished/outcome.json"))
    for domain, stored in read("finished/members.json")["sets"].items():
        members = [one.model_dump() | {"path": one.path.as_posix()} for one in run.members[domain]]
        assert_holds(members, stored)
    weights = run.trained().network.state_dict()
    for name, stored in load_file("finished/model.safetensors").items():
        assert torch.equal(weights[name.removeprefix("network/")].cpu(), stored), name


def test_the_finished_run_exports_the_stored_model():
    exported = kda_export.export("finished", "again.onnx")
    assert_gives_the_stored_answers(exported.path)
    stored = Grader("model.onnx", threads=1).card
    assert_holds(*(card.lineage.model_dump(mode="json") for card in (exported.card, stored)))


def test_the_finished_run_serves_as_a_start(monkeypatch):
    tell_drawings_apart(monkeypatch)
    run = calls.adapt(method="fine-tune", start="finished", out="next")
    assert_holds(run.outcome.before, read("finished/outcome.json")["after"])


def test_the_unfinished_run_resumes_under_the_same_call():
    (folder,) = Path("runs").glob("*/")
    done = lines(folder / "log.jsonl")
    with pytest.raises(RunError, match="unfinished"):
        Run.open()

    run = calls.adapt()

    log, unbroken = lines(folder / "log.jsonl"), lines(Path("finished/log.jsonl"))
    assert (run.folder, Run.open().folder) == (folder, folder)
    assert run.settings.format == FORMAT
    assert len(done) < len(log) == calls.EPOCHS
    assert_holds(log[: len(done)], done)
    assert log[-1]["loss"] == pytest.approx(unbroken[-1]["loss"], rel=0.25)


def test_the_node_resumes_its_queue_and_its_deliveries(request):
    pacs = Pacs()
    request.addfinalizer(pacs.stop)
    pacs.start()
    earlier = [read(path) for path in Path("node/results").glob("*.json")]
    model = Grader("model.onnx", threads=1)

    with Node(Settings(state="node", send=pacs.address, **calls.NODE)) as node:
        until(lambda: len(pacs.stored) == 5)
        assert store(node.dicom_port, dcmread("graded.dcm")) == [0]
        until(lambda: not node.status().queued and not node.status().undelivered["pacs"])
        status = node.status()
        page = httpx.get(f"http://127.0.0.1:{node.http_port}/", timeout=PATIENCE).text

    sent = {one.SOPInstanceUID for one in pacs.stored}
    assert len(sent) == len(pacs.stored) == 5, "a film that was graded before adds nothing"
    assert {one["dicom"]["report"] for one in earlier} < sent
    assert (status.model_sha256, status.health.problems) == (model.sha256, ())
    assert [one["status"] for one in status.recent] == ["graded", "refused", "graded"]
    assert status.recent[0]["knees"][0]["grade"] == model.grade("queued.dcm").knees[0].grade
    assert [(one.scanner, one.knees) for one in status.drift] == [("Synthetic", 2)]
    assert page.count("<b>KL ") == 2
    assert [Result(**one).name for one in earlier] == [one["name"] for one in earlier]
    assert roll_back("node").sha256 == Grader(threads=1).sha256
