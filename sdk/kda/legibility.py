"""Faults of a picture under which a network would still give a grade, and often a wrong one."""

import math
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from kda.locator import Joint
from kda.reading import Radiograph
from kda.windows import Window

# Each limit lies beyond every public training image, but for three with a straight line in them.
_MOST_CLIPPED = 0.3
_MOST_HOLES = 0.002
_MOST_SEAMS = 0.25
_MOST_PAINTED = 1 / 3
_MOST_IN_LINE = 0.65, 0.85  # upright, then level, as the shin's own edge nearly is
_MOST_DEGREES = 23
_LEAST_SHARPNESS = 1.4

_SEAM, _EDGE, _RIM = 0.6, 0.18, 0.16  # of the joint's range of greys
_NATURAL_DEGREES = 10
_FRAME_PIXELS = 96
_LEAST_STROKE = 3  # grey levels
_COARSE = 0.25  # of neighbours equal; with enlarged pixels or few greys, bone too is flat in places


class _Pen(NamedTuple):
    """How to look for drawn lines of one thickness.

    Attributes:
        view: The width and height at which the middle of the joint is seen.
        median: The side of the median filter that erases such a line.
        marked: The share of the pixels that count, being those that it changes most.
        angles: How many directions are tried.
        most: The share of a line's way across that they may cover.
    """

    view: tuple[int, int]
    median: int
    marked: float
    angles: int
    most: float


_PENS = _Pen((144, 128), 5, 0.04, 180, 0.6), _Pen((72, 64), 7, 0.1, 90, 0.82)


class JointLine(NamedTuple):
    """How sharp a joint's edges are, and by how many degrees they slant, anticlockwise."""

    sharpness: float
    slant: float

    @classmethod
    def of(cls, film: Radiograph, joint: Joint) -> JointLine:
        """Measure a joint."""
        view = _bone_about(film, joint)
        detail = view - cv2.blur(view, (9, 9))
        return cls(_sharpness(view, detail), _slant(detail))

    @property
    def turn(self) -> float:
        """The degrees that level it: none for a usual slant, and all of a clear one."""
        excess = 3 * max(abs(self.slant) - _NATURAL_DEGREES, 0)
        return -math.copysign(min(excess, abs(self.slant)), self.slant)


def illegible(
    film: Radiograph, joint: Joint, line: JointLine, window: Window, pixels: NDArray[np.uint8]
) -> str | None:
    """Why a joint cannot be graded, given its `pixels` and the `window` of them that is picture.

    Only the middle counts, since the rest may rightly be blank or marked.
    """
    down, across = (side // 4 for side in pixels.shape)
    bone = pixels.min() if joint.inverted > 0.5 else pixels.max()
    if (pixels[down:-down, across:-across] == bone).mean() > _MOST_CLIPPED:
        return "Much of the joint's bone is one flat grey; check the image's window or exposure."
    if film.holes(window.middle(0.5).inside(film)) > _MOST_HOLES:
        return "Part of the joint's bone has the image's padding value, and so cannot be read."
    leaps = film.leaps(window.middle(0.8).inside(film))
    if any(np.count_nonzero(one > _SEAM) > _MOST_SEAMS * len(one) for one in leaps):
        return (
            "The joint's greys leap between white and black: it is drawn over, or the image's bit "
            "depth or sign is wrong."
        )
    ruled = any(map(_ruled, leaps, _MOST_IN_LINE, strict=True))
    if ruled or any(_stroked(pixels, pen) for pen in _PENS):
        return "A straight line crosses the joint; send the film without anything drawn over it."
    if any(_painted(one) > _MOST_PAINTED for one in leaps):
        return "A flat band crosses the joint: it is drawn over, or the window is too narrow."
    if line.sharpness < _LEAST_SHARPNESS:
        return "The joint is too blurred to read."
    if abs(line.slant) > _MOST_DEGREES:
        return "The joint lies at a steep slant; turn the image upright."
    return None


def _ruled(leaps: NDArray[np.float32], most: float) -> bool:
    """Whether more than this share of the rows have their sharpest edge on one straight line."""
    count, length = leaps.shape
    edged = leaps.max(axis=1, initial=0) > _EDGE
    if count < 2 or edged.sum() <= most * count:
        return False
    places, half = leaps.argmax(axis=1), count // 2
    slope = median((places[half : 2 * half] - places[:half]).tolist()) / half
    offsets = places - slope * np.arange(count)
    near = np.abs(offsets - median(offsets.tolist())) <= max(3, length / 100)
    return bool((edged & near).sum() > most * count)


def _painted(leaps: NDArray[np.float32]) -> float:
    """The share of the rows that step sharply onto one exact grey, and off one."""
    if not leaps.size or (leaps == 0).mean() > _COARSE:
        return 0
    change = leaps[:, :-2] + leaps[:, 1:-1] + leaps[:, 2:]
    flat, rim = change == 0, change > _RIM
    onto, off = rim[:, :-3] & flat[:, 3:], flat[:, :-3] & rim[:, 3:]
    return float((onto.any(axis=1) & off.any(axis=1)).mean())


def _stroked(pixels: NDArray[np.uint8], pen: _Pen) -> bool:
    """Whether a straight line, at any angle, stands out along most of its way across."""
    margin, (width, height) = pixels.shape[1] // 8, pen.view
    view = cv2.resize(pixels[:, margin:-margin], pen.view)
    ridges = cv2.absdiff(view, cv2.medianBlur(view, pen.median))
    counts = cv2.calcHist([ridges], [0], None, [256], [0, 256]).cumsum()
    usual = int(counts.searchsorted((1 - pen.marked) * ridges.size))
    marked = (ridges >= max(usual + 1, _LEAST_STROKE)).view(np.uint8)
    lines = cv2.HoughLinesWithAccumulator(marked, 1, math.pi / pen.angles, int(pen.most * height))
    _, angles, votes = lines.reshape(-1, 3).T
    shares = votes * np.maximum(np.abs(np.cos(angles)) / height, np.abs(np.sin(angles)) / width)
    return bool((shares > pen.most).any())


def _bone_about(film: Radiograph, joint: Joint) -> NDArray[np.float32]:
    """The bone about the joint, at one scale and in its true shape for every film and model."""
    frame = joint.frame(film.aspect)
    width, height = frame.x1 - frame.x0, frame.y1 - frame.y0
    around = Window.around(joint.x, joint.y, width * 2 / 3, height / 2)
    x0, y0, x1, y1 = box = around.inside(film)
    across, down = (x1 - x0) / width, (y1 - y0) / height
    return film.overview((math.ceil(across * _FRAME_PIXELS), math.ceil(down * _FRAME_PIXELS)), box)


def _sharpness(view: NDArray[np.float32], detail: NDArray[np.floating]) -> float:
    """The finest change down the picture, against the coarser `detail`."""
    finest = cv2.norm(cv2.Sobel(view, -1, 0, 2)[2:-2], cv2.NORM_L1)
    return finest / max(cv2.norm(detail[2:-2], cv2.NORM_L1), 1e-9)


def _slant(detail: NDArray[np.floating]) -> float:
    """The edges' main direction, in degrees from level. Upright ones, as of screws, count less."""
    x, y = cv2.Sobel(detail, -1, 1, 0), cv2.Sobel(detail, -1, 0, 1)
    xx, xy, yy = np.vdot(x, x), np.vdot(x, y), np.vdot(y, y)
    return math.degrees(math.atan2(2 * xy, max(yy - xx, yy / 2))) / 2
