"""Build three source and target pairs that are not knees, as split class folders of 128 px.

python benchmarks/outside_sets.py OUT --eyepacs DIR --aptos DIR --ebhi DIR --colon DIR --office DIR

Each DIR is a checkout of the GitHub repository below, or the subfolder of it that holds the images
(and, for EyePACS, trainLabels.csv). Any may be left out. The same files give the same sets.

eyepacs  navjotk/diabetic-dissert at a21b834e
aptos    Shrinath-Rajput/Detection-of-Dibetic-Retinopathy-using-CNN at e6e9f704
ebhi     emhaihsan/EBHI-Segmentation at 211f175d
colon    Flagy/Colorectal_Carcinoma_Classifier at b4c0188d
office   ChristophRaab/Office_Caltech_DA_Dataset at 91ad5c3f

The pairs are eyepacs to aptos, ebhi to colon, and amazon to webcam.
"""

import argparse
import csv
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from kda.data.sets import Split
from kda.data.splits import draw, join, sharing

SIDE = 128
SOURCE: Mapping[Split, int] = {"train": 90, "val": 10}
TARGET: Mapping[Split, int] = {"train": 60, "val": 10, "test": 30}
WEBCAM: Mapping[Split, int] = {"train": 50, "val": 10, "test": 40}
COLON_TILES = 4000
TISSUES = {
    "Adenocarcinoma": "adenocarcinoma",
    "AC": "adenocarcinoma",
    "Normal": "normal",
    "H": "normal",
    **dict.fromkeys(("Polyp", "Low-grade IN", "High-grade IN", "Serrated adenoma"), "other"),
    **dict.fromkeys(("S", "T", "V"), "other"),
}
# The surround of a fundus lies within this many levels of the picture's darkest part.
SURROUND = 10


@dataclass(frozen=True)
class Picture:
    """One input file. `name` is unique within its class, and the same on every machine."""

    path: Path
    label: str
    name: str
    patient: str | None = None


Dealt = dict[Picture, Split]


def find(folder: Path, pattern: str) -> list[Path]:
    """The files at any depth that match; the match may begin at `folder` or above it."""
    files = folder.resolve().rglob(Path(pattern).name)
    if not (found := sorted(path for path in files if path.match(pattern))):
        raise SystemExit(f"{folder} holds no file like {pattern}.")
    return found


def deal(pictures: Sequence[Picture], shares: Mapping[Split, int]) -> Dealt:
    """Split by class, keeping patients and identical files together.

    Identical files whose labels differ are dropped.
    """
    digests = [hashlib.sha256(picture.path.read_bytes()).digest() for picture in pictures]
    copies = sharing(digests)
    disputed = {
        at for same in copies if len({pictures[at].label for at in same}) > 1 for at in same
    }
    joined = join(len(pictures), copies + sharing(picture.patient for picture in pictures))
    groups = [kept for group in joined if (kept := [at for at in group if at not in disputed])]
    # `draw` files a mixed group under its highest number, so the rarest class gets that.
    counts = Counter(picture.label for picture in pictures)
    labels = sorted(counts, key=lambda label: (-counts[label], label))
    numbers = [labels.index(picture.label) for picture in pictures]
    splits = draw(groups, numbers, [picture.name for picture in pictures], shares)
    return {pictures[at]: split for at, split in splits.items()}


def eye(healthy: bool) -> str:
    """The class of a fundus: any grade above 0 is retinopathy."""
    return "normal" if healthy else "retinopathy"


def eyepacs(folder: Path) -> Dealt:
    """Files are named like `10_left`, where the number is the patient."""
    with find(folder, "trainLabels.csv")[0].open(newline="") as table:
        levels = {row["image"]: int(row["level"]) for row in csv.DictReader(table)}
    pictures = [
        Picture(path, eye(levels[path.stem] == 0), path.stem, path.stem.partition("_")[0])
        for path in find(folder, "images/*.jpeg")
    ]
    return deal(pictures, SOURCE)


def aptos(folder: Path) -> Dealt:
    """There is a folder for each grade, and nothing names the patient."""
    paths = find(folder, "colored_images/*/*.png")
    return deal([Picture(at, eye(at.parent.name == "No_DR"), at.stem) for at in paths], TARGET)


def ebhi(folder: Path) -> Dealt:
    """Files are named like `GTxc2012827-2-400-004`; the first number is taken as the patient."""
    pictures = []
    for path in find(folder, "image/*.png"):
        tissue, case = path.parent.parent.name, re.findall(r"\d+", path.stem)[0]
        name = f"{path.stem}-{tissue.replace(' ', '-')}"
        pictures.append(Picture(path, TISSUES[tissue], name, case))
    return deal(pictures, SOURCE)


