"""From a torch module to an ONNX graph, in float32 or int8."""

import logging
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from torch import nn

from kda.errors import RunError
from kda.runtime import INPUT, as_input
from kda_export.stem import fold_stems

_OPSET = 18
_STAY_INT8 = {"Add", "Clip", "MaxPool", "Relu"}


def trace(
    module: nn.Module, shape: Sequence[int], free: Mapping[int, str], outputs: Sequence[str]
) -> onnx.ModelProto:
    """Export a module on the CPU in evaluation mode, with its weights inside the graph.

    Args:
        module: Takes one tensor. It is moved to the CPU.
        shape: Of an example input.
        free: Names for the input's axes that may have any size.
        outputs: Names for the outputs.
    """
    module.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    with _quietly():
        try:
            program = torch.onnx.export(
                module,
                (torch.rand(*shape),),
                input_names=[INPUT],
                output_names=list(outputs),
                dynamic_shapes=(dict(free),),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise RunError("PyTorch cannot export this backbone to ONNX; use another.") from error
    assert program is not None
    # The exporter notes a stack trace on each node, with this machine's paths and user name.
    ClearMetadataAndDocStringPass()(program.model)
    graph: onnx.ModelProto = program.model_proto
    for value in (*graph.graph.input, *graph.graph.output, *graph.graph.value_info):
        del value.metadata_props[:]
    onnx.checker.check_model(graph)
    return graph


def quantise(graph: onnx.ModelProto, batches: Iterable[NDArray[np.uint8]]) -> onnx.ModelProto:
    """Return the graph with its convolutions in int8, calibrated on batches of (N, H, W) bytes.

    Weights keep to 7 bits: with 8, sums saturate on x86 CPUs that lack VNNI.
    """
    with _scratch_folder() as folder, _quietly():
        source, result = folder / "float32.onnx", folder / "int8.onnx"
        onnx.save(graph, source)
        quantize_static(
            source,
            result,
            _Calibration(batches),
            nodes_to_quantize=_int8_nodes(graph.graph),
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
        )
        quantised = onnx.load(result)
    fold_stems(quantised)
    return quantised


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A failed write names the temporary folder, whose disk need not be the model's."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
    except OSError as error:
        error.filename = error.filename or tempfile.gettempdir()
        raise


def _int8_nodes(graph: onnx.GraphProto) -> list[str]:
    """The convolutions and what joins them. Input scaling and the last layer stay in float."""
    outputs = {value.name for value in graph.output}
    constants = {"", *(tensor.name for tensor in graph.initializer)}
    names: list[str] = []
    int8: set[str] = set()
    for node in graph.node:
        joins = node.op_type in _STAY_INT8 and set(node.input) - constants <= int8
        if (node.op_type == "Conv" or joins) and outputs.isdisjoint(node.output):
            names.append(node.name)
            int8.update(node.output)
    return names


class _Calibration(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, batches: Iterable[NDArray[np.uint8]]) -> None:
        self._feeds = ({INPUT: as_input(batch)} for batch in batches)

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the exporter's and the quantiser's advice to developers; the parity check decides."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
