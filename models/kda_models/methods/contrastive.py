"""The method of Liu et al., "A Contrastive Domain Adaptation Framework for Knee Osteoarthritis
Severity Grading", Bioengineering 13(9):975, 2026."""

import math
from collections.abc import Iterator

from torch import Tensor

from kda_models.knees import Knees, embed
from kda_models.loop import Epoch, Record
from kda_models.losses import FeatureBank
from kda_models.methods.merge import Merge
from kda_models.network import Network
from kda_models.screening import Screening, budget, screen


class Contrastive(Merge):
    """After each pass of Merge, draws chosen source samples towards the target's features."""

    _screening: Screening | None = None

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
        drawn = self.draw(epoch.rng)
        yield from self.classification_pass(drawn, epoch)
        if not self._contrasts:
            return

        source, target = drawn
        features = embed(self.network, target)[1]
        bank = FeatureBank(
            features,
            target.labels(),
            classes=self.network.architecture.classes,
            alpha=settings.alpha,
            temperature=settings.temperature,
            ordinal=target.ordinal and not settings.plain,
            balanced=not settings.plain,
        )
        if settings.screening:
            self._screening = self._screen(source, target, features)
            source = source.take(self._screening.selected)
        # In training mode these source-only batches would overwrite BatchNorm's statistics just
        # before the target is validated.
        self.network.eval()
        for part in source.take(epoch.rng.permutation(len(source))).batches(self.recipe.batch_size):
            anchors = self.see([part], epoch)
            yield settings.weight * bank.loss(anchors.features, anchors.grades)

    def validate(self, network: Network) -> Record:
        """Add what screening chose in this epoch, per grade."""
        record = super().validate(network)
        if self._screening:
            record["screening"] = {"difficulty": self._screening.class_difficulty.tolist()} | {
                pool: [len(getattr(picks, pool)) for picks in self._screening.picks]
                for pool in ("core", "adapt", "spill")
            }
        return record

    def _screen(self, source: Knees, target: Knees, target_features: Tensor) -> Screening:
        probabilities, features = embed(self.network, source)
        return screen(
            probabilities.double().cpu().numpy(),
            features.double().cpu().numpy(),
            source.grades,
            target_features.double().cpu().numpy(),
            target.grades,
            rho=self.recipe.contrast.rho,
            core_ratio=self.recipe.contrast.core_ratio,
        )
