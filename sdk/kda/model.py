"""Opening a model file, and making sure that it is a kda model that works on this machine."""

import hashlib
import os
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from kda.card import FORMAT, METADATA_KEY, Card, Preprocessing, Versioned
from kda.errors import KdaError, ModelError
from kda.runtime import BUNDLED, Session
from kda.sealing import is_damaged

BUNDLED_GRADER = BUNDLED / "grader.onnx"
OUTPUTS = ("probabilities", "features", "activation")

_LARGEST_FILE = 2**31  # protobuf's limit


class Model:
    """A loaded model file, which has passed its checksum and its self-test.

    Attributes:
        content: The file.
        card: Its description.
        session: Its network, whose outputs are `OUTPUTS`.

    Raises:
        ModelError: The file is missing, damaged, foreign or from a newer kda.
        SetupError: The provider is absent.
    """

    def __init__(self, path: str | os.PathLike[str], *, provider: str | None, threads: int) -> None:
        path = Path(path)
        try:
            if path.stat().st_size >= _LARGEST_FILE:
                raise ModelError(f"{path} is larger than an ONNX file can be.")
            self.content = path.read_bytes()
        except OSError as error:
            raise ModelError(f"Cannot read the model {path}: {error.strerror}.") from error
        if is_damaged(self.content):
            raise ModelError(
                f"{path} does not match its checksum, so it is damaged or edited; copy it again."
            )
        try:
            self.session = Session(self.content, provider=provider, threads=threads)
            self.card = _card(path, self.session.metadata)
            passed = self._self_test()
        except KdaError:
            raise
        except Exception as error:  # onnxruntime's errors share no other base
            raise ModelError(
                f"{path} is damaged or is not an ONNX model; make one with `kda export`."
            ) from error
        if not passed:
            raise ModelError(
                f"{path} fails its self-test on {self.session.provider}, so the file is damaged or "
                "this device computes it wrongly; copy it again or export it as float32."
            )

    @cached_property
    def sha256(self) -> str:
        """The file's hash, in hexadecimal."""
        return hashlib.sha256(self.content).hexdigest()

    def _self_test(self) -> bool:
        probabilities, features, _ = self.session(probe(self.card.preprocessing))
        expected = self.card.self_test
        error = np.linalg.norm(features[0] - expected.features)
        return bool(
            error <= 0.1 * np.linalg.norm(expected.features)
            and np.allclose(probabilities[0], expected.probabilities, atol=0.1)
        )


def probe(preprocessing: Preprocessing) -> NDArray[np.uint8]:
    """A batch of one test crop, in integer arithmetic so that every machine makes the same."""
    rows, columns = np.indices((preprocessing.height, preprocessing.width))
    gap = np.abs(rows - preprocessing.height // 2 - np.abs(columns - preprocessing.width // 2) // 8)
    grain = (rows * rows + 3 * columns * columns) % 31
    grey = np.minimum(gap * 24, 190) + grain
    # The channels differ, so that a device that mixes them up fails.
    channels = np.stack([grey, grey * 2 // 3, 220 - grey // 2], axis=-1)
    shapes = {(): grey, (2,): channels[..., ::2], (3,): channels}
    return np.asarray([shapes[preprocessing.shape[2:]]], np.uint8)


def _card(path: Path, metadata: dict[str, str]) -> Card:
    if METADATA_KEY not in metadata:
        raise ModelError(f"{path} is an ONNX file with no kda card; make one with `kda export`.")
    try:
        if Versioned.model_validate_json(metadata[METADATA_KEY]).format > FORMAT:
            raise ModelError(f"{path} was made by a newer kda; upgrade kda to open it.")
        return Card.model_validate_json(metadata[METADATA_KEY])
    except ValidationError as error:
        raise ModelError(f"The card in {path} is damaged; export the model again.") from error
