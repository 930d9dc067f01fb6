"""A hand-made colour model that names a picture's hue, and sets for it."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from kda.card import Card, Decision, Lineage, Preprocessing, SelfTest, Validation
from kda.model import OUTPUTS, probe
from kda.runtime import Session
from kda.sealing import sealed

PREPROCESSING = Preprocessing(locate=False, width=16, height=16, stretch=False, colour=True)


def hues(count):
    """(count, 3) directions in RGB, from red round to blue."""
    return np.cos(2 * np.pi * (np.arange(count)[:, None] / count - np.arange(3) / 3))


def write_model(path, classes, task="classes", *, bias=0.0, **fields):
    """`bias` favours the first class."""
    count = len(classes)
    values = {"head": 20 * hues(count).T, "bias": bias * np.eye(count)[0]}
    nodes = [
        helper.make_node("AveragePool", ["image"], ["maps"], kernel_shape=[4, 4], strides=[4, 4]),
        helper.make_node("GlobalAveragePool", ["maps"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["features"]),
        helper.make_node("Gemm", ["features", "head", "bias"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["probabilities"]),
        helper.make_node("Transpose", ["maps"], ["places"], perm=[0, 2, 3, 1]),
        helper.make_node("MatMul", ["places", "head"], ["votes"]),
        helper.make_node("Transpose", ["votes"], ["activation"], perm=[0, 3, 1, 2]),
    ]
    image, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("image", *OUTPUTS)
    )
    weights = [numpy_helper.from_array(one.astype("f4"), name) for name, one in values.items()]
    graph = helper.make_graph(nodes, "toy", [image], outputs, weights)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    session = Session(model.SerializeToString(), provider="cpu", threads=1)
    probabilities, features, _ = session(probe(PREPROCESSING))
    card = Card(
        uid="2.25.1",
        task=task,
        classes=classes,
        preprocessing=PREPROCESSING,
        decision=Decision(cuts=None),
        backbone="toy",
        method="toy",
        recipe="toy",
        seed=0,
        precision="float32",
        lineage=Lineage(),
        validation=Validation.of("toy", 0, {}, np.ones(count), features),
        self_test=SelfTest.of(probabilities[0], features[0]),
        **fields,
    )
    path.write_bytes(sealed(model.SerializeToString(), card))
    return path


def write_set(folder, classes, per_class, *, seed=0, doubt=0.03):
    """Write a table of tinted noise, and return it. `per_class` is by split."""
    rng, rows = np.random.default_rng(seed), ["file,label,split"]
    folder.mkdir()
    for split, count in per_class.items():
        for name, hue in list(zip(classes, hues(len(classes)), strict=True)) * count:
            tint = 0.5 + 0.15 * hue + rng.normal(0, doubt, 3)
            pixels = (tint + rng.uniform(-0.15, 0.15, (48, 48, 1))).clip(0, 1)
            file = f"{split}-{len(rows)}.png"
            Image.fromarray(np.uint8(pixels * 255)).save(folder / file, compress_level=0)
            rows.append(f"{file},{name},{split}")
    (folder / "labels.csv").write_text("\n".join(rows), encoding="utf-8")
    return folder / "labels.csv"
