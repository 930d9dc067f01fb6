"""What the methods for an unlabelled target share: paired batches, and a watch for collapse."""

import math
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.func import functional_call

from kda_models import batch_norm, distributed
from kda_models.device import fast_arithmetic
from kda_models.knees import Knees, Rows, embed
from kda_models.loop import CollapseError, Epoch, Record
from kda_models.losses import classification_loss
from kda_models.material import Domain
from kda_models.methods.base import Batch, Method
from kda_models.network import Network
from kda_models.schedule import Schedule

_COLLAPSED = 0.98
_SURVEYED = 512


def ramp(progress: float) -> float:
    """Rises from 0 to 1, so that alignment waits for useful pseudo-labels."""
    return math.tanh(5 * progress)


class Unsupervised(Method):
    """Learns the source's labels, while `alignment` draws the target's images towards them.

    The last epoch is kept, since nothing here can tell which was best.
    """

    learns_from: ClassVar[tuple[Domain, ...]] = ("source",)
    uses_pool = True
    _warm_up = 0
    _source_statistics: dict[str, Tensor] | None = None
    _labels: Tensor

    def alignment(self, batch: Batch, epoch: Epoch, progress: float) -> Tensor:
        """The loss of a batch of source rows, then target rows."""
        raise NotImplementedError

    def further_views(self, views: Tensor, epoch: Epoch) -> list[Tensor]:
        """Other views of the target's images. Their logits become the batch's `further`."""
        return []

    def supervised(self, batch: Batch) -> Tensor:
        """The loss of the source's rows."""
        emd_weight = self.recipe.emd_weight if self.recipe.alignment.emd else 0
        known = slice(batch.sources)
        return classification_loss(batch.logits[known], batch.grades[known], emd_weight)

    def prepare(self, grades_already: bool, seed: int) -> Schedule:
        """Start from the target's statistics, or else with some epochs on the source alone."""
        settings = self.recipe.alignment
        if not grades_already:
            self._warm_up = min(settings.warm_up, settings.schedule.epochs - 1)
        elif settings.own_statistics:
            self._source_statistics = {
                name: values.clone() for name, values in self.network.named_buffers()
            }
            self.take_target_statistics(seed)
        return settings.schedule

    def take_target_statistics(self, seed: int) -> None:
        """AdaBN, on such views as the model learned from, so that only the images differ."""
        views = self.material.known_views or self.recipe.augmentation
        batch_norm.reestimate(self.network, self.material.pool, views, seed)

    @property
    def steps(self) -> int:
        """The number of paired batches in an epoch."""
        images = self.recipe.alignment.images or len(self.material.train["source"])
        return math.ceil(images / self.recipe.batch_size)

    def losses(self, epoch: Epoch) -> Iterator[Tensor]:
        """Yield one loss for each batch of the source with one of the target."""
        self.focus(epoch)
        size = self.recipe.batch_size
        source, target = self._draw_pairs(epoch, self.steps * size)
        self.network.train(self._source_statistics is None)
        labels = []
        for step, parts in enumerate(zip(source.batches(size), target.batches(size), strict=True)):
            if epoch.number < self._warm_up:
                yield self.supervised(self.see(parts[:1], epoch))
                continue
            done = epoch.number - self._warm_up + step / self.steps
            batch = self._see_both(parts, epoch)
            labels.append(batch.grades[size:])
            progress = done / (epoch.count - self._warm_up)
            yield self.supervised(batch) + self.alignment(batch, epoch, progress)
        self._labels = torch.cat(labels) if labels else torch.zeros(0, dtype=torch.long)

    def validate(self, network: Network) -> Record:
        """Log how often each pseudo-label was given in this epoch."""
        counts = self._labels.bincount(minlength=network.architecture.classes).cpu().numpy()
        _refuse_collapse(counts)
        return {"pseudo_labels": counts.tolist()}

    def conclude(self) -> None:
        """Refuse a model that gives the whole target one class."""
        some = self.material.pool.sample(_SURVEYED, np.random.default_rng(0))
        probabilities = embed(self.network, some)[0]
        _refuse_collapse(np.bincount(self.recipe.decision.grades(probabilities.cpu().numpy())))

    def _draw_pairs(self, epoch: Epoch, count: int) -> tuple[Knees, Knees]:
        source, target, rng = self.material.train["source"], self.material.pool, epoch.rng
        mix = self.recipe.alignment.mix if epoch.number >= self._warm_up else "natural"
        source_rows, target_rows = (
            np.resize(rng.permutation(len(knees)), count) for knees in (source, target)
        )
        if mix == "matched":
            shares = (
                embed(epoch.average, target.sample(_SURVEYED, rng))[0].mean(dim=0).cpu().numpy()
            )
            source_rows = _with_mix(source.grades, shares, count, rng)
        elif mix == "balanced":
            guessed = embed(epoch.average, target)[0].argmax(dim=1).cpu().numpy()
            even = np.ones(self.network.architecture.classes)
            source_rows = _with_mix(source.grades, even, count, rng)
            target_rows = _with_mix(guessed, even, count, rng)
        return source.take(source_rows).settled(self.network), target.take(target_rows)

    def _see_both(self, parts: tuple[Knees, Knees], epoch: Epoch) -> Batch:
        settings = self.recipe.alignment
        weak = settings.weak or self.recipe.augmentation
        source, target = (weak(part.images(), epoch.generator) for part in parts)
        # One pass, or BatchNorm's running statistics would lean towards whichever came last.
        target = torch.cat([target, *self.further_views(target, epoch)])
        if self._source_statistics:
            as_source = partial(functional_call, self.network, self._source_statistics)
            with fast_arithmetic(source.device):
                known = distributed.shared(as_source, source)
            logits, features = map(torch.cat, zip(known, self.forward(target), strict=True))
        else:
            logits, features = self.forward(torch.cat([source, target]))
        end = len(parts[0]) + len(parts[1])
        labels = torch.cat([parts[0].labels(), logits[len(source) : end].argmax(dim=1)])
        return Batch(parts, logits[:end], features[:end], labels, logits[end:])


def _with_mix(
    labels: Rows, shares: NDArray[np.floating], count: int, rng: np.random.Generator
) -> Rows:
    """Draw positions so that each label that occurs gets about its share."""
    weights = (shares / np.bincount(labels, minlength=len(shares)).clip(min=1))[labels] + 1e-12
    return rng.choice(len(labels), count, p=weights / weights.sum())


def _refuse_collapse(counts: Rows) -> None:
    if counts.max() > _COLLAPSED * counts.sum():
        raise CollapseError(
            f"Predictions collapsed: {counts.max() / counts.sum():.0%} of the target's images get "
            "one class, so no model was kept. Check that the images vary, or grade about 50 of "
            "them and adapt with those labels."
        )
