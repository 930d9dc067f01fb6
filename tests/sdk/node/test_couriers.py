import os
import time
from contextlib import closing

import pytest
from pydicom import uid

from kda import KdaError
from kda.node import outbox, retry
from kda.node.chores import Chores
from kda.node.couriers import Sender, fill_folder
from kda.node.settings import Tls
from tests.sdk.node.making import film, finish
from tests.sdk.node.peers import Pacs, association


@pytest.fixture
def sending(make_intake, cleanup):
    def make(pacs, **changes):
        intake = make_intake([outbox.PACS], send=pacs.address, **changes)
        sender = Sender(intake.settings, intake.state, intake.settings.send)
        return intake, cleanup.enter_context(closing(sender))

    return make


def waiting(intake):
    query = "SELECT result, suffix, attempts FROM deliveries WHERE due IS NOT NULL ORDER BY 1, 2"
    return intake.state.rows(query)


def test_results_wait_for_a_pacs_that_is_down_and_a_resend_adds_nothing(sending, pacs):
    intake, sender = sending(pacs)
    finish(intake, "a")
    with pytest.raises(KdaError, match="cannot be reached"):
        sender.step()
    pacs.start()
    sender.step()
    finish(intake, "a")
    sender.step()
    assert [one.SOPClassUID for one in pacs.stored] == [
        uid.EnhancedSRStorage,
        uid.SecondaryCaptureImageStorage,
    ]
    assert waiting(intake) == []


def test_an_object_that_is_rejected_for_good_is_kept_and_blocks_no_other(sending, pacs):
    pacs.answer = lambda dataset: 0xA900 if dataset.StudyID == "bad" else 0
    pacs.start()
    intake, sender = sending(pacs)
    finish(intake, "bad"), finish(intake, "good")
    sender.step()
    assert [one.StudyID for one in pacs.stored] == ["good", "good"]
    assert waiting(intake) == [("bad", ".sc.dcm", 1), ("bad", ".sr.dcm", 1)]
    pacs.answer = lambda dataset: 0xB000
    assert retry(intake.state.root) == (0, 2)
    sender.step()
    assert waiting(intake) == []


def test_a_busy_pacs_is_not_taken_for_one_that_bars_the_node(sending, pacs):
    pacs._ae.maximum_associations = 1
    pacs.start()
    intake, sender = sending(pacs)
    finish(intake, "a")
    with (
        association(
            pacs.port,
            film(SOPClassUID=uid.SecondaryCaptureImageStorage, syntax=uid.ImplicitVRLittleEndian),
        ),
        pytest.raises(KdaError, match="for now"),
    ):
        sender.step()


def test_an_object_that_the_pacs_holds_already_is_delivered(sending, pacs):
    pacs.answer = lambda dataset: 0x0111
    pacs.start()
    intake, sender = sending(pacs)
    finish(intake, "a")
    sender.step()
    assert waiting(intake) == []


@pytest.mark.parametrize("kept", [0, 200])
def test_a_damaged_result_blocks_no_other(sending, pacs, kept):
    pacs.start()
    intake, sender = sending(pacs)
    finish(intake, "bad")
    for path in intake.state.results.iterdir():
        os.truncate(path, kept)
    finish(intake, "good")
    sender.step()
    assert [one.StudyID for one in pacs.stored] == ["good", "good"]
    assert waiting(intake) == [("bad", ".sc.dcm", 1), ("bad", ".sr.dcm", 1)]


def test_a_pacs_that_takes_no_reports_still_gets_the_pictures(sending, cleanup):
    pacs = Pacs([uid.SecondaryCaptureImageStorage])
    pacs.start()
    cleanup.callback(pacs.stop)
    intake, sender = sending(pacs)
    finish(intake, "a")
    sender.step()
    assert len(pacs.stored) == 1 and waiting(intake) == [("a", ".sr.dcm", 1)]


def test_a_full_pacs_is_left_alone_for_a_while(sending, pacs):
    pacs.answer = lambda dataset: 0xA700
    pacs.start()
    intake, sender = sending(pacs)
    finish(intake, "a")
    with pytest.raises(KdaError, match="out of resources"):
        sender.step()
    assert waiting(intake) == [("a", ".sc.dcm", 0), ("a", ".sr.dcm", 1)]


def test_sending_over_tls(sending, pacs, tls):
    pacs.start(ssl_context=Tls(**tls).context(listening=True))
    intake, sender = sending(pacs, send_tls=tls)
    finish(intake, "a")
    sender.step()
    assert len(pacs.stored) == 2


def test_an_object_waits_twice_as_long_after_each_rejection(make_intake, monkeypatch):
    intake = make_intake([outbox.PACS])
    finish(intake, "a")
    now, waits = time.time(), []
    monkeypatch.setattr(time, "time", lambda: now)
    for _ in range(17):
        outbox.settle(intake.state, outbox.due(intake.state, outbox.PACS), "No.")
        due = intake.state.rows("SELECT due FROM deliveries")[0][0]
        waits.append(round(due - now))
        now = due
    assert waits == [2**power for power in range(15)] + [21_600] * 2


def test_a_failing_chore_backs_off_and_quotes_no_library(monkeypatch, caplog):
    chores, pauses = Chores(max_backoff=3), []
    monkeypatch.setattr(
        chores.stopping, "wait", lambda pause: pauses.append(pause) or len(pauses) > 5
    )
    chores.start("Sending", lambda: float("Doe^Jane"))
    chores.join()
    assert pauses == [0, 0.5, 1, 2, 3, 3]
    assert "ValueError" in caplog.text and "Doe" not in caplog.text


def test_an_edit_in_the_out_folder_does_not_reach_the_stored_result(make_intake, tmp_path):
    intake = make_intake([outbox.OUT])
    finish(intake, "a")
    fill_folder(intake.state, tmp_path / "out")
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["a.json", "a.sc.dcm", "a.sr.dcm"] and waiting(intake) == []
    (tmp_path / "out" / "a.json").write_text("edited")
    assert [path.read_text() for path in intake.state.results.glob("*.json")] == ["{}"]


def test_a_certificate_that_is_not_trusted_is_named(sending, pacs, tls):
    pacs.start(ssl_context=Tls(**tls).context(listening=True))
    intake, sender = sending(pacs, send_tls={})
    finish(intake, "a")
    with pytest.raises(KdaError, match="TLS failed: self-signed certificate"):
        sender.step()
