"""Training the locator in two rounds; the first boxes `mexp1`'s training images for the second."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from kda.locator import CLOSE_SIDE, Locator
from kda_models.augment import imitate_scanner
from kda_models.backbones import IMAGENET
from kda_models.device import on_device, sent
from kda_models.locator.material import Material, label_mexp1, load_material
from kda_models.locator.network import LocatorNetwork, locator_loss
from kda_models.locator.scenes import Scene
from kda_models.loop import Epoch, Record, fit
from kda_models.progress import console
from kda_models.schedule import Schedule

FIRST_ROUND = Schedule(epochs=4, learning_rate=1e-3, weight_decay=0.05, anneal=True)
SECOND_ROUND = Schedule(epochs=11, learning_rate=7e-4, weight_decay=0.05, anneal=True, average=0.03)


@dataclasses.dataclass
class LocatorTask:
    """Scenes from the training material to learn from, and fixed ones to validate on."""

    network: LocatorNetwork
    train: Material
    val: Material
    steps: int
    criterion: str = "negative loss"

    def losses(self, epoch: Epoch) -> Iterator[Tensor]:
        """Yield the losses of one epoch of new scenes."""
        self.network.train()
        for images, truths, unboxed in batches(self.train, self.steps, epoch.generator):
            yield locator_loss(self.network(images), truths, unboxed)

    @torch.no_grad()
    def validate(self, network: LocatorNetwork) -> Record:
        """Score the same validation scenes each time."""
        generator = torch.Generator(network.head.weight.device).manual_seed(0)
        scenes = batches(self.val, self.steps // 8 + 1, generator)
        losses = [locator_loss(network(images), *rest) for images, *rest in scenes]
        return {self.criterion: -torch.stack(losses).mean().item()}


def batches(
    material: Material, count: int, generator: torch.Generator
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield batches of scenes with their truths. Every fourth holds fewer, larger scenes."""
    rng = np.random.default_rng(generator.initial_seed())
    for number in range(count):
        side, size = (192, 16) if number % 4 == 3 else (CLOSE_SIDE, 32)
        scenes = [Scene(material, side, rng) for _ in range(size)]
        pixels, shown, truths, unboxed = (
            sent(np.stack([getattr(scene, name) for scene in scenes]))
            for name in ("pixels", "shown", "truths", "unboxed")
        )
        pixels, shown = pixels[:, None], shown[:, None]
        mean = (pixels * shown).sum((2, 3), True) / shown.sum((2, 3), True).clamp(min=1)
        pixels = imitate_scanner(pixels.where(shown, mean), 0.8, generator)
        low, high = pixels.amin((2, 3), True), pixels.amax((2, 3), True)
        yield (pixels - low) / (high - low + 1e-6) * shown, truths, unboxed


def train_locator(
    films: Path, negatives: Path, *, folder: Path, steps: int = 200, weights: str = IMAGENET
) -> tuple[LocatorNetwork, Material]:
    """Train the locator, or resume it in `folder`. The sets `kneekl` and `mexp1` must be present.

    Args:
        films: A folder of whole films with their `boxes.csv`.
        negatives: A folder with `lateral`, `not-knee` and `implant` in it, none of whose films
            shows a native frontal knee.
        folder: For checkpoints and logs.
        steps: Batches per epoch.
        weights: What the backbone starts from, as in `create_backbone`.

    Returns:
        The network, and the material that it learned from.
    """
    torch.manual_seed(0)
    network = on_device(LocatorNetwork(weights))
    train, val = (load_material(films, negatives, split) for split in ("train", "val"))
    task = LocatorTask(network, train, val, steps)
    fit(network, task, FIRST_ROUND, folder=folder / "first", seed=1)
    boxed = label_mexp1(Locator(network.run, least_score=0.2))
    console.print(f"The first round boxed {len(boxed)} training images of mexp1.")
    if boxed:
        task.train = dataclasses.replace(train, knees=[*train.knees, boxed])
    fit(network, task, SECOND_ROUND, folder=folder / "second", seed=2)
    return network, task.train
