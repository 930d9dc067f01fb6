"""A split as crops, and what a network makes of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.backends import cudnn

from kda import fingerprints, metrics
from kda.card import Decision, Preprocessing, Task
from kda.confidence import LEAST_IMAGES
from kda.data import splits
from kda.data.sets import Sample, Side, paired_films
from kda.errors import DataError, RefusalError
from kda.sides import knees_meant
from kda_models import distributed
from kda_models.augment import Augmentation
from kda_models.cache import cached_crops
from kda_models.device import fast_arithmetic, fetched, sent, training_device
from kda_models.network import Network

Rows = NDArray[np.int64]
Answers = NDArray[np.floating]
"""(N, classes) probabilities, one row for each label."""

_BATCH = 32
_NO_GRADE = -1
_LEAST_POOL = 20
_NOT_WHOLE_FILMS = " For exact crops pass --no-locate, and for other pictures than knees, --task."


@dataclass(frozen=True)
class Knees:
    """Labelled images, ready for a network.

    Attributes:
        pixels: (K, H, W) or (K, H, W, C) crops, usually mapped from disk.
        rows: (N, 2) the crops that each label may mean. They differ only for a film of both knees
            with one grade, which is the worse knee's.
        grades: (N,). Negative for unlabelled images.
        ordinal: Whether the grades are ordered.
        samples: The one behind each label, as loaded.
        fingerprints: Of each usable image, from `kda.fingerprints.fingerprint`.
        refused: Why each image that is left out was, by its path and its label's side.
    """

    pixels: NDArray[np.uint8]
    rows: Rows
    grades: Rows
    ordinal: bool = True
    samples: tuple[Sample, ...] = ()
    fingerprints: tuple[bytes, ...] = ()
    refused: tuple[tuple[tuple[Path, Side | None], str], ...] = ()

    def __len__(self) -> int:
        return len(self.grades)

    def take(self, indices: Rows) -> Knees:
        """These of the labelled images."""
        return Knees(self.pixels, self.rows[indices], self.grades[indices], self.ordinal)

    def subset(self, indices: Rows) -> Knees:
        """As `take`, with their samples and fingerprints."""
        samples = tuple(self.samples[at] for at in indices)
        images = tuple(self.fingerprints[at] for at in indices)
        return replace(
            self.take(indices), samples=samples, fingerprints=images, refused=self.refused
        )

    def groups(self) -> list[str]:
        """Each sample's group, where those that share an image are one."""
        groups = [one.group for one in self.samples]
        return list(map(splits.merged(groups, self.fingerprints).__getitem__, groups))

    def unlearned(self, learned: bytes, groups: Iterable[str] = ()) -> Rows:
        """The places of those that can judge a model, given the fingerprints of what it learned.

        A learned image rules out its whole patient, and `groups` are those with such an image
        elsewhere in the set. A small remnant judges nothing.
        """
        images = zip(self.samples, self.fingerprints, strict=True)
        known = {one.group for one, image in images if fingerprints.is_among(image, learned)}
        known.update(groups)
        rows = np.flatnonzero([one.group not in known for one in self.samples])
        return rows if len(rows) >= min(LEAST_IMAGES, len(self) / 2) else rows[:0]

    def sample(self, count: int, rng: np.random.Generator) -> Knees:
        """At most this many of them, drawn at random."""
        return self.take(rng.permutation(len(self))[:count])

    def channel(self, index: int) -> Knees:
        """Of crops with their surroundings, the joint (0) or those (1) alone."""
        return replace(self, pixels=self.pixels[..., index]) if self else self

    def images(self) -> Tensor:
        """Each label's first crop, as (N, C, H, W) floats on the training device."""
        return _as_images(fetched(self.pixels, self.rows[:, 0]))

    def labels(self) -> Tensor:
        """The grades, on the training device."""
        return sent(self.grades)

    def batches(self, size: int = _BATCH) -> Iterator[Knees]:
        """The images in order, a few at a time."""
        for start in range(0, len(self), size):
            yield self.take(np.arange(start, min(start + size, len(self))))

    def every_crop(self) -> tuple[Knees, Rows]:
        """One entry for each distinct crop, and the (N, 2) entries that each label may mean."""
        rows, index = np.unique(self.rows, return_inverse=True)
        return Knees(self.pixels, np.stack([rows, rows], 1), np.zeros_like(rows)), index

    def settled(self, network: Network) -> Knees:
        """Give each label one crop: of two, the one that the network now grades worse."""
        pairs = np.flatnonzero(self.rows[:, 0] != self.rows[:, 1])
        if not pairs.size:
            return self
        crops, index = self.take(pairs).every_crop()
        probabilities = embed(network, crops)[0].cpu().numpy()
        severity = probabilities @ np.arange(probabilities.shape[1])
        rows = self.rows.copy()
        rows[pairs] = rows[pairs, severity[index].argmax(axis=1)][:, None]
        return replace(self, rows=rows)

    def enlarged(self, times: int, augmentation: Augmentation, seed: int) -> Knees:
        """The images, followed by `times - 1` fixed random views of each."""
        generator = torch.Generator(training_device()).manual_seed(seed)
        views = [self.pixels]
        for start in [*range(0, len(self.pixels), _BATCH)] * (times - 1):
            view = augmentation(_as_images(sent(self.pixels[start : start + _BATCH])), generator)
            view = (view.movedim(1, 3).squeeze(3) * 255).round().clamp(0, 255)
            views.append(view.byte().cpu().numpy())
        rows = np.concatenate([self.rows + copy * len(self.pixels) for copy in range(times)])
        grades = np.tile(self.grades, times)
        return replace(self, pixels=np.concatenate(views), rows=rows, grades=grades)

    def folds(self, count: int) -> Rows:
        """Deal the samples into folds with like mixes of grades, keeping patients and copies whole.

        Raises:
            DataError: They are all one patient's.
        """
        groups = splits.sharing(self.groups())
        if len(groups) < 2:
            raise DataError("The labels are all of one patient or film; add others.")
        folds = np.empty(len(self), np.int64)
        for place, group in enumerate(sorted(groups, key=lambda group: self.grades[group].max())):
            folds[group] = place % count
        return folds

    def worse(self, probabilities: NDArray[np.floating]) -> NDArray[np.floating]:
        """From the probabilities of `every_crop`, those of the crop that each label means."""
        index = self.every_crop()[1]
        severity = probabilities @ np.arange(probabilities.shape[1])
        return np.asarray(probabilities[index[np.arange(len(self)), severity[index].argmax(1)]])

    def figures(
        self, probabilities: NDArray[np.floating], rule: Decision
    ) -> dict[str, float | None]:
        """Score the probabilities of `every_crop` against the labels."""
        return self.score(self.worse(probabilities), rule)

    def score(self, answers: NDArray[np.floating], rule: Decision) -> dict[str, float | None]:
        """Score one row of probabilities for each label."""
        confusion = metrics.confusion_matrix(self.grades, rule.grades(answers), answers.shape[1])
        return metrics.score(confusion, ordinal=self.ordinal)


