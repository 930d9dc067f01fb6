"""Finishing a model file with its card and a checksum, and checking that checksum.

The checksum is the SHA-256 of the whole file with its own 64 digits written as zeros. It finds
damage, which the self-test can miss. It is no signature: whoever edits a file can seal it again.
"""

import hashlib

from kda.card import METADATA_KEY, Card

CHECKSUM_KEY = "kda.checksum"

_ZEROS = b"0" * 64
# The key, then protobuf's tag and length for the value. JSON escapes the tag, so no card holds it.
_BEFORE_DIGITS = CHECKSUM_KEY.encode() + b"\x12\x40"


def sealed(content: bytes, card: Card | None = None) -> bytes:
    """An ONNX file with a fresh checksum, and with `card` in place of its own if one is given."""
    from kda import onnx_schema  # Grading needs no protobuf.

    model = onnx_schema.parse(content)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if card:
        metadata[METADATA_KEY] = card.model_dump_json()
    metadata[CHECKSUM_KEY] = _ZEROS.decode()
    del model.metadata_props[:]
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    head, marker, tail = bytes(model.SerializeToString()).rpartition(_BEFORE_DIGITS)
    return head + marker + _digits(head, tail) + tail[len(_ZEROS) :]


def is_damaged(content: bytes) -> bool:
    """Whether a file differs from its checksum. The first release wrote none."""
    head, marker, tail = content.rpartition(_BEFORE_DIGITS)
    return bool(marker) and not tail.startswith(_digits(head, tail))


def _digits(head: bytes, tail: bytes) -> bytes:
    digest = hashlib.sha256(head)
    digest.update(_BEFORE_DIGITS + _ZEROS + tail[len(_ZEROS) :])
    return digest.hexdigest().encode()
