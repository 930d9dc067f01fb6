"""The method of "Improving Domain Transfer with Consistency-Regularized Joint Distribution
Alignment for Medical Image Classification", Symmetry 17(4):515, 2025 (the C-JDA paper)."""

import torch
from torch import Tensor

from kda_models.device import fast_arithmetic
from kda_models.divergences import consistency, relative_chi_square
from kda_models.loop import Epoch
from kda_models.methods.base import Batch
from kda_models.methods.unsupervised import Unsupervised, ramp
from kda_models.recipes import Alignment, Recipe
from kda_models.strong_views import strong_views


def joint_divergence(
    features: Tensor, labels: Tensor, labelled: int, settings: Alignment, progress: float
) -> Tensor:
    """The weighted divergence between the first `labelled` rows and the rest."""
    if not settings.divergence:
        return features.new_zeros(())
    divergence = relative_chi_square(
        features,
        labels,
        labelled,
        alpha=settings.alpha,
        ridge=settings.ridge,
        plain_ridge=settings.plain_ridge,
        label_width=settings.label_width,
    )
    return settings.divergence * ramp(progress) * divergence


def strengthened(views: Tensor, recipe: Recipe, epoch: Epoch) -> Tensor:
    """A strong view of each weak one."""
    if recipe.alignment.strong:
        return strong_views(views, recipe.alignment.strong, epoch.rng)
    return recipe.augmentation(views, epoch.generator)


class Dna(Unsupervised):
    """Aligns the joint distribution of features and labels (Chen et al., 2022)."""

    def alignment(self, batch: Batch, epoch: Epoch, progress: float) -> Tensor:
        """The relative chi-square divergence."""
        return joint_divergence(
            batch.features, batch.grades, batch.sources, self.recipe.alignment, progress
        )


class CJda(Dna):
    """Also asks a strong view of each target image to get the weak view's answer."""

    def further_views(self, views: Tensor, epoch: Epoch) -> list[Tensor]:
        """The strong views."""
        wanted = self.recipe.alignment.consistency
        return [strengthened(views, self.recipe, epoch)] if wanted else []

    def alignment(self, batch: Batch, epoch: Epoch, progress: float) -> Tensor:
        """The divergence plus the consistency."""
        settings = self.recipe.alignment
        loss = super().alignment(batch, epoch, progress)
        strong = batch.further
        if not settings.consistency or strong is None:
            return loss
        weak = batch.logits[batch.sources :]
        if settings.teacher:
            with torch.no_grad(), fast_arithmetic(weak.device):
                weak = epoch.average(batch.parts[1].images())[0]
        return loss + settings.consistency * consistency(weak, strong)
