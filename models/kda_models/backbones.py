"""Backbones from timm, with ImageNet weights, the user's weights or none."""

from pathlib import Path
from typing import Any

import timm

from kda.errors import SetupError, UsageError

IMAGENET = "imagenet"
RANDOM = "random"

_AS_PUBLISHED = {"vgg": {"drop_rate": 0.5}, "convnext": {"drop_path_rate": 0.1}}
"""Regularisers that these families were published with, and that timm leaves off."""


def full_name(name: str) -> str:
    """Check a timm name. Plain `resnet18` means torchvision's weights, as in the knee paper."""
    if not timm.is_model(name):
        raise UsageError(f"timm has no backbone called {name}; see timm.list_models().")
    return "resnet18.tv_in1k" if name == "resnet18" else name


def create_backbone(name: str, weights: str, **options: Any) -> Any:
    """Create a timm model.

    Args:
        name: Its name in timm.
        weights: "imagenet" (downloaded once from huggingface.co), "random", or the path of a
            safetensors file of timm's weights for this model.
        options: For `timm.create_model`.

    Raises:
        SetupError: The weights cannot be had.
    """
    name = full_name(name)
    options |= next((one for kind, one in _AS_PUBLISHED.items() if name.startswith(kind)), {})
    if weights == RANDOM:
        return timm.create_model(name, **options)
    if weights != IMAGENET:
        if Path(weights).suffix != ".safetensors" or not Path(weights).is_file():
            raise UsageError(f"Weights are {IMAGENET}, {RANDOM} or a .safetensors file: {weights}")
        options["pretrained_cfg_overlay"] = {"file": weights, "custom_load": False}
    try:
        return timm.create_model(name, pretrained=True, **options)
    except Exception as error:  # the hub, safetensors and torch share no base class
        raise SetupError(
            f"Cannot load the {weights} weights for {name} ({type(error).__name__}); "
            "give --weights a safetensors file of this timm model."
        ) from error
