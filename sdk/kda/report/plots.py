"""The page's plots, as SVG. They hold no text of the user's: the page names sets and classes."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Concatenate

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from kda import metrics
from kda.evaluation import Evaluation
from kda.predictions import Scored
from kda.report.embedding import Embedding
from kda.report.training import Training
from kda.verdicts import LEAST_PER_GRADE
from kda.wording import Terms

_BLUE, _ORANGE, _GREY, _INK = "#1f5f99", "#d9792b", "#9aa5b1", "#1d2733"
_COOL_TO_WARM = ("#1f5f99", "#62b0d9", "#e0b431", "#e0702b", "#96202b")
# Shapes tell classes apart in grey print.
_SHAPES = {"●": "o", "■": "s", "▲": "^", "◆": "D", "▼": "v"}
_MOST_LABELLED_BARS = 12
_STYLE = {
    "font.size": 9,
    "text.color": _INK,
    "axes.labelcolor": _INK,
    "axes.edgecolor": _GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "xtick.labelcolor": _INK,
    "ytick.labelcolor": _INK,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "svg.hashsalt": "kda",
}


def marks(terms: Terms) -> list[tuple[str, str]]:
    """Each class's colour, and its shape as the character that the page's key shows."""
    count = len(terms.classes)
    if terms.ordinal:
        scale = LinearSegmentedColormap.from_list("grades", _COOL_TO_WARM, count)
        colours = [scale(grade) for grade in range(count)]
    else:
        colours = [matplotlib.colormaps["tab10"](at % 10) for at in range(count)]
    shapes = list(_SHAPES)
    # Each round of ten colours shifts the shapes, so that fifty classes all differ.
    return [
        (to_hex(colour), shapes[(at + at // 10) % len(shapes)]) for at, colour in enumerate(colours)
    ]


def _plot[**P](draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, bytes]:
    """Make a function that draws on axes return SVG, whatever the user's matplotlib settings."""

    @wraps(draw)
    def render(*arguments: P.args, **options: P.kwargs) -> bytes:
        content = io.BytesIO()
        with matplotlib.style.context(["default", _STYLE]):
            figure = Figure((4.1, 3.1), layout="constrained")
            draw(figure.add_subplot(), *arguments, **options)
            figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
        return content.getvalue()

    return render


@_plot
def error_distances(axes: Axes, evaluation: Evaluation) -> None:
    """How many knees are off by each signed number of grades."""
    most = len(evaluation.confusion) - 1
    distances = range(-most, most + 1)
    counts = [np.trace(evaluation.confusion, distance) for distance in distances]
    colours = [_BLUE if step == 0 else _GREY if abs(step) == 1 else _ORANGE for step in distances]
    bars = axes.bar(distances, counts, color=colours)
    if len(distances) <= _MOST_LABELLED_BARS:
        axes.bar_label(bars, fmt="{:,.0f}", padding=2)
    ticks = [step for step in distances if step % (1 + len(distances) // _MOST_LABELLED_BARS) == 0]
    axes.set_xticks(ticks, [f"{step:+d}" if step else "0" for step in ticks])
    items = f"{evaluation.terms.item.capitalize()}s"
    axes.set(xlabel="Model's grade minus reference grade", ylabel=items)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.margins(y=0.1)


@_plot
def roc(axes: Axes, evaluation: Evaluation, scored: Scored) -> None:
    """The ROC curve for KL 2 or more, and the point at which the model's grades operate."""
    _unit_square(axes, "False positive rate (1 - specificity)", "Sensitivity")
    axes.plot(*metrics.roc(*scored.definite), color=_BLUE, label=f"AUC {evaluation.auc:.3f}")
    point = 1 - (evaluation.specificity or 0), evaluation.sensitivity or 0
    axes.plot(*point, "o", color=_ORANGE, markeredgecolor="white", ms=8, label="The model's grades")
    _legend_above(axes, 2)


@_plot
def calibration(axes: Axes, scored: Scored, terms: Terms) -> None:
    """Stated probabilities against what happened, with the mean gap between them."""
    _unit_square(axes, "Probability that the model states", "Share that the reference confirms")
    series = [(f"Likeliest {terms.kind}", _ORANGE, "s", scored.likeliest)]
    if terms.knee:
        series.insert(0, ("KL ≥ 2", _BLUE, "o", scored.definite))
    for name, colour, mark, pair in series:
        said, happened, counts = metrics.calibration(*pair)
        steady = counts >= LEAST_PER_GRADE
        axes.plot(said[steady], happened[steady], color=colour, linewidth=1, alpha=0.7)
        sizes = 8 + 250 * counts / counts.sum()
        label = f"{name}: mean gap {metrics.ece(*pair):.0%}"
        axes.scatter(said, happened, sizes, colour, marker=mark, label=label, clip_on=False)
    _legend_above(axes, 2)


@_plot
def by_grade(axes: Axes, embedding: Embedding, grades: NDArray[np.int64], terms: Terms) -> None:
    """The t-SNE, marked by `grades`."""
    for grade, (colour, shape) in enumerate(marks(terms)):
        _points(axes, embedding, grades == grade, colour, _SHAPES[shape])


@_plot
def by_set(axes: Axes, embedding: Embedding) -> None:
    """The t-SNE, marked by set."""
    _points(axes, embedding, ~embedding.beside, _BLUE, "o", "This set")
    _points(axes, embedding, embedding.beside, _ORANGE, "^", "Second set")
    _legend_above(axes, 2)


@_plot
def curves(axes: Axes, training: Training, names: dict[str, str], title: str) -> None:
    """One or two of the log's figures by epoch, under their `names`, and the epoch kept."""
    epochs = [record["epoch"] for record in training.log]
    logged = {key: name for key, name in names.items() if training.has(key)}
    for (key, name), colour, mark in zip(logged.items(), (_BLUE, _ORANGE), "os", strict=False):
        values = np.array([record.get(key) for record in training.log], np.float64)
        axes.plot(epochs, values, color=colour, marker=mark, markersize=3.5, label=name)
    axes.axvline(training.best_epoch, color=_GREY, linestyle="--", label="Epoch kept", zorder=0)
    axes.set(xlabel="Epoch", ylabel=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _legend_above(axes, 3)


@_plot
def screening(axes: Axes, training: Training, terms: Terms) -> None:
    """How many source images of each grade were chosen in each epoch."""
    chosen = np.array(
        [
            np.sum([one["core"], one["adapt"], one["spill"]], 0)
            for one in training.screening.values()
        ]
    )
    below = chosen.cumsum(axis=1) - chosen
    epochs = list(training.screening)
    for grade, (colour, _) in enumerate(marks(terms)):
        axes.bar(epochs, chosen[:, grade], 0.8, below[:, grade], color=colour)
    axes.set(xlabel="Epoch", ylabel="Source images selected")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":", linewidth=1)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _points(
    axes: Axes,
    embedding: Embedding,
    which: NDArray[np.bool_],
    colour: str,
    mark: str,
    label: str = "",
) -> None:
    x, y = embedding.points[which].T
    size = 14 if len(which) > 200 else 24
    axes.scatter(x, y, size, colour, marker=mark, alpha=0.8, linewidths=0, label=label)
    axes.set_axis_off()


def _legend_above(axes: Axes, columns: int) -> None:
    axes.figure.legend(
        loc="outside upper center",
        ncols=columns,
        handletextpad=0.4,
        columnspacing=1,
        handlelength=1.2,
    )
