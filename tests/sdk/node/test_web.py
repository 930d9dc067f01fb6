import hashlib
import html
import os
import re
import socket
import subprocess
from contextlib import closing

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from kda import Grader
from kda.node.metrics import Counters
from kda.node.schemas import Result
from kda.node.settings import Tls
from kda.node.status import Health
from kda.node.web import make_app
from kda.node.web_server import WebServer
from tests.dicom_files import dicom_bytes, dicom_dataset
from tests.sdk.node.making import film, knee
from tests.sdk.node.peers import HOST, PATIENCE, program, until

TOKEN = "a-token-of-good-length"
HOSTILE = '<img src=x onerror="document.title=1">{{7*7}}'


def client_of(port, scheme="http", **options):
    url = f"{scheme}://{HOST}:{port}"
    return httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False, **options)


@pytest.fixture
def web(node):
    with client_of(node.http_port) as client:
        yield client


@pytest.fixture
def serve(make_intake, cleanup):
    """The HTTP side alone, where films stay queued."""

    def start(scheme="http", verify=True, **changes):
        intake = make_intake(answer_seconds=0, **changes)
        app = make_app(intake, Counters(), lambda: Health(not intake.shortage(), ()), None)
        server = cleanup.enter_context(closing(WebServer(app, intake.settings)))
        return intake, cleanup.enter_context(client_of(server.port, scheme, verify=verify))

    return start


def test_a_duplicate_is_answered_as_itself_and_another_refusal_is_no_duplicate(web):
    dataset = film(41, Modality="CT")
    answers = []
    for change in ({}, {"PatientSex": "F"}, {"Modality": "MR"}):
        dataset.update(change)
        content = dicom_bytes(dataset)
        answers.append(web.post("/grade", content=content).json())
        assert answers[-1]["input"] == answers[-1]["sha256"] == hashlib.sha256(content).hexdigest()
    first, again, other = answers
    assert first["name"] == again["name"] != other["name"]
    assert "(MR)" in other["reason"]


def test_a_post_gets_what_the_grader_gives_as_openapi_describes_it(web):
    content, grader = dicom_bytes(film(3)), Grader(locate=False, threads=1)
    answer = web.post("/grade", content=content).json()
    assert answer["knees"] == grader.grade(content).to_dict()["knees"]
    assert answer["sha256"] == hashlib.sha256(content).hexdigest()
    assert answer["model"] == {"uid": grader.card.uid, "sha256": grader.sha256}
    assert Result.model_validate(answer).model_dump(mode="json") == answer
    described = web.get("/openapi.json").json()["paths"]["/grade"]["post"]
    assert "application/octet-stream" in described["requestBody"]["content"]
    assert web.get("/docs").status_code == 404


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "is empty"),
        (b"Dear doctor", "not an image"),
        (dicom_bytes(dicom_dataset(knee().repeat(7, 0).repeat(7, 1))), "limit of 1,000,000 pixels"),
    ],
    ids=["empty", "text", "large"],
)
def test_a_refusal_has_a_reason_and_no_grade(web, content, reason):
    answer = web.post("/grade", content=content).json()
    assert (answer["status"], answer["knees"]) == ("refused", []) and reason in answer["reason"]


def test_a_film_that_is_still_queued_can_be_asked_for_later(serve):
    intake, client = serve()
    answer = client.post("/grade", content=b"film")
    assert answer.status_code == client.get(answer.headers["location"]).status_code == 202
    assert [path.read_bytes() for path in intake.state.films.iterdir()] == [b"film"]
    assert client.get("/results/' OR 1=1 --").status_code == 404


@pytest.mark.parametrize(
    ("changes", "codes", "health"),
    [
        ({"max_queue": 1}, [202, 503], 503),
        ({"min_free_megabytes": 10**9}, [507, 507], 503),
        ({"max_megabytes": 0.001}, [413, 413], 200),
    ],
)
def test_a_post_past_a_limit_gets_its_status(serve, changes, codes, health):
    intake, client = serve(**changes)
    bodies = bytes(2000), iter([bytes(1000)] * 2)
    assert [client.post("/grade", content=body).status_code for body in bodies] == codes
    assert len(list(intake.state.films.iterdir())) == codes.count(202)
    assert client.get("/health").status_code == health


def test_an_upload_that_stalls_leaves_nothing(serve):
    intake, client = serve(idle_seconds=0.3)
    with socket.create_connection((HOST, client.base_url.port), PATIENCE) as peer:
        peer.sendall(b"POST /grade HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf")
        assert peer.recv(12) == b"HTTP/1.1 408"
    assert len(intake.queue) == 0 and not list(intake.state.films.iterdir())


