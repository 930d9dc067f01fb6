"""Writing a model file, for `kda export` and `kda calibrate`."""

from pathlib import Path

from kda.card import Card
from kda.errors import UsageError
from kda.files import replacing
from kda.model import Model
from kda.sealing import sealed
from kda.writable import check_writable


def check_model_path(path: Path) -> None:
    """Raise `UsageError` unless a model can be written there."""
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise UsageError(f"The model's file name must end in .onnx: {path}")
    check_writable(path)


def save_model(path: Path, graph: bytes, card: Card) -> None:
    """Write a graph with its card. The file appears only once it has passed its self-test."""
    with replacing(path) as scratch:
        scratch.write_bytes(sealed(graph, card))
        Model(scratch, provider="cpu", threads=1)
