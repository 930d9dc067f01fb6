"""Teaching a small network what a larger one has learned from the same set."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from kda_models.device import sent
from kda_models.knees import Knees, answers
from kda_models.loop import Epoch
from kda_models.losses import classification_loss
from kda_models.material import Material
from kda_models.methods.source_only import SourceOnly
from kda_models.network import Network
from kda_models.recipes import Recipe

_TEACHERS_SHARE = 0.75
"""Of each label. Readers disagree, so the teacher's doubt is a better target than one grade."""
_FEATURE_WEIGHT = 2


class Distil(SourceOnly):
    """From any view of an image, learns the teacher's answer and features for the plain image."""

    extras: nn.Linear

    def __init__(self, network: Network, recipe: Recipe, material: Material) -> None:
        super().__init__(network, recipe, material)
        assert material.teacher
        crops = material.train["source"].every_crop()[0]
        self._rows = crops.rows[:, 0]
        self._probabilities, features = answers(material.teacher, crops)
        features = features - features.mean(dim=0)
        self._features = features / features.std()
        self.extras = nn.Linear(network.head.in_features, features.shape[1])

    def loss(self, parts: Sequence[Knees], epoch: Epoch, progress: float) -> Tensor:
        """The usual loss on softened labels, plus the error in the teacher's features."""
        batch = self.see(parts, epoch)
        at = sent(np.searchsorted(self._rows, parts[0].rows[:, 0]))
        hard = functional.one_hot(batch.grades, batch.logits.shape[1]).float()
        soft = hard.lerp(self._probabilities[at], _TEACHERS_SHARE)
        copied = functional.mse_loss(self.extras(batch.features), self._features[at])
        learned = classification_loss(batch.logits, soft, self.recipe.emd_weight)
        return learned + _FEATURE_WEIGHT * copied
