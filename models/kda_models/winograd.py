"""3 x 3 convolutions with up to a quarter of the multiplications, for training in float32 on a CPU.

The algorithm is from Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016.
Tiles of the input, and the kernels, are taken as polynomials and evaluated at a few points. There
the convolution is one matrix product for each point, and interpolation gives the output's tiles.
PyTorch's own kernels multiply everything out. The results differ by rounding alone.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_POINTS = (0, 1, -1, 2, -2)
"""And infinity. Larger tiles would need points whose powers cost float32 its precision."""
_LEAST_CHANNELS = 64
_LEAST_TILES = 24
"""With fewer channels or tiles, the transforms cost more than they save."""
_TILES_AT_ONCE = 384
"""So many keep the transformed tiles in the CPU's cache."""


class Winograd(TorchFunctionMode):
    """A context that computes in this way each convolution that gains by it."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.conv2d and not kwargs and _gains(*args):
            images, kernels, bias = args[:3]
            output = _Convolution.apply(images, kernels)
            return output if bias is None else output + bias[:, None, None]
        return func(*args, **kwargs or {})


def _gains(images: Tensor, kernels: Tensor, *options: Any) -> bool:
    """`options` are the bias, stride, padding, dilation and groups, as `nn.Conv2d` passes them."""
    if options[1:] != ((1, 1), (1, 1), (1, 1), 1) or kernels.shape[2:] != (3, 3):
        return False
    if images.ndim != 4 or images.dtype != torch.float32:
        return False
    tiles = len(images) * math.prod(math.ceil(side / _tile(side)) for side in images.shape[2:])
    return min(kernels.shape[:2]) >= _LEAST_CHANNELS and tiles >= _LEAST_TILES


def _tile(side: int) -> int:
    """The length of the tiles that cover a side with the fewest points."""
    return min((4, 3, 2), key=lambda tile: math.ceil(side / tile) * (tile + 2))


class _Axis(NamedTuple):
    """Along one side: each (points, length) matrix takes a window that begins at a start."""

    matrix: NDArray[np.floating]
    starts: NDArray[np.int64]
    side: int

    def terms(self) -> tuple[NDArray[Any], ...]:
        """The tile, point, pixel and factor of each term. Padding is zero, so it has none."""
        pixels = self.starts[:, None, None] + np.arange(self.matrix.shape[1])
        used = (pixels >= 0) & (pixels < self.side) & (abs(self.matrix) > 1e-9)
        tile, point, place = np.nonzero(used)
        return tile, point, self.starts[tile] + place, self.matrix[point, place]


def _axes(side: int) -> tuple[_Axis, _Axis, _Axis]:
    """Those of the input, the kernels and the output."""
    tile = _tile(side)
    starts = np.arange(0, side, tile)

    def powers(count: int) -> NDArray[np.float64]:
        return np.vstack([np.vander(_POINTS[: tile + 1], count, True), np.eye(count)[-1]])

    return (
        _Axis(np.linalg.inv(powers(tile + 2)).T, starts - 1, side),
        _Axis(powers(3), starts[:1], 3),
        _Axis(powers(tile), starts, side),
    )


@dataclass(frozen=True)
class _Sums:
    """A sparse matrix for each of some images, as one list of terms in the order of their sums."""

    factors: Tensor
    ends: Tensor
    per_image: int

    @classmethod
    def of(cls, rows: NDArray[Any], factors: NDArray[Any], count: int, images: int) -> _Sums:
        lengths = np.tile(np.bincount(rows, minlength=count), images)
        ends = torch.tensor(np.r_[0, lengths.cumsum()], dtype=torch.int32)
        return cls(torch.tensor(np.tile(factors, images), dtype=torch.float32), ends, count)

    def __call__(self, table: Tensor, rows: Tensor) -> Tensor:
        """`rows` are (images, terms): those of the table that the terms multiply."""
        # This is PyTorch's fastest sparse product, at twice the speed of `torch.sparse`.
        return functional.embedding_bag(
            rows.flatten(),
            table,
            self.ends[: len(rows) * self.per_image + 1],
            mode="sum",
            per_sample_weights=self.factors[: rows.numel()],
            include_last_offset=True,
        )


class _Transform:
    """A linear map from up to `images` images to their tiles' points, and its transpose."""

    def __init__(self, down: _Axis, across: _Axis, images: int) -> None:
        self._size = down.side, across.side
        self._points = len(down.matrix) * len(across.matrix)
        self._tiles = len(down.starts) * len(across.starts)
        (*high, upright), (*low, level) = down.terms(), across.terms()
        steps = len(across.starts), len(across.matrix), across.side
        tile, point, pixel = (
            np.add.outer(first * step, second).ravel()
            for first, second, step in zip(high, low, steps, strict=True)
        )
        factors, pixels = np.outer(upright, level).ravel(), math.prod(self._size)

        def repeated(rows: NDArray[Any], step: int) -> Tensor:
            return torch.tensor(np.add.outer(np.arange(images) * step, rows), dtype=torch.int32)

        sums = tile * self._points + point
        order = np.lexsort((pixel, sums))
        self._spread = _Sums.of(sums, factors[order], self._tiles * self._points, images)
        self._pixel = repeated(pixel[order], pixels)
        order = np.lexsort((sums, pixel))
        self._gather = _Sums.of(pixel, factors[order], pixels, images)
        self._tile = repeated(tile[order], self._tiles)
        self._point = torch.tensor(point[order], dtype=torch.int32)

    def spread(self, images: Tensor) -> Tensor:
        """From (N, C, H, W) to (points, N x tiles, C)."""
        table = images.permute(0, 2, 3, 1).contiguous().flatten(0, 2)
        sums = self._spread(table, self._pixel[: len(images)])
        return sums.view(-1, self._points, table.shape[1]).transpose(0, 1)

    def gather(self, points: Tensor) -> Tensor:
        """From (points, N x tiles, C) to (N, C, H, W), with the channels last in memory."""
        rows = self._tile[: points.shape[1] // self._tiles] + self._point * points.shape[1]
        sums = self._gather(points.flatten(0, 1), rows)
        return sums.view(-1, *self._size, points.shape[2]).permute(0, 3, 1, 2)


class _Plan:
    """The transforms for one size of image and one number of kernels."""

    def __init__(self, height: int, width: int, kernels: int) -> None:
        down, across = _axes(height), _axes(width)
        self._at_once = max(_TILES_AT_ONCE // (len(down[0].starts) * len(across[0].starts)), 1)
        counts = self._at_once, kernels, self._at_once
        self.input, self.kernels, self.output = map(_Transform, down, across, counts, strict=True)

    def parts(self, *batches: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """A few images at a time, in parts of like size."""
        count = math.ceil(len(batches[0]) / self._at_once)
        return zip(*(batch.tensor_split(count) for batch in batches), strict=True)


_plan = functools.lru_cache(32)(_Plan)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, kernels: Tensor) -> Tensor:
        ctx.plan = plan = _plan(*images.shape[2:], len(kernels))
        # `embedding_bag` would prepare for a gradient of its own.
        images, points = images.detach(), plan.kernels.spread(kernels.detach())
        ctx.save_for_backward(images, points)
        parts = plan.parts(images)
        return torch.cat(
            [plan.output.gather(plan.input.spread(one) @ points.mT) for (one,) in parts]
        )

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        plan, (images, points) = ctx.plan, ctx.saved_tensors
        of_images, of_points = [], None
        for part, of_output in plan.parts(images, gradient):
            spread = plan.output.spread(of_output)
            if ctx.needs_input_grad[0]:
                of_images.append(plan.input.gather(spread @ points))
            if ctx.needs_input_grad[1]:
                factors = spread.mT, plan.input.spread(part)
                of_points = (
                    torch.bmm(*factors) if of_points is None else of_points.baddbmm_(*factors)
                )
        return (
            torch.cat(of_images) if of_images else None,
            None if of_points is None else plan.kernels.gather(of_points),
        )
