"""Parts of pynetdicom, replaced so that a film streams to disk within limits.

As it comes, pynetdicom holds each message in memory whatever its size, believes any PDU length,
reads 4 KB at a time, and polls a thousand times a second on two threads for each association.
"""

import io
import queue
import select
from typing import Any

from pydicom.uid import UID
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.pdu import A_ABORT_RQ
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.transport import AssociationSocket

from kda import marks
from kda.errors import KdaError
from kda.node.intake import Intake, Upload

MAX_PDU = 2**20
NO_DATA_SET = "The request has no data set."

_MAX_COMMAND = 2**14
_MAX_UNANSWERED = 4
_INVALID_PDU_PARAMETER = (2, 6)
_SOCKET_POLL = 0.005
_MESSAGE_POLL = 0.02


class BoundedSocket(AssociationSocket):
    """Reads a PDU at once, and aborts over one that is too long."""

    @property
    def ready(self) -> bool:
        if super().ready:
            return True
        if self.socket and self.event_queue.empty():
            try:
                select.select([self.socket], [], [], _SOCKET_POLL)
            except OSError, ValueError:
                return False
        return super().ready

    def recv(self, nr_bytes: int) -> bytearray:
        if self.socket is None:
            raise OSError("The connection is closed.")
        # Some senders leave the headers out of their count.
        if nr_bytes > MAX_PDU + 1024:
            abort = A_ABORT_RQ()
            abort.source, abort.reason_diagnostic = _INVALID_PDU_PARAMETER
            self.socket.sendall(abort.encode())
            raise OSError("The PDU is too long.")
        buffer = bytearray(nr_bytes)
        view, filled = memoryview(buffer), 0
        while filled < nr_bytes and (count := self.socket.recv_into(view[filled:])):
            filled += count
        return buffer if filled == nr_bytes else buffer[:filled]


class Sink(io.BytesIO):
    """Stands in for a message's data set, and passes it to an `Upload` as a DICOM file."""

    def __init__(self, intake: Intake, association: Association, message: DIMSEMessage) -> None:
        super().__init__()
        self._intake = intake
        self._association = association
        self._message = message
        self._upload: Upload | None = None
        self._error: KdaError | None = None

    def write(self, data: Any) -> int:
        """After a refusal the rest is dropped, as pynetdicom answers only a whole message."""
        if data and self._error is None:
            try:
                (self._upload or self._begin()).write(data)
            except KdaError as error:
                self._error = error
                self.discard()
        return len(data)

    def commit(self) -> None:
        """Queue the film, or raise what `Upload` raised."""
        if self._error or self._upload is None:
            raise self._error or KdaError(NO_DATA_SET)
        with self._upload:
            self._upload.commit()

    def discard(self) -> None:
        """Delete the film unless it is queued."""
        if self._upload:
            self._upload.close()

    def _begin(self) -> Upload:
        command = self._message.command_set
        syntaxes = {
            context.context_id: context.transfer_syntax[0]
            for context in self._association.accepted_contexts
        }
        try:
            meta = create_file_meta(
                sop_class_uid=command.AffectedSOPClassUID,
                sop_instance_uid=command.AffectedSOPInstanceUID,
                transfer_syntax=syntaxes[self._message.context_id],
                implementation_uid=UID(marks.IMPLEMENTATION_CLASS),
                implementation_version=marks.implementation_version(),
            )
            head = bytes(128) + b"DICM" + encode_file_meta(meta)
        except AttributeError, KeyError, TypeError, ValueError:
            raise KdaError("The request is malformed.") from None
        if not isinstance(self._message, C_STORE_RQ):
            raise KdaError("Only C-STORE may carry a data set.")
        self._upload = self._intake.begin("dicom")
        self._upload.write(head)
        return self._upload


class StreamingProvider(DIMSEServiceProvider):
    """Gives each message a `Sink`. An error raised here makes pynetdicom drop the association."""

    def __init__(self, association: Association, intake: Intake) -> None:
        super().__init__(association)
        self._intake = intake
        self._sinks: list[Sink] = []

    def receive_primitive(self, primitive: P_DATA) -> None:
        if self.message is None:
            self.message = DIMSEMessage()
            self.message.data_set = sink = Sink(self._intake, self.assoc, self.message)
            self._sinks.append(sink)
            if len(self._sinks) > 2 * _MAX_UNANSWERED:
                self._sinks.pop(0).discard()
        too_long = self.message.encoded_command_set.tell() > _MAX_COMMAND
        if too_long or self.msg_queue.qsize() >= _MAX_UNANSWERED:
            raise KdaError("The peer sent more than DICOM allows.")
        super().receive_primitive(primitive)

    def get_msg(self, block: bool = False) -> Any:
        if block:
            return super().get_msg(block)
        try:
            return self.msg_queue.get(timeout=_MESSAGE_POLL)
        except queue.Empty:
            return None, None

    def discard(self) -> None:
        """Delete whatever the ended association left unfinished."""
        for sink in self._sinks:
            sink.discard()


class SendingProvider(DIMSEServiceProvider):
    """Keeps each answer for `send_c_store`.

    The association's own thread can otherwise take an answer, or the news that the peer is gone,
    and leave the sender waiting for its timeout.
    """

    def get_msg(self, block: bool = False) -> Any:
        return super().get_msg(block) if block else (None, None)
