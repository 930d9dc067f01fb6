"""How long and how fast a network learns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

_WARM_UP = 0.1
_PRETRAINED_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Settings of the optimiser, which is Adam with decoupled weight decay unless `sgd`.

    Attributes:
        epochs: The most epochs.
        learning_rate: The highest rate.
        weight_decay: For weight matrices and kernels only.
        anneal: Warm the rate up, then lower it along a cosine. Otherwise it is constant.
        average: Validate and keep a moving average of the weights over about this share of the
            run. With 0, the weights themselves.
        patience: Stop after this many epochs without a better validation score.
        keep_last: Keep the last epoch, so that validation chooses nothing and can judge the result.
        sgd: Step as the C-JDA paper does: Nesterov momentum of 0.9, a rate that falls as
            (1 + 10 t) ^ -0.75, and a tenth of that rate for the backbone.
        frozen: How many of the backbone's first stages, its stem included, do not learn.
        coarse: With `keep_last`, this share of the epochs, the first, see images at about half
            their pixels, which is quicker.
    """

    epochs: int
    learning_rate: float
    weight_decay: float = 0
    anneal: bool = False
    average: float = 0
    patience: int | None = None
    keep_last: bool = False
    sgd: bool = False
    frozen: int = 0
    coarse: float = 0

    def is_coarse(self, epoch: int) -> bool:
        """Of an epoch counted from 0. One that may be kept never is."""
        return (
            self.keep_last and epoch + 1 < self.epochs and (epoch + 1) / self.epochs <= self.coarse
        )

    def rate(self, progress: float) -> float:
        """The learning rate when this share of all steps is done."""
        if self.sgd:
            return self.learning_rate / math.pow(1 + 10 * progress, 0.75)
        if not self.anneal:
            return self.learning_rate
        cooling = max(progress - _WARM_UP, 0) / (1 - _WARM_UP)
        warmth = min(progress / _WARM_UP + 0.04, 1)
        return self.learning_rate * warmth * (1 + math.cos(math.pi * min(cooling, 1))) / 2

    def optimiser(self, weights: Mapping[str, nn.Parameter]) -> torch.optim.Optimizer:
        """An optimiser of these named weights. Each group's `share` is its part of the rate."""
        groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
        for name, weight in weights.items():
            slow = self.sgd and name.startswith("backbone.")
            groups.setdefault((weight.ndim <= 1, slow), []).append(weight)
        settings: list[dict[str, Any]] = [
            {
                "params": members,
                "weight_decay": 0 if flat else self.weight_decay,
                "share": _PRETRAINED_SHARE if slow else 1,
            }
            for (flat, slow), members in sorted(groups.items())
        ]
        if self.sgd:
            # Not fused: that fails on a weight whose first gradient comes late.
            return torch.optim.SGD(settings, momentum=0.9, nesterov=True)
        return torch.optim.AdamW(settings, fused=True)
