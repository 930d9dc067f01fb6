"""The C-JDA paper's strong view: a few picture operations, each at a random strength."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2 import functional as picture

from kda_models.device import sent

_CHANGES = 2

Operation = Callable[[Tensor, Tensor], Tensor]
"""Changes (N, C, H, W) images, each by its (N, 1, 1, 1) strength from 0 to 1."""


def _weakened(without: Callable[[Tensor], Tensor]) -> Operation:
    """Blend each image with what is left of it when some quality is gone."""
    return lambda images, strength: without(images).lerp(images, 0.05 + 0.9 * strength)


def _smoothed(images: Tensor) -> Tensor:
    """Pillow's SMOOTH filter. torchvision's would make the host wait for a GPU."""
    inner = images[..., 1:-1, 1:-1]
    change = 9 / 13 * (functional.avg_pool2d(images, 3, stride=1) - inner)
    return images + functional.pad(change, (1, 1, 1, 1))


def _posterised(images: Tensor, strength: Tensor) -> Tensor:
    levels = (4 + 5 * strength).floor().exp2()
    return (images * levels).floor().minimum(levels - 1) / levels


def _moved(*, turn: float = 0, shear: complex = 0, shift: complex = 0) -> Operation:
    """A warp that goes either way. Real parts are across, and imaginary parts down."""

    def move(images: Tensor, strength: Tensor) -> Tensor:
        amount, ratio = 2 * strength - 1, images.shape[2] / images.shape[3]
        cos, sin = (amount * math.radians(turn)).cos(), (amount * math.radians(turn)).sin()
        rows = [
            *(cos, (sin + amount * shear.real) * ratio, -2 * amount * shift.real),
            *((amount * shear.imag - sin) / ratio, cos, -2 * amount * shift.imag),
        ]
        theta = torch.stack(rows, dim=1).view(-1, 2, 3)
        grid = functional.affine_grid(theta, list(images.shape), align_corners=False)
        return functional.grid_sample(images, grid, align_corners=False)

    return move


OPERATIONS: dict[str, Operation] = {
    "identity": lambda images, _: images,
    "autocontrast": lambda images, _: picture.autocontrast(images),
    "equalise": lambda images, _: picture.equalize(images),
    "brightness": _weakened(torch.zeros_like),
    "colour": _weakened(lambda images: picture.adjust_saturation(images, 0)),
    "contrast": _weakened(lambda images: picture.adjust_contrast(images, 0)),
    "sharpness": _weakened(_smoothed),
    "posterise": _posterised,
    "solarise": lambda images, strength: images.where(images < strength, 1 - images),
    "rotate": _moved(turn=30),
    "shear-x": _moved(shear=0.3),
    "shear-y": _moved(shear=0.3j),
    "shift-x": _moved(shift=0.3),
    "shift-y": _moved(shift=0.3j),
}


def strong_views(images: Tensor, names: Sequence[str], rng: np.random.Generator) -> Tensor:
    """Apply two of the named `OPERATIONS` to each of (N, C, H, W) images."""
    views = images.clamp(0, 1)
    draws = [(rng.choice(names, _CHANGES), rng.random(_CHANGES)) for _ in range(len(images))]
    chosen, strengths = (np.array(drawn).T for drawn in zip(*draws, strict=True))
    for change, strength in zip(chosen, sent(strengths.astype(np.float32)), strict=True):
        for name in np.unique(change):
            rows = sent(np.flatnonzero(change == name))
            views[rows] = OPERATIONS[name](views[rows], strength[rows].view(-1, 1, 1, 1))
    return views
