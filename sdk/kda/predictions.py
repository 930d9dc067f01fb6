"""Grading the samples of a labelled set, one prediction for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from kda import metrics
from kda.data.overlap import seen_elsewhere
from kda.data.sets import Sample, paired_films
from kda.data.splits import merged
from kda.errors import ImageError
from kda.fingerprints import fingerprint, is_among
from kda.grader import Grader
from kda.parallel import ordered_map
from kda.results import Knee
from kda.sides import is_bilateral, knees_meant

MOST_FEATURES = 800
"""How many predictions of one call keep their features."""


@dataclass(frozen=True)
class Prediction:
    """What became of one sample.

    Attributes:
        knee: The knee that it is scored against.
        reason: Why it got no grade.
        seen: It is left out, because the model was trained or chosen on it, or on its group.
        familiar: The model was trained or chosen on it, and it is not left out.
        features: The network's, for a random `MOST_FEATURES` of the samples.
        uncalibrated: The network's own probabilities, for the same samples.
        fingerprint: The image's, if it can be read.
    """

    sample: Sample
    knee: Knee | None = None
    reason: str | None = None
    seen: bool = False
    familiar: bool = False
    features: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    uncalibrated: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    fingerprint: bytes = field(default=b"", repr=False, compare=False)

    @property
    def grade(self) -> int | None:
        """The model's grade, if the sample is scored."""
        return self.knee.grade if self.knee else None

    @property
    def covered(self) -> bool | None:
        """Whether the label is among the knee's candidates, if it has any."""
        if not (self.knee and self.knee.candidates):
            return None
        return self.sample.grade in self.knee.candidates


@dataclass(frozen=True)
class Scored:
    """The scored ones of some predictions, as arrays of one length.

    Attributes:
        predictions: Those with a grade.
        truth: The labels.
        grades: The model's grades.
        probabilities: (N, grades).
        groups: Each one's patient, as `Sample.group`.
    """

    predictions: list[Prediction]
    truth: metrics.Counts
    grades: metrics.Counts
    probabilities: metrics.Values
    groups: list[str]

    @classmethod
    def of(cls, predictions: Sequence[Prediction], classes: int) -> Scored:
        """Drop the refused and the seen."""
        scored = [one for one in predictions if one.knee]
        probabilities = [one.knee.probabilities for one in scored if one.knee]
        return cls(
            scored,
            np.array([one.sample.grade for one in scored], np.int64),
            np.array([one.grade for one in scored], np.int64),
            np.array(probabilities, np.float64).reshape(-1, classes),
            [one.sample.group for one in scored],
        )

    @property
    def confusion(self) -> metrics.Counts:
        """Their confusion matrix."""
        return metrics.confusion_matrix(self.truth, self.grades, self.probabilities.shape[1])

    def resampled(self, chosen: Mapping[str, metrics.Metric]) -> dict[str, metrics.Values]:
        """Each metric in every resampling of the patients."""
        classes = self.probabilities.shape[1]
        found = metrics.bootstrap_metrics(chosen, self.truth, [self.grades], classes, self.groups)
        return {name: values[:, 0] for name, values in found.items()}

    @property
    def features(self) -> metrics.Values:
        """(N, D), for predictions made with `all_outputs`."""
        return np.array([one.features for one in self.predictions], np.float64)

    @property
    def uncalibrated(self) -> metrics.Values:
        """(N, grades), likewise."""
        return np.array([one.uncalibrated for one in self.predictions], np.float64)

    @property
    def likeliest(self) -> tuple[NDArray[np.bool_], metrics.Values]:
        """Whether each label is the most probable class, and that class's probability."""
        return self.probabilities.argmax(axis=1) == self.truth, self.probabilities.max(axis=1)

    @property
    def definite(self) -> tuple[NDArray[np.bool_], metrics.Values]:
        """Whether each label is KL 2 or more, and the model's probability of that."""
        return self.truth >= metrics.DEFINITE, self.probabilities[:, metrics.DEFINITE :].sum(axis=1)


def predict(
    grader: Grader,
    samples: Sequence[Sample],
    *,
    leave_out: bytes = b"",
    among: Sequence[Sample] = (),
    all_outputs: bool = False,
) -> tuple[Prediction, ...]:
    """Grade samples on all threads, except the groups of images among the fingerprints `leave_out`.

    `among` is the set that they came from, whose other images of a group can rule it out too.
    Groups that share an image become one. With `all_outputs`, every prediction keeps its features.
    """
    kept = set(some_positions(len(samples), len(samples) if all_outputs else MOST_FEATURES))
    pairs = paired_films(samples)

    def one(position: int) -> Prediction:
        sample = samples[position]
        prediction = explain(grader, sample, leave_out=leave_out, paired=sample.path in pairs)
        if not (prediction.knee and prediction.knee.evidence):
            return prediction
        evidence = prediction.knee.evidence
        prediction = replace(prediction, knee=replace(prediction.knee, evidence=None))
        if position not in kept:
            return prediction
        features, uncalibrated = evidence.features.copy(), evidence.probabilities.copy()
        return replace(prediction, features=features, uncalibrated=uncalibrated)

    made = list(ordered_map(one, range(len(samples)), grader.threads))
    read = [each for each in made if each.fingerprint]
    names = merged([each.sample.group for each in read], [each.fingerprint for each in read])
    # By the set's own groups, since a chain of look-alikes would rule out a whole set.
    seen = {each.sample.group for each in made if each.seen}
    seen |= seen_elsewhere(samples, among, leave_out, grader.read, grader.threads)
    for at, each in enumerate(made):
        group = each.sample.group
        sample = replace(each.sample, group=names.get(group, group))
        made[at] = Prediction(sample, seen=True) if group in seen else replace(each, sample=sample)
    return tuple(made)


def explain(
    grader: Grader, sample: Sample, *, leave_out: bytes = b"", paired: bool = False
) -> Prediction:
    """Grade one sample. Its knee carries its `evidence`. `paired` is as in `knees_meant`."""
    return worse(explain_each(grader, sample, leave_out=leave_out, paired=paired))


def worse(predictions: Sequence[Prediction]) -> Prediction:
    """Of one sample's knees, the one with the highest grade, and then the highest severity."""
    return max(predictions, key=lambda one: (one.grade, one.knee and one.knee.severity))


def explain_each(
    grader: Grader, sample: Sample, *, leave_out: bytes = b"", paired: bool = False
) -> list[Prediction]:
    """As `explain`, for each knee that the label may mean; or one prediction with no knee."""
    try:
        film = grader.read(sample.path)
    except ImageError as error:
        return [Prediction(sample, reason=str(error))]
    image, lineage = fingerprint(film), grader.card.lineage
    familiar = is_among(image, lineage.trained) or is_among(image, lineage.validated)
    if familiar and is_among(image, leave_out):
        return [Prediction(sample, seen=True, fingerprint=image)]
    result = grader.grade(film, explain=True)
    paired = paired or is_bilateral(film, (knee.box for knee in result.knees))
    try:
        side = sample.side if grader.card.task == "knee" else None
        meant = knees_meant(result.knees, side, paired=paired)
    except ImageError as error:
        return [Prediction(sample, reason=result.reason or str(error), fingerprint=image)]
    return [Prediction(sample, knee, familiar=familiar, fingerprint=image) for knee in meant]


def some_positions(length: int, most: int) -> list[int]:
    """At most `most` positions below `length`, in order, drawn with a fixed seed."""
    return sorted(np.random.default_rng(0).permutation(length)[:most].tolist())