def test_silent_connections_count_against_the_limit_until_they_are_cut_off(serve):
    _, client = serve(max_http_connections=1, idle_seconds=3)
    with socket.create_connection((HOST, client.base_url.port), PATIENCE) as peer:
        assert client.get("/health").status_code == 503
        assert peer.recv(1) == b""
    until(lambda: client.get("/health").status_code == 200)


def test_web_pages_in_a_local_browser_are_kept_out(serve):
    intake, client = serve()
    assert client.get("/health", headers={"Host": "localhost:1"}).status_code == 200
    for host in ("rebound.example", "127.0.0.1.example", "["):
        assert client.get("/health", headers={"Host": host}).status_code == 403
    for origin in ("https://site.example", "null"):
        assert client.post("/grade", content=b"x", headers={"Origin": origin}).status_code == 403
    assert client.post("/grade", files={"file": b"x"}).status_code == 415
    assert len(intake.queue) == 0


def test_with_a_token_every_route_needs_it_over_tls(serve, tmp_path, tls):
    (tmp_path / "token").write_text(TOKEN + "\n")
    trust = Tls(**tls).context(listening=False)
    _, client = serve("https", trust, token_file=tmp_path / "token", http_tls=tls)
    for path in ("/", "/health", "/metrics", "/status", "/openapi.json", "/results/a"):
        assert client.get(path).status_code == 401
    for wrong in (b"Bearer wrong", b"Basic !", b"Bearer \xe9", b"Basic \xe9", TOKEN):
        assert client.post("/grade", headers={"Authorization": wrong}).status_code == 401
    assert client.get("/health", auth=("anyone", TOKEN)).status_code == 200
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "kda.example"}
    assert client.post("/grade", content=b"x", headers=headers).status_code == 202


def test_a_failed_handshake_is_logged_with_its_cause(serve, tls, caplog):
    anonymous = Tls(authority=tls["authority"]).context(listening=False)
    _, client = serve("https", anonymous, http_tls=tls)
    with pytest.raises(httpx.TransportError):
        client.get("/health")
    assert "TLS failed: peer did not return a certificate" in caplog.text


def test_a_peer_that_is_silent_after_its_handshake_is_cut_off(serve, tls, caplog):
    trust = Tls(**tls).context(listening=False)
    _, client = serve("https", trust, http_tls=tls, max_http_connections=1, idle_seconds=1)
    plain = socket.create_connection((HOST, client.base_url.port), PATIENCE)
    with trust.wrap_socket(plain, server_hostname=HOST) as peer:
        assert peer.recv(1) == b""
        assert client.get("/health").status_code == 200
    assert "TLS failed" not in caplog.text


@pytest.fixture(scope="module")
def drifting(node):
    """One film thirty times over, which no card's grade mix resembles, and then a refusal."""
    with client_of(node.http_port) as client:
        for _ in range(30):
            answer = client.post("/grade", content=dicom_bytes(film(2, Manufacturer=HOSTILE)))
        client.post("/grade", content=dicom_bytes(dicom_dataset(knee() * 0)))
    return answer.json()["knees"][0]["grade"]


def test_metrics_parse_and_keep_a_scanners_name_as_text(web, drifting):
    families = text_string_to_metric_families(web.get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for one in families for s in one.samples}
    assert values["kda_drift_warning", HOSTILE] == values["kda_healthy",] == 1
    assert values["kda_films_total", "http", "graded"] >= 30


def test_the_status_page_in_chromium(node, drifting, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update --no-proxy-server"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    url = f"http://{HOST}:{node.http_port}/"
    command = [program("chromium"), *flags.split(), f"--user-data-dir={tmp_path}", url]
    page = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stdout

    def rows(name):
        table = re.search(rf'<table id="{name}">(.*?)</table>', page, re.DOTALL)[1]
        texts = (re.sub("<.*?>", " ", row) for row in table.split("</tr>"))
        return [" ".join(html.unescape(text).split()) for text in texts]

    assert "<title>kda edge node</title>" in page and "<img" not in page
    assert "In shadow" in page and "not a measure of accuracy" in page
    assert rows("queue")[0] == "Films waiting for a grade 0"
    assert "Refused. The image is blank" in rows("recent")[1] == rows("refusals")[1]
    assert f"{HOSTILE} Knee: KL {drifting}" in rows("recent")[2]
    mix = " ".join("100%" if grade == drifting else "0%" for grade in range(5))
    (row,) = (row for row in rows("drift") if row.startswith(HOSTILE))
    assert row.startswith(f"{HOSTILE} 0% 30 {mix}") and "Warning: these films differ" in row
    assert "Doe" not in page and "P0042" not in page
