"""Rewriting a grey network's first convolution so that onnxruntime's fastest kernel takes it."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def fold_stem(model: onnx.ModelProto) -> None:
    """Turn an int8 7 x 7 stem of stride 2 on one channel into a 4 x 4 one on four, in place.

    The kernel needs channels in fours, so each 2 x 2 block of pixels becomes four channels. The
    sums are the same, bit for bit. Any other graph is left as it is.
    """
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    stem = next((node for node in graph.node if node.op_type == "Conv"), None)
    if stem is None or not makers.keys() >= set(stem.input[:2]):
        return
    settings = {one.name: one.ints for one in stem.attribute}
    weights = tensors.get(makers[stem.input[1]].input[0])
    shape = weights and [*weights.dims[1:], *settings.get("strides", ()), *settings.get("pads", ())]
    if weights is None or shape != [1, 7, 7, 2, 2, 3, 3, 3, 3]:
        return
    blocks = np.pad(numpy_helper.to_array(weights)[:, 0], ((0, 0), (1, 0), (1, 0)))
    blocks = blocks.reshape(-1, 4, 2, 4, 2).transpose(0, 2, 4, 1, 3).reshape(-1, 4, 4, 4)
    weights.CopyFrom(numpy_helper.from_array(blocks, weights.name))
    del stem.attribute[:]
    stem.attribute.append(helper.make_attribute("pads", [2, 2, 1, 1]))

    quantiser = makers[makers[stem.input[0]].input[0]]
    image, quantiser.input[0] = quantiser.input[0], "stem.blocks"
    constants = {"stem.two": [2], "stem.before": [0] * 6}
    graph.initializer.extend(
        numpy_helper.from_array(np.array(value, np.int64), name)
        for name, value in constants.items()
    )
    place = list(graph.node).index(quantiser)
    for node in reversed(
        [
            helper.make_node("Shape", [image], ["stem.size"], start=2),
            helper.make_node("Mod", ["stem.size", "stem.two"], ["stem.odd"]),
            helper.make_node("Concat", ["stem.before", "stem.odd"], ["stem.pads"], axis=0),
            helper.make_node("Pad", [image, "stem.pads"], ["stem.even"]),
            helper.make_node("SpaceToDepth", ["stem.even"], ["stem.blocks"], blocksize=2),
        ]
    ):
        graph.node.insert(place, node)
    del graph.value_info[:]
