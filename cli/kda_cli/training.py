"""The commands that need the `train` extra."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from kda.errors import KdaError, UsageError
from kda_cli.options import (
    Backbone,
    Epochs,
    LabelledSet,
    Labels,
    Locate,
    RecipeName,
    RunFolder,
    Seed,
    Size,
    Start,
    TaskName,
    Weights,
    command_words,
)
from kda_cli.printing import figure, plain
from kda_cli.summaries import describe, print_evaluation, print_outcome


def adapt(
    context: typer.Context,
    target: Annotated[str, typer.Option(help="Your site's set, or a folder of films.")],
    source: Annotated[
        str | None, typer.Option(help="The set to adapt from. Default: the bundled model alone.")
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            help="With labels: contrastive, joint, merge, fine-tune, target-only, source-only, "
            "corn, cloc, dann-labelled, sat-da. Without: cjda, adabn, dna, dann, cdan, ddc, mcc. "
            "Default: by what the target has."
        ),
    ] = None,
    labels: Labels = None,
    unlabelled: Annotated[
        str | None, typer.Option(help="A folder of more films from your site, with no grades.")
    ] = None,
    task: TaskName = None,
    recipe: RecipeName = "fast",
    seed: Seed = 1118,
    out: RunFolder = None,
    start: Start = None,
    backbone: Backbone = None,
    weights: Weights = "imagenet",
    epochs: Epochs = None,
    size: Size = None,
    locate: Locate = None,
    no_surroundings: Annotated[
        bool, typer.Option("--no-surroundings", help="Train one network, on the joint alone.")
    ] = False,
    no_screening: Annotated[
        bool, typer.Option("--no-screening", help="Ablation: contrast every source image.")
    ] = False,
    plain_contrast: Annotated[
        bool, typer.Option("--plain-contrast", help="Ablation: no ordinal or balance weights.")
    ] = False,
    no_divergence: Annotated[
        bool, typer.Option("--no-divergence", help="Ablation of cjda: no joint alignment.")
    ] = False,
    no_consistency: Annotated[
        bool, typer.Option("--no-consistency", help="Ablation of cjda: no strong view.")
    ] = False,
) -> None:
    """Adapt a grader to your site. Repeat an interrupted command to resume it."""
    import kda_export
    import kda_models
    from kda_export.report import report_run
    from kda_models.distributed import is_leader

    settings = kda_models.make_recipe(
        recipe,
        backbone=backbone,
        epochs=epochs,
        size=size,
        locate=locate,
        surroundings=not no_surroundings,
        screening=not no_screening,
        plain_contrast=plain_contrast,
        divergence=not no_divergence,
        consistency=not no_consistency,
    )
    with resumable():
        run = kda_models.adapt(
            source,
            target,
            method=method,
            task=task,
            labels=labels,
            unlabelled=unlabelled,
            recipe=settings,
            start=start,
            weights=weights,
            seed=seed,
            out=out,
        )
    if not is_leader():
        return
    print_outcome(run)
    try:
        if "target" in run.outcome.after:
            print(f"Report: {report_run(run, command=command_words(context))}")
        else:
            print(f"Model: {kda_export.export(run).path}")
    except KdaError as error:
        typer.echo(plain(f"The run is finished, but has no report: {error}"), err=True)


def train(
    labelled: LabelledSet,
    task: TaskName = None,
    recipe: RecipeName = "fast",
    seed: Seed = 1118,
    out: RunFolder = None,
    start: Start = None,
    teacher: Annotated[str | None, typer.Option(help="A run to learn from, or bundled.")] = None,
    backbone: Backbone = None,
    weights: Weights = "imagenet",
    epochs: Epochs = None,
    size: Size = None,
    locate: Locate = None,
) -> None:
    """Train a grader on one labelled set, from ImageNet weights."""
    import kda_models
    from kda_models.distributed import is_leader

    settings = kda_models.make_recipe(
        recipe, backbone=backbone, epochs=epochs, size=size, locate=locate
    )
    with resumable():
        run = kda_models.train(
            labelled,
            task=task,
            recipe=settings,
            start=start,
            teacher=teacher,
            weights=weights,
            seed=seed,
            out=out,
        )
    if is_leader():
        print_outcome(run)


def export(
    run: Annotated[Path | None, typer.Argument(help="Default: the latest run.")] = None,
    out: Annotated[Path | None, typer.Option(help="Default: model.onnx in the run.")] = None,
    precision: Annotated[
        str, typer.Option(help="float32, int8, or auto: int8 where it costs under 0.005 QWK.")
    ] = "auto",
) -> None:
    """Write a run's model as one ONNX file, and print its path."""
    import kda_export
    from kda.metrics import leading
    from kda.verdicts import FIGURE_NAMES

    exported = kda_export.export(run, out, precision=precision)
    card = exported.card
    name, figures = leading(card.ordinal), card.validation.figures
    score = f"{FIGURE_NAMES[name]} {figure(figures[name]) if figures else 'unmeasured'}"
    typer.echo(f"Exported as {card.precision} ({exported.reason}); validation {score}.", err=True)
    print(exported.path)


def demo(
    out: Annotated[
        Path | None, typer.Option(help="An empty folder. Default: a new one under ./runs.")
    ] = None,
) -> None:
    """Adapt, export, grade and evaluate on synthetic knees. Needs no data and no network."""
    from kda_export.demo import demo as run_demo
    from kda_models.runs import RUNS

    if out is None:
        RUNS.mkdir(exist_ok=True)
        out = RUNS / Path(tempfile.mkdtemp(prefix="demo-", dir=RUNS)).name
    elif any(out.glob("*")):
        raise UsageError(f"{out} is not empty; choose another --out.")
    shown = run_demo(out)
    print_outcome(shown.run)
    print(f"Model: {shown.model}\n", *map(describe, shown.results), "", sep="\n")
    print_evaluation(shown.evaluation)
    print("These knees are synthetic drawings, so the figures say nothing about real films.")


def train_locator(
    films: Annotated[Path, typer.Argument(help="Whole films, with their boxes.csv.")],
    negatives: Annotated[Path, typer.Argument(help="Folders lateral, not-knee and implant.")],
    out: Annotated[Path, typer.Option(help="The folder for checkpoints and locator.onnx.")],
    credits: Annotated[str, typer.Option(help="The data's authors and terms, for the file.")] = "",
) -> None:
    """Train the knee locator that ships with kda. Needs the sets kneekl and mexp1."""
    from kda_export.locator import export_locator
    from kda_models.locator import training

    with resumable():
        network, material = training.train_locator(films, negatives, folder=out)
    export_locator(network, material, out / "locator.onnx", credits)
    print(out / "locator.onnx")


@contextmanager
def resumable() -> Iterator[None]:
    """On Ctrl-C, say how to go on."""
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("Interrupted. Repeat the command to resume after the last epoch.", err=True)
        raise typer.Exit(130) from None
