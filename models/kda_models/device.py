"""Choosing where, and in which precision, networks run."""

import functools
import os
import weakref
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kda import allocator
from kda.parallel import usable_cpus
from kda_models.winograd import Winograd

_RESIDENT_SHARE = 0.25
"""Of a GPU's free memory. A larger array stays on the host."""
_resident: dict[int, torch.Tensor | None] = {}


@functools.cache
def training_device() -> torch.device:
    """Return CUDA when present, else the CPU, set up so that one seed gives one result."""
    if torch.cuda.is_available():
        torch.backends.cudnn.deterministic = True
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        return torch.device("cuda")
    torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
    allocator.reuse_large_blocks(largest=2**30, spare=2**30)
    return torch.device("cpu")


@functools.cache
def compute_type(device: torch.device) -> torch.dtype:
    """The narrowest float type that the device has instructions for; emulated bf16 is slow."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def fast_arithmetic(device: torch.device, *, enabled: bool = True) -> AbstractContextManager[Any]:
    """A context in which a network runs in `compute_type`, with the fastest convolutions."""
    if not enabled:
        return nullcontext()
    if compute_type(device) != torch.float32:
        return torch.autocast(device.type, compute_type(device))
    # Its sparse products are fast only in PyTorch's kernels for x86.
    return (
        Winograd() if torch.backends.cpu.get_cpu_capability().startswith("AVX") else nullcontext()
    )


def on_device[Module: torch.nn.Module](network: Module) -> Module:
    """Move a network to the training device, in the memory layout that convolves fastest."""
    network.to(training_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def sent(array: NDArray[Any]) -> torch.Tensor:
    """A copy on the training device, for which the host does not wait."""
    device, tensor = training_device(), torch.tensor(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def fetched(array: NDArray[Any], rows: NDArray[np.int64]) -> torch.Tensor:
    """Some rows of an array that never changes. A GPU keeps all of it, if it has the room."""
    device = training_device()
    if device.type == "cuda" and id(array) not in _resident:
        fits = array.nbytes < _RESIDENT_SHARE * torch.cuda.mem_get_info()[0]
        _resident[id(array)] = torch.tensor(array, device=device) if fits else None
        weakref.finalize(array, _resident.pop, id(array))
    whole = _resident.get(id(array))
    return sent(array[rows]) if whole is None else whole[sent(rows)]
