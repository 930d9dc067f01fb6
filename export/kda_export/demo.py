"""The whole job on drawn knees, with no data and no download."""

from dataclasses import dataclass, replace
from pathlib import Path

from kda import Evaluation, Grader, Result, evaluate
from kda.card import Preprocessing
from kda.synthetic import write_set
from kda_export.grader import export
from kda_models import Run, adapt
from kda_models.augment import Augmentation
from kda_models.backbones import RANDOM
from kda_models.recipes import FAST
from kda_models.runs import latest_kept
from kda_models.schedule import Schedule

RECIPE = replace(
    FAST,
    name="demo",
    architecture=replace(FAST.architecture, backbone="resnet10t"),
    preprocessing=Preprocessing(locate=False, width=96, height=48, top=0.3, bottom=0.8),
    augmentation=Augmentation(degrees=4, scale=0.04, shift=0.03),
    from_scratch=Schedule(epochs=6, learning_rate=2e-3, anneal=True),
    from_model=Schedule(epochs=5, learning_rate=1e-3, anneal=True),
    replay=96,
    few_labels=0,
    surroundings=0,
)
"""A network small enough to learn the drawings from random weights in seconds."""


@dataclass(frozen=True)
class Demo:
    """The demo's run and model, a result for each grade, and the score on the test split."""

    run: Run
    model: Path
    results: list[Result]
    evaluation: Evaluation


def demo(folder: Path) -> Demo:
    """Draw two sets in an empty folder, adapt from one to the other, export, grade and evaluate."""
    folder = folder.resolve()
    source = write_set(folder / "synthetic-a", "a", per_grade={"train": 60, "val": 10})
    target = write_set(folder / "synthetic-b", "b", per_grade={"train": 25, "val": 12, "test": 20})
    with latest_kept():
        run = adapt(source, target, recipe=RECIPE, weights=RANDOM, out=folder / "run")
    model = export(run, folder / "synthetic.onnx").path
    grader = Grader(model)
    results = list(grader.grade_many(sorted(target.glob("test/*/*-0.png"))))
    return Demo(run, model, results, evaluate(target, grader))
