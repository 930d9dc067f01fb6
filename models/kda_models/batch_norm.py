"""BatchNorm's running statistics, which hold much of what a network knows of its scanner."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from kda_models.augment import Augmentation
from kda_models.device import mixed_precision, training_device
from kda_models.knees import Knees
from kda_models.network import Network

_BATCH = 64
_MOST_IMAGES = 1024


def early_layers(network: Network) -> list[_BatchNorm]:
    """The BatchNorm layers before the backbone's last stage.

    The last stage's statistics follow the mix of grades. Re-estimating those would grade a clinic
    of severe knees as if it saw the source's mix.
    """
    early = {id(weight) for stage in network.stages()[:-1] for weight in stage}
    return [layer for layer in _layers(network) if id(layer.weight) in early]


@torch.no_grad()
def reestimate(network: Network, knees: Knees, augmentation: Augmentation, seed: int) -> None:
    """Give `early_layers` the statistics of these images, augmented as they were in training."""
    layers = early_layers(network.eval())
    if not layers:
        return
    generator = torch.Generator(training_device()).manual_seed(seed)
    order = np.random.default_rng(seed).permutation(len(knees))
    with _momentum(layers, None):
        for layer in layers:
            layer.train().reset_running_stats()
        for batch in knees.take(np.resize(order, _MOST_IMAGES)).batches(_BATCH):
            views = augmentation(batch.images(), generator)
            with mixed_precision(views.device):
                network(views)
    network.eval()


@contextmanager
def unrecorded(network: nn.Module) -> Iterator[None]:
    """Normalise each batch by its own statistics, and keep them out of the running ones."""
    with _momentum(_layers(network), 0):
        yield


def _layers(network: nn.Module) -> list[_BatchNorm]:
    return [layer for layer in network.modules() if isinstance(layer, _BatchNorm)]


@contextmanager
def _momentum(layers: list[_BatchNorm], momentum: float | None) -> Iterator[None]:
    usual = [layer.momentum for layer in layers]
    for layer in layers:
        layer.momentum = momentum
    try:
        yield
    finally:
        for layer, value in zip(layers, usual, strict=True):
            layer.momentum = value
