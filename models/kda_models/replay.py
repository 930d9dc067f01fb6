"""CUDA graphs. A GPU runs a small ResNet faster than Python can hand it the layers."""

import gc
import warnings
from collections.abc import Callable, Sequence
from typing import cast

import torch
from timm.models import ResNet
from torch import Tensor
from torch.func import functional_call

from kda_models import distributed
from kda_models.device import compute_type
from kda_models.network import Network

_Pass = Callable[..., Sequence[Tensor]]


class Replayed:
    """Calls a network. In training on one GPU, it records both passes once and replays them.

    A recording holds device work alone, so this is kept to networks known to have no other. It also
    holds one batch's activations, so a second call before the backward pass is an ordinary one.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._fits = (
            isinstance(network.backbone, ResNet)
            and network.architecture.neck == "none"
            and not distributed.launched()
        )
        self._weights: dict[str, Tensor] = {}
        self._passes: dict[tuple[torch.Size, bool], _Pass] = {}
        self._taken = False

    def __call__(self, images: Tensor) -> Sequence[Tensor]:
        """The logits and features."""
        learns = self._network.training and torch.is_grad_enabled()
        if self._taken or not (images.is_cuda and self._fits and learns):
            outputs: Sequence[Tensor] = self._network(images)
            return outputs
        kind = images.shape, self._network.coarse
        if kind not in self._passes:
            self._passes[kind] = self._recorded(images)
        outputs = self._passes[kind](images, *self._weights.values())
        assert outputs[0].grad_fn
        outputs[0].grad_fn.register_hook(self._release)
        self._taken = True
        return [one.clone() for one in outputs]

    def _release(self, *_: object) -> None:
        self._taken = False

    def _recorded(self, images: Tensor) -> _Pass:
        network, kind = self._network, compute_type(images.device)
        self._weights = {name: one for name, one in network.named_parameters() if one.requires_grad}
        names = list(self._weights)

        def forward(batch: Tensor, *weights: Tensor) -> Sequence[Tensor]:
            given = dict(zip(names, weights, strict=True))
            outputs: Sequence[Tensor] = functional_call(network, given, batch)
            return outputs

        # New leaves on the same memory: the weights' own are tied to a stream that is not recorded.
        leaves = [one.detach().requires_grad_() for one in self._weights.values()]
        statistics = [one.clone() for one in network.buffers()]
        gc.collect()  # freeing an earlier graph during a recording would spoil it
        # Its rehearsals must leave no trace, or a resumed run would be another run.
        with (
            warnings.catch_warnings(action="ignore"),  # of the rehearsals' own stream
            torch.random.fork_rng([images.device]),
            torch.autocast("cuda", kind, enabled=kind != torch.float32, cache_enabled=False),
        ):
            recorded = torch.cuda.make_graphed_callables(forward, (images.clone(), *leaves))
        for buffer, before in zip(network.buffers(), statistics, strict=True):
            buffer.copy_(before)
        return cast(_Pass, recorded)
