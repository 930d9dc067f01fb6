"""Layers that some methods put between the backbone and the last layer."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_BOTTLENECK = 1024


class Gate(nn.Module):
    """Multiplies each feature by a weight, which the method SAT-DA sets."""

    weights: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.ones(width))

    def forward(self, features: Tensor) -> Tensor:
        """The weighted features."""
        return features * self.weights


def _bottleneck(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, _BOTTLENECK), nn.BatchNorm1d(_BOTTLENECK), nn.ReLU())


NECKS: dict[str, Callable[[int], nn.Module]] = {
    "none": nn.Identity,
    "bottleneck": _bottleneck,
    "gate": Gate,
}