def colon(folder: Path) -> Dealt:
    """Names tell nothing of slide or patient, so the test tiles come from the set's own test part.

    Training and validation tiles may share a slide.
    """

    def tiles(part: str, percent: int) -> list[Picture]:
        paths = find(folder, f"images/{part}/*/*.jpg")
        pictures = [Picture(at, TISSUES[at.parent.name], f"{part}-{at.stem}") for at in paths]
        pictures.sort(key=lambda picture: hashlib.sha256(picture.name.encode()).digest())
        return pictures[: COLON_TILES * percent // 100]

    rest = 100 - TARGET["test"]
    val = round(100 * TARGET["val"] / rest)
    dealt = deal(tiles("training", rest), {"train": 100 - val, "val": val})
    return dealt | deal(tiles("test", TARGET["test"]), {"test": 100})


def office(folder: Path, domain: str, shares: Mapping[Split, int]) -> Dealt:
    """Names do not say which frames show one object, so an object may be in several splits."""
    paths = find(folder, f"{domain}/*/*.jpg")
    return deal(
        [Picture(at, at.parent.name, f"{at.parent.name}-{at.stem}") for at in paths], shares
    )


def plain(path: Path) -> Image.Image:
    """The whole picture. A large JPEG is decoded at a reduced size."""
    with Image.open(path) as image:
        image.draft("RGB", (SIDE, SIDE))
        return image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC)


def fundus(path: Path) -> Image.Image:
    """The disc stretched to fill the square, on black, with each colour equalised within it.

    The EyePACS copy is already equalised colour by colour, which in some of its pictures turned
    the surround into bright speckle. The APTOS copy is not, and was squeezed into a square.
    """
    with Image.open(path) as image:
        pixels = np.asarray(image.convert("RGB"))
    red, green, blue = cv2.split(pixels)
    level = cv2.max(red, cv2.max(green, blue))
    lit = (level > np.percentile(level[::4, ::4], 2) + SURROUND).astype(np.uint8)
    solid = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((15, 15), np.uint8))
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if outlines:
        disc = cv2.convexHull(max(outlines, key=cv2.contourArea))
        inside = cv2.fillConvexPoly(np.zeros_like(lit), disc, 1)
        left, top, width, height = cv2.boundingRect(disc)
        pixels = cv2.bitwise_and(pixels, pixels, mask=inside)
        pixels = pixels[top : top + height, left : left + width]
    equalised = cv2.merge([cv2.equalizeHist(colour) for colour in cv2.split(pixels)])
    return Image.fromarray(equalised).resize((SIDE, SIDE), Image.Resampling.BICUBIC)


def write(folder: Path, dealt: Dealt, prepare: Callable[[Path], Image.Image]) -> None:
    """Write `folder/split/class/name.jpg`, and print the counts."""
    for picture, split in dealt.items():
        path = folder / split / picture.label / f"{picture.name}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        prepare(picture.path).save(path, quality=95, subsampling="4:4:4")
    for split in TARGET:
        if counts := Counter(one.label for one, given in dealt.items() if given == split):
            classes = ", ".join(f"{label} {count}" for label, count in sorted(counts.items()))
            print(f"{folder.name} {split}: {counts.total()} ({classes})", flush=True)


# Each set's option, reader and preparation.
SETS: dict[str, tuple[str, Callable[[Path], Dealt], Callable[[Path], Image.Image]]] = {
    "eyepacs": ("eyepacs", eyepacs, fundus),
    "aptos": ("aptos", aptos, fundus),
    "ebhi": ("ebhi", ebhi, plain),
    "colon": ("colon", colon, plain),
    "amazon": ("office", partial(office, domain="amazon", shares=SOURCE), plain),
    "webcam": ("office", partial(office, domain="webcam", shares=WEBCAM), plain),
}


def main() -> None:
    """Build each set whose checkout is given."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path, help="gets a folder for each set")
    for option in dict.fromkeys(option for option, _, _ in SETS.values()):
        parser.add_argument(f"--{option}", type=Path, metavar="DIR")
    given = vars(parser.parse_args())
    wanted = {given["out"] / name: steps for name, steps in SETS.items() if given[steps[0]]}
    if not wanted:
        parser.error("give at least one checkout")
    # Files left by another split would put one picture in both training and test.
    if taken := [folder for folder in wanted if folder.exists()]:
        parser.error(f"{taken[0]} exists; remove it or choose another folder")
    cv2.setNumThreads(1)
    for folder, (option, read, prepare) in wanted.items():
        write(folder, read(given[option]), prepare)


if __name__ == "__main__":
    main()
