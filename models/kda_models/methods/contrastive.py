"""The method of Liu et al., "A Contrastive Domain Adaptation Framework for Knee Osteoarthritis
Severity Grading", Bioengineering 13(9):975, 2026."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kda_models.knees import Knees, embed
from kda_models.loop import Epoch, Record
from kda_models.losses import FeatureBank
from kda_models.methods.base import Batch
from kda_models.methods.merge import Merge
from kda_models.network import Network
from kda_models.screening import Screening, budget, screen


class _Look(NamedTuple):
    """Images, and what the network made of each."""

    knees: Knees
    probabilities: Tensor
    features: Tensor

    @classmethod
    def joined(cls, looks: Sequence[_Look]) -> _Look:
        parts, probabilities, features = zip(*looks, strict=True)
        rows = np.concatenate([part.rows for part in parts])
        grades = np.concatenate([part.grades for part in parts])
        knees = replace(parts[0], rows=rows, grades=grades)
        return cls(knees, torch.cat(probabilities), torch.cat(features))


class Contrastive(Merge):
    """After each pass of Merge, draws chosen source samples towards the target's features."""

    _screening: Screening | None = None
    _looks: list[list[_Look]]
    """For each set, those of this epoch's classification pass."""

    @property
    def steps(self) -> int:
        """The batches of both passes."""
        if not self._contrasts:
            return super().steps
        settings = self.recipe.contrast
        anchors = budget(self.epoch_size("source"), settings.rho if settings.screening else 1)
        return super().steps + math.ceil(anchors / self.recipe.batch_size)

    @property
    def _contrasts(self) -> bool:
        # A step on a zero loss would still follow Adam's momentum.
        return bool(self.recipe.contrast.weight) and "source" in self.material.train

    def losses(self, epoch: Epoch) -> Iterator[Tensor]:
        """Yield the classification pass, then the contrastive pass."""
        settings = self.recipe.contrast
        drawn = self.begin(epoch)
        self._looks = [[] for _ in drawn]
        yield from self.classification_pass(drawn, epoch)
        if not self._contrasts:
            return

        source, target = drawn[0], self._look(drawn, 1)
        bank = FeatureBank(
            target.features,
            target.knees.labels(),
            classes=self.network.architecture.classes,
            alpha=settings.alpha,
            temperature=settings.temperature,
            ordinal=source.ordinal and not settings.plain,
            balanced=not settings.plain,
        )
        if settings.screening:
            candidates = self._look(drawn, 0)
            self._screening = self._screen(candidates, target)
            source = candidates.knees.take(self._screening.selected)
        # In training mode these source-only batches would overwrite BatchNorm's statistics just
        # before the target is validated.
        self.network.eval()
        for part in source.take(epoch.rng.permutation(len(source))).batches(self.recipe.batch_size):
            anchors = self.see([part], epoch)
            yield settings.weight * bank.loss(anchors.features, anchors.grades)

    def supervised(self, batch: Batch) -> Tensor:
        """The usual loss. With `one_pass`, the answers are kept for the contrastive pass."""
        if self.recipe.one_pass:
            sizes = list(map(len, batch.parts))
            answers = batch.logits.detach().softmax(dim=1), batch.features.detach()
            looks = map(_Look, batch.parts, *(one.split(sizes) for one in answers), strict=True)
            for kept, look in zip(self._looks, looks, strict=True):
                kept.append(look)
        return super().supervised(batch)

    def validate(self, network: Network) -> Record:
        """Add what screening chose in this epoch, per grade."""
        record = super().validate(network)
        if self._screening:
            record["screening"] = {"difficulty": self._screening.class_difficulty.tolist()} | {
                pool: [len(getattr(picks, pool)) for picks in self._screening.picks]
                for pool in ("core", "adapt", "spill")
            }
        return record

    def _look(self, drawn: Sequence[Knees], index: int) -> _Look:
        if self.recipe.one_pass:
            return _Look.joined(self._looks[index])
        return _Look(drawn[index], *embed(self.network, drawn[index]))

    def _screen(self, source: _Look, target: _Look) -> Screening:
        return screen(
            source.probabilities.double().cpu().numpy(),
            source.features.double().cpu().numpy(),
            source.knees.grades,
            target.features.double().cpu().numpy(),
            target.knees.grades,
            rho=self.recipe.contrast.rho,
            core_ratio=self.recipe.contrast.core_ratio,
        )
