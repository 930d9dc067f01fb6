"""The report that a finished run keeps about itself."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from kda import Evaluation, Grader, ModelError, RunError, UsageError, evaluate
from kda.data import LabelledSet
from kda.grader import decided
from kda.prediction_table import write_predictions
from kda.predictions import Prediction, explain, predict, some_positions
from kda.report import Stage, Training, write_report
from kda.runtime import as_input
from kda_export.evidence import grader_of, subject
from kda_export.grader import export
from kda_models.material import Domain
from kda_models.network import Network
from kda_models.runs import Member, Run

_COMPARED_KNEES = 16
_TOLERANCE = {"float32": 0.005, "int8": 0.1}
"""How far an export's answers may lie from the network's, as a share of their length."""


def report_run(
    run: Run | str | os.PathLike[str] | None = None, *, command: Sequence[str] = ()
) -> Path:
    """Write `report.html` and `report.csv` in a finished run, from its validation splits and log.

    The run is first exported to its `model.onnx`, unless that file already is its export. No test
    image is read.

    Args:
        run: None is the one last started from the working directory.
        command: The words of the command that made the run, for the page.

    Raises:
        RunError: The run is missing, unfinished or damaged, cannot be exported, or has no labels.
        DataError: Its images are gone, or every validation image is a copy of a training image.
    """
    run = Run.open(run)
    sets = [_judged(run, domain) for domain in _domains(run)]
    if (run.settings.pool and "target" not in run.settings.sets) or not sets:
        raise RunError(f"{run.folder} has no held-out labels of its target to report on.")
    training, (judged, *others) = _training(run), sets
    grader = _own_export(run, judged) or grader_of(run, export(run).path)
    if run.outcome.folds:
        evaluation = _cross_validation(run, judged, grader)
    else:
        evaluation = evaluate(judged, grader, split="val")
    write_predictions(run.folder / "report.csv", evaluation)
    return write_report(
        run.folder / "report.html",
        evaluation,
        grader,
        beside=others[0] if others else None,
        command=command,
        training=training,
    )


def _domains(run: Run) -> list[Domain]:
    """The run's sets that it has figures for, the target first."""
    return sorted(run.outcome.after, key=lambda domain: domain != "target")


def _judged(run: Run, domain: Domain) -> LabelledSet:
    """A set without its test split. The images of a cross-validation all count as validation."""
    settings, folded = run.settings, run.outcome.folds and domain == "target"
    # A run stores no identifiers, but its groups still tell patients apart.
    samples = tuple(
        replace(one.sample(), patient=one.group, split="val" if folded else one.split)
        for one in _members(run, domain)
    )
    name = settings.sets[domain].name
    return LabelledSet(name, samples, True, task=settings.task, classes=settings.classes)


def _members(run: Run, domain: Domain) -> list[Member]:
    return [one for one in run.members[domain] if one.split != "test"]


def _cross_validation(run: Run, target: LabelledSet, grader: Grader) -> Evaluation:
    """The model has learned these images, so each gets the answer of the fold that had not."""
    card, predictions = grader.card, []
    for one, member in zip(predict(grader, target.samples), _members(run, "target"), strict=True):
        if member.held_out:
            knee = one.knee and decided(one.knee, np.array(member.held_out), card)
            predictions.append(replace(one, knee=knee, familiar=False))
        else:
            predictions.append(
                Prediction(one.sample, reason=member.refused, seen=not member.refused)
            )
    return Evaluation.of(
        predictions,
        name=target.name,
        split="cross-validation",
        model=card.uid,
        task=card.task,
        classes=card.classes,
    )


def _training(run: Run) -> Training:
    settings, outcome, log = run.settings, run.outcome, run.log
    stages = [
        Stage(settings.sets[domain].name, when, figures[domain])
        for domain in _domains(run)
        for when, figures in (("before", outcome.before), ("after", outcome.after))
        if domain in figures
    ]
    if outcome.helped is False:
        return Training([], 0, None, stages, discarded=True)
    chosen = not log or log[0]["score"] is not None
    chosen_on = settings.sets[subject(run)].name if chosen else None
    return Training(log, outcome.best_epoch, chosen_on, stages)


def _own_export(run: Run, judged: LabelledSet) -> Grader | None:
    """The run's `model.onnx`, if it has the run's settings and history and answers as it does."""
    try:
        grader = grader_of(run, run.folder / "model.onnx")
    except ModelError, UsageError:
        return None
    card, settings, trained = grader.card, run.settings, run.trained()
    decision = settings.recipe.decision
    stated = card.method, card.seed, card.preprocessing, card.decision, card.lineage
    true = run.method, settings.seed, settings.preprocessing, decision, trained.lineage
    return grader if stated == true and _answers_alike(grader, trained.network, judged) else None


def _answers_alike(grader: Grader, network: Network, labelled: LabelledSet) -> bool:
    """Whether both give the same probabilities and features for a few knees, up to rounding."""
    val = labelled.select("val")
    few = (val[at] for at in some_positions(len(val), _COMPARED_KNEES))
    knees = (explain(grader, sample).knee for sample in few)
    answers = [
        (knee.evidence.pixels, knee.evidence.probabilities, knee.evidence.features)
        for knee in knees
        if knee and knee.evidence
    ]
    if not answers:
        return False
    crops, *found = map(np.array, zip(*answers, strict=True))
    with torch.no_grad():
        expected = [
            one.numpy() for one in network.cpu().answer(torch.from_numpy(as_input(crops)))[:2]
        ]
    tolerance = _TOLERANCE[grader.card.precision]
    return all(
        ours.shape == theirs.shape
        and np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(ours)
        for ours, theirs in zip(expected, found, strict=True)
    )
