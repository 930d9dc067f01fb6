"""What every method shares: its interface, and the classification pass."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from kda import metrics
from kda.scarcity import training_offsets
from kda_models import distributed
from kda_models.device import fast_arithmetic, sent
from kda_models.knees import Knees, embed, predict
from kda_models.loop import Epoch, Record
from kda_models.losses import classification_loss
from kda_models.material import Domain, Material
from kda_models.network import Network
from kda_models.recipes import Recipe
from kda_models.replay import Replayed
from kda_models.schedule import Schedule


@dataclass(frozen=True)
class Batch:
    """The network's answers for some images, in float32.

    Attributes:
        parts: The images of each set, in the order of the rows.
        grades: Their labels; for unlabelled images, the network's own.
        further: The logits of further views of the last set.
    """

    parts: Sequence[Knees]
    logits: Tensor
    features: Tensor
    grades: Tensor
    further: Tensor | None = None

    @property
    def sources(self) -> int:
        """How many rows are the first set's."""
        return len(self.parts[0])


class Method:
    """A `kda_models.loop.Task` that learns grades. Subclasses change `loss`, or add to `losses`.

    Attributes:
        learns_from: The sets whose labels it sees. The last one's validation split chooses the
            epoch, unless the method is `unsupervised`.
        needs_source: Whether it cannot do without the source's images.
        needs_source_model: Whether it starts from a model of the source; None leaves that to the
            recipe.
        uses_pool: Whether it learns from target images without their labels.
        needs_order: Whether the classes must be ordered.
        architecture: What it changes in the starting model's `Architecture`.
        extras: Layers that learn beside the network, and are no part of the model.
    """

    learns_from: ClassVar[tuple[Domain, ...]]
    needs_source: ClassVar[bool] = True
    needs_source_model: ClassVar[bool | None] = None
    uses_pool: ClassVar[bool] = False
    needs_order: ClassVar[bool] = False
    architecture: ClassVar[dict[str, Any]] = {}
    extras: nn.Module | None = None
    _keeps_last = False
    _scarcity: Tensor | None = None

    def __init__(self, network: Network, recipe: Recipe, material: Material) -> None:
        self.network = network
        self.recipe = recipe
        self.material = material
        self._replayed = Replayed(network)

    @classmethod
    def unsupervised(cls) -> bool:
        """Whether it adapts to the target with no target label."""
        return cls.uses_pool and "target" not in cls.learns_from

    @classmethod
    def starts_from_source_model(cls, recipe: Recipe) -> bool:
        """`needs_source_model`, with the recipe's say where the method leaves it open."""
        return recipe.warm_start if cls.needs_source_model is None else cls.needs_source_model

    def prepare(self, grades_already: bool, seed: int) -> Schedule:
        """Make the network ready to train, and say how it is to be trained."""
        schedule = self.recipe.from_model if grades_already else self.recipe.from_scratch
        self._keeps_last = schedule.keep_last
        if grades_already:
            train = {name: one.settled(self.network) for name, one in self.material.train.items()}
            self.material = replace(self.material, train=train)
            target = train.get("target")
            if target and target.ordinal and self.recipe.keep_scarce:
                counts = np.bincount(target.grades, minlength=self.network.architecture.classes)
                if (offsets := training_offsets(counts)).any():
                    self._scarcity = sent(offsets.astype(np.float32))
        return schedule

    def conclude(self) -> None:
        """Check the network that training left."""

    @property
    def criterion(self) -> str | None:
        """The validation figure that chooses the epoch."""
        if self.material.val is None:
            return None
        return metrics.leading(self.material.val.ordinal)

    @property
    def steps(self) -> int:
        """The number of batches in an epoch."""
        images = sum(self.epoch_size(domain) for domain in self.material.train)
        return math.ceil(images / self.recipe.batch_size)

    def losses(self, epoch: Epoch) -> Iterator[Tensor]:
        """Yield one epoch's losses."""
        yield from self.classification_pass(self.begin(epoch), epoch)

    def loss(self, parts: Sequence[Knees], epoch: Epoch, progress: float) -> Tensor:
        """The loss of one batch, given as its images from each set. `progress` runs to 1."""
        return self.supervised(self.see(parts, epoch))

    def supervised(self, batch: Batch) -> Tensor:
        """Cross-entropy and EMD."""
        return classification_loss(self.offset_logits(batch), batch.grades, self.recipe.emd_weight)

    def offset_logits(self, batch: Batch) -> Tensor:
        """The logits to learn by. The target's allow for grades that its labels are short of."""
        if self._scarcity is None:
            return batch.logits
        target = self.material.train["target"].pixels
        of_target = [part.pixels is target for part in batch.parts]
        rows = np.repeat(of_target, list(map(len, batch.parts)))
        return batch.logits + sent(rows)[:, None] * self._scarcity

    def validate(self, network: Network) -> Record:
        """Score any validation split. Where it chooses nothing, one look at each image will do."""
        val = self.material.val
        if val is None:
            return {}
        if self._keeps_last:
            answers = embed(network, val.every_crop()[0])[0].cpu().numpy()
        else:
            answers = predict(network, val)
        figures = val.figures(answers, self.recipe.decision)
        # QWK is undefined only when every grade is the same one and right.
        return figures | ({"qwk": 1.0} if val.ordinal and figures["qwk"] is None else {})

    def epoch_size(self, domain: Domain) -> int:
        """How many images of a set one epoch shows."""
        size = len(self.material.train[domain])
        if domain == self.learns_from[-1]:
            return size * max(math.ceil(self.recipe.least_epoch / size), 1)
        return min(size, self.recipe.replay or size)

    def focus(self, epoch: Epoch) -> None:
        """Make the network and its average look as finely as this epoch does."""
        self.network.coarse = epoch.average.coarse = epoch.coarse

    def begin(self, epoch: Epoch) -> list[Knees]:
        """`focus`, and choose this epoch's distinct images from each set."""
        self.focus(epoch)
        drawn = []
        for domain, knees in self.material.train.items():
            chosen = np.sort(epoch.rng.permutation(len(knees))[: self.epoch_size(domain)])
            drawn.append(knees.take(chosen).settled(self.network))
        return drawn

    def classification_pass(self, drawn: Sequence[Knees], epoch: Epoch) -> Iterator[Tensor]:
        """Shuffle the sets together, with no reweighting, and yield each batch's loss."""
        sizes = [self.epoch_size(domain) for domain in self.material.train]
        owners = np.repeat(np.arange(len(sizes)), sizes)
        indices = np.concatenate([np.arange(size) for size in sizes])
        self.network.train()
        # Near-equal batches, since BatchNorm cannot learn from a last batch of one or two images.
        count = math.ceil(len(owners) / self.recipe.batch_size)
        for step, batch in enumerate(np.array_split(epoch.rng.permutation(len(owners)), count)):
            parts = [
                knees.take(indices[batch][owners[batch] == owner] % len(knees))
                for owner, knees in enumerate(drawn)
            ]
            yield self.loss(parts, epoch, (epoch.number + step / count) / epoch.count)

    def see(self, parts: Sequence[Knees], epoch: Epoch) -> Batch:
        """Pass one random view of each labelled image through the network."""
        images = torch.cat([part.images() for part in parts])
        logits, features = self.forward(self.recipe.augmentation(images, epoch.generator))
        return Batch(parts, logits, features, torch.cat([part.labels() for part in parts]))

    def forward(self, images: Tensor) -> Sequence[Tensor]:
        """The logits and features of the images as they are."""
        with fast_arithmetic(images.device):
            return distributed.shared(self._replayed, images)
