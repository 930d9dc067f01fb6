import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from kda import UsageError
from kda.node import audit, outbox, retention
from kda.node.settings import DAY
from kda.node.state import FORMAT, State
from tests.sdk.node.making import accept, finish


def test_a_second_node_is_locked_out_until_the_first_stops(tmp_path):
    with closing(State(tmp_path, own=True)), pytest.raises(UsageError, match="Another node"):
        State(tmp_path, own=True)
    State(tmp_path, own=True).close()


def test_a_newer_format_is_refused(tmp_path):
    State(tmp_path, own=True).close()
    with closing(sqlite3.connect(tmp_path / "node.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (FORMAT,)
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(UsageError, match="newer kda"):
        State(tmp_path, own=True)


def test_a_folder_with_someone_elses_films_is_refused(tmp_path):
    (tmp_path / "films").mkdir()
    (tmp_path / "films" / "mine.dcm").touch()
    with pytest.raises(UsageError, match="holds other files"):
        State(tmp_path, own=True)


def test_the_state_is_private(make_intake):
    assert make_intake().state.films.stat().st_mode & 0o077 == 0


def test_a_waiting_http_caller_goes_first_and_no_film_is_lent_twice(make_intake):
    intake = make_intake()
    first, second = accept(intake), accept(intake)
    with intake.begin("http") as upload:
        urgent = upload.commit()
    assert [intake.queue.take(0) for _ in range(4)] == [urgent, first, second, None]
    intake.queue.give_back(first)
    assert intake.queue.take(0) == first


def test_the_sweep_deletes_only_what_has_no_row(make_intake):
    intake = make_intake()
    state = intake.state
    accept(intake), finish(intake, "a")
    kept = {*state.films.iterdir(), *state.results.iterdir()}
    (state.films / "half").touch(), (state.results / "half.sr.dcm").touch()
    retention.sweep(state)
    assert {*state.films.iterdir(), *state.results.iterdir()} == kept


def test_retention_spares_queued_films_and_undelivered_results(make_intake, monkeypatch):
    intake = make_intake([outbox.PACS])
    state, now = intake.state, time.time()
    sent = finish(intake, "sent")
    outbox.settle(state, outbox.due(state, outbox.PACS))
    unsent, aside, queued = (
        finish(intake, "unsent"),
        finish(intake, "x", aside=True),
        accept(intake),
    )

    def after(days):
        monkeypatch.setattr(time, "time", lambda: now + days * DAY)
        retention.expire(state, intake.settings)
        return {path.name for path in state.films.iterdir()}, len(list(state.results.iterdir()))

    assert after(6) == ({sent.id, unsent.id, aside.id, queued.id}, 9)
    assert after(8) == ({aside.id, queued.id}, 9)
    assert after(31) == ({queued.id}, 6)
    parcels = outbox.due(state, outbox.PACS)
    assert {one.result for one in parcels if one.path.exists()} == {"unsent", "x"}
    outbox.settle(state, parcels)
    assert after(32) == ({queued.id}, 0)


def test_an_expired_name_is_in_no_file_of_a_running_node(make_intake):
    intake = make_intake(keep_films_days=0, keep_results_days=1e-12)
    with intake.begin("watch") as upload:
        intake.queue.drop(upload.commit('"DOE_JANE.dcm"'))
    with closing(sqlite3.connect(intake.state.root / "node.sqlite")) as backup:
        backup.executescript("BEGIN; SELECT * FROM films")
        retention.expire(intake.state, intake.settings)
        assert intake.state.log_is_stale
    retention.expire(intake.state, intake.settings)
    assert b"DOE_JANE" not in b"".join(map(Path.read_bytes, intake.state.root.glob("node.*")))


def test_an_audit_line_that_was_cut_short_spoils_no_other(make_intake):
    state = make_intake().state
    audit.record(state, "first")
    (file,) = state.audit.iterdir()
    file.write_bytes(file.read_bytes()[:20])
    audit.record(state, "second")
    assert json.loads(file.read_text().splitlines()[-1])["outcome"] == "second"
