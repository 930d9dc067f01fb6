"""AdaBN (Li et al., "Revisiting Batch Normalization for Practical Domain Adaptation", 2016)."""

from dataclasses import replace

from kda.errors import UsageError
from kda_models import batch_norm
from kda_models.methods.unsupervised import Unsupervised
from kda_models.schedule import Schedule


class AdaBn(Unsupervised):
    """Re-estimates the source model's BatchNorm statistics on the target, and learns nothing."""

    learns_from = ()
    needs_source = False
    needs_source_model = True

    @property
    def steps(self) -> int:
        """None."""
        return 0

    def prepare(self, grades_already: bool, seed: int) -> Schedule:
        """Do the whole work."""
        if not batch_norm.early_layers(self.network):
            raise UsageError(
                f"The method adabn needs BatchNorm, which {self.network.architecture.backbone} "
                "lacks; use cjda, with --source."
            )
        self.take_target_statistics(seed)
        return replace(self.recipe.alignment.schedule, epochs=0)
