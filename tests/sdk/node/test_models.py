"""The node with models of each kind: calibrated, adapted with no labels, or not of knees."""

import html
import json
import re

import httpx
import pytest

from kda import Grader, ModelError
from kda.node import switch_model
from kda.node.schemas import Result
from tests.dicom_files import dicom_bytes
from tests.sdk.node.making import edited_model, film
from tests.sdk.node.peers import HOST, PATIENCE

UNSURE = {"temperature": 1, "offsets": [0] * 5, "threshold": 0, "coverage": 0.9, "images": 50}


def test_a_model_of_another_task_is_refused(start_node, tmp_path):
    other = edited_model(tmp_path / "other.onnx", task="ordinal")
    with pytest.raises(ModelError, match="task is 'ordinal'"):
        start_node(model=other)
    with pytest.raises(ModelError, match="task is 'ordinal'"):
        switch_model(tmp_path / "state", other)


def test_a_doubt_shows_beside_results_from_a_model_with_no_confidence(start_node, tmp_path):
    unlabelled = Grader(threads=1).card.validation.model_dump() | {"figures": {}}
    plain = edited_model(tmp_path / "plain.onnx", confidence=None)
    unsure = edited_model(tmp_path / "unsure.onnx", confidence=UNSURE, validation=unlabelled)
    node = start_node(model=plain)
    with httpx.Client(base_url=f"http://{HOST}:{node.http_port}", timeout=PATIENCE) as client:
        answers = [client.post("/grade", content=dicom_bytes(film())).json()]
        switch_model(tmp_path / "state", unsure)
        answers.append(client.post("/grade", content=dicom_bytes(film())).json())
        page, status = html.unescape(client.get("/").text), client.get("/status").json()

    doubts = [(one["knees"][0]["grade_range"], one["knees"][0]["needs_review"]) for one in answers]
    assert doubts == [(None, None), ([0, 4], True)]
    assert [json.loads(Result(**one).model_dump_json()) for one in answers] == answers
    newer, older = re.findall(r"<b>KL \d</b> \(p = [\d.]+\)(.*?)</div>", page, re.DOTALL)
    assert (re.sub("<.*?>", "", newer), older) == (", range 0 to 4 Needs review.", "")
    assert [one["knees"] for one in status["drift"]] == [1]


def test_a_kept_model_that_was_replaced_is_refused(start_node, tmp_path):
    start_node().close()
    switch_model(tmp_path / "state", edited_model(tmp_path / "site.onnx", uid="1.2.3"))
    (kept,) = (tmp_path / "state" / "models").iterdir()
    edited_model(kept, uid="1.2.4")
    with pytest.raises(ModelError, match="has been replaced"):
        start_node()
