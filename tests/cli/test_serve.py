import configparser
import shlex
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from kda.node.state import State
from tests.sdk.node.making import edited_model, film, reports
from tests.sdk.node.peers import HOST, PATIENCE, Pacs, association, free_port, listens, until

ROOT = Path(__file__).resolve().parents[2]


def test_after_kills_and_an_outage_each_acknowledged_film_has_one_result(tmp_path):
    pacs, port, acknowledged = Pacs(), free_port(), []
    config = tmp_path / "node.toml"
    config.write_text('state = "s"\nout = "out"\nmax_backoff_seconds = 0.2\nmin_free_megabytes = 0')
    options = ["--config", config, "--dicom-port", port, "--http-port", 0, "--send", pacs.address]
    command = [sys.executable, "-m", "kda_cli", "serve", "--no-locate", *map(str, options)]

    def send(datasets):
        # The association ends with the node, at any moment.
        with suppress(RuntimeError, ValueError), association(port, *datasets) as opened:
            opened.acse_timeout = 2
            for dataset in datasets:
                if opened.send_c_store(dataset).get("Status") != 0:
                    break
                acknowledged.append(dataset.SOPInstanceUID)

    with ExitStack() as stack:
        stack.callback(pacs.stop)

        def start():
            node = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            stack.callback(node.kill)
            assert node.stderr.readline() == f"DICOM: KDA@{HOST}:{port}\n"
            return node

        for goal in (8, 20):
            node = start()
            (worker,) = psutil.Process(node.pid).children()
            batches = [[film(seed) for seed in range(8)] for _ in range(3)]
            senders = [threading.Thread(target=send, args=[batch]) for batch in batches]
            before = len(acknowledged)
            for sender in senders:
                sender.start()
            until(lambda: len(acknowledged) >= before + goal)  # noqa: B023
            node.kill()
            for sender in senders:
                sender.join()
            until(lambda worker=worker: _ended(worker))
            if goal == 8:
                pacs.start()

        (tmp_path / "out" / f".{'0' * 32}.partial").touch()  # as a kill in mid-write leaves
        node = start()
        with closing(State(tmp_path / "s", own=False)) as state:
            until(lambda: not state.rows("SELECT 1 FROM films WHERE state = 'queued'"))
            until(lambda: not state.rows("SELECT 1 FROM deliveries WHERE due IS NOT NULL"))
        node.terminate()
        assert node.wait(PATIENCE) == 0 and not listens(port)

    found = reports(tmp_path / "out")
    sources = [one["dicom"]["source"] for one in found]
    assert len(sources) == len(set(sources)) and set(sources) >= set(acknowledged)
    made = {one["dicom"][kind] for one in found for kind in ("report", "capture")}
    assert {one.SOPInstanceUID for one in pacs.stored} == made
    assert len(list((tmp_path / "out").iterdir())) == 3 * len(found)


def _ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_wrong_options_end_in_one_sentence(kda_command):
    for arguments, text in (
        ([], "--state DIR"),
        (["--config", "absent.toml"], "Cannot read the settings"),
        (["--state", "s", "--dicom-host", "0.0.0.0"], "needs an allow-list"),
        (["--state", "s", "--http-host", "0.0.0.0"], "needs a token"),
        (["--state", "s", "--watch", "absent"], "does not exist"),
    ):
        code, _, error = kda_command("serve", *arguments)
        assert code == 2 and text in error and error.count("\n") == 1


def test_a_bad_model_and_a_taken_port_stop_the_start(kda_command, tmp_path):
    (tmp_path / "bad.onnx").write_text("no model")
    code, _, error = kda_command("serve", "--state", "s", "--model", "bad.onnx")
    assert code == 4 and f"{tmp_path / 'bad.onnx'} is damaged" in error
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        code, _, error = kda_command(
            "serve", "--state", "s", "--dicom-port", 0, "--http-port", port
        )
    assert code == 2 and f"Cannot listen for HTTP on port {port}" in error


def test_the_node_commands(kda_command, tmp_path):
    assert kda_command("node", "retry", "--state", "s")[0] == 2
    State(tmp_path / "s", own=True).close()
    first, second = (edited_model(tmp_path / f"{n}.onnx", uid=f"2.25.{n}") for n in (1, 2))
    assert "2.25.1 " in kda_command("node", "switch", first, "--state", "s")[1]
    assert "2.25.2 " in kda_command("node", "switch", second, "--state", "s")[1]
    assert kda_command("node", "switch", "absent.onnx", "--state", "s")[0] == 4
    assert "2.25.1 " in kda_command("node", "rollback", "--state", "s")[1]
    assert (
        kda_command("node", "retry", "--state", "s")[1] == "Queued again: 0 films and 0 objects.\n"
    )


def test_the_systemd_unit_runs_options_that_exist(kda_command):
    unit = configparser.ConfigParser(interpolation=None, strict=False)
    unit.read(ROOT / "deploy" / "kda.service")
    arguments = shlex.split(unit["Service"]["ExecStart"])[1:]
    assert kda_command(*arguments, "--help")[0] == 0
