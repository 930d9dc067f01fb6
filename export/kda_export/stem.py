"""Rewriting a grey network's first convolution so that onnxruntime's fastest kernel takes it."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def fold_stems(model: onnx.ModelProto) -> None:
    """Turn each int8 7 x 7 stem of stride 2 on one channel into a 4 x 4 one on four, in place.

    The kernel needs channels in fours, so each 2 x 2 block of pixels becomes four channels. The
    sums are the same, bit for bit. Any other graph is left as it is.
    """
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for number, node in enumerate([node for node in graph.node if node.op_type == "Conv"]):
        if not makers.keys() >= set(node.input[:2]):
            continue
        weights = tensors.get(makers[node.input[1]].input[0])
        if weights is not None and _is_stem(node, weights):
            _fold_kernel(node, weights)
            _fold_image(graph, makers[makers[node.input[0]].input[0]], f"stem{number}")


def _is_stem(node: onnx.NodeProto, weights: onnx.TensorProto) -> bool:
    settings = {one.name: one.ints for one in node.attribute}
    shape = [*weights.dims[1:], *settings.get("strides", ()), *settings.get("pads", ())]
    groups = [one.i for one in node.attribute if one.name == "group"]
    return shape == [1, 7, 7, 2, 2, 3, 3, 3, 3] and groups in ([], [1])


def _fold_kernel(stem: onnx.NodeProto, weights: onnx.TensorProto) -> None:
    blocks = np.pad(numpy_helper.to_array(weights)[:, 0], ((0, 0), (1, 0), (1, 0)))
    blocks = blocks.reshape(-1, 4, 2, 4, 2).transpose(0, 2, 4, 1, 3).reshape(-1, 4, 4, 4)
    weights.CopyFrom(numpy_helper.from_array(blocks, weights.name))
    del stem.attribute[:]
    stem.attribute.append(helper.make_attribute("pads", [2, 2, 1, 1]))


def _fold_image(graph: onnx.GraphProto, quantiser: onnx.NodeProto, name: str) -> None:
    two, before, size, odd, pads, even, blocks = (
        f"{name}.{part}" for part in ("two", "before", "size", "odd", "pads", "even", "blocks")
    )
    image, quantiser.input[0] = quantiser.input[0], blocks
    graph.initializer.extend(
        numpy_helper.from_array(np.array(value, np.int64), constant)
        for constant, value in ((two, [2]), (before, [0] * 6))
    )
    place = list(graph.node).index(quantiser)
    for node in reversed(
        [
            helper.make_node("Shape", [image], [size], start=2),
            helper.make_node("Mod", [size, two], [odd]),
            helper.make_node("Concat", [before, odd], [pads], axis=0),
            helper.make_node("Pad", [image, pads], [even]),
            helper.make_node("SpaceToDepth", [even], [blocks], blocksize=2),
        ]
    ):
        graph.node.insert(place, node)
    del graph.value_info[:]
