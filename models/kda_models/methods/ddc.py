"""DDC (Tzeng et al., "Deep Domain Confusion", 2014)."""

from torch import Tensor

from kda_models.divergences import mean_discrepancy
from kda_models.loop import Epoch
from kda_models.methods.base import Batch
from kda_models.methods.unsupervised import Unsupervised, ramp


class Ddc(Unsupervised):
    """Draws the two domains' features together, whatever their classes."""

    def alignment(self, batch: Batch, epoch: Epoch, progress: float) -> Tensor:
        """The maximum mean discrepancy."""
        return ramp(progress) * mean_discrepancy(batch.features, batch.sources)
