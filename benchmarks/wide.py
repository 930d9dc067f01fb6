"""Time each command and its SDK call on a usual set and on one ten times as large. Needs Linux.

    python benchmarks/wide.py
    python benchmarks/wide.py --rows evaluate report --size 1000

The sets are tables of warped `mexp1` images in five formats, with patients and no split. Each
figure is of a new process with an empty cache, but for `export`, which finds what `adapt` left.
A command's time includes Python's start and its imports; the SDK call's does not. Growth is the
large set's time over the usual one's, so above 10 is a fault. Runs train for one epoch.
`kda serve` is timed by node.py.
"""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from made_sets import write_site
from measuring import KDA, parser_for, run

GROWTH = 10
TABLE = "site/labels.csv"
CALL = """
import time
{imports}
table, started = "{table}", time.perf_counter()
{call}
print(time.perf_counter() - started)
"""
ONE_EPOCH = "recipe=make_recipe(epochs=1)"


class Row(NamedTuple):
    """A command, and the same work in Python. `after` names a row whose output both need."""

    command: str
    imports: str = ""
    call: str = ""
    after: str | None = None
    grows: bool = True


ROWS = {
    "help": Row("--help", grows=False),
    "doctor": Row(
        "doctor", "from kda.doctor import examine", "examine(None, load_extras=True)", grows=False
    ),
    "demo": Row("demo", grows=False),
    "grade": Row(
        "grade site",
        "from kda import Grader; from kda.reading import walk",
        "for _ in Grader().grade_many(walk(['site'])): pass",
    ),
    "evaluate": Row(f"evaluate {TABLE}", "from kda import evaluate", "evaluate(table).to_dict()"),
    "report": Row(
        f"evaluate {TABLE} --report out/report.html",
        "from kda import Grader, evaluate; from kda.report import write_report",
        "grader = Grader(); write_report('out/report.html', evaluate(table, grader), grader)",
    ),
    "calibrate": Row(
        f"calibrate {TABLE} --out out/site.onnx",
        "from kda import calibrate",
        "calibrate(table, out='out/site.onnx')",
    ),
    "data-check": Row(f"data check {TABLE}", "from kda.data import check_set", "check_set(table)"),
    "data-add": Row(
        f"data add mine {TABLE}", "from kda.data import add_set", "add_set('mine', table)"
    ),
    "data-list": Row("data list", "from kda.data import list_sets", "list_sets()", "data-add"),
    "train": Row(
        f"train {TABLE} --epochs 1 --weights random --out out/run",
        "from kda_models import make_recipe, train",
        f"train(table, {ONE_EPOCH}, weights='random', out='out/run')",
    ),
    "adapt": Row(
        f"adapt --target {TABLE} --epochs 1 --out out/run",
        "from kda_models import adapt, make_recipe; from kda_export.report import report_run",
        f"report_run(adapt(None, table, {ONE_EPOCH}, out='out/run'))",
    ),
    "export": Row(
        "export out/run", "from kda_export import export", "export('out/run')", after="adapt"
    ),
    "compare": Row(
        f"compare --source {TABLE} --target {TABLE} --methods target-only --seeds 1 --epochs 1 "
        "--weights random --out out/study",
        "from kda_export import compare; from kda_models import make_recipe",
        f"compare(table, table, ['target-only'], 'out/study', seeds=1, {ONE_EPOCH}, "
        "weights='random')",
    ),
}


class Site:
    """A folder that holds one set, and in `out` whatever kda last wrote."""

    def __init__(self, folder, count):
        write_site(folder / "site", count)
        self._folder, self._last = folder, None

    def measure(self, name, way):
        """The seconds and the whole `Cost` of a row, by "command" or by "SDK"."""
        row, out = ROWS[name], self._folder / "out"
        if not row.after:
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
            self._last = name
        elif self._last != row.after:
            self.measure(row.after, "command")
        homes = {"KDA_CACHE": str(out / "cache"), "KDA_DATA": str(out / "data")}
        if way == "command":
            cost = run(KDA, *row.command.split(), cwd=self._folder, environment=homes)
            return cost.seconds, cost
        cost = run(CALL.format(table=TABLE, **row._asdict()), cwd=self._folder, environment=homes)
        return float(cost.lines[-1]), cost


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--ways", nargs="+", choices=["command", "SDK"], default=["command", "SDK"])
    parser.add_argument("--size", type=int, default=400, help="images in the usual set")
    options = parser.parse_args()
    sizes = options.size, GROWTH * options.size
    print(f"{'':19}", *(f"{f'{size:,} images':>30}" for size in sizes), " Growth")
    print(f"{'':19}", *[f"{'wall':>10}{'all CPU':>11}{'peak':>9}"] * 2, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        sites = [Site(Path(scratch, str(size)), size) for size in sizes]
        for name in options.rows:
            row = ROWS[name]
            for way in (way for way in options.ways if row.call or way == "command"):
                figures = [site.measure(name, way) for site in sites[: 2 if row.grows else 1]]
                cells = [
                    f"{took:8.2f} s{cost.cpu_seconds:9.1f} s{cost.peak:6.0f} MB"
                    for took, cost in figures
                ]
                growth = f"{figures[1][0] / figures[0][0]:6.1f}x" if row.grows else ""
                print(f"{name:11} {way:7}", *cells, growth, flush=True)


if __name__ == "__main__":
    main()
