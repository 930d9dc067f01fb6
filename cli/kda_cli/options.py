"""Options that several commands share, and how a parsed command is written down."""

from pathlib import Path
from typing import Annotated, Literal

import typer

LabelledSet = Annotated[str, typer.Argument(metavar="SET", help="A name, folder or table.")]
ModelFile = Annotated[
    Path | None,
    typer.Option(help="A file from `kda export` or `calibrate`. Default: the bundled model."),
]
Provider = Annotated[
    str | None,
    typer.Option(help="cpu, cuda or an onnxruntime provider. Default: CUDA if it works, else cpu."),
]
Threads = Annotated[int | None, typer.Option(min=1, help="Default: every usable CPU.")]
Locate = Annotated[
    bool | None,
    typer.Option(
        "--locate/--no-locate",
        show_default=False,
        help="With --no-locate each image must be exactly one knee, framed as in KneeKL.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]

RecipeName = Annotated[str, typer.Option(help="fast, or paper for the papers' settings.")]
Backbone = Annotated[str | None, typer.Option(help="Any timm model. Default: resnet18.")]
Weights = Annotated[
    str, typer.Option(help="For a new backbone: imagenet, random or a safetensors file.")
]
Epochs = Annotated[int | None, typer.Option(min=1, help="Default: the recipe's.")]
Seed = Annotated[int, typer.Option(help="One seed gives one result.")]
RunFolder = Annotated[Path | None, typer.Option(help="The run's folder. Default: under ./runs.")]
Start = Annotated[str | None, typer.Option(help="A run to start from, or bundled.")]
Labels = Annotated[
    int | None, typer.Option(min=2, help="Use only so many of the target's labels, drawn by seed.")
]
TaskName = Annotated[
    Literal["knee", "ordinal", "classes"] | None,
    typer.Option(help="KL grades, other ordered classes, or unordered ones. Default: by name."),
]
Size = Annotated[
    int | None, typer.Option(min=32, max=2048, help="The input's side, for other tasks than knee.")
]


def command_words(context: typer.Context) -> list[str]:
    """The command as it was parsed, with each value a word of its own."""
    words = context.command_path.split()
    for option in context.command.params:
        value = context.params.get(option.name or "")
        if value is None:
            continue
        if option.param_type_name == "argument":
            words.append(str(value))
        elif isinstance(value, bool):
            words += option.opts[:1] if value else option.secondary_opts
        else:
            for one in value if isinstance(value, list | tuple) else [value]:
                words += [option.opts[0], str(one)]
    return words
