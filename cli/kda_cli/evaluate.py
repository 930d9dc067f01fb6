"""`kda evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kda.errors import DataError, UsageError
from kda.writable import check_writable
from kda_cli.options import AsJson, LabelledSet, Locate, ModelFile, Provider, Threads, command_words
from kda_cli.printing import figure, plain, print_table

if TYPE_CHECKING:
    from kda import Evaluation
    from kda.comparison import Comparison


def evaluate(
    context: typer.Context,
    labelled: LabelledSet,
    model: ModelFile = None,
    split: Annotated[
        str | None,
        typer.Option(
            help="train, val, test, val+test or all. Default: test if the set has one, else all."
        ),
    ] = None,
    as_json: AsJson = False,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Also score images that the model trained on.")
    ] = False,
    against: Annotated[
        Path | None, typer.Option(help="A model file to compare with, or bundled.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write each knee's prediction there.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write one HTML page there.")] = None,
    beside: Annotated[
        str | None, typer.Option(metavar="SET", help="A second set for the report's t-SNE.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Report by this column even if it looks private."),
    ] = None,
    identifiers: Annotated[
        bool, typer.Option("--identifiers", help="Put file names and patient IDs in the report.")
    ] = False,
    locate: Locate = None,
    provider: Provider = None,
    threads: Threads = None,
) -> None:
    """Score a model on a labelled set."""
    import kda
    from kda.comparison import check_comparable, compare
    from kda.evaluation import load_for
    from kda.prediction_table import check_replaceable, write_predictions

    def load(file: Path | None) -> kda.Grader:
        return kda.Grader(file, provider=provider, threads=threads, locate=locate)

    # Grading may take an hour, so all that can be refused is refused first.
    if report:
        from kda import report as reports

        reports.check_path(report)
    elif beside or by or identifiers:
        raise UsageError("--beside, --by and --identifiers shape the report; add --report.")
    if csv:
        check_replaceable(csv)
        if report and csv.resolve() == report.resolve():
            raise UsageError("--csv and --report name the same file; choose two.")
    for output in filter(None, [csv, report]):
        check_writable(output)
    grader = load(model)
    rival = load(None if against == Path("bundled") else against) if against else None
    if rival:
        check_comparable(grader.card, rival.card)
    subject = load_for(grader.card, labelled)
    second = load_for(grader.card, beside) if beside else None
    if by:
        reports.check_columns(subject.samples, by)

    evaluation = kda.evaluate(subject, grader, split=split, include_seen=include_seen)
    comparison = None
    if rival:
        try:
            other = kda.evaluate(subject, rival, split=split, include_seen=include_seen)
        except DataError as error:
            raise DataError(f"Cannot compare with {against}. {error}") from error
        comparison = compare(evaluation, other)
    if as_json:
        extra = {"against": comparison.to_dict()} if comparison else {}
        print(json.dumps(evaluation.to_dict() | extra))
    else:
        print_evaluation(evaluation)
        if comparison:
            _print_comparison(comparison)
    if csv:
        write_predictions(csv, evaluation)
        typer.echo(plain(f"Predictions: {csv}"), err=True)
    if report:
        reports.write_report(
            report,
            evaluation,
            grader,
            comparison=comparison,
            beside=second,
            by=by or (),
            identifiers=identifiers,
            command=command_words(context),
        )
        typer.echo(plain(f"Report: {report}"), err=True)


def print_evaluation(evaluation: "Evaluation") -> None:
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


def _print_confusion(evaluation: "Evaluation") -> None:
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


def _print_confidence(evaluation: "Evaluation") -> None:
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


def _print_comparison(comparison: "Comparison") -> None:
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
