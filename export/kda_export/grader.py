"""Exporting a run's grader."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from kda.card import Card, uid_of
from kda.confidence import fit_confidence
from kda.errors import RunError, UsageError
from kda.metrics import confusion_matrix, leading, score
from kda.model import OUTPUTS
from kda.model_writing import check_model_path, save_model
from kda.runtime import as_input
from kda.verdicts import FIGURE_NAMES
from kda_export.evidence import Evidence, subject, training_knees
from kda_export.graphs import quantise, trace
from kda_export.parity import Replay
from kda_models.knees import predict
from kda_models.network import Network
from kda_models.progress import console
from kda_models.runs import Run

PRECISIONS = ("auto", "float32", "int8")
INT8_MOST_COST = 0.005
INT8_LEAST_IMAGES = 100
"""On fewer validation images, a cost of 0.005 QWK cannot be measured."""
_CALIBRATION_IMAGES = 128


@dataclass(frozen=True)
class Export:
    """An exported file, its card, and why it has its precision."""

    path: Path
    card: Card
    reason: str


def export(
    run: Run | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    precision: str = "auto",
) -> Export:
    """Write a run's model as one ONNX file, once it agrees with torch on the validation images.

    Args:
        run: A finished run. None is the one last started from the working directory.
        out: The file, which is replaced if it exists. None is `model.onnx` in the run.
        precision: "float32", "int8", or "auto" for int8 where it costs under 0.005 validation QWK.

    Raises:
        RunError: The run is missing or unfinished, or the file disagrees with it.
        DataError: The run's images are no longer where or what they were.
    """
    if precision not in PRECISIONS:
        raise UsageError(
            f"There is no precision '{precision}'; choose from {', '.join(PRECISIONS)}."
        )
    run = Run.open(run)
    path = run.folder / "model.onnx" if out is None else Path(out)
    check_model_path(path)
    console.print(f"Exporting {run.folder}.")
    settings, trained = run.settings, run.trained()
    recipe = settings.recipe
    evidence = Evidence.of(run, trained.lineage.trained)
    reference = predict(trained.network, evidence.knees, exact=True)
    shape = as_input(np.zeros((3, *settings.preprocessing.shape), np.uint8)).shape
    graph = trace(_Answer(trained.network), shape, {0: "batch"}, OUTPUTS)
    exact = Replay.run(graph, evidence.knees, settings.preprocessing)
    if not exact.matches(reference):
        raise RunError(
            f"The ONNX graph disagrees with {run.folder} on its validation images, so no file was "
            "written; try another backbone or PyTorch release."
        )
    chosen, reason = _choose(run, exact, evidence, precision)
    answers, grades = evidence.held_out(chosen.probabilities)
    figures, confidence = {}, None
    if len(grades):
        confusion = confusion_matrix(grades, recipe.decision.grades(answers), answers.shape[1])
        figures = score(confusion, ordinal=settings.task != "classes")
        # The source's labels promise nothing of a target.
        if "target" not in settings.sets or subject(run) == "target":
            confidence = fit_confidence(
                answers, grades, recipe.decision, settings.task, groups=evidence.groups
            )
    stated = settings.preprocessing, recipe.decision, confidence, settings.classes
    card = Card(
        uid=uid_of(chosen.graph.SerializeToString() + repr(stated).encode()),
        task=settings.task,
        classes=settings.classes,
        confidence=confidence,
        preprocessing=settings.preprocessing,
        decision=recipe.decision,
        backbone=recipe.architecture.backbone,
        method=run.method,
        recipe=recipe.name,
        seed=settings.seed,
        precision="float32" if chosen is exact else "int8",
        lineage=trained.lineage,
        validation=chosen.validation(evidence.name, len(grades), figures, recipe.decision),
        self_test=chosen.self_test,
    )
    save_model(path, chosen.graph.SerializeToString(), card)
    return Export(path, card, reason)


class _Answer(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.network.answer(image)


def _choose(run: Run, exact: Replay, evidence: Evidence, precision: str) -> tuple[Replay, str]:
    """Pick the float32 graph or its int8 form, and say why."""
    if precision == "float32":
        return exact, "as asked"
    knees, recipe = evidence.knees, run.settings.recipe
    if precision == "auto" and not (evidence.validates and len(knees) >= INT8_LEAST_IMAGES):
        return exact, f"judging int8 needs a validation split of {INT8_LEAST_IMAGES} images"
    train = training_knees(run) if evidence.validates else knees
    sample = train.sample(_CALIBRATION_IMAGES, np.random.default_rng(0))
    graph = quantise(exact.graph, (batch.pixels[batch.rows[:, 0]] for batch in sample.batches(4)))
    small = Replay.run(graph, knees, run.settings.preprocessing)
    if not small.follows(exact.probabilities):
        if precision == "int8":
            raise RunError(
                f"In int8 the model disagrees with {run.folder} on its validation images, so no "
                "file was written; use --precision float32."
            )
        return exact, "int8 disagrees with it on validation images"
    if not evidence.validates:
        return small, "as asked; with no validation split, int8 itself is not scored"
    name = leading(knees.ordinal)
    before, after = (
        knees.figures(one.probabilities, recipe.decision)[name] or 0 for one in (exact, small)
    )
    reason = f"int8 changes validation {FIGURE_NAMES[name]} by {after - before:+.4f}"
    return small if precision == "int8" or before - after < INT8_MOST_COST else exact, reason
