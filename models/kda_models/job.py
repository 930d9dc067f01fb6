"""The work of one run: train from its starting weights, judge the result, and record it all."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from kda import fingerprints
from kda.data import LabelledSet
from kda.gain import helped
from kda_models import distributed
from kda_models.decoding import Decoded, with_images
from kda_models.knees import Knees, Rows, predict
from kda_models.loop import Record, best_epoch, fit
from kda_models.material import Domain, Material
from kda_models.methods import METHODS
from kda_models.network import Network
from kda_models.progress import console
from kda_models.recipes import Recipe
from kda_models.runs import Figures, Members, Outcome, Run, Settings
from kda_models.starts import BUNDLED, SOURCE_STAGE, find_start, load_start
from kda_models.weights import Trained

Answers = NDArray[np.floating]
"""(N, classes) probabilities, one row for each label."""


class Job:
    """Making one checks the data and the options, and writes nothing to the run.

    Args:
        settings: The run's.
        sets: Its labelled sets.
        ungraded: The target as unlabelled images, for a method that uses them.
    """

    def __init__(
        self,
        settings: Settings,
        sets: Mapping[Domain, LabelledSet],
        ungraded: LabelledSet | None = None,
    ) -> None:
        self._settings = settings
        self._method = METHODS[settings.method]
        self._data = data = Decoded(settings, sets, ungraded)
        self._recipe = settings.recipe.for_few_labels() if data.few else settings.recipe
        source, target = sets.get("source"), sets.get("target", ungraded)
        self._origin, self._start = find_start(
            settings, source and source.known, target and target.known, data.fingerprints("target")
        )
        self._teacher = load_start(settings.teacher, settings).network if settings.teacher else None

    def carry_out(self, run: Run) -> None:
        """Train in the run's folder, or resume there, and finish the run."""
        data, members = self._data, self._data.members()
        distributed.by_leader(lambda: run.record_members(members))
        start = self._start or self._source_model(run)
        console.print(f"{run.folder}: {self._settings.method}, starting from {self._origin}.")
        before = self._validate(start.network) if start.lineage.sets else {}
        material = self._material()
        network, log = self._train(start, material, self._recipe, run.folder)
        after = self._validate(network)
        outcome = Outcome(
            start=self._origin,
            epochs=len(log),
            best_epoch=best_epoch(log),
            before=self._figures(data.val, before),
            after=self._figures(data.val, after),
            refused=data.refusals(),
        )
        judged = dict(data.val)
        if data.few and self._recipe.folds:
            judged["target"] = data.train["target"]
            after["target"] = self._cross_validate(start, material, run.folder)
            if start.lineage.sets:
                before["target"] = _answers(start.network, judged["target"])
            outcome.folds = self._recipe.folds
            outcome.before = self._figures(judged, before)
            outcome.after = self._figures(judged, after)

        kept = replace(start, network=network, lineage=data.extended(start.lineage))
        if "target" in data.train and "target" in after:
            knees, fresh = judged["target"], _unlearned(judged["target"], start)
            if self._recipe.never_worse and "target" in before and fresh.size:
                outcome.helped = self._helped(knees, before["target"], after["target"], fresh)
            if outcome.helped is False:
                seen = {"validated": with_images(start.lineage.validated, knees)}
                kept, after = replace(start, lineage=start.lineage.model_copy(update=seen)), before
            if outcome.folds:
                _note_held_out(members, knees, after["target"], fresh)
        distributed.by_leader(lambda: run.finish(kept, members, outcome))

    def _material(self) -> Material:
        data, recipe = self._data, self._recipe
        train = dict(data.train)
        if "source" in train and data.sets["source"].known == "mexp1" and recipe.mexp1_copies > 1:
            train["source"] = train["source"].enlarged(
                recipe.mexp1_copies, recipe.augmentation, self._settings.seed
            )
        return Material(train, data.chooser and data.val[data.chooser], data.pool, self._teacher)

    def _train(
        self, start: Trained, material: Material, recipe: Recipe, folder: Path
    ) -> tuple[Network, list[Record]]:
        """Train a copy of the starting network."""
        seed = self._settings.seed
        torch.manual_seed(seed)
        network = start.copy(**self._method.architecture)
        task = self._method(network, recipe, material)
        schedule = task.prepare(bool(start.lineage.sets), seed)
        if self._settings.method == "source-only" and (self._origin, self._settings.start) == (
            BUNDLED,
            None,
        ):
            schedule = replace(schedule, epochs=0)
            console.print("The bundled model is KneeKL's source-only model, so nothing is trained.")
        network.freeze(schedule.frozen)
        log = fit(network, task, schedule, folder=folder, seed=seed, extras=task.extras)
        task.conclude()
        return network, log

    def _cross_validate(self, start: Trained, material: Material, folder: Path) -> Answers:
        """Each target image's answer from a model that learned from other patients only."""
        knees, recipe = material.train["target"], self._recipe
        share = 1 - 1 / recipe.folds
        recipe = replace(
            recipe,
            least_epoch=round(recipe.least_epoch * share),
            replay=recipe.replay and round(recipe.replay * share),
        )
        answers = np.zeros((len(knees), start.network.architecture.classes))
        folds = knees.folds(recipe.folds)
        for fold in np.unique(folds):
            console.print(f"Cross-validation, fold {fold + 1} of {recipe.folds}.")
            train = {**material.train, "target": knees.take(np.flatnonzero(folds != fold))}
            place = folder / f"fold-{fold + 1}"
            network = self._train(start, replace(material, train=train), recipe, place)[0]
            answers[folds == fold] = _answers(network, knees.take(np.flatnonzero(folds == fold)))
        return answers

    def _source_model(self, run: Run) -> Trained:
        """Train on the source alone, in a run of its own inside this one."""
        stage = Run(run.folder / SOURCE_STAGE)
        if not distributed.by_leader(lambda: stage.finished):
            changes = {"sets": {"source": self._settings.sets["source"]}, "method": "source-only"}
            settings = self._settings.model_copy(update=changes | {"pool": None, "labels": None})
            with stage.claimed(settings):
                Job(settings, {"source": self._data.sets["source"]}).carry_out(stage)
        return stage.trained()

    def _validate(self, network: Network) -> dict[Domain, Answers]:
        return {domain: _answers(network, knees) for domain, knees in self._data.val.items()}

    def _figures(
        self, sets: Mapping[Domain, Knees], answers: Mapping[Domain, Answers]
    ) -> dict[Domain, Figures]:
        return {
            domain: sets[domain].score(rows, self._recipe.decision)
            for domain, rows in answers.items()
        }

    def _helped(self, knees: Knees, before: Answers, after: Answers, rows: Rows) -> bool:
        earlier, later = (self._recipe.decision.grades(one[rows]) for one in (before, after))
        return helped(knees.grades[rows], earlier, later, before.shape[1], knees.ordinal)


def _answers(network: Network, knees: Knees) -> Answers:
    return knees.worse(predict(network, knees))


def _unlearned(knees: Knees, start: Trained) -> Rows:
    """The images that are fair evidence, since the starting model has not learned them."""
    learned = start.lineage.trained
    return np.flatnonzero([not fingerprints.is_among(one, learned) for one in knees.fingerprints])


def _note_held_out(members: Members, knees: Knees, answers: Answers, rows: Rows) -> None:
    found = {(knees.samples[at].path, knees.samples[at].side): answers[at].tolist() for at in rows}
    for member in members.sets["target"]:
        member.held_out = found.get((member.path, member.side))
