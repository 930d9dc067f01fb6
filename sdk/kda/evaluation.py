"""Scoring a model on a labelled set."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from kda import metrics, verdicts
from kda.data import LabelledSet, load_set
from kda.errors import DataError
from kda.grader import Grader
from kda.metrics import Interval
from kda.predictions import Prediction, Scored, predict


@dataclass(frozen=True)
class Evaluation:
    """A model's figures on a set, as `kda.metrics` defines them. An undefined figure is None.

    Attributes:
        name: The set.
        split: The part of it.
        model: The model's UID.
        n: Images scored. A film with a label for each side counts twice.
        patients: The independent groups among them.
        refused: Images that got no grade; `refusals` counts them by reason.
        seen: Images left out because the model was trained or chosen on them.
        familiar: Such images that were scored all the same, which makes the figures optimistic.
        qwk_interval: 95%, from a bootstrap over patients.
        intervals: The same for every figure from `qwk` to `auc`, by name.
        recall: For each grade; `recall_intervals` likewise.
        confusion: Counts, with the true grade in rows.
        knees_needed: Roughly how many a conclusion needs, if the set is too small for one.
        predictions: One for each sample of the split.
    """

    name: str
    split: str
    model: str
    n: int
    patients: int
    refused: int
    refusals: dict[str, int]
    seen: int
    familiar: int
    qwk: float | None
    qwk_interval: Interval | None
    accuracy: float | None
    mae: float | None
    macro_f1: float | None
    balanced_accuracy: float | None
    weighted_precision: float | None
    weighted_recall: float | None
    weighted_f1: float | None
    within_one: float | None
    bias: float | None
    sensitivity: float | None
    specificity: float | None
    auc: float | None
    intervals: dict[str, Interval | None]
    recall: list[float | None]
    recall_intervals: list[Interval | None]
    confusion: list[list[int]]
    knees_needed: int | None
    predictions: tuple[Prediction, ...] = field(repr=False)

    @classmethod
    def of(
        cls, predictions: Sequence[Prediction], *, name: str, split: str, model: str
    ) -> "Evaluation":
        """Work out the figures of predictions that are already made."""
        scored = Scored.of(predictions)
        confusion = scored.cells.sum(axis=0)
        resampled = metrics.bootstrap(scored.cells, scored.groups)
        every = metrics.METRICS | metrics.CLINICAL_METRICS
        intervals = {key: metrics.interval(metric(resampled)) for key, metric in every.items()}
        intervals["auc"] = metrics.interval(metrics.bootstrap_auc(*scored.definite, scored.groups))
        refusals = Counter(one.reason for one in predictions if one.reason)
        n, patients = len(scored.groups), len(set(scored.groups))
        return cls(
            name=name,
            split=split,
            model=model,
            n=n,
            patients=patients,
            refused=refusals.total(),
            refusals=dict(refusals.most_common()),
            seen=sum(one.seen for one in predictions),
            familiar=sum(one.familiar for one in predictions),
            qwk_interval=intervals["qwk"],
            auc=metrics.defined(metrics.auc(*scored.definite)),
            intervals=intervals,
            recall=[metrics.defined(share) for share in metrics.recall(confusion)],
            recall_intervals=[metrics.interval(shares) for shares in metrics.recall(resampled).T],
            confusion=confusion.tolist(),
            knees_needed=verdicts.knees_needed(n, patients, intervals["qwk"]),
            predictions=tuple(predictions),
            **{key: metrics.defined(metric(confusion)) for key, metric in every.items()},
        )

    @property
    def per_grade(self) -> list[int]:
        """How many of the scored images have each label."""
        return [sum(row) for row in self.confusion]

    @property
    def conclusive(self) -> bool:
        """Whether the set is large and varied enough for its QWK to mean something."""
        varied = np.count_nonzero(self.per_grade) > 1
        return bool(varied and self.qwk_interval and self.knees_needed is None)

    @property
    def verdict(self) -> str:
        """The conclusion, in one sentence."""
        return verdicts.headline(self)

    @property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        return list(verdicts.cautions(self))

    def to_dict(self) -> dict[str, Any]:
        """The figures as `kda evaluate --json` prints them."""
        names = [one.name for one in fields(self) if one.repr]
        return {name: getattr(self, name) for name in [*names, "conclusive", "verdict", "cautions"]}


def evaluate(
    labelled: str | os.PathLike[str] | LabelledSet,
    model: str | os.PathLike[str] | Grader | None = None,
    *,
    split: str | None = None,
    include_seen: bool = False,
) -> Evaluation:
    """Grade a labelled set and compare the grades with its labels.

    Args:
        labelled: A set's name, folder or table.
        model: A model file or a `Grader`. None is the bundled model.
        split: "train", "val", "test", "val+test" or "all". None is "test" for a set that has its
            own split, else all of it.
        include_seen: Also score images that the model trained on. Those that it was chosen on are
            scored only with this, or when `split` names "val".

    Raises:
        DataError: The set is bad, or the model has seen all of it.
        ModelError: The model is bad.
    """
    labelled = load_set(labelled)
    split = split or ("test" if labelled.own_split else "all")
    samples = labelled.select(split)
    grader = model if isinstance(model, Grader) else Grader(model)
    lineage = grader.card.lineage
    seen = b"" if include_seen else lineage.trained + (b"" if "val" in split else lineage.validated)
    predictions = predict(grader, samples, leave_out=seen)
    if all(prediction.seen for prediction in predictions):
        raise DataError(
            f"The model has seen every image of {labelled.name} ({split}) in training; "
            "choose other images, or pass --include-seen."
        )
    return Evaluation.of(predictions, name=labelled.name, split=split, model=grader.card.uid)
