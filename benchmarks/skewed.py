"""Adapt with no labels to clinics with a skewed mix of grades: python benchmarks/skewed.py OUT

Each clinic is a seeded part of mexp1, and is scored on its own validation and test images.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from kda.data import load_set
from kda_export import compare

KEPT = {"severe": (0.1, 0.1, 0.5, 1, 1), "mild": (1, 0.5, 0.2, 0.1, 0.1)}
"""The share of each grade that a clinic keeps."""

if __name__ == "__main__":
    mexp1 = load_set("mexp1")
    for name, shares in KEPT.items():
        rng = np.random.default_rng(0)
        samples = tuple(one for one in mexp1.samples if rng.random() < shares[one.grade])
        pool = tuple(one.path for one in samples if one.split == "train")
        clinic = replace(mexp1, name=name, samples=samples, pool=pool)
        methods = ["source-only", "adabn"]
        table = compare(
            "kneekl", clinic, methods, Path(sys.argv[1], name), seeds=1, split="val+test"
        )
        print(f"{name}\n\n{table.markdown()}")
