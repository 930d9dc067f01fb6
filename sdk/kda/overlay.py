"""Pictures that explain a result: boxes, sides, grades and activation maps on the film."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from kda.reading import Radiograph
from kda.reading.resampling import resize
from kda.results import Evidence, Knee, Result
from kda.windows import Box, turned
from kda.wording import answer, doubt, subject

LONGEST_SIDE = 1024
GRADED = (80, 220, 255)
REFUSED = (255, 110, 110)

_TEXT_SIZE = 22
_PAD = 6
_OPACITY = 0.5
_NOTICE = "For research only."


def draw(film: Radiograph, result: Result) -> NDArray[np.uint8]:
    """Draw a result on its film, as (H, W, 3) RGB in true proportions, `LONGEST_SIDE` long.

    A knee graded with `explain=True` also gets its activation map. The input's name is not drawn,
    but anything burnt into the film's pixels stays visible.
    """
    scale = LONGEST_SIDE / max(film.width, film.height * film.aspect)
    size = max(round(film.width * scale), 1), max(round(film.height * film.aspect * scale), 1)
    zoom = np.tile(np.divide(size, (film.width, film.height)), 2)
    strength = np.zeros(size[::-1], np.float32)
    for knee in result.knees:
        if knee.evidence and knee.grade is not None:
            own = turned(_strength(knee.evidence, knee.grade), -knee.evidence.turn).clip(0, 1)
            strength = np.maximum(strength, _placed(own, zoom * knee.evidence.window, size))
    backdrop = film.overview(size) * 255 if film.rgb is None else resize(film.rgb, size)
    picture = Image.fromarray(_tinted(backdrop, strength))
    pen = ImageDraw.Draw(picture, "RGBA")
    boxes = [(knee, (zoom * knee.box).round().astype(int).tolist()) for knee in result.knees]
    for knee, (x0, y0, x1, y1) in boxes:
        pen.rectangle((x0, y0, max(x1 - 1, x0), max(y1 - 1, y0)), outline=_colour(knee), width=3)
    notes = [f"{_name(knee)} refused. {knee.reason}" for knee in result.knees if knee.reason]
    if result.reason and not notes:
        notes = [f"Not graded. {result.reason}"]
    notes += [
        f"{_name(knee)} needs review: {doubt(knee)}." for knee in result.knees if knee.needs_review
    ]
    footer = _Plate(pen, size, "\n".join([*notes, _NOTICE]))
    plates = [footer.at(0, size[1])]
    footer.write(plates[0], REFUSED if notes else GRADED)
    for knee, box in boxes:
        label = _Plate(pen, size, f"{_name(knee)}: {answer(knee)}")
        plates.append(label.beside(box, [*plates, *(one for _, one in boxes if one is not box)]))
        label.write(plates[-1], _colour(knee))
    return np.array(picture)


def heat_map(evidence: Evidence, grade: int) -> NDArray[np.uint8]:
    """The network's input as (H, W, 3) RGB, tinted where it speaks for `grade`."""
    return _tinted(evidence.crop, _strength(evidence, grade))


def _strength(evidence: Evidence, grade: int) -> NDArray[np.float32]:
    """From 0 to 1 for each pixel of the crop: how much more than most it favours `grade`."""
    maps = evidence.activation
    # What raises every grade alike decides nothing. Some backbones give one map for all grades.
    own = maps[grade] - (0 if (maps == maps[0]).all() else maps.mean(axis=0))
    # A map often favours its grade everywhere, which would tint the whole joint.
    own = own - np.median(own)
    smooth = cv2.resize(own, evidence.crop.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0)
    return np.asarray(smooth / max(smooth.max(), 1e-12), np.float32)


def _placed(
    strength: NDArray[np.float32], window: NDArray[np.float64], size: tuple[int, int]
) -> NDArray[np.float32]:
    """Lay a map over a window, which may reach past a picture of `size`."""
    x0, y0, x1, y1 = window
    across, down = (x1 - x0) / strength.shape[1], (y1 - y0) / strength.shape[0]
    # OpenCV counts from the centres of pixels, windows from their corners.
    move = np.array([[across, 0, x0 + (across - 1) / 2], [0, down, y0 + (down - 1) / 2]])
    return np.asarray(cv2.warpAffine(strength, move, size), np.float32)


def _tinted(image: NDArray[Any], strength: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Tint a copy of a grey or an RGB image, whose values run from 0 to 255."""
    picture = np.asarray(cv2.convertScaleAbs(image), np.uint8)
    if picture.ndim == 2:
        picture = np.asarray(cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB), np.uint8)
    # Most of a whole film lies outside the maps.
    x, y, width, height = cv2.boundingRect((strength > 0).view(np.uint8))
    if width:
        part = np.s_[y : y + height, x : x + width]
        heat = cv2.convertScaleAbs(strength[part] ** 2, alpha=255)
        red_to_yellow = cv2.cvtColor(
            cv2.applyColorMap(heat, cv2.COLORMAP_AUTUMN), cv2.COLOR_BGR2RGB
        )
        opacity = _OPACITY * strength[part]
        picture[part] = cv2.blendLinear(picture[part], red_to_yellow, 1 - opacity, opacity)
    return picture


def _name(knee: Knee) -> str:
    return subject(knee).capitalize()


def _colour(knee: Knee) -> tuple[int, int, int]:
    return REFUSED if knee.grade is None else GRADED


class _Plate:
    """Text on a dark plate, wrapped to fit a picture of `size`."""

    def __init__(self, pen: ImageDraw.ImageDraw, size: tuple[int, int], text: str) -> None:
        self._pen, self._size, self._font = pen, size, ImageFont.load_default(_TEXT_SIZE)
        columns = max(int((size[0] - 2 * _PAD) / (0.55 * _TEXT_SIZE)), 1)
        self._text = "\n".join(textwrap.fill(line, columns) for line in text.splitlines())
        _, _, right, bottom = pen.multiline_textbbox((0, 0), self._text, self._font)
        self._width, self._height = int(right) + 2 * _PAD, int(bottom) + 2 * _PAD

    def at(self, x: int, y: int) -> Box:
        """Its place with the upper left at (x, y), or as near as the picture allows."""
        x = max(min(x, self._size[0] - self._width), 0)
        y = max(min(y, self._size[1] - self._height), 0)
        return x, y, x + self._width, y + self._height

    def beside(self, box: Box, others: Sequence[Box]) -> Box:
        """Its place on a knee's box that keeps clearest of the other knee and of other text."""
        x0, y0, _, y1 = box
        places = (self.at(x0, y) for y in (y0 - self._height, y1, y0))
        return min(places, key=lambda place: sum(_shared(place, other) for other in others))

    def write(self, place: Box, colour: tuple[int, int, int]) -> None:
        self._pen.rectangle(place, fill=(0, 0, 0, 200))
        self._pen.multiline_text((place[0] + _PAD, place[1] + _PAD), self._text, colour, self._font)


def _shared(one: Box, other: Box) -> int:
    return math.prod(max(min(one[n + 2], other[n + 2]) - max(one[n], other[n]), 0) for n in (0, 1))
