"""SAT-DA, as in its authors' notebook (GitHub mmu-dermatology-research/sat-da)."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from kda_models.knees import Knees
from kda_models.loop import Epoch
from kda_models.material import Material
from kda_models.methods.base import Batch
from kda_models.methods.merge import Merge
from kda_models.network import Network
from kda_models.recipes import Recipe

_ALIGNMENT = 0.1
_DIVERSITY = 0.01


class SatDa(Merge):
    """Learns a weight for each feature from the two domains' means, and aligns those means."""

    architecture: ClassVar[dict[str, Any]] = {"neck": "gate"}
    extras: nn.Module

    def __init__(self, network: Network, recipe: Recipe, material: Material) -> None:
        super().__init__(network, recipe, material)
        width = network.head.in_features
        self.extras = nn.Sequential(
            *(nn.Linear(2 * width, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU()),
            *(nn.Linear(256, width), nn.Sigmoid()),
        )

    def loss(self, parts: Sequence[Knees], epoch: Epoch, progress: float) -> Tensor:
        """Each domain's own loss, plus the gap between their means, less the weights' spread."""
        if not all(parts):
            return self.supervised(self.see(parts, epoch))
        gate = self.network.neck
        gate.weights = torch.ones_like(self.network.head.weight[0])
        batch = self.see(parts, epoch)
        sides = batch.features.tensor_split([batch.sources])
        source, target = (features.mean(dim=0) for features in sides)
        weights: Tensor = self.extras(torch.cat([source, target]))
        gate.weights = weights.detach()
        loss = _ALIGNMENT * (weights * (source - target)).square().mean()
        for part, features in zip(parts, sides, strict=True):
            logits = self.network.head(weights * features)
            loss = loss + self.supervised(Batch([part], logits, features, part.labels()))
        return loss - _DIVERSITY * weights.std()
