"""Exporting the knee locator."""

import json
from pathlib import Path

import numpy as np
import onnx
import torch

from kda.errors import RunError
from kda.files import replacing
from kda.runtime import Session
from kda.sealing import sealed
from kda_export.graphs import quantise, trace
from kda_models.device import training_device
from kda_models.locator.material import Material
from kda_models.locator.network import LocatorNetwork
from kda_models.locator.training import batches

_MEAN_ERROR = 0.02


def export_locator(network: LocatorNetwork, material: Material, out: Path, credits: str) -> None:
    """Write the locator in int8, for images of any size, with `credits` in its metadata.

    Raises:
        RunError: The file's scores stray from the network's on scenes it was not calibrated on.
    """
    generator = torch.Generator(training_device()).manual_seed(0)
    *calibration, check = (
        (images[:, 0] * 255).round().byte().cpu().numpy()
        for images, _, _ in batches(material, 9, generator)
    )
    free = {0: "batch", 2: "height", 3: "width"}
    graph = quantise(trace(network, (2, 1, 144, 176), free, ["cells"]), calibration)
    onnx.helper.set_model_props(graph, {"kda.locator": json.dumps({"learned_from": credits})})
    session = Session(graph.SerializeToString(), provider="cpu", threads=1)
    exported, exact = (np.tanh(run(check)[0][:, 0] / 2) for run in (session, network.run))
    if not np.abs(exported - exact).mean() <= _MEAN_ERROR:
        raise RunError("The int8 locator disagrees with its network, so no file was written.")
    with replacing(out) as scratch:
        scratch.write_bytes(sealed(graph.SerializeToString()))
