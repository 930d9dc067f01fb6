"""Measure the twin search: its accuracy on the public sets, or its cost on a large set.

python benchmarks/twins.py               # needs mexp1 and kneekl in the data folder
python benchmarks/twins.py --time 50000  # needs kneekl, and 4 GB of temporary disk
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from made_sets import varied

from kda.data import check_set, load_set
from kda.data.splits import sharing

COPY_EVERY = 20


def pairs(groups: Iterable[Sequence[Path]]) -> set[tuple[Path, Path]]:
    """Every two files that share a group."""
    return {pair for group in groups for pair in combinations(sorted(group), 2)}


def accuracy() -> None:
    """Compare with mexp1's table of twins, and count joins among KneeKL's distinct knees."""
    mexp1 = load_set("mexp1")
    samples = mexp1.samples
    listed = pairs([samples[at].path for at in g] for g in sharing(s.group for s in samples))
    twins = check_set(mexp1).twins
    found = pairs(twins)
    have, kept = ({path for pair in some for path in pair} for some in (listed, listed & found))
    print(f"mexp1 images with a listed twin that were joined to one: {len(kept)} of {len(have)}")
    print(f"mexp1 listed pairs found: {len(listed & found)} of {len(listed)}")
    print(f"mexp1 pairs found that are not listed: {len(found - listed)}")
    train = {sample.path for sample in mexp1.select("train")}
    exposed = {path for group in twins if train.intersection(group) for path in group}
    test = mexp1.select("test")
    count = sum(sample.path in exposed for sample in test)
    print(f"mexp1 clean test images with a twin in training: {count} of {len(test)}")
    kneekl = load_set("kneekl")
    joined = sum(map(len, check_set(kneekl).twins))
    print(f"KneeKL knees joined to another: {joined} of {len(kneekl.samples)}")


def write_large_set(folder: Path, count: int) -> set[tuple[Path, Path]]:
    """Write distinct knees, and now and then an altered copy; return those pairs.

    Each knee is a KneeKL image under its own elastic warp and noise. Warps of one image keep
    some of its texture, so there are more near misses to reject than a real set has.
    """
    random = np.random.default_rng(0)
    samples = load_set("kneekl").samples
    planted = set()
    previous, image = folder, np.empty(0)
    for number in range(count):
        sample = samples[number % len(samples)]
        path = folder / str(sample.grade) / f"{number:07}.png"
        path.parent.mkdir(exist_ok=True)
        if number % COPY_EVERY == COPY_EVERY - 1:
            image = 255 * (np.roll(image[:, ::-1], (5, -7), (0, 1)) / 255) ** 1.4
            planted |= pairs([[previous, path]])
        else:
            source = cv2.resize(cv2.imread(str(sample.path), cv2.IMREAD_GRAYSCALE), (224, 224))
            image = varied(source, random)
        cv2.imwrite(str(path), image.astype(np.uint8))
        previous = path
    return planted


def cost(count: int) -> None:
    """Time `check_set` on `count` images of 224 px."""
    with tempfile.TemporaryDirectory() as folder:
        planted = write_large_set(Path(folder), count)
        start = time.perf_counter()
        found = pairs(check_set(folder).twins)
        seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    print(f"{count} images checked in {seconds:.0f} s, with a peak of {peak:.0f} MB")
    print(f"planted pairs found: {len(found & planted)} of {len(planted)}")
    print(f"other pairs joined: {len(found - planted)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Measure the twin search.")
    parser.add_argument("--time", type=int, metavar="IMAGES", help="time a set of this size")
    size = parser.parse_args().time
    if size:
        cost(size)
    else:
        accuracy()
