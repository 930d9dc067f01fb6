"""The images on which a run's export is checked, and what its labels say of the model."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kda.data.splits import merged
from kda.errors import DataError
from kda.fingerprints import is_among
from kda.grader import Grader
from kda_models.knees import Knees, Rows, load_knees, load_pool
from kda_models.material import Domain
from kda_models.methods import METHODS
from kda_models.runs import Member, Run

_MOST_UNSCORED = 128
_MOST_NEW = 0.1
"""The share of a pool that may be new to its run, as another release may refuse other images."""


@dataclass(frozen=True)
class Evidence:
    """Images of the set that a run's model is for.

    Attributes:
        name: That set.
        knees: What of its validation split the model has not learned, or else a few of the images
            that the run learned from.
        validates: Whether `knees` are a validation split.
        folded: The labelled images that have an answer from cross-validation.
        groups: The patient or twin group of each held-out label, if its answer is the model's own.
    """

    name: str
    knees: Knees
    validates: bool = False
    folded: list[Member] = field(default_factory=list)
    groups: list[str] | None = None

    @classmethod
    def of(cls, run: Run, learned: bytes) -> Evidence:
        """Decode the images, or take them from the cache. `learned` is the model's lineage's."""
        settings = run.settings
        if settings.pool and METHODS[settings.method].unsupervised():
            name = settings.pool.name
            pool = load_pool(run.pool, settings.preprocessing, name, settings.task, least=1)
            _require_same(pool, run)
            return cls(name, _some(pool))
        name, members = settings.sets[subject(run)].name, run.members[subject(run)]
        if any(member.split == "val" for member in members):
            val = _knees(run, "val")
            trained = (one.group for one in members if one.split == "train" and not one.refused)
            if val := val.subset(val.unlearned(learned, trained)):
                return cls(name, val, validates=True, groups=val.groups())
        folded, train = [member for member in members if member.held_out], training_knees(run)
        groups = None
        if run.outcome.helped is False:
            names = merged([one.group for one in train.samples], train.fingerprints)
            groups = [names.get(member.group, member.group) for member in folded]
        return cls(name, _some(train), folded=folded, groups=groups)

    def held_out(self, probabilities: NDArray[np.floating]) -> tuple[NDArray[np.floating], Rows]:
        """Answers for images not learned from, and their labels, given the answers for `knees`."""
        if self.validates:
            return self.knees.worse(probabilities), self.knees.grades
        answers = np.array([member.held_out for member in self.folded])
        return answers, np.array([member.grade for member in self.folded], np.int64)


def subject(run: Run) -> Domain:
    """The labelled set that a supervised run's model is for."""
    return METHODS[run.settings.method].learns_from[-1]


def grader_of(run: Run, model: Path) -> Grader:
    """Its export, cutting images as the run did: even whole films, if it had no locator."""
    return Grader(model, locate=run.settings.preprocessing.locate)


def training_knees(run: Run) -> Knees:
    """The training split of the `subject`."""
    return _knees(run, "train")


def _knees(run: Run, split: str) -> Knees:
    settings, domain = run.settings, subject(run)
    members = [member for member in run.members[domain] if member.split == split]
    name = f"{settings.sets[domain].name} ({split})"
    samples = [member.sample() for member in members]
    knees = load_knees(samples, settings.preprocessing, name, settings.task)
    recorded = {member.path: member for member in members}
    for sample, image in zip(knees.samples, knees.fingerprints, strict=True):
        if not recorded[sample.path].shows(image):
            raise DataError(f"{sample.path} is not the image that {run.folder} used; restore it.")
    return knees


def _require_same(pool: Knees, run: Run) -> None:
    """The card describes these images, and the node measures drift from that."""
    used, some = run.pool_fingerprints, pool.fingerprints[:: len(pool) // _MOST_UNSCORED + 1]
    if used and sum(not is_among(image, used) for image in some) > _MOST_NEW * len(some):
        raise DataError(
            f"The unlabelled images are not those that {run.folder} used; restore them."
        )


def _some(knees: Knees) -> Knees:
    return knees.sample(_MOST_UNSCORED, np.random.default_rng(0))
