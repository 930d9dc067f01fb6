"""Images decoded once. Their crops lie in one mapped file, so a set may be larger than memory."""

import hashlib
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter

import kda
from kda.card import Preprocessing, Task
from kda.crops import Crop, knee_crops
from kda.errors import DataError, ImageError, RefusalError, SetupError
from kda.files import cache_folder, replacing, write_text
from kda.fingerprints import fingerprint
from kda.locator import BUNDLED_LOCATOR, Locator
from kda.parallel import ordered_map, usable_cpus
from kda.reading import read
from kda.sides import Side, is_bilateral
from kda_models.progress import tracked


class CachedKnee(BaseModel):
    """One knee: its row in the array of crops, which means nothing if it has a `reason`."""

    side: Side
    reason: str | None
    row: int


class CachedImage(BaseModel):
    """One image: its knees, or the reason why it has none.

    Attributes:
        fingerprint: In hexadecimal.
        bilateral: As in `is_bilateral`.
    """

    knees: list[CachedKnee] = []
    reason: str | None = None
    damaged: bool = False
    fingerprint: str = ""
    bilateral: bool = False


_INDEX = TypeAdapter(list[CachedImage])
_CROPPING_CODE = (
    "crops",
    "edges",
    "fingerprints",
    "legibility",
    "locator",
    "reading/**/*",
    "sides",
    "skyline",
    "windows",
)

KEPT_DAYS = 30
KEPT_BYTES = 10**10
_DAY = 24 * 3600
# The cache may have been pointed at a folder that already had a `crops` of the user's.
_OWN_NAME = re.compile(r"[0-9a-f]{33}\.(bin|json)|\.[0-9a-f]{32}\.partial")


def cached_crops(
    paths: Sequence[Path], preprocessing: Preprocessing, task: Task, *, skip_damaged: bool = False
) -> tuple[NDArray[np.uint8], list[CachedImage]]:
    """Return the crops of these images, and an entry for each image.

    Raises:
        DataError: A file cannot be opened or, without `skip_damaged`, decoded.
    """
    pixels, images = _remembered(paths, preprocessing, colour=task != "knee")
    for path, image in zip(paths, images, strict=True):
        if image.damaged and not skip_damaged:
            raise DataError(f"Cannot use {path}: {image.reason}")
    return pixels, images


def _remembered(
    paths: Sequence[Path], preprocessing: Preprocessing, *, colour: bool
) -> tuple[NDArray[np.uint8], list[CachedImage]]:
    folder = cache_folder() / "crops"
    stem = folder / f"{_key(paths, preprocessing)}{int(colour)}"
    crops, index = stem.with_suffix(".bin"), stem.with_suffix(".json")
    with suppress(OSError):  # absent, or read-only
        os.utime(crops)
        os.utime(index)
    prune(folder)
    try:
        return _mapped(crops, index, preprocessing)
    except FileNotFoundError, ValueError:  # absent, or damaged
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(
                f"Cannot make the cache {folder}: {error.strerror}. Set KDA_CACHE to a folder that "
                "you can write to."
            ) from error
        images = _decode_all(paths, preprocessing, colour, crops)
        write_text(index, _INDEX.dump_json(images).decode())
    return _mapped(crops, index, preprocessing)


def prune(folder: Path) -> None:
    """Delete what has lain unused for `KEPT_DAYS`, and the oldest beyond `KEPT_BYTES`.

    Nothing used in the last day goes. A longer run is safe too: its mapping outlives the file's
    name, and Windows refuses to delete a mapped file.
    """
    files = []
    for path in folder.glob("*"):
        with suppress(OSError):  # another run has just deleted it
            if _OWN_NAME.fullmatch(path.name):
                status = path.stat()
                files.append(((time.time() - status.st_mtime) / _DAY, status.st_size, path))
    total = 0
    for days, size, path in sorted(files):
        total += size
        if days > KEPT_DAYS or (days > 1 and total > KEPT_BYTES):
            with suppress(OSError):
                path.unlink()


def _mapped(
    crops: Path, index: Path, preprocessing: Preprocessing
) -> tuple[NDArray[np.uint8], list[CachedImage]]:
    images = _INDEX.validate_json(index.read_bytes())
    count = sum(knee.reason is None for image in images for knee in image.knees)
    pixels = np.memmap(crops, np.uint8, "r") if count else np.empty(0, np.uint8)
    return pixels.reshape(count, *preprocessing.shape), images


def _key(paths: Sequence[Path], preprocessing: Preprocessing) -> str:
    """A hash of the files, and of the settings and code that turn them into crops."""
    digest = hashlib.sha256(preprocessing.model_dump_json().encode())
    package = Path(kda.__file__).parent
    for source in sorted(path for code in _CROPPING_CODE for path in package.glob(f"{code}.py")):
        digest.update(source.read_bytes())
    if preprocessing.locate:
        digest.update(BUNDLED_LOCATOR.read_bytes())
    for path in paths:
        try:
            status = path.stat()
        except OSError as error:
            raise DataError(f"Cannot read {path}: {error.strerror}.") from error
        digest.update(ascii((str(path), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:32]


def _decode_all(
    paths: Sequence[Path], preprocessing: Preprocessing, colour: bool, out: Path
) -> list[CachedImage]:
    locator = Locator.bundled() if preprocessing.locate else None
    decoded = ordered_map(partial(_decode, preprocessing, colour, locator), paths, usable_cpus())
    images, rows = [], 0
    with replacing(out) as scratch, scratch.open("wb") as file:
        for image, crops in tracked(decoded, len(paths), "Reading images"):
            for crop in crops:
                image.knees.append(CachedKnee(side=crop.side, reason=crop.reason, row=rows))
                if crop.pixels is not None:
                    file.write(crop.pixels.tobytes())
                    rows += 1
            images.append(image)
    return images


def _decode(
    preprocessing: Preprocessing, colour: bool, locator: Locator | None, path: Path
) -> tuple[CachedImage, list[Crop]]:
    try:
        film = read(path, colour=colour)
        crops = knee_crops(film, preprocessing, locator)
    except RefusalError as error:
        return CachedImage(reason=str(error)), []
    except ImageError as error:
        # Caching a passing fault, such as a lost mount, would drop the image from every run.
        if getattr(error.__cause__, "errno", None) or isinstance(error.__cause__, MemoryError):
            raise DataError(f"Cannot use {path}: {error}") from error
        return CachedImage(reason=str(error), damaged=True), []
    bilateral = is_bilateral(film, (crop.box for crop in crops))
    return CachedImage(fingerprint=fingerprint(film).hex(), bilateral=bilateral), crops
