"""A comparison's table, from the record of each run."""

import csv
import io
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from kda import metrics
from kda.verdicts import FIGURE_NAMES

Row = dict[str, str | int | float | None]


class Graded(NamedTuple):
    """One sample of the scored split. `grade` is None if it was refused or had been learned."""

    truth: int
    grade: int | None
    group: str
    split: str


class Scores(BaseModel):
    """What a run's exported file made of the scored split, and how long its epochs took."""

    samples: list[Graded] = []
    seconds: float = 0
    collapsed: bool = False


@dataclass(frozen=True)
class Table:
    """One row for each method, the baseline first.

    Attributes:
        figure: The name of the main metric.
        rows: Means over seeds. `deviation` is between seeds. `difference` is from the baseline,
            seed by seed. `low` and `high` bound 95% of a bootstrap over patients.
            Each names the `split`, how many of its `images` are scored, and how many `left_out`.
    """

    figure: str
    rows: list[Row]

    def csv(self) -> str:
        """Every column, unrounded."""
        text = io.StringIO()
        names = dict.fromkeys(name for row in self.rows for name in row)
        writer = csv.DictWriter(text, list(names), lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        return text.getvalue()

    def markdown(self) -> str:
        """The main columns."""
        ordinal = self.figure == "qwk"
        others = {"test_only": "Test only"} if any("test_only" in row for row in self.rows) else {}
        others |= (
            {"accuracy": "Accuracy", "mae": "MAE"}
            if ordinal
            else {"weighted_f1": "F1", "weighted_precision": "Precision"}
        )
        main = FIGURE_NAMES[self.figure]
        lines = [["Method", "Runs", main, "Deviation", "Difference", *others.values()]]
        lines.append(["---"] * len(lines[0]))
        for row in self.rows:
            runs = f"{row['runs']}" + (
                f", {row['collapsed']} collapsed" if row["collapsed"] else ""
            )
            cells = [_spanned(row, self.figure, ""), _number(row.get("deviation"), "")]
            cells += [_spanned(row, "difference", "+")]
            cells += [_number(row.get(name), "") for name in others]
            lines.append([f"`{row['method']}`", runs, *cells])
        caption = "Split: {split}. Images scored: {images}; refused or learned: {left_out}."
        table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"{table}\n{caption.format_map(self.rows[0])}\n"


def tabulate(
    runs: Mapping[str, Sequence[Scores]], classes: int, *, ordinal: bool, split: str
) -> Table:
    """Summarise each method's runs, which are given in one order of seeds."""
    figure = metrics.leading(ordinal)
    whole, runs = _size(runs), _on_common_samples(runs)
    scored = _size(runs)
    scope: Row = {"split": split, "images": scored, "left_out": whole - scored}
    metric, baseline = metrics.METRICS[figure], next(iter(runs.values()))
    rows = []
    for method, every in runs.items():
        done = [one for one in every if not one.collapsed]
        distinct = (
            len({tuple(one.samples) for one in done}) if method == "source-only" else len(done)
        )
        row: Row = {"method": method, "runs": distinct, "collapsed": len(every) - len(done)}
        rows.append(row)
        if not done or not done[0].samples:
            continue
        groups = [sample.group for sample in done[0].samples]
        cells = _cells(done, classes)
        confusions = cells.sum(axis=0)
        for name, value in metrics.score(confusions[0], ordinal=ordinal).items():
            if value is not None:
                row[name] = metrics.defined(metrics.METRICS[name](confusions).mean())
        row |= _interval(figure, metric(metrics.bootstrap(cells, groups)).mean(axis=1))
        if distinct > 1:
            row["deviation"] = metrics.defined(metric(confusions).std(ddof=1))
        in_test = np.array([sample.split == "test" for sample in done[0].samples])
        if in_test.any() and not in_test.all():
            row["test_only"] = metrics.defined(metric(cells[in_test].sum(axis=0)).mean())
        pairs = [
            pair for pair in zip(every, baseline, strict=True) if all(one.samples for one in pair)
        ]
        if pairs and every is not baseline:
            both = np.stack([_cells(pair, classes) for pair in pairs], axis=1)
            row["difference"] = metrics.defined((metric(both.sum(axis=0)) @ [1, -1]).mean())
            resampled = metric(metrics.bootstrap(both, groups)) @ [1, -1]
            row |= _interval("difference", resampled.mean(axis=1))
        row["seconds"] = round(float(np.mean([one.seconds for one in done])))
    return Table(figure, [row | scope for row in rows])


def _size(runs: Mapping[str, Sequence[Scores]]) -> int:
    return max(len(run.samples) for some in runs.values() for run in some)


def _on_common_samples(runs: Mapping[str, Sequence[Scores]]) -> dict[str, list[Scores]]:
    """Drop each sample that any run left out, such as a copy of an image that it learned."""
    every = [run.samples for some in runs.values() for run in some if run.samples]
    kept = [all(one.grade is not None for one in same) for same in zip(*every, strict=True)]
    return {
        method: [
            run.model_copy(update={"samples": list(itertools.compress(run.samples, kept))})
            for run in some
        ]
        for method, some in runs.items()
    }


def _cells(runs: Sequence[Scores], classes: int) -> metrics.Counts:
    """(samples, runs, C, C): the confusion matrix of each sample alone."""
    pairs = (np.array([(one.truth, one.grade) for one in run.samples]) for run in runs)
    return np.stack([metrics.cells(one[:, 0], one[:, 1], classes) for one in pairs], axis=1)


def _interval(name: str, resampled: metrics.Values) -> Row:
    low, high = metrics.interval(resampled) or (None, None)
    return {f"{name}_low": low, f"{name}_high": high}


def _spanned(row: Row, name: str, sign: str) -> str:
    value, low, high = (_number(row.get(name + end), sign) for end in ("", "_low", "_high"))
    return f"{value} ({low} to {high})" if low else value


def _number(value: object, sign: str) -> str:
    return "" if value is None else f"{value:{sign}z.3f}"
