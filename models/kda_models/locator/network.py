"""The locator's network and its loss."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from kda.locator import CLOSE_FRAME, STRIDE
from kda.runtime import as_input
from kda_models.backbones import create_backbone
from kda_models.device import fast_arithmetic


class LocatorNetwork(nn.Module):
    """ResNet-18 up to stride 16, with the eight outputs per cell that `kda.locator` describes."""

    def __init__(self, weights: str) -> None:
        super().__init__()
        self.backbone = create_backbone(
            "resnet18", weights, in_chans=1, features_only=True, out_indices=[3]
        )
        self.neck = nn.Sequential(
            nn.Conv2d(256, 128, 3, padding=1, bias=False), nn.BatchNorm2d(128), nn.ReLU()
        )
        self.head = nn.Conv2d(128, 8, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias = nn.Parameter(torch.tensor([-3.0, -2, -2, -2, 0, 0, 0, 0]))

    def forward(self, images: Tensor) -> Tensor:
        """Map (N, 1, H, W) floats from 0 to 1 to (N, 8, H/16, W/16) cells."""
        with fast_arithmetic(images.device, enabled=self.training):
            features = self.neck(self.backbone(4 * images - 2)[0])
        cells: Tensor = self.head(features.float())
        return cells

    @torch.no_grad()
    def run(self, images: NDArray[np.uint8]) -> list[NDArray[Any]]:
        """Stand in for the exported file in a `kda.locator.Locator`."""
        batch = torch.from_numpy(as_input(images)).to(self.head.weight.device)
        return [self(batch).cpu().numpy()]


def locator_loss(cells: Tensor, truths: Tensor, unboxed: Tensor) -> Tensor:
    """Score predicted cells against the joints in each scene.

    Args:
        cells: (N, 8, h, w) from the network.
        truths: (N, K, 7): x, y and frame width in pixels; the targets for prosthesis, inverted and
            cut off, where 0.5 means "do not care"; the log of the stretch, or NaN if unknown.
            Unused rows lie far outside.
        unboxed: (N,) true for films of real prostheses, of which it is only known that no cell
            shows a native knee.
    """
    height, width = cells.shape[2:]
    columns = torch.arange(width, device=cells.device) * STRIDE
    rows = torch.arange(height, device=cells.device)[:, None] * STRIDE
    every = truths[..., None, None].expand(-1, -1, -1, height, width)
    apart = torch.maximum((every[:, :, 0] - columns).abs(), (every[:, :, 1] - rows).abs())
    distance, nearest = apart.min(dim=1)
    truth = every.take_along_dim(nearest[:, None, None], dim=1)[:, 0]
    x, y, size = truth[:, :3].unbind(1)
    near = (distance <= (0.2 * size).clamp(min=0.6 * STRIDE)).float()
    voting = (distance <= (0.33 * size).clamp(min=1.1 * STRIDE)).float()

    def mean_over(values: Tensor, mask: Tensor) -> Tensor:
        return ((values * mask).sum((1, 2)) / mask.sum((1, 2)).clamp(min=1)).mean()

    joint, prosthesis = cells[:, 0], cells[:, 1]
    native = joint.sigmoid() * (-prosthesis).sigmoid()
    false_alarm = (1 - voting) * torch.where(
        unboxed[:, None, None], -torch.log1p(-0.9999 * native), functional.softplus(joint)
    )
    # One wrong cell is enough to grade an elbow, so a scene's worst cell weighs most.
    finding = mean_over(functional.softplus(-joint), near)
    finding = finding + false_alarm.amax((1, 2)).mean() + 4 * false_alarm.mean()

    wanted, stretch = truth[:, 3:6], truth[:, 6]
    flags = functional.binary_cross_entropy_with_logits(cells[:, 1:4], wanted, reduction="none")
    framing = (
        (columns + cells[:, 4] * STRIDE - x).abs() / size
        + (rows + cells[:, 5] * STRIDE - y).abs() / size
        + (cells[:, 6] - (size / CLOSE_FRAME).log()).abs()
        + 0.4 * (cells[:, 7] - stretch.nan_to_num()).abs() * stretch.isfinite()
    )
    return (
        finding
        + mean_over((flags * (wanted != 0.5)).sum(1), near)
        + 6 * mean_over(framing, near + 0.2 * voting)
    )
