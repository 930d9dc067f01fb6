"""Composing the locator's training scenes from pictures, at every scale and framing."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from kda.locator import CLOSE_FRAME, CLOSE_SIDE
from kda_models.locator.material import Material, Picture, Place
from kda_models.locator.prostheses import paint_prosthesis

_MOST_JOINTS = 4
_NO_JOINT = (-1e4, -1e4, CLOSE_FRAME, 0.5, 0.5, 0.5, math.nan)
_FAR = 1e4


class Scene:
    """One random square view. At `CLOSE_SIDE` most views are close looks; larger ones are wide.

    Attributes:
        pixels: Floats from 0 to 1.
        shown: Where there is film; the rest is the black that the locator pads with.
        unboxed: Whether it shows a real prosthesis, whose place is not known.
    """

    def __init__(self, material: Material, side: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._side = side
        self._close = side == CLOSE_SIDE and rng.random() < 0.75
        self._inverted = rng.random() < 0.1
        self._joints: list[tuple[float, ...]] = []
        self.pixels = np.zeros((side, side), np.float32)
        self.shown = np.zeros((side, side), np.bool_)
        self.unboxed = False

        kind = rng.choice(6, p=[0.6, 0.05, 0.02, 0.11, 0.14, 0.08])
        if kind == 0:
            self._add_knees(material)
        elif kind == 1:
            self._add_turned_knee(material)
        elif kind == 2:
            self._add_pattern()
        else:
            self.unboxed = kind == 5
            groups = material.laterals, material.others, material.prostheses
            self._add_other(self._pick(groups[kind - 3]))
        if self._inverted:
            self.pixels = 1 - self.pixels

    @property
    def truths(self) -> NDArray[np.float32]:
        """The joints, as `locator_loss` takes them."""
        return np.array((self._joints + [_NO_JOINT] * _MOST_JOINTS)[:_MOST_JOINTS], np.float32)

    def _add_knees(self, material: Material) -> None:
        rng = self._rng
        surround = rng.random()
        if surround < 0.12:
            self._add_other(self._pick(material.others))
        elif surround < 0.24:
            self.pixels[:], self.shown[:] = rng.random() ** 2, True
        x, y, size = self._spot()
        bounds = self._bounds(x, y, size)
        if rng.random() < 0.25:
            apart = rng.choice([-1, 1]) * rng.uniform(1.05, 2.2) * size
            beside = [-_FAR, bounds[1], _FAR, bounds[3]]
            own, other = (2, 0) if apart > 0 else (0, 2)
            bounds[own] = beside[other] = x + apart / 2
            self._add_knee(material, (x + apart, y + rng.normal(0, 0.06) * size, size), beside)
        self._add_knee(material, (x, y, size), bounds)

    def _add_knee(self, material: Material, spot: Place, bounds: list[float]) -> None:
        picture = self._knee_picture(material)
        anchor = picture.joints[self._rng.integers(len(picture.joints))]
        replaced = self._rng.random() < 0.13
        pixels = (
            paint_prosthesis(picture.pixels, *anchor, self._rng) if replaced else picture.pixels
        )
        degrees = self._rng.normal(0, 6) * self._rng.choice([0, 1, 2], p=[0.4, 0.5, 0.1])
        matrix = self._paste(pixels, anchor, spot, degrees, bounds)
        across_scale, along_scale = np.linalg.norm(matrix[:, :2], axis=0)
        stretch = math.log(along_scale / across_scale) if picture.true_shape else math.nan
        x0, y0, x1, y1 = np.clip(bounds, 0, self._side)
        for joint in picture.joints:
            x, y = matrix @ (*joint[:2], 1)
            size = joint[2] * spot[2] / anchor[2]
            across, along = min(x - x0, x1 - x) / size, min(y - y0, y1 - y) / size
            if min(across, along) > -0.03:
                whole, lost = across > 0.39 and along > 0.14, across < 0.3 or along < 0.07
                cut_off = 0 if whole else 1 if lost else 0.5
                prosthesis = replaced and joint == anchor
                self._joints.append((x, y, size, prosthesis, self._inverted, cut_off, stretch))

    def _add_turned_knee(self, material: Material) -> None:
        """A knee on its side or its head must not be graded."""
        picture, spot = self._knee_picture(material), self._spot()
        degrees = self._rng.choice([90, 180, 270]) + self._rng.normal(0, 8)
        self._paste(picture.pixels, picture.joints[0], spot, degrees, self._bounds(*spot))

    def _add_other(self, picture: Picture) -> None:
        rng = self._rng
        x, y = picture.landmarks[rng.integers(len(picture.landmarks))]
        share = math.exp(rng.uniform(math.log(0.3 if self.unboxed else 0.17), 0))
        spot = self._spot()
        share = share if self._close else min(share, spot[2] / 100)
        anchor = x, y, share * math.sqrt(picture.pixels.size)
        degrees = rng.uniform(0, 360) if rng.random() < 0.25 else rng.normal(0, 15)
        self._paste(picture.pixels, anchor, spot, degrees, self._bounds(*spot))

    def _add_pattern(self) -> None:
        """Noise, ramps, blobs and hard-edged shapes: pictures that are no radiograph."""
        rng = self._rng
        grain = rng.random([int(side) for side in np.exp(rng.uniform(0.7, 4.6, 2))], np.float32)
        smooth = cv2.resize(grain, self.pixels.shape, interpolation=cv2.INTER_CUBIC)
        self.pixels[:] = (smooth > 0.5) if rng.random() < 0.3 else smooth.clip(0, 1)
        self.shown = self._mask(self._bounds(*self._spot()))

    def _knee_picture(self, material: Material) -> Picture:
        return self._pick(material.knees[self._rng.integers(len(material.knees))])

    def _pick(self, pictures: Sequence[Picture]) -> Picture:
        return pictures[int(self._rng.integers(len(pictures)))]

    def _spot(self) -> Place:
        """Where, and how large, the main subject's frame appears."""
        rng = self._rng
        if self._close:
            x, y = self._side / 2 + rng.normal(0, 7, 2)
            return x, y, CLOSE_FRAME * math.exp(rng.normal(0, 0.14))
        x, y = self._side * rng.uniform(0.12, 0.88, 2)
        return x, y, math.exp(rng.uniform(math.log(16), math.log(140)))

    def _bounds(self, x: float, y: float, size: float) -> list[float]:
        """Where the film ends: far away, close around the frame, or through the joint."""
        rng = self._rng
        reach = np.full(4, _FAR)
        tight = 0.4 if size > 60 else 0.12
        if rng.random() < tight:
            reach[0::2] = rng.uniform(0.4, 0.7, 2)
        if rng.random() < tight:
            reach[1::2] = rng.uniform(0.15, 0.6, 2)
        if rng.random() < 0.1:
            edge = rng.integers(4)
            reach[edge] = rng.uniform(-0.02, 0.07 if edge % 2 else 0.3)
        bounds: list[float] = ((x, y, x, y) + reach * size * (-1, -1, 1, 1)).tolist()
        return bounds

    def _mask(self, bounds: list[float]) -> NDArray[np.bool_]:
        x0, y0, x1, y1 = np.clip(bounds, 0, self._side).round().astype(int)
        mask = np.zeros_like(self.shown)
        mask[y0:y1, x0:x1] = True
        return mask

    def _paste(
        self,
        pixels: NDArray[np.uint8],
        anchor: Place,
        spot: Place,
        degrees: float,
        bounds: list[float],
    ) -> NDArray[np.float64]:
        """Draw a picture so that its `anchor` lands on `spot`; return the map of its points."""
        rng = self._rng
        scale = spot[2] / anchor[2]
        stretch = math.exp(rng.normal(-0.07, 0.2)) if rng.random() < 0.5 else 1
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        linear = scale * np.array([[cos, -sin], [sin, cos]]) * (float(rng.choice([-1, 1])), stretch)
        offset = spot[:2] - linear @ anchor[:2]

        # Warping does not average, so shrink first. OpenCV counts from the middle of a pixel.
        full = np.array(pixels.shape[::-1])
        detail = rng.uniform(0.4, 1) if self._close and rng.random() < 0.2 else rng.uniform(1, 1.5)
        small = np.ceil(full * min(scale * detail, 1)).astype(int)
        pixels = np.asarray(cv2.resize(pixels, small.tolist(), interpolation=cv2.INTER_AREA))
        from_small = linear * full / small
        warp = np.column_stack([from_small, offset + from_small @ (0.5, 0.5) - 0.5])
        shape = self.pixels.shape
        layer = cv2.warpAffine(pixels, warp, shape, borderMode=cv2.BORDER_REPLICATE)
        mask = self._mask(bounds)
        if rng.random() < 0.7:
            mask &= cv2.warpAffine(np.full_like(pixels, 255), warp, shape) > 127
        self.pixels[mask] = layer[mask] / 255 * rng.uniform(0.6, 1)
        self.shown |= mask
        return np.column_stack([linear, offset])
