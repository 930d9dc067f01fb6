"""Why JPEG 2000 is decoded in full: count the answers that a half-size decode would change.

    python benchmarks/half_size.py FILMS [--model FILE]

Each film is enlarged and given noise as in grading.py. Dropping the finest wavelet level is
imitated by the reversible 5/3 filter itself (ITU-T T.800 annex F), and the result is enlarged
again, so that no pixel moves. It then prints how many knees a full decode would have to confirm,
if the safe margin were only the largest change seen.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from grading import noisy
from measuring import parser_for
from node import FULL_SIZE, Film

import kda


def halved(rows):
    """The low band down an even number of rows."""
    even, odd = rows[::2], rows[1::2]
    high = odd - _between(even)
    return even + ((np.vstack([high[:1], high[:-1]]) + high + 2) >> 2)


def doubled(low):
    return np.stack([low, _between(low)], axis=1).reshape(-1, low.shape[1])


def _between(rows):
    return (rows + np.vstack([rows[1:], rows[-1:]])) >> 1


def both_ways(grader, image, folder):
    """The graded knees of the whole film, and of its low band."""
    film = grader.read(Film(folder / "film.dcm", image, FULL_SIZE).path)
    whole = noisy(film.stored).astype(np.int16)
    low = doubled(doubled(halved(halved(whole).T)).T)
    results = (grader.grade(replace(film, stored=one), explain=True) for one in (whole, low))
    return [[knee for knee in result.knees if knee.evidence] for result in results]


def distances(knee, card):
    """How far the knee is from each cut, and each probability from the candidates' threshold."""
    expected = knee.evidence.probabilities @ np.arange(len(card.classes))
    found = {"grade": expected - np.array(card.decision.cuts)}
    if card.confidence:
        found["candidates"] = np.log(np.array(knee.probabilities) / card.confidence.threshold)
    return found


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("films", type=Path)
    parser.add_argument("--model", type=Path, help="one that decides by cuts")
    options = parser.parse_args()
    grader = kda.Grader(options.model)
    with tempfile.TemporaryDirectory() as scratch:
        films = [both_ways(grader, one, Path(scratch)) for one in sorted(options.films.iterdir())]
    alike = [(whole, low) for whole, low in films if len(whole) == len(low)]
    pairs = [pair for film in alike for pair in zip(*film, strict=True)]
    print(f"Films with another number of graded knees: {len(films) - len(alike)} of {len(films)}")
    found = [[distances(knee, grader.card) for knee in pair] for pair in pairs]
    doubtful = np.zeros(len(pairs), bool)
    for name in found[0][0]:
        whole, low = np.array([[one[name] for one in pair] for pair in found]).swapaxes(0, 1)
        margin = np.abs(whole - low)[np.abs(whole) < 1].max()
        doubtful |= (np.abs(low) < margin).any(axis=1)
        changed = sum(getattr(one, name) != getattr(other, name) for one, other in pairs)
        print(
            f"Knees whose {name} changed: {changed} of {len(pairs)}. With a margin of "
            f"{margin:.2f} for that, {doubtful.mean():.0%} need a full decode."
        )
