"""Delivering results to the out folder and to the PACS."""

import logging
import shutil
import socket
import ssl
import time
from pathlib import Path

from pydicom import Dataset, dcmread, uid
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from kda.errors import KdaError
from kda.files import exists, replacing
from kda.node import faults, outbox
from kda.node.addresses import Destination
from kda.node.disk import sync
from kda.node.entity import entity
from kda.node.outbox import Parcel
from kda.node.settings import Settings
from kda.node.state import State
from kda.node.streaming import SendingProvider

_POLL_SECONDS = 0.2
_LINGER_SECONDS = 0.5
# How some archives answer an object that they hold already, as after a kill in mid-send.
_DUPLICATE = 0x0111
_TRANSIENT = 2
_GONE = "The result's file is gone from the state folder."
_SILENT = "The PACS broke off or did not answer."

_log = logging.getLogger(__name__)


def fill_folder(state: State, folder: Path) -> float:
    """Place a batch of files in the out folder, each whole, and return the seconds to pause."""
    if not (parcels := outbox.due(state, outbox.OUT)):
        return _POLL_SECONDS
    folder.mkdir(parents=True, exist_ok=True)
    present = [parcel for parcel in parcels if exists(parcel.path)]
    for parcel in present:
        _place(parcel.path, folder / f"{parcel.result}{parcel.suffix}")
    sync(folder)
    outbox.settle(state, present)
    outbox.settle(state, set(parcels).difference(present), _GONE)
    return 0


def _place(source: Path, target: Path) -> None:
    """Not a link, through which an edit in the out folder would reach the PACS."""
    if not target.exists():
        with replacing(target) as scratch:
            shutil.copyfile(source, scratch)


def _keeping_errors(errors: list[str]) -> type[ssl.SSLSocket]:
    """A socket that says why its handshake failed, which pynetdicom would only log."""

    class Socket(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            try:
                super().do_handshake(block)
            except ssl.SSLError as error:
                errors.append(faults.describe(error))
                raise

    return Socket


class Sender:
    """Stores results in a PACS, over one association that lasts while there is work."""

    def __init__(self, settings: Settings, state: State, destination: Destination) -> None:
        self._state = state
        self._destination = destination
        self._tls = settings.send_tls and settings.send_tls.context(listening=False)
        self._tls_errors: list[str] = []
        if self._tls:
            self._tls.sslsocket_class = _keeping_errors(self._tls_errors)
        self._ae = entity(settings)
        self._ae.connection_timeout = min(settings.idle_seconds, 10)
        self._ae.dimse_timeout = self._idle = settings.idle_seconds
        for sop_class in (uid.EnhancedSRStorage, uid.SecondaryCaptureImageStorage):
            self._ae.add_requested_context(
                sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
            )
        self._association: Association | None = None
        self._last_used = 0.0

    def step(self) -> float:
        """Send a batch. An object that is rejected backs off alone, and the others go on.

        Raises:
            KdaError: The PACS is down or has no room.
        """
        if not (parcels := outbox.due(self._state, outbox.PACS)):
            if self._association and time.monotonic() - self._last_used > _LINGER_SECONDS:
                self._association.release()
                self._association = None
            return _POLL_SECONDS
        for parcel in parcels:
            try:
                self._send(parcel)
            finally:
                self._last_used = time.monotonic()
        return 0

    def close(self) -> None:
        """Drop the association."""
        self._ae.shutdown()

    def _send(self, parcel: Parcel) -> None:
        association = self._connected()
        try:
            dataset: Dataset = dcmread(parcel.path)
        except FileNotFoundError:
            return self._reject(parcel, _GONE)
        except Exception:  # pydicom fails in many ways
            dataset = Dataset()
        if "SOPInstanceUID" not in dataset:
            return self._reject(parcel, "The result's file in the state folder is damaged.")
        try:
            status = association.send_c_store(dataset).get("Status")
        except ValueError:
            return self._reject(parcel, "The PACS does not accept this class of object.")
        if status is None:
            # This object may be what the PACS chokes on, so it steps back behind the others.
            self._reject(parcel, _SILENT)
            raise KdaError(_SILENT)
        if status == _DUPLICATE or code_to_category(status) in (STATUS_SUCCESS, STATUS_WARNING):
            return outbox.settle(self._state, [parcel])
        self._reject(parcel, f"The PACS answered with the status 0x{status:04X}.")
        if status >> 8 == 0xA7:
            raise KdaError("The PACS is out of resources.")
        return None

    def _reject(self, parcel: Parcel, fault: str) -> None:
        _log.warning(
            "%s%s is kept, and will be sent again. %s", parcel.result, parcel.suffix, fault
        )
        outbox.settle(self._state, [parcel], fault)

    def _connected(self) -> Association:
        if not (self._association and self._association.is_established):
            self._association = None
            self._tls_errors.clear()
            peer = self._destination
            association = self._ae.associate(
                peer.host,
                peer.port,
                ae_title=peer.title,
                tls_args=(self._tls, peer.host) if self._tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, self._tune)],
            )
            if getattr(association.acceptor.primitive, "result", None) == _TRANSIENT:
                raise KdaError("The PACS takes no more associations for now.")
            if association.is_rejected or (
                association.rejected_contexts and not association.accepted_contexts
            ):
                raise KdaError("The PACS rejects the association; check its list of senders.")
            if not association.is_established:
                raise KdaError(" ".join(["The PACS cannot be reached.", *self._tls_errors]))
            self._association = association
        return self._association

    def _tune(self, event: evt.Event) -> None:
        event.assoc.dimse = SendingProvider(event.assoc)
        if (wrapper := event.assoc.dul.socket) and (connection := wrapper.socket):
            # pynetdicom leaves no timeout, so a PACS that stops reading would block for ever.
            connection.settimeout(self._idle)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
