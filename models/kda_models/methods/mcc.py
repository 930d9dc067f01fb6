"""MCC (Jin et al., "Minimum Class Confusion for Versatile Domain Adaptation", 2020)."""

from torch import Tensor

from kda_models.divergences import class_confusion
from kda_models.loop import Epoch
from kda_models.methods.base import Batch
from kda_models.methods.unsupervised import Unsupervised


class Mcc(Unsupervised):
    """Makes the target's answers decisive, with no class left unused."""

    def alignment(self, batch: Batch, epoch: Epoch, progress: float) -> Tensor:
        """The class confusion of the target's answers."""
        return class_confusion(batch.logits[batch.sources :])
