"""Measure kda beside each of its baselines, and print ratios and peak memory. Needs an idle Linux.

    python benchmarks/speed.py FILMS                # every row; the last may take 40 minutes
    python benchmarks/speed.py FILMS --cap 10       # that row ends at ten times kda's time
    python benchmarks/speed.py FILMS --rows dicom crop training

FILMS is a folder of whole knee films, and the sets `kneekl` and `mexp1` must be present. First:

    pip install ".[dev]" "skada[deep]" pylibjpeg pylibjpeg-libjpeg pyjpegls python-gdcm

grading.py, training.py, skada_peer.py and time_to_qwk.py say what the rows compare.
"""

import importlib.util
import tempfile
from pathlib import Path

import grading
import time_to_qwk
from made_sets import write_site
from measuring import parser_for, run, show

# Each side runs in a process of its own, for its peak and because kda tunes the allocator.
TRAINING = """
from training import kda_loop, load_set, plain_loop
kneekl = load_set("kneekl")
folder = kneekl.select("train")[0].path.parents[1]
print(kda_loop(kneekl) if sys.argv[1] == "kda" else plain_loop(folder))
"""
ALIGNING = """
from skada_peer import load_pair, our_run, their_run
side, method = (our_run, "cjda") if sys.argv[1] == "kda" else (their_run, "dann")
print(side(method, *load_pair(sys.argv[2:]))[1])
"""
ALIGNED_IMAGES = 640


def rates(name, target, script, *arguments):
    """Both sides of a script that prints images per second."""
    costs = [run(script, side, *arguments) for side in ("kda", "baseline")]
    figures = [float(cost.lines[-1]) for cost in costs]
    show(name, target, figures, [cost.peak for cost in costs], "images/s")


def aligning(_):
    name = "C-JDA, against skada's DANN"
    if not importlib.util.find_spec("skada"):
        print(f"{name}: skada is not installed; see --help.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        pair = [
            write_site(Path(scratch, str(seed)), ALIGNED_IMAGES, seed=seed, split=True)
            for seed in (0, 1)
        ]
        rates(name, 1.5, ALIGNING, *pair)


TRAINING_ROWS = {
    "training": lambda _: rates("Training ResNet-18 at 224 px", 2, TRAINING),
    "cjda": aligning,
    "qwk": time_to_qwk.measure,
}

if __name__ == "__main__":
    names = [*grading.ROWS, *TRAINING_ROWS]
    parser = parser_for(__doc__)
    parser.add_argument("--rows", nargs="+", choices=names, default=names)
    grading.add_options(parser)
    time_to_qwk.add_options(parser)
    options = parser.parse_args()
    grading.measure(options, [row for name, row in grading.ROWS.items() if name in options.rows])
    for name, row in TRAINING_ROWS.items():
        if name in options.rows:
            row(options)
