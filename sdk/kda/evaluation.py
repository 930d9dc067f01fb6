"""Scoring a model on a labelled set."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from kda import metrics, verdicts
from kda.card import GRADES, Card, Task
from kda.data import LabelledSet, load_set
from kda.errors import DataError
from kda.grader import Grader
from kda.metrics import Interval
from kda.predictions import Prediction, Scored, predict
from kda.trust import Trust
from kda.wording import Terms

logger = logging.getLogger("kda.data")


@dataclass(frozen=True)
class Evaluation:
    """A model's figures on a set, as `kda.metrics` defines them.

    A figure that is undefined, or does not apply to the model's task, is None.

    Attributes:
        name: The set.
        split: The part of it.
        model: The model's UID.
        task: The model's; `classes` likewise.
        n: Images scored. A film with a label for each side counts twice.
        patients: The independent groups among them.
        refused: Images that got no grade; `refusals` counts them by reason.
        seen: Images left out because the model was trained or chosen on them or their patients.
        familiar: Such images that were scored all the same, which makes the figures optimistic.
        qwk_interval: 95%, from a bootstrap over patients.
        intervals: The same for every figure from `qwk` to `auc`, by name.
        recall: For each grade; `recall_intervals` likewise.
        confusion: Counts, with the true grade in rows.
        confidence: Whether its probabilities, ranges and flags hold on this set.
        knees_needed: Roughly how many a conclusion needs, if the set is too small for one.
        predictions: One for each sample of the split.
    """

    name: str
    split: str
    model: str
    task: Task
    classes: tuple[str, ...]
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
    confidence: Trust
    knees_needed: int | None
    predictions: tuple[Prediction, ...] = field(repr=False)

    @classmethod
    def of(
        cls,
        predictions: Sequence[Prediction],
        *,
        name: str,
        split: str,
        model: str,
        task: Task = "knee",
        classes: tuple[str, ...] = GRADES,
    ) -> Evaluation:
        """Work out the figures of predictions that are already made."""
        scored = Scored.of(predictions, len(classes))
        confusion, every = scored.confusion, metrics.of_task(task)
        resampled = scored.resampled(every | {"recall": metrics.recall})
        values = {key: float(metric(confusion)) for key, metric in every.items()}
        if metrics.applies("auc", task):
            values["auc"] = metrics.auc(*scored.definite)
            resampled["auc"] = metrics.bootstrap_auc(*scored.definite, scored.groups)
        figures = {key: metrics.defined(values.get(key, np.nan)) for key in verdicts.FIGURE_NAMES}
        intervals = {
            key: metrics.interval(resampled[key]) if key in values else None for key in figures
        }
        leading = metrics.leading(task != "classes")
        refusals = Counter(one.reason for one in predictions if one.reason)
        n, patients = len(scored.groups), len(set(scored.groups))
        return cls(
            name=name,
            split=split,
            model=model,
            task=task,
            classes=classes,
            n=n,
            patients=patients,
            refused=refusals.total(),
            refusals=dict(refusals.most_common()),
            seen=sum(one.seen for one in predictions),
            familiar=sum(one.familiar for one in predictions),
            qwk_interval=intervals["qwk"],
            intervals=intervals,
            recall=[metrics.defined(share) for share in metrics.recall(confusion)],
            recall_intervals=[metrics.interval(shares) for shares in resampled["recall"].T],
            confusion=confusion.tolist(),
            confidence=Trust.of(scored, task),
            knees_needed=verdicts.knees_needed(n, patients, intervals[leading]),
            predictions=tuple(predictions),
            **figures,
        )

    @property
    def terms(self) -> Terms:
        """The words for its task."""
        return Terms(self.task, self.classes)

    @property
    def leading(self) -> str:
        """The name of the figure on which the verdict rests."""
        return metrics.leading(self.terms.ordinal)

    @property
    def commonest_errors(self) -> list[tuple[int, int, int]]:
        """Up to ten of (label, model's grade, count), for a confusion matrix too large to show."""
        errors = [
            (truth, grade, count)
            for truth, row in enumerate(self.confusion)
            for grade, count in enumerate(row)
            if count and grade != truth
        ]
        return sorted(errors, key=lambda error: -error[2])[:10]

    @property
    def per_grade(self) -> list[int]:
        """How many of the scored images have each label."""
        return [sum(row) for row in self.confusion]

    @property
    def conclusive(self) -> bool:
        """Whether the set is large and varied enough for its `leading` figure to mean something."""
        varied = np.count_nonzero(self.per_grade) > 1
        return bool(varied and self.intervals[self.leading] and self.knees_needed is None)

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
        names += ["conclusive", "verdict", "cautions"]
        figures = {name: getattr(self, name) for name in names}
        return figures | {"confidence": asdict(self.confidence)}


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
    grader = model if isinstance(model, Grader) else Grader(model)
    card = grader.card
    labelled = load_for(card, labelled)
    split = split or ("test" if labelled.own_split else "all")
    samples = labelled.select(split)
    lineage = card.lineage
    seen = b"" if include_seen else lineage.trained + (b"" if "val" in split else lineage.validated)
    # A public set's split stands as published, even where it parts twins.
    among = () if labelled.known else labelled.samples
    predictions = predict(grader, samples, leave_out=seen, among=among)
    if all(prediction.seen for prediction in predictions):
        raise DataError(
            f"The model has seen every image of {labelled.name} ({split}), or its patient, in "
            "training; choose other images, or pass --include-seen."
        )
    return Evaluation.of(
        predictions,
        name=labelled.name,
        split=split,
        model=card.uid,
        task=card.task,
        classes=card.classes,
    )


def load_for(card: Card, labelled: str | os.PathLike[str] | LabelledSet) -> LabelledSet:
    """Load a set with its labels matched to a model's classes, and count what has none."""
    found = load_set(labelled, task=card.task, classes=card.classes, ungraded=True)
    if isinstance(labelled, LabelledSet):
        return found
    if ungraded := found.held_out.union(found.pool).difference(one.path for one in found.samples):
        logger.warning(
            "%d image(s) of %s have no label, and are left out.", len(ungraded), found.name
        )
    return found
