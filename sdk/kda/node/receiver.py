"""C-ECHO and C-STORE."""

import logging
import socket
import socketserver
import threading
from functools import partial
from typing import Any, cast

from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from kda.dicom_out.origin import FILM_CLASSES
from kda.errors import KdaError
from kda.node import faults
from kda.node.entity import entity
from kda.node.intake import FullError, Intake
from kda.node.streaming import MAX_PDU, NO_DATA_SET, BoundedSocket, Sink, StreamingProvider
from kda.reading.dicom.decoding import TRANSFER_SYNTAXES

SUCCESS = 0x0000
CLASS_NOT_SUPPORTED = 0x0122
OUT_OF_RESOURCES = 0xA700
CANNOT_UNDERSTAND = 0xC000

_VERIFICATION = "1.2.840.10008.1.1"
# A router that forwards whole studies sends kda's reports back, and must not jam on them.
_CLASSES = (*FILM_CLASSES, uid.EnhancedSRStorage)
_CALLER_NOT_RECOGNISED = (1, 1, 3)

_log = logging.getLogger(__name__)


class Receiver:
    """Binds the DICOM port. Raises OSError if it cannot."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        settings = self._settings = intake.settings
        self._tls = settings.dicom_tls and settings.dicom_tls.context(listening=True)
        # Connections past the associations' limit still get an orderly rejection.
        self._connections = threading.Semaphore(2 * settings.max_associations)
        self._ae = entity(settings)
        self._ae.maximum_pdu_size = MAX_PDU
        self._ae.maximum_associations = settings.max_associations
        self._ae.network_timeout = settings.idle_seconds
        self._ae.add_supported_context(_VERIFICATION)
        for sop_class in _CLASSES:
            self._ae.add_supported_context(sop_class, list(TRANSFER_SYNTAXES))
        server = self._ae.make_server(
            (settings.dicom_host, settings.dicom_port),
            evt_handlers=[(evt.EVT_REQUESTED, self._check_title), (evt.EVT_C_STORE, _store)],
            server_class=_Server,
            request_handler=partial(_Connection, self),
        )
        self._server = cast(_Server, server)
        self.port = int(self._server.server_address[1])
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        """Stop listening, and abort the open associations."""
        self._server.stop()
        self._ae.shutdown()

    def serve(self, connection: _Connection) -> None:
        """Run one connection to its end."""
        host = connection.client_address[0]
        if not self._admits(host):
            _log.warning("Turned away a connection from %s, which is not on the allow-list.", host)
        elif self._connections.acquire(blocking=False):
            try:
                self._converse(connection)
            except OSError as error:
                _log.warning("A connection from %s failed. %s", host, faults.describe(error))
            finally:
                self._connections.release()
        connection.request.close()

    def _converse(self, connection: _Connection) -> None:
        connection.request.settimeout(self._settings.idle_seconds)
        connection.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            # Not left to pynetdicom, where one silent peer's handshake would block all others.
            connection.request = self._tls.wrap_socket(connection.request, server_side=True)
        association = connection.association()
        association.dimse = provider = StreamingProvider(association, self._intake)
        try:
            association.start()
            association.join()
            association.dul.kill_dul()
            association.dul.join()
        finally:
            provider.discard()

    def _admits(self, host: str, title: str | None = None) -> bool:
        allowed = self._settings.allow
        return not allowed or any(caller.admits(host, title) for caller in allowed)

    def _check_title(self, event: evt.Event) -> None:
        caller = event.assoc.requestor
        title = getattr(caller.primitive, "calling_ae_title", "")
        if not self._admits(caller.address, title):
            _log.warning("Turned away %r at %s: not on the allow-list.", title, caller.address)
            event.assoc.acse.send_reject(*_CALLER_NOT_RECOGNISED)
            event.assoc.kill()


def _store(event: evt.Event) -> int | Dataset:
    sink = event.request.DataSet  # type: ignore[union-attr]
    if not isinstance(sink, Sink):
        return _failure(CANNOT_UNDERSTAND, NO_DATA_SET)
    # pynetdicom passes on a request of any storage class, whatever its context was agreed for.
    if event.request.AffectedSOPClassUID not in _CLASSES:
        sink.discard()
        return _failure(CLASS_NOT_SUPPORTED, "The node takes no object of this class.")
    try:
        sink.commit()
    except KdaError as error:
        full = isinstance(error, FullError)
        return _failure(OUT_OF_RESOURCES if full else CANNOT_UNDERSTAND, str(error))
    return SUCCESS


def _failure(code: int, comment: str) -> Dataset:
    status = Dataset()
    status.Status, status.ErrorComment = code, comment[:64]
    return status


class _Server(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = 128

    def service_actions(self) -> None:
        """Leave out the base class's full garbage collection every few seconds."""

    def stop(self) -> None:
        """As `shutdown`, which works only for a server that `AE.start_server` made."""
        socketserver.BaseServer.shutdown(self)
        self.server_close()


class _Connection(RequestHandler):
    def __init__(self, receiver: Receiver, *arguments: Any) -> None:
        self._receiver = receiver
        super().__init__(*arguments)

    def handle(self) -> None:
        self._receiver.serve(self)

    def association(self) -> Association:
        association = self._create_association()
        if association.dul.socket:
            association.dul.socket.__class__ = BoundedSocket
        return association
