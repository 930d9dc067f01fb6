import math

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as picture

from kda_models.device import sent
from kda_models.strong_views import OPERATIONS, strong_views


def pictures(channels):
    return sent(np.random.default_rng(0).uniform(0.1, 0.9, (4, channels, 24, 32)).astype("f"))


def moved(image, angle=0, translate=(0, 0), shear=(0, 0)):
    shear = [math.degrees(math.atan(side)) for side in shear]
    return picture.affine(image, angle, translate, 1, shear, picture.InterpolationMode.BILINEAR)


ONE_BY_ONE = {
    "brightness": lambda image, s: picture.adjust_brightness(image, 0.05 + 0.9 * s),
    "colour": lambda image, s: picture.adjust_saturation(image, 0.05 + 0.9 * s),
    "contrast": lambda image, s: picture.adjust_contrast(image, 0.05 + 0.9 * s),
    "sharpness": lambda image, s: picture.adjust_sharpness(image, 0.05 + 0.9 * s),
    "posterise": lambda image, s: picture.posterize(image, 4 + int(5 * s)),
    "solarise": picture.solarize,
    "rotate": lambda image, s: moved(image, angle=30 * (2 * s - 1)),
    "shear-x": lambda image, s: moved(image, shear=(0.3 * (2 * s - 1), 0)),
    "shear-y": lambda image, s: moved(image, shear=(0, 0.3 * (2 * s - 1))),
    "shift-x": lambda image, s: moved(image, translate=(0.3 * 32 * (2 * s - 1), 0)),
    "shift-y": lambda image, s: moved(image, translate=(0, 0.3 * 24 * (2 * s - 1))),
}


@pytest.mark.parametrize("name", ONE_BY_ONE)
@pytest.mark.parametrize("channels", [1, 3])
def test_an_operation_on_a_batch_is_torchvisions_on_each_picture(name, channels):
    images, strengths = pictures(channels), [0.05, 0.3, 0.7, 0.99]

    views = OPERATIONS[name](images, sent(np.float32(strengths)).view(-1, 1, 1, 1))

    expected = torch.stack(list(map(ONE_BY_ONE[name], images.cpu(), strengths, strict=True)))
    torch.testing.assert_close(views.cpu(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("channels", [1, 3])
def test_each_operation_changes_a_picture_within_its_range(name, channels):
    images = pictures(channels)

    views = strong_views(images, [name], np.random.default_rng(0))

    assert views.shape == images.shape
    assert views.min() >= 0
    assert views.max() <= 1 + 1e-6
    assert torch.equal(views, images) == (name == "identity" or (name, channels) == ("colour", 1))
