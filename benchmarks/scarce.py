"""Adapting the bundled model on skewed labels: python benchmarks/scarce.py [SOURCE]

One draw of each mix from mexp1's training split, without and with the care for scarce grades.
Never-worse is off, and each model is scored in torch on the validation split.
"""

import sys
import tempfile
from dataclasses import replace

import numpy as np

from kda.data import load_set
from kda_models import adapt
from kda_models.knees import load_knees, predict
from kda_models.recipes import FAST
from kda_models.runs import latest_kept
from kda_models.weights import Trained

MIXES = (32, 14, 5, 1, 0), (26, 20, 14, 0, 0), (25, 15, 0, 0, 0), (0, 20, 20, 0, 0)
MIXES += (22, 12, 10, 5, 1), (0, 10, 18, 14, 8)
MIXES += (190, 130, 60, 0, 0), (260, 200, 90, 10, 5), (0, 60, 110, 110, 100)


def show(name, network, preprocessing):
    knees = load_knees(load_set("mexp1").select("val"), preprocessing, "mexp1")
    answers = knees.worse(predict(network, knees))
    missed = np.mean(FAST.decision.grades(answers)[knees.grades >= 3] <= 2)
    qwk = knees.score(answers, FAST.decision)["qwk"]
    print(f"{name}: QWK {qwk:.3f}, KL 3 and 4 graded 2 or less {missed:.0%}", flush=True)


if __name__ == "__main__":
    source, site = sys.argv[1] if sys.argv[1:] else None, load_set("mexp1")
    show("bundled", Trained.bundled().network, FAST.preprocessing)
    rng, train = np.random.default_rng(7), site.select("train")
    for mix in MIXES:
        shuffled = [train[at] for at in rng.permutation(len(train))]
        graded = ([one for one in shuffled if one.grade == at][:n] for at, n in enumerate(mix))
        drawn = tuple(one for some in graded for one in some)
        if len(drawn) >= FAST.few_labels:
            held = sorted({one.group for one in drawn})[::6]
            drawn = tuple(replace(one, split="val") if one.group in held else one for one in drawn)
        target = replace(site, samples=drawn, pool=(), held_out=frozenset())
        for care in False, True:
            recipe = replace(FAST, keep_scarce=care, never_worse=False, folds=0)
            with tempfile.TemporaryDirectory() as out, latest_kept():
                run = adapt(source, target, recipe=recipe, out=out)
                name = f"{mix} {'with' if care else 'without'}"
                show(name, run.trained().network, run.settings.preprocessing)
