"""BatchNorm's running statistics, which hold much of what a network knows of its scanner."""

import numpy as np
import torch
from torch.nn.modules.batchnorm import _BatchNorm

from kda_models.augment import Augmentation
from kda_models.device import fast_arithmetic, training_device
from kda_models.knees import Knees
from kda_models.network import Network

_BATCH = 64
_VIEWS = 1024


def early_layers(network: Network) -> list[_BatchNorm]:
    """The BatchNorm layers before the backbone's last stage.

    The last stage's statistics follow the mix of grades. Re-estimating those would grade a clinic
    of severe knees as if it saw the source's mix.
    """
    early = {id(weight) for stage in network.stages()[:-1] for weight in stage}
    return [
        one for one in network.modules() if isinstance(one, _BatchNorm) and id(one.weight) in early
    ]


@torch.no_grad()
def reestimate(network: Network, knees: Knees, augmentation: Augmentation, seed: int) -> None:
    """Give `early_layers` the statistics of these images, augmented as they were in training."""
    layers = early_layers(network.eval())
    if not layers:
        return
    generator = torch.Generator(training_device()).manual_seed(seed)
    order = np.random.default_rng(seed).permutation(len(knees))
    momenta = [layer.momentum for layer in layers]
    for layer in layers:
        layer.train().reset_running_stats()
        layer.momentum = None  # a plain mean over the batches
    for batch in knees.take(np.resize(order, _VIEWS)).batches(_BATCH):
        views = augmentation(batch.images(), generator)
        with fast_arithmetic(views.device):
            network(views)
    for layer, momentum in zip(layers, momenta, strict=True):
        layer.eval().momentum = momentum
