"""Plots of studies and queries. Each draws on `ax`, or on a new figure, and returns the axes."""

import math
from itertools import count
from typing import Any

import numpy as np
from scipy import stats

from querykit import measures
from querykit._inputs.errors import needs_extra
from querykit._inputs.params import check_count
from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array
from querykit.selection._ranking import as_scores

with needs_extra("plot", "Plotting"):
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator

__all__ = [
    "accuracy_by_uncertainty",
    "error_by_uncertainty",
    "image_grid",
    "learning_curves",
    "score_histogram",
    "trajectories",
]

_MARKERS = "osD^vP*"
_MAX_IMAGES = 1024


def learning_curves(
    table: Any,
    *,
    x: str = "n_labels",
    y: str = "score",
    baseline: str | None = "RandomQuery",
    ylabel: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each strategy's mean over the seeds, in a band that is the mean's 95% interval.

    Parameters
    ----------
    table : DataFrame
        One data set's rows of :attr:`querykit.bench.Results.table` or of ``results.csv``.
    x, y : str
        The columns of the budget and the score.
    baseline : str, optional
        The strategy to draw in dashed black.
    ylabel : str, optional
        By default the name of `y`.
    """
    if "dataset" in table and table["dataset"].nunique() > 1:
        raise ValueError('Plot one data set at a time: table[table["dataset"] == name].')
    ax, numbers, lines, names = _axes(ax), count(), [], []
    for name, rows in table.groupby("strategy", sort=False):
        scores = rows.groupby(x)[y].agg(["mean", "sem", "count"])
        half = scores["sem"] * stats.t.ppf(0.975, scores["count"] - 1)
        style: dict[str, Any] = {"color": "black", "linestyle": "--", "zorder": 3, "marker": "."}
        if name != baseline:
            number = next(numbers)
            style = {"color": f"C{number % 10}", "marker": _MARKERS[number % len(_MARKERS)]}
        lines += ax.plot(
            scores.index, scores["mean"], markersize=4, markevery=len(scores) // 40 + 1, **style
        )
        names.append(_literal(name))
        low, high = scores["mean"] - half, scores["mean"] + half
        if len(scores) == 1:
            ax.vlines(scores.index, low, high, color=style["color"], alpha=0.3, linewidth=6)
        ax.fill_between(scores.index, low, high, color=style["color"], alpha=0.12, linewidth=0)
    ax.set(xlabel="Labels" if x == "n_labels" else x.capitalize(), ylabel=_literal(ylabel or y))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.grid(alpha=0.3)
    # Before version 3.10, matplotlib leaves out a name that starts with an underscore.
    for text, name in zip(ax.legend(lines, [""] * len(lines)).get_texts(), names, strict=True):
        text.set_text(name)
    return ax


def score_histogram(
    pool_scores: Any, chosen_scores: Any, *, xlabel: str = "Score", ax: Axes | None = None
) -> Axes:
    """Compare the scores of the chosen rows with the pool's, each as shares of its own total."""
    groups = {"pool": _some(pool_scores), "chosen": _some(chosen_scores)}
    everything = np.concatenate(list(groups.values()))
    # Scores that differ only by rounding leave no room for bins, in whatever unit they are.
    decimals = 9 - math.floor(math.log10(max(1, np.abs(everything).max())))
    edges = np.histogram_bin_edges(everything.round(decimals), bins=20)
    ax = _axes(ax)
    for (name, scores), color in zip(groups.items(), ("grey", "C1"), strict=True):
        shares = np.histogram(scores.round(decimals), edges)[0] / len(scores)
        ax.stairs(shares, edges, fill=True, alpha=0.6, color=color, label=name)
    ax.set(xlabel=_literal(xlabel), ylabel="Share of rows")
    ax.legend()
    return ax


def accuracy_by_uncertainty(
    scores: Any,
    is_right: Any,
    *,
    n_bins: int = 10,
    xlabel: str = "Uncertainty",
    ax: Axes | None = None,
) -> Axes:
    """Draw how often the model is right, in equally large groups of rows with similar scores.

    `is_right` tells for each row whether its prediction was its label.
    """
    scores, is_right = _some(scores), to_numpy(is_right)
    if is_right.shape != scores.shape or not np.isin(is_right, (0, 1)).all():
        raise ValueError("is_right must hold True or False for each score: predicted == y.")
    ax = _means_by_score(scores, is_right, n_bins, ax)
    ax.set(xlabel=_literal(xlabel), ylabel="Accuracy", ylim=(-0.02, 1.02))
    return ax


def error_by_uncertainty(
    scores: Any,
    errors: Any,
    *,
    n_bins: int = 10,
    xlabel: str = "Uncertainty",
    ylabel: str = "Mean absolute error",
    ax: Axes | None = None,
) -> Axes:
    """Draw the model's mean absolute error, in equally large groups of rows with similar scores.

    `errors` holds a number for each row, such as ``predicted - y`` or a count of wrong labels.
    """
    scores, errors = _some(scores), to_numpy(errors)
    is_shaped = errors.shape == scores.shape and errors.dtype.kind in "biuf"
    if not (is_shaped and np.isfinite(errors).all()):
        raise ValueError("errors must hold a finite number for each score: predicted - y.")
    ax = _means_by_score(scores, np.abs(errors), n_bins, ax)
    ax.set(xlabel=_literal(xlabel), ylabel=_literal(ylabel))
    ax.set_ylim(0, 1.08 * np.max(ax.lines[-1].get_ydata()) or 1)
    return ax


def _means_by_score(scores: Array, values: Array, n_bins: int, ax: Axes | None) -> Axes:
    check_count(n_bins, "n_bins")
    # By value, so that tied rows share a point.
    edges = np.quantile(scores, np.arange(1, n_bins) / n_bins)
    groups = np.unique(np.searchsorted(edges, scores), return_inverse=True)[1]
    sizes = np.bincount(groups)
    ax = _axes(ax)
    ax.plot(np.bincount(groups, scores) / sizes, np.bincount(groups, values) / sizes, "o-")
    ax.grid(alpha=0.3)
    return ax


def trajectories(trajectory: Any, *, n_rows: int = 3, ax: Axes | None = None) -> Axes:
    """Follow the `n_rows` calmest and the `n_rows` most vibrating rows of a (T, n, C) trajectory.

    Each line is the probability of the class that the last epoch predicts.
    """
    trajectory = to_numpy(trajectory)
    check_count(n_rows, "n_rows")
    order = np.argsort(measures.vibration(trajectory), kind="stable")
    n_rows = min(n_rows, max(1, len(order) // 2))
    ax, epochs = _axes(ax), np.arange(1, len(trajectory) + 1)
    groups = {"calmest": order[:n_rows], "most vibrating": order[-n_rows:]}
    for (name, rows), color in zip(groups.items(), ("C0", "C3"), strict=True):
        followed = trajectory[:, rows, trajectory[-1, rows].argmax(axis=1)]
        ax.plot(epochs, followed, color=color, alpha=0.8)[0].set_label(name)
    ax.set(xlabel="Recorded epoch", ylabel="Probability of the final class", ylim=(-0.02, 1.02))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.legend()
    return ax


def image_grid(images: Any, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """Show up to 1,024 images in a grid, with their labels if given.

    They are (n, height, width), or have 1 or 3 channels before or after these sides. Their
    darkest value is drawn black, and their brightest white.
    """
    pixels = _channels_last(to_numpy(images))
    n, height, width, _ = pixels.shape
    if labels is not None and len(labels) != n:
        raise ValueError(f"There are {n} images and {len(labels)} labels.")
    pixels = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    n_columns = min(n, math.ceil(math.sqrt(2 * n)))
    above, gap = math.ceil(height / (10 if labels is None else 2)), math.ceil(width / 10)
    canvas = np.ones((math.ceil(n / n_columns) * (height + above), n_columns * (width + gap), 3))
    ax = _axes(ax)
    for number, name in enumerate([None] * n if labels is None else labels):
        row, column = divmod(number, n_columns)
        top, left = row * (height + above) + above, column * (width + gap)
        canvas[top : top + height, left : left + width] = pixels[number]
        if name is not None:
            text = _literal(name if len(str(name)) <= 8 else f"{str(name)[:7]}…")
            ax.text(left + (width - 1) / 2, top - 0.5, text, ha="center", va="bottom", fontsize=6)
    ax.imshow(canvas, interpolation="none")
    ax.set_axis_off()
    return ax


def _channels_last(images: Array) -> Array:
    shape = images.shape
    if images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4 and shape[1] in (1, 3):
        images = np.moveaxis(images, 1, -1)
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or not 0 < len(images) <= _MAX_IMAGES:
        raise ValueError(
            f"A grid takes 1 to {_MAX_IMAGES:,} images, as (n, height, width) or with 1 or 3 "
            f"channels, not an array of shape {shape}."
        )
    return images.astype(np.float64)


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _literal(text: object) -> str:
    """Keep matplotlib from reading a name with two dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def _some(scores: Any) -> Array:
    values = as_scores(to_numpy(scores))
    if not len(values):
        raise ValueError("There are no scores to plot.")
    return values.astype(np.float64)
