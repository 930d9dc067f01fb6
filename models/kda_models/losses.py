"""The losses of Liu et al., "A Contrastive Domain Adaptation Framework for Knee Osteoarthritis
Severity Grading", 2026 (the knee paper). Numbers in brackets are its equations."""

import torch
from torch import Tensor
from torch.nn import functional


def emd(logits: Tensor, grades: Tensor) -> Tensor:
    """Each sample's squared earth mover's distance from its grade, summed over grades.

    `grades` are whole numbers, or a row of probabilities for each sample.
    """
    steps = torch.arange(logits.shape[1], device=logits.device)
    reached = steps >= grades[:, None] if grades.ndim == 1 else grades.cumsum(dim=1)
    return (logits.softmax(dim=1).cumsum(dim=1) - reached.to(logits.dtype)).square().sum(dim=1)


def classification_loss(logits: Tensor, grades: Tensor, emd_weight: float) -> Tensor:
    """Cross-entropy plus weighted EMD, averaged over the batch (9)."""
    return functional.cross_entropy(logits, grades) + emd_weight * emd(logits, grades).mean()


def ordinal_weights(classes: int, alpha: float) -> Tensor:
    """(C, C) weights that push near grades apart less than far ones (6)."""
    grades = torch.arange(classes, dtype=torch.float64)
    distance = (grades[:, None] - grades).abs() / (classes - 1)
    return torch.where(distance == 0, 1, alpha + (1 - alpha) * distance)


def balance_weights(counts: Tensor) -> Tensor:
    """A weight per grade that evens out the bank's counts; 0 for an absent grade (7)."""
    inverse = torch.where(counts > 0, 1 / counts.double(), 0)
    return inverse * (counts > 0).sum() / inverse.sum()


class FeatureBank:
    """The target's features, fixed for an epoch, against which source anchors are contrasted.

    Args:
        features: (K, D), of any length.
        grades: (K,).
        classes: The number of grades.
        alpha: The least ordinal weight.
        temperature: Divides the cosines.
        ordinal: Apply the ordinal weights.
        balanced: Apply the balance weights.
    """

    def __init__(
        self,
        features: Tensor,
        grades: Tensor,
        *,
        classes: int,
        alpha: float,
        temperature: float,
        ordinal: bool = True,
        balanced: bool = True,
    ) -> None:
        self._keys = functional.normalize(features.detach(), dim=1) / temperature
        self._grades = grades
        weights = ordinal_weights(classes, alpha).to(features.device)
        if not ordinal:
            weights = torch.ones_like(weights)
        if balanced:
            weights = weights * balance_weights(grades.bincount(minlength=classes))
        self._log_weights = weights[:, grades].log().to(features.dtype)

    def loss(self, anchors: Tensor, grades: Tensor) -> Tensor:
        """The mean contrastive loss (8), skipping anchors whose grade the bank lacks."""
        scores = functional.normalize(anchors, dim=1) @ self._keys.T + self._log_weights[grades]
        positive = grades[:, None] == self._grades
        counts = positive.sum(dim=1)
        each = scores.logsumexp(dim=1) - (scores * positive).sum(dim=1) / counts.clamp(min=1)
        return (each * (counts > 0)).sum() / (counts > 0).sum().clamp(min=1)
