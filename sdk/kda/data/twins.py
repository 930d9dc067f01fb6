"""Finding twins in a set: exact, mirrored, shifted or re-windowed copies of one exposure."""

import hashlib
import json
import logging
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import cv2
import numpy as np

from kda.data import likeness
from kda.data.splits import join, swamps
from kda.edges import Plane
from kda.errors import ImageError
from kda.files import cache_folder, write_text
from kda.parallel import ordered_map, usable_cpus
from kda.reading import read

logger = logging.getLogger(__name__)

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, its steps done and its steps in all."""

_NEIGHBOURS = 6
_BLOCK = 256
_PAIRS_AT_ONCE = 32
_MOST_THREADS = 4
# Raise this with any change that can alter the groups, so that cached ones are dropped.
_VERSION = 2


@dataclass(frozen=True)
class Scan:
    """Groups of two or more twins, and why some files could not be read, all by position."""

    twins: list[list[int]]
    unreadable: dict[int, str]


def scan(paths: Sequence[Path], progress: Progress | None = None, *, colour: bool = False) -> Scan:
    """Read every image once, and group the twins.

    Each image is compared with its nearest few by descriptor. Thumbnails wait in a nameless
    temporary file, so memory holds little more than the descriptors. With `colour`, any picture is
    read, not only a radiograph.
    """
    report = progress or (lambda *_: None)
    links: list[tuple[int, int]] = []
    unreadable: dict[int, str] = {}
    distinct: dict[bytes, int] = {}
    descriptors = np.empty((len(paths), likeness.DESCRIPTOR_LENGTH), np.float32)
    threads = min(usable_cpus(), _MOST_THREADS)
    with tempfile.TemporaryFile() as file:
        spool = _Spool(file)
        for at, look in enumerate(ordered_map(partial(_look, colour=colour), paths, threads)):
            report("Reading images", at + 1, len(paths))
            if isinstance(look, str):
                unreadable[at] = look
                continue
            thumbnail, edges, descriptor = look
            # Many identical copies would otherwise crowd a shifted one out of the nearest few.
            first = distinct.setdefault(hashlib.sha256(thumbnail.tobytes()).digest(), at)
            if first != at:
                links.append((first, at))
                continue
            descriptors[len(distinct) - 1] = descriptor
            spool.append(thumbnail, edges)
        positions = list(distinct.values())
        pairs = sorted(set(_near_pairs(descriptors[: len(positions)], report)))
        batches = (pairs[at : at + _PAIRS_AT_ONCE] for at in range(0, len(pairs), _PAIRS_AT_ONCE))
        for done, twins in enumerate(ordered_map(spool.twins_among, batches, threads), 1):
            report("Comparing pairs", min(done * _PAIRS_AT_ONCE, len(pairs)), len(pairs))
            links += [(positions[one], positions[other]) for one, other in twins]
    return Scan([group for group in join(len(paths), links) if len(group) > 1], unreadable)


def plausible_twins(name: str, paths: Sequence[Path], *, colour: bool) -> list[list[int]]:
    """The `remembered_twins` in the set `name`, without a group too large to be one film's."""
    twins = remembered_twins(paths, colour=colour)
    plausible = [group for group in twins if not swamps(len(group), len(paths))]
    if len(plausible) < len(twins):
        logger.warning(
            "Over a third of the images in %s look like one film, so the split cannot keep them "
            "together; see `kda data check`.",
            name,
        )
    return plausible


def remembered_twins(paths: Sequence[Path], *, colour: bool = False) -> list[list[int]]:
    """The twins of a `scan`, cached until a file changes. The cache holds positions only."""
    state = hashlib.sha256(f"{_VERSION} {colour}".encode())
    for path in paths:
        status = path.stat()
        state.update(ascii((str(path), status.st_size, status.st_mtime_ns)).encode())
    memory = cache_folder() / "twins" / f"{state.hexdigest()[:32]}.json"
    with suppress(OSError, ValueError, TypeError):
        return [[int(at) for at in group] for group in json.loads(memory.read_bytes())]
    logger.info("Searching %d images for twins; later loads will remember them.", len(paths))
    twins = scan(paths, colour=colour).twins
    with suppress(OSError):
        write_text(memory, json.dumps(twins))
    return twins


def _look(path: Path, colour: bool) -> tuple[Plane, Plane, Plane] | str:
    """A thumbnail at full 8-bit range, its outline and its descriptor; or why there is none."""
    try:
        film = read(path, colour=colour)
        # `overview` skips pixels, so a shifted copy of a large film would get other noise.
        small = film.region((0, 0, film.width, film.height), likeness.THUMBNAIL_SIZE)
    except ImageError as error:
        return str(error)
    stretched = np.empty(small.shape, np.uint8)
    thumbnail = cv2.normalize(small, stretched, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    edges = likeness.outline(thumbnail)
    return thumbnail, edges, likeness.descriptor(edges)


def _near_pairs(descriptors: Plane, report: Progress) -> Iterator[tuple[int, int]]:
    count = len(descriptors)
    if count < 2:
        return
    descriptors -= descriptors.mean(axis=0)
    descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True) + 1e-9
    # One more than the neighbours, since each image is its own nearest.
    nearest = min(_NEIGHBOURS + 1, count)
    for start in range(0, count, _BLOCK):
        report("Pairing look-alikes", min(start + _BLOCK, count), count)
        for one, row in enumerate(descriptors[start : start + _BLOCK] @ descriptors.T, start):
            for other in np.argpartition(row, -nearest)[-nearest:].tolist():
                if one != other:
                    yield min(one, other), max(one, other)


class _Spool:
    """Thumbnails and their outlines, in a file. Once it is full, threads may share it."""

    _RECORD = np.dtype(
        [
            ("outline", np.int8, likeness.OUTLINE_SIZE[::-1]),
            ("thumbnail", np.uint8, likeness.THUMBNAIL_SIZE[::-1]),
        ]
    )

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._seeking = file, threading.Lock()

    def append(self, thumbnail: Plane, edges: Plane) -> None:
        coarse = np.rint(edges * 32).clip(-127, 127)
        self._file.write(np.array((coarse, thumbnail), self._RECORD).tobytes())

    def twins_among(self, pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
        return [pair for pair in pairs if self._are_twins(*pair)]

    def _are_twins(self, one: int, other: int) -> bool:
        first, second = self._record(one), self._record(other)
        fit = likeness.overlay(first["outline"].astype(np.float32), second["outline"])
        return fit is not None and likeness.same_texture(
            first["thumbnail"], second["thumbnail"], *fit
        )

    def _record(self, index: int) -> Plane:
        with self._seeking:
            self._file.seek(index * self._RECORD.itemsize)
            record = self._file.read(self._RECORD.itemsize)
        return np.frombuffer(record, self._RECORD).reshape(())
