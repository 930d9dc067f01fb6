"""A t-SNE of the network's features, for a sample of one or two sets."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.manifold import TSNE

from kda.data import LabelledSet, load_set
from kda.errors import DataError
from kda.evaluation import Evaluation, load_for
from kda.grader import Grader
from kda.predictions import Prediction, predict, some_positions

_LEAST_KNEES = 10
_MOST_BESIDE = 300


@dataclass(frozen=True)
class Embedding:
    """Knees as points in a plane.

    Attributes:
        points: (N, 2).
        truth: Each one's label.
        grades: The model's grade for it.
        beside: Whether it is from the second set.
        second: That set's name.
    """

    points: NDArray[np.float32]
    truth: NDArray[np.int64]
    grades: NDArray[np.int64]
    beside: NDArray[np.bool_]
    second: str | None


def embed(evaluation: Evaluation, grader: Grader, beside: LabelledSet | None) -> Embedding | None:
    """Place the predictions that kept their features; None if there is too little to place."""
    own = [one for one in evaluation.predictions if one.features is not None]
    if len(own) < _LEAST_KNEES:
        return None
    beside = beside or _public_source(evaluation, grader)
    knees = own + (_some_of(beside, grader, min(len(own), _MOST_BESIDE)) if beside else [])
    features = np.array([one.features for one in knees])
    if not np.isfinite(features).all() or not np.ptp(features, axis=0).any():
        return None
    tsne = TSNE(perplexity=min(30, (len(knees) - 1) / 3), max_iter=500, random_state=0)
    return Embedding(
        tsne.fit_transform(features),
        np.array([one.sample.grade for one in knees]),
        np.array([one.grade for one in knees]),
        np.arange(len(knees)) >= len(own),
        beside.name if beside and len(knees) > len(own) else None,
    )


def _public_source(evaluation: Evaluation, grader: Grader) -> LabelledSet | None:
    """Another set that the model learned from, if it is a public one that is installed here."""
    for learned in grader.card.lineage.sets:
        if learned.credit and learned.name != evaluation.name:
            with suppress(DataError):
                if (found := load_set(learned.name)).credit == learned.credit:
                    return load_for(grader.card, found)
    return None


def _some_of(labelled: LabelledSet, grader: Grader, most: int) -> list[Prediction]:
    """Grade a random few of a set: of its validation split, if it has a split of its own."""
    val = [one for one in labelled.samples if one.split == "val"] if labelled.own_split else []
    pool = val or labelled.samples
    chosen = [pool[at] for at in some_positions(len(pool), most)]
    return [one for one in predict(grader, chosen) if one.features is not None]
