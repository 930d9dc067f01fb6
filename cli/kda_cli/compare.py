"""`kda compare`, which needs the `train` extra."""

from pathlib import Path
from typing import Annotated

import typer

from kda_cli.options import Backbone, Epochs, Labels, Locate, RecipeName, Size, TaskName, Weights
from kda_cli.training import resumable


def compare(
    source: Annotated[str, typer.Option(help="The set to adapt from.")],
    target: Annotated[str, typer.Option(help="A labelled set: name, folder or table.")],
    out: Annotated[Path, typer.Option(help="The folder for the runs and the tables.")],
    methods: Annotated[
        str,
        typer.Option(
            help="Separated by commas, the baseline first. Add a switch of `kda adapt` with a "
            "plus, as in cjda+no-divergence."
        ),
    ] = "source-only,fine-tune,merge,contrastive",
    seeds: Annotated[int, typer.Option(min=1, help="How many.")] = 3,
    split: Annotated[str, typer.Option(help="The part to score: val, test or val+test.")] = "val",
    labels: Labels = None,
    task: TaskName = None,
    recipe: RecipeName = "fast",
    backbone: Backbone = None,
    weights: Weights = "imagenet",
    epochs: Epochs = None,
    size: Size = None,
    locate: Locate = None,
) -> None:
    """Run several methods with one budget, and print their table. Repeat it to resume."""
    import kda_export
    import kda_models

    settings = kda_models.make_recipe(
        recipe, backbone=backbone, epochs=epochs, size=size, locate=locate
    )
    with resumable():
        table = kda_export.compare(
            source,
            target,
            methods.replace(",", " ").lower().split(),
            out,
            seeds=seeds,
            split=split,
            labels=labels,
            task=task,
            recipe=settings,
            weights=weights,
        )
    print(table.markdown(), end="")
