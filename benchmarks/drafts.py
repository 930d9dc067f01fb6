"""Count the answers that drafts of JPEG 2000 change, and the films that still get a full decode.

    python benchmarks/drafts.py FILMS [--models FILE ...]

The films of FILMS, and every other KneeKL validation crop on a black ground, are enlarged so that
the joint's frame is 600 to 1,200 pixels wide, given a detector's noise, and encoded without loss.
Each is graded so and uncompressed. The bundled model is always tried.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import pydicom
from grading import compressed, noisy
from made_sets import write_dicom
from measuring import parser_for
from pydicom import uid

import kda
from kda.data import load_set
from kda.metrics import confusion_matrix, score

LEAST_SIDE, LONGEST_SIDE = 1500, 3000


def answers(graders, path, folder, random):
    """For each grader, the result of the uncompressed film and that of the compressed one."""
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    boxes = [knee.box for knee in graders[0].grade(grey).knees] or [(0, 0, grey.shape[1])]
    zoom = random.uniform(600, 1200) / (boxes[0][2] - boxes[0][0])
    zoom = min(zoom, LONGEST_SIDE / max(grey.shape))
    margins = [(max(round((LEAST_SIDE / zoom - side) / 2), 0),) * 2 for side in grey.shape]
    grey = np.pad(grey, margins)
    size = tuple(round(zoom * side) for side in grey.shape[::-1])
    write_dicom(folder / "film.dcm", grey, size, uid.generate_uid())
    small = compressed(folder / "film.dcm", uid.JPEG2000Lossless)
    whole = pydicom.dcmread(folder / "film.dcm")
    whole.PixelData = noisy(whole.pixel_array).tobytes()
    return [(grader.grade(whole), grader.grade(small)) for grader in graders]


def report(name, pairs, labels=None):
    def differing(*fields):
        return sum(
            [[getattr(knee, field) for field in fields] for knee in whole.knees]
            != [[getattr(knee, field) for field in fields] for knee in small.knees]
            for whole, small in pairs
        )

    full = 1 - differing("probabilities") / len(pairs)
    print(
        f"{name}: {len(pairs)} images, {full:.0%} decoded in full. Another grade or refusal: "
        f"{differing('grade')}; flag: {differing('needs_review')}; candidates: "
        f"{differing('candidates')}."
    )
    for form, results in zip(("uncompressed", "JPEG 2000"), zip(*pairs, strict=True), strict=True):
        if labels:
            truth, grades = np.transpose(
                [
                    (label, result.knees[0].grade)
                    for label, result in zip(labels, results, strict=True)
                    if result.status == "graded"
                ]
            )
            print(f"  QWK {form}: {score(confusion_matrix(truth, grades, 5))['qwk']:.4f}")


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("films", type=Path)
    parser.add_argument("--models", type=Path, nargs="*", default=[])
    options = parser.parse_args()
    models = [None, *options.models]
    graders, random = [kda.Grader(model) for model in models], np.random.default_rng(0)
    crops = load_set("kneekl").select("val")[::2]
    sets = {
        "Films": (sorted(options.films.iterdir()), None),
        "KneeKL": ([crop.path for crop in crops], [crop.grade for crop in crops]),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for title, (paths, labels) in sets.items():
            found = [answers(graders, path, Path(scratch), random) for path in paths]
            for model, pairs in zip(models, zip(*found, strict=True), strict=True):
                report(f"{title}, {model or 'bundled'}", pairs, labels)
