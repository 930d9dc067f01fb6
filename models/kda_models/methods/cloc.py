"""CLOC (Pitawela, Carneiro and Chen, "Contrastive Learning for Ordinal Classification with
Multi-Margin N-pair Loss", 2025)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from kda_models.knees import Knees
from kda_models.loop import Epoch
from kda_models.material import Material
from kda_models.methods.merge import Merge
from kda_models.network import Network
from kda_models.recipes import Recipe


def multi_margin_loss(vectors: Tensor, grades: Tensor, margins: Tensor) -> Tensor:
    """Ask each sample to be nearer to its own grade than to another, by the margins between them.

    As in the authors' code, an anchor's mean hinge is divided once more by its number of negatives.
    """
    unit = functional.normalize(vectors, dim=1)
    cosines = unit @ unit.T
    places = functional.pad(margins.cumsum(dim=0), (1, 0))[grades]
    negative = grades[:, None] != grades
    positive = ~negative & ~torch.eye(len(grades), dtype=torch.bool, device=grades.device)
    hinges = ((cosines + (places[:, None] - places).abs())[:, None] - cosines[:, :, None]).relu()
    totals = (hinges * positive[:, :, None] * negative[:, None]).sum(dim=(1, 2))
    return (totals / (positive.sum(dim=1) * negative.sum(dim=1).square()).clamp(min=1)).mean()


class Cloc(Merge):
    """Merge plus the multi-margin loss on the logits."""

    needs_order = True
    extras: nn.ParameterList

    def __init__(self, network: Network, recipe: Recipe, material: Material) -> None:
        super().__init__(network, recipe, material)
        margins = 0.5 + torch.rand(network.architecture.classes - 1) / 2
        self.extras = nn.ParameterList([margins.expm1().log()])

    def loss(self, parts: Sequence[Knees], epoch: Epoch, progress: float) -> Tensor:
        """The loss can only shrink a margin, so the margins learn in the first half only."""
        batch, margins = self.see(parts, epoch), functional.softplus(self.extras[0])
        margins = margins if progress < 0.5 else margins.detach()
        return self.supervised(batch) + multi_margin_loss(batch.logits, batch.grades, margins)
