"""The baseline: what an able user writes today to grade a knee. It does not find the joint."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from pydicom.pixels import apply_modality_lut, apply_voi_lut

SIDE = 224
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def resnet18() -> Path:
    """A float32 ResNet-18 with random weights, which time as trained ones do. Made once."""
    from kda.files import cache_folder, replacing

    path = cache_folder() / "benchmarks" / "plain-resnet18.onnx"
    if not path.exists():
        import torch
        import torchvision

        network = torchvision.models.resnet18(num_classes=5).eval()
        with replacing(path) as scratch, warnings.catch_warnings(action="ignore"):
            example = (torch.zeros(1, 3, SIDE, SIDE),)
            torch.onnx.export(network, example, scratch, input_names=["image"], dynamo=False)
    return path


def resnet18_weights() -> Path:
    """Random weights for `torch_grader`. Made once."""
    from kda.files import replacing

    path = resnet18().with_suffix(".safetensors")
    if not path.exists():
        import torchvision
        from safetensors.torch import save_file

        with replacing(path) as scratch:
            save_file(torchvision.models.resnet18(num_classes=5).state_dict(), scratch)
    return path


def preprocess(source: Path | pydicom.Dataset, plugin: str = "") -> np.ndarray:
    """Turn a dataset, a .dcm file or a picture into the network's (1, 3, 224, 224) input."""
    if isinstance(source, Path) and source.suffix != ".dcm":
        image = Image.open(source).convert("L")
    else:
        dataset = pydicom.dcmread(source) if isinstance(source, Path) else source
        dataset.pixel_array_options(decoding_plugin=plugin)
        values = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
        low, high = values.min(), values.max()
        grey = ((values - low) * (255 / (high - low))).astype(np.uint8)
        inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
        image = Image.fromarray(255 - grey if inverted else grey)
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR).convert("RGB")
    return ((np.asarray(small, np.float32) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None]


def plain_grader(model: Path, provider: str = "CPUExecutionProvider") -> Callable[..., int]:
    """Open `resnet18()` in default onnxruntime, and return the function that grades."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=[provider])
    if session.get_providers()[0] != provider:
        raise RuntimeError(f"{provider} did not start.")
    return lambda *given: int(session.run(None, {"image": preprocess(*given)})[0].argmax())


def torch_grader(weights: Path) -> Callable[..., int]:
    """The same on torch, with the weights from `resnet18_weights()`."""
    import torch
    import torchvision
    from safetensors.torch import load_file

    network = torchvision.models.resnet18(num_classes=5).eval().requires_grad_(False)
    network.load_state_dict(load_file(weights))
    return lambda *given: int(network(torch.from_numpy(preprocess(*given))).argmax())
