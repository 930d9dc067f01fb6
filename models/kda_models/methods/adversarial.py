"""DANN (Ganin et al., 2016) and CDAN (Long et al., 2018): features that hide their domain."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from kda_models.knees import Knees
from kda_models.loop import Epoch
from kda_models.material import Material
from kda_models.methods.base import Batch
from kda_models.methods.merge import Merge
from kda_models.methods.unsupervised import Unsupervised, ramp
from kda_models.network import Network
from kda_models.recipes import Recipe

_HIDDEN = 256


class Adversary(nn.Module):
    """Learns to tell the domains apart, and sends the features the opposite gradient."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Linear(width, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU()),
            nn.Linear(_HIDDEN, 1),
        )

    def forward(self, features: Tensor, sources: int, strength: float) -> Tensor:
        """The cross-entropy, with both domains weighing alike. The source's rows come first."""
        odds = self.layers(features.detach() - strength * (features - features.detach()))
        sides = (-odds[:sources], odds[sources:])
        return torch.stack([functional.softplus(side).mean() for side in sides if len(side)]).mean()


class Dann(Unsupervised):
    """DANN with no target label."""

    extras: Adversary

    def __init__(self, network: Network, recipe: Recipe, material: Material) -> None:
        super().__init__(network, recipe, material)
        self.extras = Adversary(network.head.in_features)

    def alignment(self, batch: Batch, epoch: Epoch, progress: float) -> Tensor:
        """The adversary's loss on the features."""
        return self.extras.forward(batch.features, batch.sources, ramp(progress))


class Cdan(Unsupervised):
    """DANN on the outer product of the answer and the features."""

    extras: Adversary

    def __init__(self, network: Network, recipe: Recipe, material: Material) -> None:
        super().__init__(network, recipe, material)
        self.extras = Adversary(network.head.weight.numel())

    def alignment(self, batch: Batch, epoch: Epoch, progress: float) -> Tensor:
        """The adversary's loss on the product. No gradient passes through the answer."""
        product = batch.logits.softmax(dim=1).detach()[:, :, None] * batch.features[:, None]
        return self.extras.forward(product.flatten(1), batch.sources, ramp(progress))


class LabelledDann(Merge):
    """DANN with the labels of both sets, as the knee paper runs it."""

    extras: Adversary

    def __init__(self, network: Network, recipe: Recipe, material: Material) -> None:
        super().__init__(network, recipe, material)
        self.extras = Adversary(network.head.in_features)

    def loss(self, parts: Sequence[Knees], epoch: Epoch, progress: float) -> Tensor:
        """Merge's loss plus the adversary's."""
        batch = self.see(parts, epoch)
        hidden = self.extras.forward(batch.features, batch.sources, ramp(progress))
        return self.supervised(batch) + hidden