NO_KNEES = Knees(np.empty((0, 0, 0), np.uint8), np.empty((0, 2), np.int64), np.empty(0, np.int64))


def load_knees(
    samples: Sequence[Sample], preprocessing: Preprocessing, name: str, task: Task = "knee"
) -> Knees:
    """Decode samples, or take them from the cache.

    Raises:
        DataError: A file cannot be read, or most of the images are refused.
    """
    pixels, images = cached_crops([sample.path for sample in samples], preprocessing, task)
    pairs = paired_films(samples)
    rows, kept, prints, refused = [], [], [], []
    for sample, image in zip(samples, images, strict=True):
        try:
            meant = knees_meant(
                image.knees, sample.side, paired=image.bilateral or sample.path in pairs
            )
        except RefusalError as error:
            refused.append(((sample.path, sample.side), image.reason or str(error)))
            continue
        rows.append((meant[0].row, meant[-1].row))
        kept.append(sample)
        prints.append(bytes.fromhex(image.fingerprint))
    if len(refused) > len(rows):
        advice = _NOT_WHOLE_FILMS if preprocessing.locate else ""
        raise DataError(
            f"{len(refused)} of {len(samples)} images in {name} are refused, such as "
            f"{refused[0][0][0]}: {refused[0][1]}{advice}"
        )
    grades = np.array([sample.grade for sample in kept])
    ordinal = task != "classes"
    return Knees(
        pixels, np.array(rows), grades, ordinal, tuple(kept), tuple(prints), tuple(refused)
    )


def load_pool(
    paths: Sequence[Path],
    preprocessing: Preprocessing,
    name: str,
    task: Task,
    *,
    least: int = _LEAST_POOL,
) -> Knees:
    """Decode unlabelled images, leaving out what is refused or damaged. Every knee counts.

    They are ordered by content, since a path may tell a grade.

    Raises:
        DataError: Under `least` different knees can be used.
    """
    pixels, images = cached_crops(paths, preprocessing, task, skip_damaged=True)
    rows, prints, refused = [], [], []
    distinct: dict[str, int] = {}
    for path, image in sorted(zip(paths, images, strict=True), key=lambda one: one[1].fingerprint):
        usable = [knee.row for knee in image.knees if knee.reason is None]
        rows += [(row, row) for row in usable]
        distinct[image.fingerprint] = len(usable)
        if usable:
            prints.append(bytes.fromhex(image.fingerprint))
        else:
            refused.append(((path, None), image.reason or str(image.knees[0].reason)))
    if (count := sum(distinct.values())) < least:
        example = f" {refused[0][0][0]} is refused: {refused[0][1]}" if refused else ""
        raise DataError(
            f"The unlabelled images for {name} give {count} to learn from, without copies; add "
            f"more to reach {least}, or use labels alone with --method fine-tune.{example}"
        )
    grades = np.full(len(rows), _NO_GRADE)
    return Knees(pixels, np.array(rows), grades, fingerprints=tuple(prints), refused=tuple(refused))


def _as_images(crops: Tensor) -> Tensor:
    return (crops[:, None] if crops.ndim == 3 else crops.movedim(3, 1)) / 255


@torch.no_grad()
def embed(network: Network, knees: Knees) -> tuple[Tensor, Tensor]:
    """The probabilities and features of each label's first crop, from one plain look."""
    network.eval()
    with fast_arithmetic(training_device()):
        outputs = [distributed.shared(network, batch.images()) for batch in knees.batches()]
    logits, features = map(torch.cat, zip(*outputs, strict=True))
    return logits.softmax(dim=1), features


@torch.no_grad()
def answers(network: Network, knees: Knees, *, exact: bool = False) -> tuple[Tensor, Tensor]:
    """As `embed`, but as the exported file computes them; with `exact`, in float32."""
    network.eval()
    # A GPU rounds even float32 convolutions to TF32 unless it is told not to.
    with cudnn.flags(enabled=False) if exact else fast_arithmetic(training_device()):
        outputs = [
            distributed.shared(lambda images: network.answer(images)[:2], batch.images())
            for batch in knees.batches(_BATCH // 2)
        ]
    probabilities, features = map(torch.cat, zip(*outputs, strict=True))
    return probabilities, features


def predict(network: Network, knees: Knees, *, exact: bool = False) -> NDArray[np.float32]:
    """The probabilities of `every_crop`, as from `answers`."""
    return answers(network, knees.every_crop()[0], exact=exact)[0].cpu().numpy()
