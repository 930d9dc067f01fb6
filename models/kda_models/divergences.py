"""Losses that need no target label. All take float32 or float64, outside mixed precision."""

import torch
from torch import Tensor
from torch.nn import functional


def squared_distances(points: Tensor) -> Tensor:
    """Between all rows. Differences keep it exactly 0 for equal rows, which products would not."""
    return (points[:, None] - points).square().sum(dim=2)


def median_width(distances: Tensor) -> Tensor:
    """The lower median of the distances above 0, or 1 if there is none.

    It keeps its gradient: otherwise shrinking every feature would lower a kernel loss.
    """
    return distances.where(distances > 0, torch.nan).flatten().nanmedian(dim=0).values.nan_to_num(1)


def relative_chi_square(
    features: Tensor,
    labels: Tensor,
    sources: int,
    *,
    alpha: float = 0.5,
    ridge: float = 0.01,
    plain_ridge: bool = False,
    label_width: float = 0,
    width: float | None = None,
) -> Tensor:
    """Estimate how far the source's (feature, label) pairs lie from a mixture with the target's.

    Args:
        features: (N, D), the source's rows first.
        labels: (N,), with pseudo-labels for the target.
        sources: How many rows are the source's. Neither side may be empty.
        alpha: The source's share of the mixture.
        ridge: The weight of the penalty on the fitted density ratio.
        plain_ridge: Penalise its coefficients, as DNA's code does, instead of its kernel norm.
        label_width: Labels this far apart count as 1/e alike. With 0, only equal ones do.
        width: Of the feature kernel. None is the median over source-target pairs.
    """
    distances = squared_distances(features).double()
    gap = (labels[:, None] - labels).double()
    alike = (-(gap / label_width).square()).exp() if label_width else gap == 0
    kernel = (-distances / (width or median_width(distances[:sources, sources:]))).exp() * alike
    is_source = (torch.arange(len(labels), device=labels.device) < sources).double()
    mean = is_source / sources
    mixture = alpha * mean + (1 - alpha) * (1 - is_source) / (len(labels) - sources)
    # The paper solves (G W G + ridge G) beta = G e. Cancelling one G keeps that solvable where
    # samples repeat.
    system, right = mixture[:, None] * kernel, mean
    if plain_ridge:
        system, right = kernel @ system, kernel @ right
    # Unlike `solve`, this does not make the host wait for a GPU.
    beta = torch.linalg.solve_ex(system + ridge * torch.ones_like(mean).diag(), right).result
    ratio: Tensor = kernel @ beta
    return (2 * mean @ ratio - mixture @ ratio.square() - 1).to(features.dtype)


def consistency(weak_logits: Tensor, strong_logits: Tensor) -> Tensor:
    """The mean KL divergence of the strong view's answer from the weak one's, which is fixed."""
    weak, strong = weak_logits.detach().log_softmax(dim=1), strong_logits.log_softmax(dim=1)
    return functional.kl_div(strong, weak, reduction="batchmean", log_target=True)


def mean_discrepancy(features: Tensor, sources: int) -> Tensor:
    """The squared maximum mean discrepancy under a Gaussian kernel, the source's rows first."""
    distances = squared_distances(features)
    kernel = (-distances / median_width(distances[:sources, sources:])).exp()
    within = kernel[:sources, :sources].mean() + kernel[sources:, sources:].mean()
    return within - 2 * kernel[:sources, sources:].mean()


def class_confusion(logits: Tensor, temperature: float = 2.5) -> Tensor:
    """How much of each class's mass is shared with others; confident samples weigh more."""
    logs = (logits / temperature).log_softmax(dim=1)
    probabilities = logs.exp()
    certainty = 1 + (probabilities * logs).sum(dim=1).detach().exp()
    together = (probabilities * certainty[:, None]).T @ probabilities
    return 1 - (together.diagonal() / together.sum(dim=1).clamp(min=1e-12)).mean()
