"""Compare `kda data suggest` with random choice, through the fit of `kda calibrate`.

python benchmarks/suggest.py [--split val] [--labels 30 50 100] [--draws 20]

Each draw takes a random part of the training split as a site's ungraded folder. Both rules choose
from it, the model is refitted on the labels of each choice, and both fits grade the held-out split.
The network sees the images only at the start, since refitting leaves its features as they are.
"""

import argparse

import numpy as np

import kda
from kda import metrics
from kda.calibration.calibrating import refit_on
from kda.data.medoids import medoids
from kda.data.suggestions import candidates
from kda.data.twins import remembered_twins
from kda.evaluation import load_for
from kda.predictions import Scored, predict


def qwk_after(card, predictions, held_out):
    """The held-out QWK of the model once it is refitted on these labels."""
    classes = len(card.classes)
    fit = refit_on(Scored.of(predictions, classes), card)
    raw = fit.head(held_out.uncalibrated, held_out.features) if fit.head else held_out.uncalibrated
    return metrics.qwk(metrics.confusion_matrix(held_out.truth, fit.decision.grades(raw), classes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="mexp1")
    parser.add_argument("--split", default="val", choices=["val", "test", "val+test"])
    parser.add_argument("--model")
    parser.add_argument("--labels", type=int, nargs="+", default=[30, 50, 100])
    parser.add_argument("--folder", type=int, default=500, help="images in a site's folder")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()

    grader = kda.Grader(options.model, threads=options.threads)
    card, labelled = grader.card, load_for(grader.card, options.set)
    train = labelled.select("train")
    samples = train + labelled.select(options.split)
    made = predict(grader, samples, leave_out=card.lineage.trained, all_outputs=True)
    held_out = Scored.of(made[len(train) :], len(card.classes))
    outputs = [one for one in made[: len(train)] if one.knee]
    paths = [one.sample.path for one in outputs]
    features = np.stack([one.features for one in candidates(grader, paths)])
    exposure = np.arange(len(paths))
    for group in remembered_twins(paths, colour=card.task != "knee"):
        exposure[group] = group[0]

    scores = np.empty((len(options.labels), 3, options.draws))
    for seed in range(options.draws):
        folder = np.random.default_rng(seed).permutation(len(paths))[: options.folder]
        distinct = folder[np.sort(np.unique(exposure[folder], return_index=True)[1])]
        suggested = distinct[medoids(features[distinct], max(options.labels))]
        for row, count in enumerate(options.labels):
            for rule, order in enumerate((folder, distinct, suggested)):
                chosen = [outputs[at] for at in order[:count]]
                scores[row, rule, seed] = qwk_after(card, chosen, held_out)

    print(f"QWK on {len(held_out.truth)} {options.split} images, mean of {options.draws} draws\n")
    print("| Labels | Random | Random, no copies | Suggested | Gain over random | Draws won |")
    print("|---" * 6 + "|")
    for count, (random, no_copies, suggested) in zip(options.labels, scores, strict=True):
        gain = suggested - random
        error = gain.std(ddof=1) / np.sqrt(len(gain))
        print(
            f"| {count} | {random.mean():.3f} | {no_copies.mean():.3f} | {suggested.mean():.3f} "
            f"| {gain.mean():+.3f} ± {error:.3f} | {(gain > 0).sum()} of {len(gain)} |"
        )


if __name__ == "__main__":
    main()
