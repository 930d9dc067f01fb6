"""Both papers' objectives at once, for a target of which only some images are labelled."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kda_models.divergences import consistency
from kda_models.knees import Knees
from kda_models.loop import Epoch
from kda_models.methods.base import Batch
from kda_models.methods.cjda import joint_divergence, strengthened
from kda_models.methods.contrastive import Contrastive


class Joint(Contrastive):
    """The contrastive method, with C-JDA's two losses on half a batch of unlabelled images."""

    needs_source = False
    uses_pool = True

    def loss(self, parts: Sequence[Knees], epoch: Epoch, progress: float) -> Tensor:
        """Here the labelled images of both sets stand where C-JDA has the source."""
        recipe, pool = self.recipe, self.material.pool
        unlabelled = pool.sample(recipe.batch_size // 2, epoch.rng)
        grades = torch.cat([part.labels() for part in parts])
        images = torch.cat([part.images() for part in (*parts, unlabelled)])
        views = recipe.augmentation(images, epoch.generator)
        strong_views = strengthened(views[len(grades) :], recipe, epoch)
        logits, features = self.forward(torch.cat([views, strong_views]))
        known, weak, strong = logits.tensor_split([len(grades), len(views)])
        labels = torch.cat([grades, weak.argmax(dim=1)])
        settings = recipe.alignment
        return (
            self.supervised(Batch(parts, known, features[: len(grades)], grades))
            + joint_divergence(features[: len(views)], labels, len(grades), settings, progress)
            + settings.consistency * consistency(weak, strong)
        )
