"""Putting a refitted head into a model file.

The head goes behind the network's own outputs, so it suits any backbone and precision. A file has
at most one: a later head is merged into it.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kda import onnx_schema
from kda.calibration.fitting import Head
from kda.logistic import LEAST_PROBABILITY

_SHARPNESS, _WEIGHTS, _BIAS = "kda.sharpness", "kda.weights", "kda.bias"
_MIRRORING = {"Add", "Cast", "Div", "Identity", "Mul", "Reshape", "Slice", "Transpose"}
"""What may lie between the product that makes the activation maps and their output."""


def with_head(content: bytes, head: Head) -> bytes:
    """The file with `head` applied to its `probabilities` and its `activation`."""
    model = onnx_schema.parse(content)
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    if _WEIGHTS in stored:
        sharpness, weights, bias = (_values(stored[one]) for one in (_SHARPNESS, _WEIGHTS, _BIAS))
        head = head.after(Head(float(sharpness), weights, bias))
    else:
        _correct_activation(graph)
        _correct_probabilities(graph)
    for name, values in (_SHARPNESS, head.sharpness), (_WEIGHTS, head.weights), (_BIAS, head.bias):
        _store(graph, name, values)
    return bytes(model.SerializeToString())


def _correct_probabilities(graph: Any) -> None:
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = ["kda.network" if name == "probabilities" else name for name in names]
    _store(graph, "kda.least", LEAST_PROBABILITY)
    for operator, inputs, output in (
        ("Max", ["kda.network", "kda.least"], "kda.positive"),
        ("Log", ["kda.positive"], "kda.logarithms"),
        ("Mul", ["kda.logarithms", _SHARPNESS], "kda.sharpened"),
        ("Gemm", ["features", _WEIGHTS, _BIAS], "kda.correction"),
        ("Add", ["kda.sharpened", "kda.correction"], "kda.logits"),
        ("Softmax", ["kda.logits"], "probabilities"),
    ):
        _insert(graph, len(graph.node), operator, inputs, output)


def _correct_activation(graph: Any) -> None:
    """Change the weights that make the maps. Maps of the features' strength have none."""
    wanted = {"activation"}
    for at, node in reversed(list(enumerate(graph.node))):
        if wanted.isdisjoint(node.output):
            continue
        if node.op_type == "MatMul":
            old, node.input[1] = node.input[1], "kda.map_weights"
            _insert(graph, at, "Mul", [old, _SHARPNESS], "kda.map_sharpened")
            _insert(graph, at + 1, "Add", ["kda.map_sharpened", _WEIGHTS], "kda.map_weights")
            return
        if node.op_type in _MIRRORING:
            wanted.update(node.input)


def _insert(graph: Any, at: int, operator: str, inputs: list[str], output: str) -> None:
    node = type(graph.node[0])(
        op_type=operator, name=f"{output}.node", input=inputs, output=[output]
    )
    graph.node.insert(at, node)


def _store(graph: Any, name: str, values: ArrayLike) -> None:
    found = [tensor for tensor in graph.initializer if tensor.name == name]
    tensor = found[0] if found else graph.initializer.add(name=name, data_type=onnx_schema.FLOAT)
    array = np.asarray(values, "<f4")
    tensor.dims[:], tensor.raw_data = array.shape, array.tobytes()


def _values(tensor: Any) -> Any:
    return np.frombuffer(tensor.raw_data, "<f4").reshape(tuple(tensor.dims)).astype(np.float64)
