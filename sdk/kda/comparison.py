"""Whether one model agrees with a set's labels better than another does."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from kda import metrics
from kda.card import Card, Task
from kda.errors import UsageError
from kda.evaluation import Evaluation
from kda.metrics import Interval
from kda.predictions import Prediction
from kda.verdicts import FIGURE_NAMES, LEAST_PATIENTS, counted
from kda.wording import Terms

Verdict = Literal["better", "worse", "cannot tell"]
_Pair = tuple[Prediction, Prediction]


@dataclass(frozen=True)
class Difference:
    """One metric of both models on the same knees. `difference` is `this` minus `other`."""

    this: float | None
    other: float | None
    difference: float | None
    interval: Interval | None


@dataclass(frozen=True)
class Comparison:
    """A model against another, on the knees that both graded.

    Attributes:
        model: The other model's UID.
        verdict: About the first model, by QWK, or by accuracy for classes with no order.
        reason: Why, in a sentence.
        n: The knees compared.
        seen: Knees left out because either model was trained or chosen on them.
        familiar: Such knees that were compared all the same.
        refused_by_this: Knees that only the first model refused; `refused_by_other` likewise.
        figures: By metric, for those that apply to the task.
        task: Both models'.
    """

    model: str
    verdict: Verdict
    reason: str
    n: int
    seen: int
    familiar: int
    refused_by_this: int
    refused_by_other: int
    figures: dict[str, Difference]
    task: Task

    @property
    def coverage(self) -> str:
        """Which knees were compared and which were not, in words."""
        text = (
            f"Compared on the {counted(self.n, Terms(self.task).item)} that both models graded. "
            f"Left out: {self.refused_by_this:,} refused by this model alone, "
            f"{self.refused_by_other:,} by the other alone, and {self.seen:,} that either saw in "
            "training."
        )
        if self.familiar:
            text += (
                f" A model was trained or chosen on {self.familiar:,} of those compared, which "
                "favours it."
            )
        return text

    def to_dict(self) -> dict[str, Any]:
        """The comparison as `kda evaluate --json` prints it under `against`."""
        return asdict(self)


def compare(this: Evaluation, other: Evaluation) -> Comparison:
    """Compare two evaluations of the same samples, with a paired bootstrap over patients.

    A model wins only if the 95% interval of its lead in QWK lies above zero, and stays there when
    each knee that it alone refused is counted as the worst error possible.

    Raises:
        UsageError: The evaluations are of different samples or classes.
    """
    check_comparable(this, other)
    if [one.sample for one in this.predictions] != [one.sample for one in other.predictions]:
        raise UsageError("Only evaluations of the same set and split can be compared.")
    pairs = list(zip(this.predictions, other.predictions, strict=True))
    both = [(ours, theirs) for ours, theirs in pairs if ours.knee and theirs.knee]
    only_this = [(ours, theirs) for ours, theirs in pairs if ours.reason and theirs.knee]
    only_other = [(ours, theirs) for ours, theirs in pairs if ours.knee and theirs.reason]
    figures = _differences(both, this.terms)
    verdict, reason = _judge(figures, both, {"better": only_this, "worse": only_other}, this.terms)
    return Comparison(
        model=other.model,
        verdict=verdict,
        reason=reason,
        n=len(both),
        seen=sum(ours.seen or theirs.seen for ours, theirs in pairs),
        familiar=sum(ours.familiar or theirs.familiar for ours, theirs in both),
        refused_by_this=len(only_this),
        refused_by_other=len(only_other),
        figures=figures,
        task=this.task,
    )


def check_comparable(this: Card | Evaluation, other: Card | Evaluation) -> None:
    """Raise `UsageError` unless two models are of one task, with the same classes."""
    if (this.task, this.classes) != (other.task, other.classes):
        raise UsageError("The two models have different classes, so they cannot be compared.")


def _judge(
    figures: dict[str, Difference],
    both: list[_Pair],
    dodged: dict[Verdict, list[_Pair]],
    terms: Terms,
) -> tuple[Verdict, str]:
    """`dodged` holds, for each decisive verdict, the knees that only its winner refused."""
    name = metrics.leading(terms.ordinal)
    lead, title = figures[name], FIGURE_NAMES[name]
    if lead.difference is None or lead.interval is None:
        return "cannot tell", (
            f"{title} cannot be compared on the {terms.item}s that both models graded."
        )
    low, high = lead.interval
    found = f"{title} differs by {lead.difference:+.3f} (95% interval {low:+.3f} to {high:+.3f})"
    patients = len({ours.sample.group for ours, _ in both})
    if patients < LEAST_PATIENTS:
        return "cannot tell", (
            f"{found}, but on only {counted(patients, 'patient')} of the {LEAST_PATIENTS} needed."
        )
    verdict = _side_of_zero(lead.interval)
    if verdict == "cannot tell":
        return verdict, f"{found}, which may be chance."
    refused = dodged[verdict]
    if refused and _side_of_zero(_differences(both + refused, terms)[name].interval) != verdict:
        return "cannot tell", (
            f"{found}, but the model in the lead refused {counted(len(refused), terms.item)} that "
            "its rival graded, and the lead does not hold if those count as errors."
        )
    return verdict, f"{found}."


def _side_of_zero(interval: Interval | None) -> Verdict:
    if interval is None or interval[0] <= 0 <= interval[1]:
        return "cannot tell"
    return "better" if interval[0] > 0 else "worse"


def _differences(pairs: Sequence[_Pair], terms: Terms) -> dict[str, Difference]:
    truth, classes = [ours.sample.grade for ours, _ in pairs], len(terms.classes)
    grades = [[_grade_or_worst(pair[model], classes) for pair in pairs] for model in (0, 1)]
    confusions = [metrics.confusion_matrix(truth, given, classes) for given in grades]
    every, groups = metrics.of_task(terms.task), [ours.sample.group for ours, _ in pairs]
    resampled = metrics.bootstrap_metrics(every, truth, grades, classes, groups)
    figures = {}
    for name, metric in every.items():
        (this, other), spread = map(metric, confusions), resampled[name]
        figures[name] = Difference(
            metrics.defined(this),
            metrics.defined(other),
            metrics.defined(this - other),
            metrics.interval(spread[:, 0] - spread[:, 1]),
        )
    return figures


def _grade_or_worst(prediction: Prediction, classes: int) -> int:
    if prediction.grade is not None:
        return prediction.grade
    return max(0, classes - 1, key=lambda grade: abs(grade - prediction.sample.grade))
