"""`kda evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from kda.errors import DataError, UsageError
from kda.writable import check_writable
from kda_cli.options import AsJson, LabelledSet, Locate, ModelFile, Provider, Threads, command_words
from kda_cli.printing import plain
from kda_cli.summaries import print_comparison, print_evaluation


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
            print_comparison(comparison)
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
