"""`kda calibrate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from kda.errors import UsageError
from kda_cli.options import AsJson, LabelledSet, Locate, ModelFile, Provider, Threads
from kda_cli.printing import figure, plain, print_table


def calibrate(
    labelled: LabelledSet,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The new model.")],
    model: ModelFile = None,
    labels: Annotated[
        int | None,
        typer.Option(min=1, help="Use only so many labels, drawn from the training split."),
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="For --labels. Default: 0.")] = None,
    as_json: AsJson = False,
    locate: Locate = None,
    provider: Provider = None,
    threads: Threads = None,
) -> None:
    """Fit a model's head and confidence to your labels, with no torch."""
    import kda
    from kda.verdicts import figure_names

    if seed is not None and labels is None:
        raise UsageError("--seed only chooses the draw of --labels; add --labels.")
    grader = kda.Grader(model, provider=provider, threads=threads, locate=locate)
    found = kda.calibrate(labelled, grader, out=out, labels=labels, seed=seed or 0)
    if as_json:
        print(json.dumps(found.to_dict()))
        return
    print(
        f"{plain(found.name)}: {found.n} used, {found.refused} refused, "
        f"{found.seen} left out as seen in training"
    )
    print_table(
        ["Metric", "Starting model", "Refitted, out of fold"],
        (
            [title, figure(found.before[name]), figure(found.after[name])]
            for name, title in figure_names(found.card.task).items()
            if name in found.before
        ),
    )
    print(found.verdict)
    print(
        plain(f"Wrote {found.path}. Judge it with `kda evaluate`, on images that it has not seen.")
    )
