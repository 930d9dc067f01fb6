"""A run's sets as crops: which images it takes, and what is recorded of them."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kda import fingerprints
from kda.card import Lineage, TrainingSet
from kda.confidence import LEAST_IMAGES
from kda.data import LabelledSet
from kda.data.overlap import seen_elsewhere
from kda.errors import DataError
from kda.metrics import Counts
from kda.parallel import usable_cpus
from kda.reading import read
from kda.scarcity import require_classes, trusted_share, warn_of_scarce
from kda.subsets import draw_labels
from kda.wording import Terms
from kda_models.knees import NO_KNEES, Knees, Rows, load_knees, load_pool
from kda_models.material import Domain
from kda_models.methods import METHODS
from kda_models.progress import console
from kda_models.recipes import Recipe
from kda_models.runs import Member, Members, Settings
from kda_models.starts import BUNDLED
from kda_models.weights import distinct

_FEW_ALONE = 0.75
"""The most of the bundled model's change that few labels vouch for, with no source to replay."""


class Decoded:
    """The images of one run.

    Attributes:
        sets: The labelled sets, with the splits that the run gives them.
        train: The training splits that the method learns from.
        val: Each validation split; after `keep_evidence`, what of it can judge the run.
        pool: The target's images that it learns from without labels.
        few: Whether the target has too few labels to spare any for validation.
        folded: Whether it has no validation split, so that only cross-validation can judge.
        chooser: The set whose validation split chooses the epoch, if any does.
        trusted: The share of a starting model's change that the target's labels can vouch for.
    """

    def __init__(
        self, settings: Settings, sets: Mapping[Domain, LabelledSet], ungraded: LabelledSet | None
    ) -> None:
        method = METHODS[settings.method]
        self._settings, self._ungraded = settings, ungraded
        self._images: dict[Path, bytes] = {}
        self._whole, self.sets = sets, dict(sets)
        self.few = "target" in method.learns_from and has_few_labels(
            sets["target"], settings.recipe, settings.labels
        )
        self.folded = self.few
        if self.few:
            self.sets["target"] = _without_validation(sets["target"], settings)
        learned = [domain for domain in method.learns_from if domain in sets]
        self.chooser = None if self.few or method.unsupervised() else learned[-1]
        self.train = {domain: self._load(domain, "train") for domain in learned}
        self.trusted = 1.0
        if target := self.train.get("target"):
            self._require_enough(target)
            counts = np.bincount(target.grades, minlength=len(settings.classes))
            self._check_classes(counts, target.ordinal)
            if target.ordinal and settings.recipe.keep_scarce:
                alone = self.few and settings.start == BUNDLED and "source" not in sets
                self.trusted = min(trusted_share(counts), _FEW_ALONE if alone else 1)
        self.val = {
            domain: self._load(domain, "val")
            for domain, labelled in self.sets.items()
            if domain == self.chooser or any(one.split == "val" for one in labelled.samples)
        }
        self.pool = NO_KNEES
        if ungraded:
            self.pool = load_pool(
                ungraded.pool, settings.preprocessing, ungraded.name, settings.task
            )
            _announce(f"{ungraded.name} (no labels)", self.pool)

    def keep_evidence(self, learned: bytes) -> None:
        """Leave out of validation what the start has `learned`, and what this run will learn.

        If that leaves the target none, its validation split joins its training split.
        """
        learned = with_images(learned, *self.train.values())
        for domain, knees in list(self.val.items()):
            trained = (one.group for one in self.train.get(domain, NO_KNEES).samples)
            self.val[domain] = fair = knees.subset(knees.unlearned(learned, trained))
            if len(fair) < len(knees):
                console.print(
                    f"{self.sets[domain].name} (val): {len(fair)} of {len(knees)} images can judge "
                    "the model, which also learns from films or patients in that split."
                )
            if fair:
                continue
            del self.val[domain]
            if domain == self.chooser:
                self.chooser = None
                self.folded = domain == "target" and bool(self._settings.recipe.folds)
        if self.folded and not self.few:
            self.sets["target"] = _without_validation(self.sets["target"], self._settings)
            self.train["target"] = self._load("target", "train")

    def foldable(self, learned: bytes) -> Rows:
        """The target's training images that cross-validation may judge, after what was `learned`.

        Their patients' other films, which a draw of `labels` left out, are searched too.
        """
        knees, reader = self.train["target"], partial(read, colour=self._settings.task != "knee")
        learned = with_images(learned, self.train.get("source", NO_KNEES))
        rest = (one for one in self._whole["target"].samples if one.split != "test")
        known = seen_elsewhere(knees.samples, rest, learned, reader, usable_cpus())
        return knees.unlearned(learned, known)

    def fingerprints(self, domain: Domain) -> list[bytes]:
        """Of every image of a set that the run opens."""
        return [image for knees in self._of(domain) for image in knees.fingerprints]

    def digest(self) -> str:
        """A hash of the images, labels and groups in their order, wherever the files lie."""
        parts = [
            (knees.fingerprints, knees.grades.tolist(), [one.group for one in knees.samples])
            for knees in (*self.train.values(), *self.val.values(), self.pool)
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def refusals(self) -> dict[Domain, int]:
        """How many images of each set are left out."""
        domains: tuple[Domain, ...] = ("source", "target")
        return {
            domain: sum(len(knees.refused) for knees in self._of(domain))
            for domain in domains
            if self._of(domain)
        }

    def members(self, models: dict[str, str]) -> Members:
        """Which image is in which split, and why any is left out. `models` is as in `Members`."""
        sets = {}
        for domain, labelled in self.sets.items():
            refused = dict(pair for knees in self._of(domain) for pair in knees.refused)
            sets[domain] = [
                Member.of(one, refused.get((one.path, one.side)), self._images.get(one.path))
                for one in labelled.samples
            ]
        pool = list(self._ungraded.pool) if self._ungraded else []
        images = fingerprints.joined(*map(fingerprints.of_edges, self.pool.fingerprints)).hex()
        left_out = [(path, reason) for (path, _), reason in self.pool.refused]
        return Members(
            sets=sets, pool=pool, pool_fingerprints=images, pool_refused=left_out, models=models
        )

    def extended(self, lineage: Lineage) -> Lineage:
        """Add these sets, and the images whose labels were used, to what a model had seen."""
        sets = [
            TrainingSet(
                name=self.sets[domain].name, images=len(knees), credit=self.sets[domain].credit
            )
            for domain, knees in self.train.items()
        ]
        if self._ungraded:
            name, credit = f"{self._ungraded.name}, no labels", self._ungraded.credit
            sets.append(TrainingSet(name=name, images=len(self.pool.fingerprints), credit=credit))
        return Lineage(
            sets=distinct([*lineage.sets, *sets]),
            trained=with_images(lineage.trained, *self.train.values()),
            validated=with_images(
                lineage.validated, self.val[self.chooser] if self.chooser else NO_KNEES
            ),
        )

    def _require_enough(self, target: Knees) -> None:
        """On fewer labels, never-worse takes a worse model for a better one by chance."""
        recipe = self._settings.recipe
        if recipe.never_worse and recipe.folds and len(target) < LEAST_IMAGES:
            raise DataError(
                f"Adapting with labels needs {LEAST_IMAGES} to learn from, and "
                f"{self.sets['target'].name} gives {len(target)}; add more, or use none with "
                "--method adabn."
            )

    def _check_classes(self, counts: Counts, ordinal: bool) -> None:
        """Drawing back does not restore an unordered class, so that needs labels or the source."""
        settings, name = self._settings, self.sets["target"].name
        terms = Terms(settings.task, settings.classes)
        forgets = not ordinal and settings.start and "source" not in self.sets
        if forgets and settings.recipe.keep_scarce:
            require_classes(name, terms, counts)
        warn_of_scarce(name, terms, counts)

    def _of(self, domain: Domain) -> list[Knees]:
        labelled = [splits[domain] for splits in (self.train, self.val) if domain in splits]
        return [*labelled, self.pool] if domain == "target" and self._ungraded else labelled

    def _load(self, domain: Domain, split: str) -> Knees:
        labelled = self.sets[domain]
        name = f"{labelled.name} ({split})"
        samples = labelled.select(split)
        knees = load_knees(samples, self._settings.preprocessing, name, labelled.task)
        self._images |= zip((one.path for one in knees.samples), knees.fingerprints, strict=True)
        _announce(name, knees)
        return knees


def with_images(earlier: bytes, *sets: Knees) -> bytes:
    """Add the images of some sets to a card's run of fingerprints."""
    images = (fingerprints.of_texture(image) for knees in sets for image in knees.fingerprints)
    return fingerprints.joined(earlier, *images)


def has_few_labels(target: LabelledSet, recipe: Recipe, drawn: int | None = None) -> bool:
    """Whether a run would keep no validation split of the target. `drawn` is its `labels`."""
    held = sum(one.split != "test" for one in target.samples)
    return drawn is not None or held < recipe.few_labels


def _without_validation(target: LabelledSet, settings: Settings) -> LabelledSet:
    """A split of a few images would choose an epoch by chance, so its labels go to training."""
    if settings.labels is not None:
        drawn = draw_labels(target.select("train"), settings.labels, settings.seed)
        return replace(target, samples=drawn)
    samples = (replace(one, split="train") if one.split == "val" else one for one in target.samples)
    return replace(target, samples=tuple(samples))


def _announce(name: str, knees: Knees) -> None:
    left_out = "."
    if knees.refused:
        reason = Counter(reason for _, reason in knees.refused).most_common(1)[0][0]
        left_out = f", {len(knees.refused)} refused and left out. The commonest reason: {reason}"
    console.print(f"{name}: {len(knees.fingerprints)} images{left_out}")
