"""The pictures that the locator learns from, and how they are split."""

import csv
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from kda.data import load_set
from kda.errors import DataError
from kda.locator import JOINT_LEVEL, Locator
from kda.reading import read, walk
from kda.windows import stretched

Place = tuple[float, float, float]
"""A joint's x, y and frame width."""

_LONGEST_SIDE = 640


@dataclass(frozen=True)
class Picture:
    """Grey bytes, and the frontal joints that are known to be in them.

    `true_shape` is false where the picture may have been squeezed to a fixed size.
    """

    pixels: NDArray[np.uint8]
    joints: tuple[Place, ...] = ()
    true_shape: bool = True

    @cached_property
    def landmarks(self) -> NDArray[np.float64]:
        """(x, y) of the places richest in bright detail, where a false joint would be seen."""
        small = cv2.resize(self.pixels, (64, 64), interpolation=cv2.INTER_AREA).astype(np.float32)
        detail = cv2.blur(np.abs(cv2.Laplacian(small, -1)) * small, (5, 5))[6:-6, 6:-6]
        rows, columns = np.nonzero(detail >= np.quantile(detail, 0.9))
        return np.asarray((np.stack([columns, rows], axis=1) + 6.5) / 64 * self.pixels.shape[::-1])


@dataclass(frozen=True)
class Material:
    """Groups of pictures of knees, each group drawn equally often, and pictures of none."""

    knees: list[list[Picture]]
    laterals: list[Picture]
    others: list[Picture]
    prostheses: list[Picture]


def film_split(twin_group: int) -> str:
    """The split of a whole film: a fifth is for testing, a tenth for validation."""
    return {0: "test", 5: "test", 1: "val"}.get(twin_group % 10, "train")


def film_boxes(films: Path, split: str) -> dict[Path, Place]:
    """Read one split of `boxes.csv`, which has the columns path, x0, y0, x1, y1, twin_group."""
    with (films / "boxes.csv").open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if film_split(int(row["twin_group"])) == split]
    return {
        films / row["path"]: _framed(*(float(row[name]) for name in ("x0", "y0", "x1", "y1")))
        for row in rows
    }


def negative_files(negatives: Path, kind: str, split: str) -> list[Path]:
    """One split of a folder of films with no knee to grade: a fifth, by name, is for validation."""
    files = [
        path
        for path in walk([negatives / kind])
        if (zlib.crc32(path.name.encode()) % 5 == 0) == (split == "val") and path.is_file()
    ]
    if not files:
        raise DataError(f"{negatives / kind} holds too few films for a {split} split.")
    return files


def load_material(films: Path, negatives: Path, split: str) -> Material:
    """Load the "train" or "val" split of the whole films, KneeKL and the negatives."""
    crops = [_load(sample.path).pixels for sample in load_set("kneekl").select(split)]
    laterals, others, prostheses = (
        [_load(path) for path in negative_files(negatives, kind, split)]
        for kind in ("lateral", "not-knee", "implant")
    )
    knees = [
        [_load(path, [place]) for path, place in film_boxes(films, split).items()],
        [Picture(crop, (_framed(0, 0, *crop.shape[::-1]),)) for crop in crops],
    ]
    return Material(knees, laterals, others, prostheses)


def label_mexp1(locator: Locator) -> list[Picture]:
    """Box `mexp1`'s training images with a locator, keeping those where its count is right."""
    pictures = []
    for sample in load_set("mexp1").select("train"):
        film = read(sample.path)
        joints = locator.find(film)
        if len(joints) == (2 if film.width > 3 * film.height else 1):
            picture = _load(sample.path, [(one.x, one.y, one.size) for one in joints])
            pictures.append(replace(picture, true_shape=False))
    return pictures


def _framed(x0: float, y0: float, x1: float, y1: float) -> Place:
    return (x0 + x1) / 2, y0 + JOINT_LEVEL * (y1 - y0), x1 - x0


def _load(path: Path, joints: Iterable[Place] = ()) -> Picture:
    film = read(path)
    scale = min(1, _LONGEST_SIDE / max(film.width, film.height))
    size = round(film.width * scale), round(film.height * scale)
    pixels = stretched(film.region((0, 0, film.width, film.height), size))
    return Picture(pixels, tuple((x * scale, y * scale, width * scale) for x, y, width in joints))
