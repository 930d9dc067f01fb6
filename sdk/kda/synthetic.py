"""Drawn knees from two made-up scanners, for the demo and the tests. They show no patient.

As the grade rises, one side of the joint narrows, its bone hardens and spurs grow at the rim. The
drawings are framed as KneeKL frames a knee, and say nothing about accuracy on real films.
"""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from kda.card import GRADES

Scanner = Literal["a", "b"]

_SIDE = 160
_GRAIN = 0.04


def draw_knee(grade: int, scanner: Scanner, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Draw one synthetic knee. Scanner "b" blurs, darkens, adds noise and shows wider joints."""
    down, across = np.mgrid[-0.55 : 0.45 : _SIDE * 1j, -0.5 : 0.5 : _SIDE * 1j]
    tilt, zoom = rng.normal(0, 0.03), rng.uniform(0.95, 1.05)
    x = (across + tilt * down + rng.normal(0, 0.01)) * zoom * rng.choice([-1, 1])
    y = (down - tilt * across + rng.normal(0, 0.01)) * zoom
    wear = np.clip(grade + rng.normal(0, 0.2), 0, 4.2) / 4
    edge = 0.005 if scanner == "a" else 0.011

    def within(margin: NDArray[np.float64]) -> NDArray[np.float64]:
        return 0.5 + 0.5 * np.tanh(margin / edge)

    worn_side = 0.5 + 0.5 * np.tanh(12 * x)
    gap = 0.04 * (1 - 0.9 * wear * worn_side) + (0 if scanner == "a" else 0.014)
    line = y - 0.03 + 0.07 * np.exp(-((x / 0.09) ** 2))
    spur = (0.08 if scanner == "a" else 0.04) * wear * np.exp(-(((np.abs(line) - gap) / 0.03) ** 2))
    half_width = 0.17 + 0.22 * np.exp(-((y / 0.36) ** 2)) + spur * worn_side
    bone = within(half_width - np.abs(x)) * within(np.abs(line) - gap)
    hardening = 0.25 * wear * worn_side * np.exp(-((line / 0.09) ** 2))
    kneecap = 0.1 * within(0.15 - np.hypot(x, y + 0.27))
    # Without a texture of its own, a drawing would be taken for a copy of another.
    grain = cv2.resize(rng.spawn(1)[0].normal(0, _GRAIN, (40, 40)), (_SIDE, _SIDE))
    image = 0.25 * within(0.47 - np.abs(x)) + bone * (0.4 + hardening + kneecap + grain)
    if scanner == "b":
        image = 0.15 + 0.6 * image**1.7 + 0.12 * down + rng.normal(0, 0.025, image.shape)
    return np.asarray(np.clip(image + rng.normal(0, 0.012, image.shape), 0, 1) * 255, np.uint8)


def write_set(folder: Path, scanner: Scanner, *, per_grade: dict[str, int], seed: int = 0) -> Path:
    """Write a labelled set of drawings, marked as synthetic in each file's name and text.

    Args:
        folder: Gets `<split>/<grade>/synthetic-*.png`.
        scanner: Which of the two.
        per_grade: For each split, how many drawings of each grade.
        seed: Equal seeds give equal files.
    """
    rng = np.random.default_rng([seed, ord(scanner)])
    note = PngImagePlugin.PngInfo()
    note.add_text("Description", "Synthetic knee drawn by kda. Not a radiograph.")
    for split, count in per_grade.items():
        for grade in range(len(GRADES)):
            (folder / split / str(grade)).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                name = f"synthetic-{scanner}-{split}-{grade}-{number}.png"
                image = Image.fromarray(draw_knee(grade, scanner, rng))
                image.save(folder / split / str(grade) / name, pnginfo=note, compress_level=1)
    return folder
