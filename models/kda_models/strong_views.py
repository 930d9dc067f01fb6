"""The C-JDA paper's strong view: a few picture operations, each at a random strength."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as picture

_CHANGES = 2

Operation = Callable[[Tensor, float], Tensor]
"""Changes one (C, H, W) image. The strength runs from 0 to 1."""


def _weakened(adjust: Operation) -> Operation:
    return lambda image, strength: adjust(image, 0.05 + 0.9 * strength)


def _moved(*, turn: float = 0, shear: complex = 0, shift: complex = 0) -> Operation:
    """A warp that goes either way. Real parts are across, and imaginary parts down."""

    def move(image: Tensor, strength: float) -> Tensor:
        amount, (height, width) = 2 * strength - 1, image.shape[1:]
        moved: Tensor = picture.affine(
            image,
            angle=amount * turn,
            translate=[amount * shift.real * width, amount * shift.imag * height],
            scale=1,
            shear=[math.degrees(math.atan(amount * side)) for side in (shear.real, shear.imag)],
            interpolation=picture.InterpolationMode.BILINEAR,
        )
        return moved

    return move


OPERATIONS: dict[str, Operation] = {
    "identity": lambda image, _: image,
    "autocontrast": lambda image, _: picture.autocontrast(image),
    "equalise": lambda image, _: picture.equalize(image),
    "brightness": _weakened(picture.adjust_brightness),
    "colour": _weakened(picture.adjust_saturation),
    "contrast": _weakened(picture.adjust_contrast),
    "sharpness": _weakened(picture.adjust_sharpness),
    "posterise": lambda image, strength: picture.posterize(image, 4 + int(5 * strength)),
    "solarise": picture.solarize,
    "rotate": _moved(turn=30),
    "shear-x": _moved(shear=0.3),
    "shear-y": _moved(shear=0.3j),
    "shift-x": _moved(shift=0.3),
    "shift-y": _moved(shift=0.3j),
}


def strong_views(images: Tensor, names: Sequence[str], rng: np.random.Generator) -> Tensor:
    """Apply two of the named `OPERATIONS` to each of (N, C, H, W) images."""
    views = []
    for image in images.clamp(0, 1):
        for name in rng.choice(names, _CHANGES):
            image = OPERATIONS[name](image, rng.random())
        views.append(image)
    return torch.stack(views)
