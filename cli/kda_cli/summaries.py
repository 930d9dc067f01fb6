"""A result, an evaluation, a comparison and a run, as the commands print them."""

from typing import TYPE_CHECKING

from kda_cli.printing import figure, plain, print_table

if TYPE_CHECKING:
    from kda import Evaluation, Knee, Result
    from kda.comparison import Comparison
    from kda_models import Run

_FIGURES = ("qwk", "accuracy", "mae", "macro_f1", "balanced_accuracy")
_UNORDERED_FIGURES = ("accuracy", "weighted_precision", "weighted_f1", "balanced_accuracy")


def describe(result: Result) -> str:
    """One line for one input."""
    outcome = "; ".join(map(_describe_knee, result.knees)) or f"{result.status}: {result.reason}"
    return plain(f"{result.input}: {outcome}")


def _describe_knee(knee: Knee) -> str:
    from kda.wording import answer, doubt, subject

    if knee.grade is None:
        return f"{subject(knee)} refused: {knee.reason}"
    words = f"{subject(knee)} {answer(knee)}" if knee.task == "knee" else answer(knee)
    if others := doubt(knee):
        words += f", may be {others}"
    return f"{words}, needs review" if knee.needs_review else words


def print_evaluation(evaluation: Evaluation) -> None:
    """Print the counts, the metrics, the confusion matrix, the confidence and the verdict."""
    from kda.verdicts import figure_names

    print(
        f"{plain(evaluation.name)} ({evaluation.split}): {evaluation.n} scored, "
        f"{evaluation.refused} refused, {evaluation.seen} left out as seen in training"
    )
    for reason, count in evaluation.refusals.items():
        print(f"  {count} refused: {plain(reason)}")
    print_table(
        ["Metric", "Value", "95% interval"],
        (
            [title, figure(getattr(evaluation, name)), _span(evaluation.intervals[name])]
            for name, title in figure_names(evaluation.task).items()
        ),
    )
    _print_confusion(evaluation)
    if evaluation.n:
        _print_confidence(evaluation)
    print(*map(plain, [evaluation.verdict, *evaluation.cautions]), sep="\n")


def _print_confusion(evaluation: Evaluation) -> None:
    from kda.wording import MOST_COLUMNS

    terms, recalls = evaluation.terms, map(figure, evaluation.recall)
    names = [str(grade) for grade in range(len(terms.classes))] if terms.knee else terms.names
    if len(names) > MOST_COLUMNS:
        counts = map(str, evaluation.per_grade)
        print_table(["True", "Images", "Recall"], zip(names, counts, recalls, strict=True))
        errors = evaluation.commonest_errors
        print_table(
            ["Commonest errors: true", "Given", "Images"],
            ([names[truth], names[given], str(count)] for truth, given, count in errors),
        )
        return
    print_table(
        ["", *(f"{'Graded' if terms.ordinal else 'Given'} {name}" for name in names), "Recall"],
        (
            [f"True {name}", *map(str, row), recall]
            for name, row, recall in zip(names, evaluation.confusion, recalls, strict=True)
        ),
    )


def _print_confidence(evaluation: Evaluation) -> None:
    from kda.verdicts import NO_CONFIDENCE, confidence_names

    trust = evaluation.confidence
    spans = {name: _span(interval) for name, interval in trust.intervals.items()}
    print_table(
        ["Confidence", "Value", "95% interval"],
        (
            [title, figure(getattr(trust, name)), spans.get(name, "")]
            for name, title in confidence_names(evaluation).items()
        ),
    )
    if trust.coverage is None:
        print(NO_CONFIDENCE)


def print_comparison(comparison: Comparison) -> None:
    """Print each figure of both models, and the verdict."""
    from kda.verdicts import FIGURE_NAMES

    print_table(
        ["Metric", "This model", "Other model", "Difference", "95% interval"],
        (
            [title, *map(figure, [one.this, one.other, one.difference]), _span(one.interval)]
            for name, title in FIGURE_NAMES.items()
            if (one := comparison.figures.get(name))
        ),
    )
    print(comparison.coverage)
    print(f"This model against the other: {comparison.verdict}. {comparison.reason}")


def _span(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(figure, interval or [None]))


def print_outcome(run: Run) -> None:
    """Print a run's figures before and after, and whether it helped."""
    from kda.verdicts import FIGURE_NAMES

    outcome, settings = run.outcome, run.settings
    names = _UNORDERED_FIGURES if settings.task == "classes" else _FIGURES
    rows = [
        [f"{settings.sets[domain].name}, {stage}", *(figure(at[domain][name]) for name in names)]
        for domain in reversed(settings.sets)
        for stage, at in (("before", outcome.before), ("after", outcome.after))
        if domain in at
    ]
    if rows:
        print_table(["Validation split", *(FIGURE_NAMES[name] for name in names)], rows)
    if settings.start not in (None, outcome.start):
        print(f"The starting model is {outcome.start}.")
    if outcome.folds:
        print(f"The target's figures come from cross-validation in {outcome.folds} folds.")
    if outcome.helped is False:
        print("The target's labels show no gain from adapting, so the starting model is kept.")
    elif "target" not in outcome.after and (settings.pool or "target" in settings.sets):
        start = "bundled" if settings.start in (None, "bundled") else "STARTING_MODEL.onnx"
        print(
            "The gain at the target is unmeasured. To measure it, grade 100 or more of its films "
            f"and run: kda evaluate SET --model FILE --against {start}"
        )
    trained = outcome.epochs and outcome.helped is not False
    kept = f" (kept epoch {outcome.best_epoch} of {outcome.epochs})" if trained else ""
    print(f"Run: {run.folder}{kept}")
