import errno
import io
import os
import socket
import ssl
import struct
import threading
from contextlib import closing

import numpy as np
import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE

from kda import marks
from kda.node.receiver import Receiver
from kda.node.settings import Tls
from kda.reading import read
from kda.reading.dicom.decoding import TRANSFER_SYNTAXES
from tests.sdk.node.making import film, knee
from tests.sdk.node.peers import HOST, PATIENCE, association, store, until


@pytest.fixture
def listen(make_intake, cleanup):
    def start(**changes):
        intake = make_intake(**changes)
        return intake, cleanup.enter_context(closing(Receiver(intake))).port

    return start


def stored(intake):
    return list(intake.state.films.iterdir())


def test_it_offers_exactly_the_syntaxes_that_it_decodes(listen):
    ae = AE()
    for syntax in {*ALL_TRANSFER_SYNTAXES, *TRANSFER_SYNTAXES}:
        ae.add_requested_context(uid.ComputedRadiographyImageStorage, syntax)
    ae.add_requested_context(uid.CTImageStorage)
    opened = ae.associate(HOST, listen()[1])
    opened.release()
    assert sorted(one.transfer_syntax[0] for one in opened.accepted_contexts) == sorted(
        TRANSFER_SYNTAXES
    )


def test_a_film_in_each_syntax_is_on_disk_and_queued_when_acknowledged(listen):
    intake, port = listen()
    assert store(port, *(film(0, syntax) for syntax in TRANSFER_SYNTAXES)) == [0] * 16
    assert len(intake.queue) == 16
    syntaxes = {dcmread(path).file_meta.TransferSyntaxUID for path in stored(intake)}
    assert syntaxes == set(TRANSFER_SYNTAXES)
    for path in stored(intake):
        assert np.abs(read(path).stored.astype(int) - knee()).max() <= 2


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_a_uid_never_becomes_a_path(listen, tmp_path):
    intake, port = listen()
    assert store(port, film(SOPInstanceUID="../../escape")) == [0]
    assert len(stored(intake)) == 1 and not list(tmp_path.rglob("*escape*"))


@pytest.mark.parametrize(
    ("changes", "statuses"),
    [
        ({"max_queue": 1}, [0, 0xA700]),
        ({"min_free_megabytes": 10**9}, [0xA700, 0xA700]),
        ({"max_megabytes": 0.02}, [0xC000, 0xC000]),
    ],
)
def test_a_film_past_a_limit_gets_its_status_and_leaves_nothing(listen, changes, statuses):
    intake, port = listen(**changes)
    assert store(port, film(0), film(1)) == statuses
    assert len(stored(intake)) == len(intake.queue) == statuses.count(0)


def test_a_film_that_cannot_be_flushed_is_not_acknowledged(listen, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    intake, port = listen(max_queue=1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        assert store(port, film()) == [0xA700]
    assert stored(intake) == []
    assert store(port, film()) == [0]


def test_a_sender_waits_for_a_place_in_the_queue(listen):
    intake, port = listen(max_queue=1, full_wait_seconds=PATIENCE)
    threading.Timer(0.3, intake.begin("http").close).start()
    assert store(port, film()) == [0]


def fragments(sop_class):
    """A C-STORE request on the second presentation context."""
    request, message = C_STORE(), C_STORE_RQ()
    request.MessageID, request.Priority = 1, 2
    request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = sop_class, "1.2"
    request.DataSet = io.BytesIO(bytes(50_000))
    message.primitive_to_message(request)
    return list(message.encode_msg(3, 16_000))


def status_after(port, parts):
    with association(port, film()) as opened:
        for fragment in parts:
            opened.dul.send_pdu(fragment)
        return opened.dimse.get_msg(block=True)[1].Status


def test_a_class_that_was_not_agreed_is_refused(listen):
    intake, port = listen(max_queue=1)
    assert status_after(port, fragments(uid.CTImageStorage)) == 0x0122
    assert stored(intake) == [] and store(port, film()) == [0]


def test_an_empty_data_set_is_not_acknowledged(listen):
    intake, port = listen()
    command, *_, last = fragments(film().SOPClassUID)
    last.presentation_data_value_list[:] = [(3, b"\x02")]
    assert status_after(port, [command, last]) == 0xC000
    assert stored(intake) == []


def test_it_names_its_own_implementation(listen):
    intake, port = listen()
    with association(port, dataset := film()) as opened:
        opened.send_c_store(dataset)
        assert opened.acceptor.implementation_class_uid == marks.IMPLEMENTATION_CLASS
    assert dcmread(stored(intake)[0]).file_meta.ImplementationVersionName.startswith("KDA_")


def test_a_transfer_that_breaks_off_leaves_nothing(listen):
    intake, port = listen(max_queue=1)
    dataset = film()
    with association(port, dataset) as opened:
        for fragment in fragments(dataset.SOPClassUID)[:-1]:
            opened.dul.send_pdu(fragment)
        until(lambda: stored(intake))
        opened.abort()
    until(lambda: not stored(intake))
    assert store(port, dataset) == [0]


def test_an_overlong_pdu_is_aborted(listen):
    with socket.create_connection((HOST, listen()[1]), PATIENCE) as peer:
        peer.sendall(struct.pack(">BBL", 1, 0, 2**31))
        assert peer.makefile("rb").read() == struct.pack(">BxLxxBB", 7, 4, 2, 6)


def test_a_silent_peer_is_cut_off(listen):
    _, port = listen(idle_seconds=1)
    for opening in (b"\x01\x00", b""):
        with socket.create_connection((HOST, port), PATIENCE) as peer:
            peer.sendall(opening)
            assert peer.recv(1) == b""


def test_associations_past_the_limit_are_told_to_come_back(listen):
    _, port = listen(max_associations=1)
    with association(port) as first, association(port) as second:
        assert first.send_c_echo().Status == 0
        answer = second.acceptor.primitive
        assert (answer.result, answer.result_source, answer.diagnostic) == (2, 3, 2)


def test_only_listed_callers_get_in(listen):
    _, port = listen(allow=["ROUTER@127.0.0.1", "OTHER@127.0.0.2"])
    assert store(port, film()) == [0]
    with association(port, title="OTHER") as opened:
        assert opened.is_rejected
    with association(port, bind_address=("127.0.0.3", 0)) as opened:
        assert not opened.is_established


def test_tls_needs_a_trusted_certificate_and_a_silent_peer_blocks_nobody(listen, tls):
    _, port = listen(dicom_tls=tls)
    with socket.create_connection((HOST, port)):
        assert store(port, film(), tls_args=(Tls(**tls).context(listening=False), HOST)) == [0]
    anonymous = ssl.create_default_context(cafile=tls["authority"])
    for tls_args in (None, (anonymous, HOST)):
        with association(port, tls_args=tls_args) as opened:
            assert not opened.is_established
