"""How well the bundled locator finds, frames and refuses, on images that it never trained on.

    python benchmarks/locator.py FILMS [--split val] [--more DIR]

FILMS is the folder of whole films with `boxes.csv`. The sets `kneekl` and `mexp1` must be present.
DIR holds further films in the folders `lateral`, `not-knee` and `implant`.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

import kda
from kda.data import load_set
from kda.locator import JOINT_LEVEL
from kda.reading import read, walk
from kda_models.locator.material import film_boxes

KINDS = ("lateral", "not-knee", "implant")


def show(name, outcomes):
    outcomes = list(outcomes)
    print(f"{name}: {sum(outcomes)} of {len(outcomes)} ({np.mean(outcomes):.1%})", flush=True)


def overlap(box, place):
    """Intersection over union of a box with the frame of a joint at (x, y, width)."""
    x, y, size = place
    frame = np.add([x - size / 2, y - JOINT_LEVEL * size], [[0], [size]])
    corners = np.reshape(box, (2, 2))
    shared = (np.minimum(corners[1], frame[1]) - np.maximum(corners[0], frame[0])).clip(0).prod()
    return shared / (np.prod(corners[1] - corners[0]) + size**2 - shared)


def pasted(crop, film, place):
    """The film, enlarged until its frame has the crop's size, with the crop over its joint."""
    x, y, size = place
    scale = len(crop) / size
    canvas = np.pad(cv2.resize(film, None, fx=scale, fy=scale), len(crop))
    left, top = round(x * scale + len(crop) / 2), round(y * scale + (1 - JOINT_LEVEL) * len(crop))
    canvas[top : top + len(crop), left : left + len(crop)] = crop
    return canvas


def on_black(crop, rng):
    left, top = rng.integers(20, 400, 2)
    return np.pad(crop, ((top, 600 - top), (left, 450 - left)))


def grades(result):
    return [knee.grade for knee in result.knees]


def finding(grader, films, split):
    boxes = film_boxes(films, split)
    overlaps = [
        overlap(result.knees[0].box, place)
        if result.status == "graded" and len(result.knees) == 1
        else 0
        for result, place in zip(grader.grade_many(boxes), boxes.values(), strict=True)
    ]
    show("Whole films: one knee graded, overlap over 0.5", np.greater(overlaps, 0.5))
    print(f"Whole films: median overlap {np.median(overlaps):.2f}")
    samples = load_set("mexp1").select("val+test" if split == "test" else split)
    pairs = [sample.path for sample in samples if read(sample.path).width > 600]
    show("mexp1 two-knee images: both found", (len(r.knees) == 2 for r in grader.grade_many(pairs)))


def siding(grader, split):
    samples = load_set("kneekl").select(split)
    crops = {(one.patient, one.side): np.pad(cv2.imread(str(one.path), 0), 30) for one in samples}
    patients = sorted({one.patient for one in samples})
    for name, step in ("as they are", 1), ("one mirrored", -1):
        films = (np.hstack([crops[n, "right"], crops[n, "left"][:, ::step]]) for n in patients)
        found = ([knee.side for knee in result.knees] for result in grader.grade_many(films))
        sided = (sides == ["right", "left"] for sides in found if len(sides) == 2)
        show(f"A KneeKL patient's knees side by side, {name}: given sides", sided)


def refusing(grader, folder, trained_on=lambda path: False):
    for kind in KINDS:
        paths = [path for path in walk([folder / kind]) if not trained_on(path)]
        results = list(grader.grade_many(paths))
        show(f"{folder.name}/{kind}: refused", (one.status == "refused" for one in results))
        for one in results:
            if one.status == "graded":
                print(f"  graded: {Path(one.input).name} {grades(one)}")


def pasting(grader, films, split):
    crops = [cv2.imread(str(one.path), 0) for one in load_set("kneekl").select(split)]
    hosts = [(cv2.imread(str(path), 0), place) for path, place in film_boxes(films, split).items()]
    alone = [grades(result) for result in grader.grade_many(crops)]
    rng = np.random.default_rng(0)
    for name, larger in (
        ("a film", (pasted(crop, *hosts[n % len(hosts)]) for n, crop in enumerate(crops))),
        ("black", (on_black(crop, rng) for crop in crops)),
    ):
        results = zip(grader.grade_many(larger), alone, strict=True)
        show(f"KneeKL crop pasted into {name}: same grade", (grades(a) == b for a, b in results))


def grading(model, split):
    mexp1_splits = ["val+test", "test"] if split == "test" else [split]
    for name, part, locate in [
        ("kneekl", split, True),
        ("kneekl", split, False),
        *(("mexp1", part, True) for part in mexp1_splits),
    ]:
        scored = kda.evaluate(name, kda.Grader(model, locate=locate), split=part)
        low, high = scored.qwk_interval
        print(
            f"{name} {part}, locator {'on' if locate else 'off'}: QWK {scored.qwk:.4f} "
            f"({low:.3f} to {high:.3f}), accuracy {scored.accuracy:.3f}, {scored.n} scored, "
            f"{scored.refused} refused, {scored.seen} seen",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("films", type=Path)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--more", type=Path)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    grader = kda.Grader(options.model)

    finding(grader, options.films, options.split)
    siding(grader, options.split)
    if options.split == "test":
        others = grader.grade_many(walk([options.films / "frontal-other"]))
        show("Whole films of other sources: graded", (one.status == "graded" for one in others))
        refusing(grader, options.films, lambda path: path.match("implant*[02468].jpg"))
    if options.more:
        refusing(grader, options.more)
    pasting(grader, options.films, options.split)
    grading(options.model, options.split)


if __name__ == "__main__":
    main()
