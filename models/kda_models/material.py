"""What a method may see. A run with no target labels is given none, so it cannot use one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from kda_models.augment import Augmentation
from kda_models.knees import NO_KNEES, Knees
from kda_models.network import Network

Domain = Literal["source", "target"]


@dataclass(frozen=True)
class Material:
    """Decoded images.

    Attributes:
        train: The labelled ones to learn from, the source's first.
        val: Those that choose the epoch. With None the last epoch is kept.
        pool: Target images with no label.
        teacher: A network to learn from.
        known_views: The starting model's `Trained.augmentation`.
    """

    train: Mapping[Domain, Knees]
    val: Knees | None = None
    pool: Knees = NO_KNEES
    teacher: Network | None = None
    known_views: Augmentation | None = None

    def channel(self, index: int) -> Material:
        """With every set as `Knees.channel` gives it."""
        return replace(
            self,
            train={domain: knees.channel(index) for domain, knees in self.train.items()},
            val=self.val and self.val.channel(index),
            pool=self.pool.channel(index),
        )
