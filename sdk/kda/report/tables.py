"""The rows of the page's tables: subgroups, readers and refusals."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from kda import metrics
from kda.evaluation import Evaluation
from kda.predictions import Prediction
from kda.report import columns
from kda.wording import Terms

REFERENCE = "Reference"
MODEL = "Model"

_Grades = Sequence[int | None]


@dataclass(frozen=True)
class Agreement:
    """How two lists of grades agree, on the `n` knees that both hold.

    Bias is of the second. `leading` is QWK, or accuracy for classes with no order, and `interval`
    is its interval.
    """

    label: str
    n: int
    patients: int
    missing: int
    qwk: float | None
    interval: metrics.Interval | None
    accuracy: float | None
    bias: float | None
    leading: float | None

    @classmethod
    def of(
        cls, label: str, first: _Grades, second: _Grades, groups: Sequence[str], terms: Terms
    ) -> Agreement:
        """Score the knees for which neither grade is None."""
        rows = [row for row in zip(first, second, groups, strict=True) if None not in row]
        ours, theirs, kept = zip(*rows, strict=True) if rows else ((), (), ())
        classes, name = len(terms.classes), metrics.leading(terms.ordinal)
        confusion = metrics.confusion_matrix(ours, theirs, classes)
        figures = metrics.score(confusion, ordinal=terms.ordinal)
        leading = {name: metrics.METRICS[name]}
        resampled = metrics.bootstrap_metrics(leading, ours, [theirs], classes, kept)
        return cls(
            label,
            n=len(rows),
            patients=len(set(kept)),
            missing=len(groups) - len(rows),
            qwk=figures["qwk"],
            interval=metrics.interval(resampled[name][:, 0]),
            accuracy=figures["accuracy"],
            bias=metrics.defined(metrics.bias(confusion)) if terms.ordinal else None,
            leading=figures[name],
        )


def by_column(
    evaluation: Evaluation, asked: Collection[str]
) -> tuple[dict[str, list[Agreement]], list[str]]:
    """The model's agreement in each subgroup of each column, and the headers withheld."""
    predictions = [one for one in evaluation.predictions if not one.seen]
    samples = [one.sample for one in predictions]
    divisions = {
        header: columns.subgroups(samples, header, asked=header in asked)
        for header in columns.headers(samples)
    }
    sides = [sample.side or columns.BLANK for sample in samples]
    if evaluation.terms.knee and len(set(sides)) > 1:
        divisions.setdefault(
            "Side",
            {
                side: [at for at, one in enumerate(sides) if one == side]
                for side in sorted(set(sides))
            },
        )
    shown = {
        header: [
            _model(label, [predictions[at] for at in part], evaluation.terms)
            for label, part in parts.items()
        ]
        for header, parts in divisions.items()
        if parts and list(parts) != [columns.BLANK]
    }
    return shown, [header for header, parts in divisions.items() if parts is None]


def between_readers(evaluation: Evaluation) -> list[Agreement]:
    """Each pair of readers, then the model with each, on scored knees. Empty with one reader."""
    scored = [one for one in evaluation.predictions if one.knee]
    names = dict.fromkeys(name for one in scored for name in one.sample.readers)
    if not names:
        return []
    readers: list[tuple[str, _Grades]] = [(REFERENCE, [one.sample.grade for one in scored])]
    readers += [(name, [one.sample.readers.get(name) for one in scored]) for name in names]
    model = MODEL, [one.grade for one in scored]
    pairs = [*itertools.combinations(readers, 2), *((reader, model) for reader in readers)]
    groups = [one.sample.group for one in scored]
    return [
        Agreement.of(f"{second} against {first}", ours, theirs, groups, evaluation.terms)
        for (first, ours), (second, theirs) in pairs
    ]


def refusals_by_grade(evaluation: Evaluation) -> dict[str, list[int]]:
    """For each reason, the commonest first, how many knees of each label it cost."""
    counts = {reason: [0] * len(evaluation.classes) for reason in evaluation.refusals}
    for one in evaluation.predictions:
        if one.reason:
            counts[one.reason][one.sample.grade] += 1
    return counts


def _model(label: str, predictions: Sequence[Prediction], terms: Terms) -> Agreement:
    truth, grades = [one.sample.grade for one in predictions], [one.grade for one in predictions]
    return Agreement.of(label, truth, grades, [one.sample.group for one in predictions], terms)
