import hashlib
from pathlib import Path

import onnx
import pytest

import kda
from kda.model import BUNDLED_GRADER
from kda.sealing import CHECKSUM_KEY, is_damaged, sealed
from tests.sdk import toy


@pytest.fixture
def content():
    return toy.write_model(Path("toy.onnx"), ("red", "blue")).read_bytes()


def test_any_onnx_reader_can_check_the_checksum(content):
    metadata = {one.key: one.value for one in onnx.load_from_string(content).metadata_props}
    digits = metadata[CHECKSUM_KEY]
    assert hashlib.sha256(content.replace(digits.encode(), b"0" * 64)).hexdigest() == digits
    assert sealed(content) == content


def test_every_changed_byte_is_noticed_but_those_that_name_the_checksum(content):
    missed = [
        at
        for at, byte in enumerate(content)
        if not is_damaged(content[:at] + bytes([byte ^ 1]) + content[at + 1 :])
    ]
    assert content[missed[0] : missed[-1] + 1] == CHECKSUM_KEY.encode() + b"\x12\x40"


def test_sealing_keeps_the_card_and_a_small_hole_is_refused():
    path, content = Path("sealed.onnx"), sealed(BUNDLED_GRADER.read_bytes())
    path.write_bytes(content)
    assert kda.Grader(path, threads=1).card == kda.Grader(threads=1).card

    path.write_bytes(content[: 2**22] + bytes(64) + content[2**22 + 64 :])
    with pytest.raises(kda.ModelError, match="does not match its checksum"):
        kda.Grader(path, threads=1)
