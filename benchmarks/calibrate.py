"""What `kda calibrate` gets from a few labels: python benchmarks/calibrate.py --split val

Each image is graded once. Every draw is then refitted on those outputs, and its head is applied to
the held-out ones, since calibrating leaves the features as they are. As a check, one draw also goes
through `kda.calibrate` and its file, and must give the same grades.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import kda
from kda.calibration.calibrating import refit_on
from kda.calibration.writing import confidence_of
from kda.data.sets import paired_films
from kda.evaluation import load_for
from kda.grader import decided
from kda.parallel import ordered_map
from kda.predictions import Scored, explain_each, predict, worse
from kda.subsets import draw_labels

FIGURES = ("qwk", "accuracy")
CONFIDENCE = ("ece", "ece_floor", "coverage", "candidates", "unflagged", "unflagged_qwk")


def calibrated(card, used, held_out):
    """Whether refitting helped, and the held-out predictions that the new file would make."""
    used = Scored.of(used, len(card.classes))
    fit = refit_on(used, card)
    confidence = confidence_of(used, fit, card.task)
    card = card.model_copy(update={"decision": fit.decision, "confidence": confidence})

    def again(prediction):
        seen = prediction.knee.evidence
        raw = fit.head(seen.probabilities, seen.features) if fit.head else seen.probabilities
        return replace(prediction, knee=decided(prediction.knee, raw, card))

    return fit.head is not None, [worse(list(map(again, knees))) for knees in held_out]


def knees_of(grader, samples):
    """For each image that is graded and new to the model, every knee that its label may mean."""
    pairs, trained = paired_films(samples), grader.card.lineage.trained

    def each(sample):
        return explain_each(grader, sample, leave_out=trained, paired=sample.path in pairs)

    return [knees for knees in ordered_map(each, samples, grader.threads) if knees[0].knee]


def print_row(labels, split, card, draws):
    """One line of the table, from (helped, predictions) for each draw."""
    rows = []
    for _, predictions in draws:
        part = [one for one in predictions if one.sample.split in split.split("+")]
        found = kda.Evaluation.of(
            part, name="", split=split, model=card.uid, task=card.task, classes=card.classes
        )
        rows.append([getattr(found, name) for name in FIGURES])
        rows[-1] += [getattr(found.confidence, name) for name in CONFIDENCE]
    rows = np.array(rows, float)
    # With every knee flagged, a draw has no unflagged QWK.
    means = [f"{mean:.3f}" for mean in np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan)]
    means[0] += f" ({rows[:, 0].min():.3f} to {rows[:, 0].max():.3f})"
    helped = f"{sum(helped for helped, _ in draws)} of {len(draws)}"
    print("|", " | ".join([str(labels), split, str(found.n), helped, *means]), "|", flush=True)


def check_against_the_file(labelled, grader, labels, expected):
    with tempfile.TemporaryDirectory() as folder:
        made = kda.calibrate(labelled, grader, out=Path(folder, "site.onnx"), labels=labels, seed=0)
        through = predict(
            kda.Grader(made.path, threads=grader.threads), [e.sample for e in expected]
        )
    differing = sum(ours.grade != its.grade for ours, its in zip(expected, through, strict=True))
    print(f"\nThrough the file, {differing} of {len(expected)} grades differ ({labels} labels).")
    if differing:
        raise SystemExit(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="mexp1")
    parser.add_argument("--split", default="val", choices=["val", "test", "val+test"])
    parser.add_argument("--model")
    parser.add_argument("--labels", type=int, nargs="+", default=[30, 50, 100, 200])
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()

    grader = kda.Grader(options.model, threads=options.threads)
    card, labelled = grader.card, load_for(grader.card, options.set)
    train = labelled.select("train")
    draws = {
        count: [draw_labels(train, count, seed) for seed in range(options.draws)]
        for count in options.labels
    } | {len(train): [train]}
    made = predict(grader, train, leave_out=card.lineage.trained, all_outputs=True)
    outputs = {one.sample: one for one in made}
    held_out = knees_of(grader, labelled.select(options.split))

    results = {0: [(False, list(map(worse, held_out)))]} | {
        count: [calibrated(card, [outputs[one] for one in drawn], held_out) for drawn in each]
        for count, each in draws.items()
    }
    header = ["labels", "split", "images", "helped", *FIGURES, *CONFIDENCE]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for count, each in results.items():
        for split in dict.fromkeys([options.split, options.split.removeprefix("val+")]):
            print_row(count, split, card, each)
    first = options.labels[0]
    check_against_the_file(labelled, grader, first, results[first][0][1])


if __name__ == "__main__":
    main()
