"""CORN (Shi, Cao and Raschka, "Deep Neural Networks for Rank-Consistent Ordinal Regression Based
On Conditional Probabilities", 2023)."""

from typing import Any, ClassVar

from torch import Tensor
from torch.nn import functional

from kda_models.methods.base import Batch
from kda_models.methods.merge import Merge


class Corn(Merge):
    """Learns, for each grade, whether a knee that has reached it goes on to the next."""

    needs_order = True
    architecture: ClassVar[dict[str, Any]] = {"conditional": True}

    def supervised(self, batch: Batch) -> Tensor:
        """The mean binary cross-entropy over every question that a sample reaches."""
        questions = (batch.grades + 1).clamp(max=batch.logits.shape[1] - 1).sum()
        logits = self.offset_logits(batch)
        return functional.cross_entropy(logits, batch.grades, reduction="sum") / questions
