"""The work of one run: train from its starting weights, judge the result, and record it all."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from kda.data import LabelledSet
from kda_models import distributed
from kda_models.decoding import Decoded, with_images
from kda_models.knees import Answers, Knees, predict
from kda_models.loop import Record, best_epoch, fit, write_log
from kda_models.material import Domain, Material
from kda_models.methods import METHODS
from kda_models.network import Network
from kda_models.progress import console
from kda_models.recipes import Recipe
from kda_models.runs import WIDE_STAGE, Figures, Outcome, Run, Settings
from kda_models.starts import BUNDLED, SOURCE_STAGE, digests, find_start, load_start
from kda_models.trial import Trial
from kda_models.weights import Trained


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
        distributed.require_same_data(data.digest)
        self._recipe = settings.recipe.for_few_labels() if data.few else settings.recipe
        source, target = (
            one.known if one else None for one in (sets.get("source"), sets.get("target", ungraded))
        )
        self._origin, self._start = find_start(
            settings, source, target, data.fingerprints("target")
        )
        if self._start and self._start.network.wide and not settings.surroundings:
            self._origin = f"{self._origin} without its surroundings"
            self._start = replace(self._start, network=self._start.copy(surroundings=False))
        self._teacher = load_start(settings.teacher, settings) if settings.teacher else None
        for given in filter(None, (self._start, self._teacher)):
            distributed.take_leaders_weights(given.network)

    def carry_out(self, run: Run) -> None:
        """Train in the run's folder, or resume there, and finish the run."""
        settings, data = self._settings, self._data
        models = digests(settings)
        distributed.by_leader(lambda: run.record_members(data.members(models)))
        start = self._start or self._source_model(run)
        informed = start.taught_by(self._teacher) if self._teacher else start
        data.keep_evidence(informed.lineage.trained)
        members = data.members(models)
        console.print(f"{run.folder}: {settings.method}, starting from {self._origin}.")
        before = self._validate(start.network) if start.lineage.sets else {}
        material = self._material(start)
        if settings.method == "source-only" and self._origin == BUNDLED and not settings.start:
            console.print("The bundled model is KneeKL's source-only model, so nothing is trained.")
            network, log, after = start.network, list[Record](), before
            write_log(run.folder, log)
        else:
            network, log = self._train(start, material, self._recipe, run.folder)
            after = self._validate(network)
        outcome = Outcome(
            start=self._origin,
            epochs=len(log),
            best_epoch=best_epoch(log),
            before=self._figures(before),
            after=self._figures(after),
            refused=data.refusals(),
        )
        kept = replace(start, network=network, lineage=data.extended(start.lineage))
        if log and not self._method.unsupervised():
            kept = replace(kept, augmentation=self._recipe.augmentation)
        if self._teacher:
            kept = kept.taught_by(self._teacher)

        trial = None
        if data.folded and self._recipe.folds:
            trial = self._cross_validate(start, material, run.folder)
        elif data.chooser == "target":
            trial = Trial(data.val["target"], before.get("target"), after["target"])
        if trial and self._recipe.never_worse:
            outcome.helped = trial.helped(self._recipe.decision)
        if trial and outcome.helped is False:
            seen = {"validated": with_images(start.lineage.validated, trial.knees)}
            kept = replace(start, lineage=start.lineage.model_copy(update=seen))
        if trial and data.folded:
            outcome.folds = self._recipe.folds
            trial.record(outcome, members, self._recipe.decision)
        distributed.by_leader(lambda: run.finish(kept, members, outcome))

    def _material(self, start: Trained) -> Material:
        data, recipe = self._data, self._recipe
        train = dict(data.train)
        enlarged = recipe.mexp1_copies > 1 and not self._method.unsupervised()
        if enlarged and "source" in train and data.sets["source"].known == "mexp1":
            train["source"] = train["source"].enlarged(
                recipe.mexp1_copies, recipe.augmentation, self._settings.seed
            )
        val = data.val[data.chooser] if data.chooser else None
        teacher = self._teacher.network if self._teacher else None
        return Material(train, val, data.pool, teacher, start.augmentation)

    def _train(
        self, start: Trained, material: Material, recipe: Recipe, folder: Path
    ) -> tuple[Network, list[Record]]:
        """Train a copy of the starting network, and one more for any surroundings."""
        if not self._settings.surroundings:
            return self._train_one(start, material, recipe, folder)
        network, log = self._train_one(start, material.channel(0), recipe, folder)
        # A source model that is trained on the way only shares the run's crops.
        if not (start.network.wide or "target" in self._method.learns_from):
            return network, log
        console.print("Now the second network, for the joint's surroundings.")
        start = replace(start, network=start.network.wide or start.network)
        network.join(self._train_one(start, material.channel(1), recipe, folder / WIDE_STAGE)[0])
        return network, log

    def _train_one(
        self, start: Trained, material: Material, recipe: Recipe, folder: Path
    ) -> tuple[Network, list[Record]]:
        seed = self._settings.seed
        torch.manual_seed(seed)
        network = start.copy(**self._method.architecture, surroundings=False)
        task = self._method(network, recipe, material)
        schedule = task.prepare(bool(start.lineage.sets), seed)
        network.freeze(schedule.frozen)
        log = fit(network, task, schedule, folder=folder, seed=seed, extras=task.extras)
        task.conclude()
        if start.lineage.sets and self._data.trusted < 1:
            network.draw_back(start.network, self._data.trusted)
        return network, log

    def _cross_validate(self, start: Trained, material: Material, folder: Path) -> Trial | None:
        """Grade each target image by a model that learned from other patients only."""
        knees, recipe = material.train["target"], self._recipe
        fair = self._data.foldable(start.lineage.trained)
        if not fair.size:
            return None
        share = 1 - 1 / recipe.folds
        recipe = replace(
            recipe,
            least_epoch=round(recipe.least_epoch * share),
            replay=recipe.replay and round(recipe.replay * share),
        )
        answers = np.zeros((len(knees), start.network.architecture.classes))
        folds = knees.folds(recipe.folds)
        distributed.by_leader(lambda: Run(folder).record_folds(folds.tolist()))
        for fold in np.unique(folds):
            console.print(f"Cross-validation, fold {fold + 1} of {recipe.folds}.")
            train = {**material.train, "target": knees.take(np.flatnonzero(folds != fold))}
            place = folder / f"fold-{fold + 1}"
            network = self._train(start, replace(material, train=train), recipe, place)[0]
            answers[folds == fold] = _answers(network, knees.take(np.flatnonzero(folds == fold)))
        knees = knees.subset(fair)
        before = _answers(start.network, knees) if start.lineage.sets else None
        return Trial(knees, before, answers[fair])

    def _source_model(self, run: Run) -> Trained:
        """Train on the source alone, in a run of its own inside this one."""
        stage = Run(run.folder / SOURCE_STAGE)
        if not distributed.by_leader(lambda: stage.finished):
            changes = {"sets": {"source": self._settings.sets["source"]}, "method": "source-only"}
            settings = self._settings.model_copy(update=changes | {"pool": None, "labels": None})
            with stage.claimed(settings):
                Job(settings, {"source": self._data.sets["source"]}).carry_out(stage)
        with distributed.leaders_file(stage.weights) as weights:
            return Trained.load(weights)

    def _validate(self, network: Network) -> dict[Domain, Answers]:
        return {domain: _answers(network, knees) for domain, knees in self._data.val.items()}

    def _figures(self, answers: Mapping[Domain, Answers]) -> dict[Domain, Figures]:
        val, rule = self._data.val, self._recipe.decision
        return {domain: val[domain].score(rows, rule) for domain, rows in answers.items()}


def _answers(network: Network, knees: Knees) -> Answers:
    return knees.worse(predict(network, knees))
