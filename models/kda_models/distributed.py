"""Training in several processes, as `torchrun` or `accelerate launch` starts them.

Every process draws the same batch, passes its share through the network and receives the others'
answers. So each computes the one loss of the whole batch, and no method knows of the split.
"""

import atexit
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as engine

from kda.errors import DataError, RunError
from kda_models.device import training_device
from kda_models.progress import console

_together = ContextVar("together", default=False)
_LEAST_SHARE = 2
"""BatchNorm needs two images. Every process passes all of a batch too small for that."""


def is_leader() -> bool:
    """Whether this is the only process or the first, which alone writes and prints."""
    return os.environ.get("RANK", "0") == "0" or not launched()


@contextmanager
def joined() -> Iterator[None]:
    """Work together with the launcher's other processes, if there are any."""
    if not launched():
        yield
        return
    if not engine.is_initialized():
        _exchange(engine.init_process_group, "nccl" if training_device().type == "cuda" else "gloo")
        atexit.register(engine.destroy_process_group)
    console.quiet |= not is_leader()
    token = _together.set(True)
    try:
        yield
    finally:
        _together.reset(token)
    _exchange(engine.barrier)


def by_leader[T](work: Callable[[], T]) -> T:
    """Do something in the first process alone, and give every process its result."""
    if _size() == 1:
        return work()
    result: list[Any] = [work() if is_leader() else None]
    _exchange(engine.broadcast_object_list, result)
    return result[0]  # type: ignore[no-any-return]


@contextmanager
def leaders_file(path: Path) -> Iterator[Path]:
    """Yield where each process can read a file of the first one's. Hosts need share no folder."""
    content = by_leader(path.read_bytes) if _size() > 1 else b""
    if is_leader() or _size() == 1:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, path.name)).write_bytes(content)
        yield copy


def take_leaders_weights(network: nn.Module) -> None:
    """Make every process start alike, whatever weights its own host holds."""
    if _size() > 1:
        state = network.state_dict()
        network.load_state_dict(by_leader(lambda: {name: state[name].cpu() for name in state}))


def require_same_data(digest_of: Callable[[], str]) -> None:
    """Raise `DataError` in every process, unless their images and labels have one digest.

    Otherwise one host's images would silently be learned with another's labels.
    """
    if _size() > 1:
        digest = digest_of()
        digests = [digest] * _size()
        _exchange(engine.all_gather_object, digests, digest)
        if odd := [rank for rank, one in enumerate(digests) if one != digests[0]]:
            raise DataError(
                f"Process {odd[0]} has other images, labels or splits than process 0; give every "
                "host the same sets."
            )


def shared(forward: Callable[[Tensor], Sequence[Tensor]], images: Tensor) -> Sequence[Tensor]:
    """What `forward` gives for a batch, with the work divided among the processes."""
    size = _size()
    if size == 1 or len(images) < _LEAST_SHARE * size:
        return forward(images)
    rank = engine.get_rank()
    mine = slice(len(images) * rank // size, len(images) * (rank + 1) // size)
    wholes = []
    for part in forward(images[mine]):
        whole = part.new_zeros(len(images), *part.shape[1:])
        whole[mine] = part.detach()
        _exchange(engine.all_reduce, whole)
        # This adds nothing to the value. It makes the mean of the gradients the whole batch's.
        whole[mine] += size * (part - part.detach())
        wholes.append(whole)
    return wholes


def average(tensors: Iterable[Tensor | None]) -> None:
    """Replace each floating-point tensor by its mean over the processes."""
    if _size() == 1:
        return
    floats = [one for one in tensors if one is not None and one.is_floating_point()]
    if floats:
        flat = torch.cat([one.flatten() for one in floats]) / _size()
        _exchange(engine.all_reduce, flat)
        for one, mean in zip(floats, flat.split([one.numel() for one in floats]), strict=True):
            one.copy_(mean.view(one.shape))


def share_batch_norm(network: nn.Module) -> None:
    """Make BatchNorm see the whole batch, which PyTorch offers on GPUs only."""
    if _size() > 1 and training_device().type == "cuda":
        from timm.layers.norm_act import convert_sync_batchnorm

        convert_sync_batchnorm(network)


def launched() -> bool:
    """Whether a launcher started several processes."""
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def _exchange(call: Callable[..., object], *arguments: object) -> None:
    try:
        call(*arguments)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:  # gloo raises nothing narrower
        raise RunError(
            "Another process of this run has ended or cannot be reached; see its host's "
            "messages, then repeat the command to resume."
        ) from error


def _size() -> int:
    return engine.get_world_size() if _together.get() else 1
