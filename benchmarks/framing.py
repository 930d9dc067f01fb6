"""Count the grades that change when only what is around the knee does, or the film's look.

    python benchmarks/framing.py FILMS [--models FILE ...]

FILMS is a folder of whole films of one knee. Each is altered around the frame that the locator
finds, and its grade is set beside that of the film as it was. The bundled model is always tried.
"""

from pathlib import Path

import cv2
import numpy as np
from measuring import parser_for

import kda


def altered(film, box, random):
    """Yield each alteration's name and picture."""
    x0, y0, x1, y1 = box
    side = x1 - x0
    left, right = max(x0 - side // 6, 0), x1 + side // 6
    columns = np.arange(film.shape[1])
    outside = (columns < left) | (columns >= right)

    place = max(x0 - side // 3, 0), y0 + side // 4
    font = cv2.FONT_HERSHEY_SIMPLEX
    yield "Side marker", cv2.putText(film.copy(), "R", place, font, side / 130, 255, side // 40)
    ruled, start = film.copy(), min(right, film.shape[1] - side // 12)
    ruled[:, start : start + side // 60] = 255
    ruled[np.arange(len(film)) % (side // 12) <= side // 80, start : start + side // 14] = 255
    yield "Ruler", ruled
    yield "White collimation", np.where(outside, 255, film)
    yield "Noisy collimation", np.where(outside, random.normal(12, 4, film.shape), film)
    yield "Second knee", np.hstack([film[:, :right], film[:, :right][:, ::-1]])
    crop = film[y0:y1, x0:x1]
    yield "Cut to the frame", crop
    yield "That on black", np.pad(crop, side // 2)
    close = np.arange(len(film))[:, None] > y0 + 0.72 * (y1 - y0)
    yield "Collimated close below", np.where(close, random.normal(12, 4, film.shape), film)
    middle = (x0 + x1) // 2, (y0 + y1) // 2
    for degrees in (15, 25, 35):
        turn = cv2.getRotationMatrix2D(middle, degrees, 1)
        yield f"Turned by {degrees}", cv2.warpAffine(film, turn, film.shape[::-1])
    axis = (middle[0] - 5, 0), (middle[0] + 5, len(film))
    yield "Axis drawn", cv2.line(film.copy(), *axis, 255, 1, cv2.LINE_AA)
    for name, spread in (("Level line drawn", 0.07), ("Oblique line drawn", 10)):
        angle, through = random.normal(0, spread), middle + random.uniform(-0.1, 0.1, 2) * side
        reach = 3 * side * np.array([np.cos(angle), np.sin(angle)])
        ends = np.array([through - reach, through + reach], int).tolist()
        yield name, cv2.line(film.copy(), *ends, 255, 1, cv2.LINE_AA)
    yield "Gamma 0.6", 255 * (film / 255) ** 0.6
    yield "Sharpened", 2.0 * film - cv2.GaussianBlur(film, (0, 0), side / 100)


def answer(grader, picture):
    """The first knee's grade and severity, which are not numbers if it has none."""
    knees = grader.grade(picture.clip(0, 255).astype(np.uint8)).knees
    graded = knees and knees[0].grade is not None
    return (knees[0].grade, knees[0].severity) if graded else (np.nan, np.nan)


def changes(grader, paths):
    """For each alteration, what it adds to each film's grade and severity."""
    random, found = np.random.default_rng(0), {}
    for path in paths:
        film = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        result = grader.grade(film)
        if result.status == "graded" and len(result.knees) == 1:
            (knee,) = result.knees
            for name, picture in altered(film, knee.box, random):
                change = np.subtract(answer(grader, picture), (knee.grade, knee.severity))
                found.setdefault(name, []).append(change)
    return found


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("films", type=Path)
    parser.add_argument("--models", type=Path, nargs="*", default=[])
    options = parser.parse_args()
    for model in [None, *options.models]:
        print(model or "Bundled")
        for name, rows in changes(kda.Grader(model), sorted(options.films.iterdir())).items():
            grades, severities = np.array(rows)[~np.isnan(rows)[:, 0]].T
            line = f"  {name:22} {len(grades)} of {len(rows)} graded"
            if len(grades):
                line += (
                    f"; {np.mean(grades != 0):.1%} changed, {np.sum(abs(grades) > 1)} by two or "
                    f"more; severity {severities.mean():+.2f}"
                )
            print(line)
