"""Random views of a batch of crops, made on the device that holds the batch."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_TONE_PIECES = 7


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """How far each change may go, either way. Every view is mirrored with probability 0.5.

    Attributes:
        degrees: Rotation.
        scale: Zoom, as a share of the size.
        shift: Translation, as a share of the width and height.
        stretch: The log of an extra zoom of the height alone.
        cut: Share of the height that the film's edge may take from the top or the bottom. A
            fifth as much of either side may be covered in flat grey.
        tone: The deviation of the log of the slope, in each piece of a random rising tone curve.
        scanner: Strength of changes in gamma, sharpness, local contrast and noise; 1 is usual.
        upside_down: Also flip half of the views from top to bottom.
    """

    degrees: float = 10
    scale: float = 0.1
    shift: float = 0.05
    stretch: float = 0
    cut: float = 0
    tone: float = 0
    scanner: float = 0
    upside_down: bool = False

    def __call__(self, images: Tensor, generator: torch.Generator) -> Tensor:
        """Return one view of each image; both are (N, C, H, W) floats from 0 to 1."""
        images = self._warp(images, generator)
        if self.upside_down:
            images = torch.where(_spread(1, images, generator)[0] < 0, images.flip(2), images)
        if self.cut:
            left, right, grey = _spread(3, images, generator)
            across = torch.linspace(0, 1, images.shape[3], device=images.device)
            covered = (across < self.cut / 5 * left) | (1 - across < self.cut / 5 * right)
            images = torch.where(covered, grey.clamp(min=0), images)
        if self.tone:
            images = _retoned(images, self.tone, generator)
        return imitate_scanner(images, self.scanner, generator) if self.scanner else images

    def _warp(self, images: Tensor, generator: torch.Generator) -> Tensor:
        height, width = images.shape[2:]
        turn, zoom, stretch, right, down, mirror, top, bottom = _spread(8, images, generator)
        angle = turn * math.radians(self.degrees)
        step_x = 1 / (1 + zoom * self.scale)
        step_y = step_x * (stretch * self.stretch).exp()
        step_x = torch.where(mirror < 0, -step_x, step_x)
        # The grid runs from -1 to 1 along both sides, so a rotation must undo their ratio.
        ratio = height / width
        rows = [
            *(angle.cos() * step_x, -angle.sin() * step_y * ratio, 2 * self.shift * right),
            *(angle.sin() * step_x / ratio, angle.cos() * step_y, 2 * self.shift * down),
        ]
        theta = torch.stack(rows, dim=1).view(-1, 2, 3)
        grid = functional.affine_grid(theta, list(images.shape), align_corners=False)
        # Half of the draws cut nothing. Past a cut the last row repeats, as in `kda.crops`.
        first, last = (1 - 2 * self.cut * side[..., 0].clamp(min=0) for side in (top, bottom))
        grid[..., 1] = grid[..., 1].clamp(-first, last)
        return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def imitate_scanner(images: Tensor, strength: float, generator: torch.Generator) -> Tensor:
    """Change gamma, sharpness, local contrast and noise as scanners and their filters do."""
    gamma, sharpness, edges, contrast, noise = _spread(5, images, generator) * strength
    images = images.clamp(min=1e-4).pow((0.6 * gamma).exp())
    images = images + sharpness * (images - _blurred(images, 2))
    images = images + (0.3 + 0.8 * edges) * (images - _blurred(images, 5))
    images = images + (0.4 + 0.8 * contrast) * (images - _blurred(images, 16))
    grain = torch.randn(images.shape, generator=generator, device=images.device)
    return images.addcmul(noise.clamp(min=0), grain, value=0.02)


def _retoned(images: Tensor, deviation: float, generator: torch.Generator) -> Tensor:
    """Vendors bend the grey scale in ways that no gamma does."""
    rises = torch.randn(len(images), _TONE_PIECES, generator=generator, device=images.device)
    curve = functional.pad((deviation * rises).softmax(dim=1).cumsum(dim=1), (1, 0))
    places = images.flatten(1).clamp(0, 1) * _TONE_PIECES
    pieces = places.long().clamp(max=_TONE_PIECES - 1)
    return (
        curve.gather(1, pieces).lerp(curve.gather(1, pieces + 1), places - pieces).view_as(images)
    )


def _blurred(images: Tensor, pixels: int) -> Tensor:
    small = functional.avg_pool2d(images, pixels, ceil_mode=True)
    return functional.interpolate(small, images.shape[2:], mode="bilinear")


def _spread(count: int, images: Tensor, generator: torch.Generator) -> Tensor:
    """Draw `count` numbers from -1 to 1 for each image, shaped to broadcast over the batch."""
    shape = (count, len(images), 1, 1, 1)
    return 2 * torch.rand(shape, generator=generator, device=images.device) - 1
