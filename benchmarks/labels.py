"""QWK against the number of labels: python benchmarks/labels.py OUT PLOT.png

Five draws at each count, scored on mexp1's validation and test splits. It resumes in OUT.
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from kda_export import compare

COUNTS = (50, 200)


def row(method, folder, **options):
    table = compare("kneekl", "mexp1", [method], folder, split="val+test", **options)
    print(f"{folder.name}\n\n{table.markdown()}")
    return table.rows[0]


if __name__ == "__main__":
    out = Path(sys.argv[1])
    rows = [row("contrastive", out / str(count), labels=count, seeds=5) for count in COUNTS]
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    spread = [one["deviation"] for one in rows]
    axes.errorbar(COUNTS, [one["qwk"] for one in rows], spread, marker="o", capsize=3)
    for method, name in (("source-only", "Unadapted"), ("adabn", "No labels")):
        level = row(method, out / "unlabelled", seeds=5)["qwk"]
        axes.axhline(level, color="grey", linestyle=":")
        axes.text(COUNTS[-1], level, name, ha="right", va="bottom", color="grey")
    axes.set(xscale="log", xlabel="Labels", ylabel="QWK on mexp1, validation + test")
    axes.set_xticks(COUNTS, map(str, COUNTS))
    axes.minorticks_off()
    figure.savefig(sys.argv[2], dpi=100)
