"""The uncertainty of several labels a row, each of which is a yes-or-no question."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from querykit._inputs.blocks import map_blocks
from querykit._inputs.errors import refuse_rows
from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array, Scores
from querykit.measures._stages import Stages, map_trajectory
from querykit.measures._uncertainty import FEW_CLASSES, block_size
from querykit.measures._vibration import oldest_first, strength

_ROUNDING = 1e-6


def label_entropy(proba: ArrayLike, *, combine: str = "mean") -> Scores:
    """Return the mean or the highest entropy, in nats, of each row's labels.

    Parameters
    ----------
    proba : array-like of shape (n_samples, n_labels)
        The probability that the row has each label.
    combine : {"mean", "max"}, default="mean"

    Examples
    --------
    >>> label_entropy([[0.5, 1.0], [0.0, 1.0]]).round(3)
    array([0.347, 0.   ])
    >>> label_entropy([[0.5, 1.0], [0.0, 1.0]], combine="max").round(3)
    array([0.693, 0.   ])
    """
    return _per_label(_entropy, proba, combine)


def label_margin(proba: ArrayLike, *, combine: str = "mean") -> Scores:
    """Return the mean or the highest of ``1 - |2p - 1|`` over each row's labels.

    The parameters are those of :func:`label_entropy`.

    Examples
    --------
    >>> label_margin([[0.5, 1.0], [0.25, 0.75]])
    array([0.5, 0.5])
    """
    return _per_label(lambda p: 2 * np.minimum(p, 1 - p), proba, combine)


def label_vibration(
    trajectory: ArrayLike,
    *,
    mu: float = 0.1,
    n_frequencies: int | None = None,
    combine: str = "mean",
) -> Scores:
    """Return the mean or the highest :func:`vibration` of each row's labels.

    Each label follows the probability of its own final answer, yes or no.

    Parameters
    ----------
    trajectory : array-like of shape (n_epochs, n_samples, n_labels)
        Each label's probability after each of at least three epochs, oldest first.
    mu, n_frequencies
        As for :func:`vibration`.
    combine : {"mean", "max"}, default="mean"

    Examples
    --------
    >>> shaky = [0.9, 0.4, 0.8, 0.3, 0.9, 0.4, 0.7, 0.8]
    >>> label_vibration([[[0.1, p]] for p in shaky], combine="max").round(3)
    array([0.914])
    """
    return map_trajectory(
        lambda stages: staged_label_vibration(stages, mu, n_frequencies, combine), trajectory
    )


def staged_label_vibration(
    stages: Stages, mu: float, n_frequencies: int | None, combine: str
) -> Scores:
    """Return :func:`label_vibration` from stages."""
    epochs = oldest_first(map(check_label_proba, stages))
    np.subtract(1, epochs, out=epochs, where=epochs[-1] <= 0.5)
    scores = strength(epochs.reshape(len(epochs), -1), mu, n_frequencies)
    return combined(scores.reshape(epochs.shape[1:]), combine)


def check_combine(combine: str) -> None:
    """Refuse an unknown way to combine the labels' scores."""
    if combine not in ("mean", "max"):
        raise ValueError(f'combine must be "mean" or "max", not {combine!r}.')


def combined(scores: Array, combine: str) -> Scores:
    """Return one score for each row of (n, L) scores."""
    check_combine(combine)
    # numpy is slow along short rows.
    columns = np.ascontiguousarray(scores.T) if scores.shape[1] <= FEW_CLASSES else scores.T
    if combine == "max":
        return np.asarray(columns.max(axis=0))
    # sum would add a block of one row in another order, and equal rows must tie.
    total = columns.cumsum(axis=0)[-1] if len(scores) == 1 else columns.sum(axis=0)
    return np.asarray(total / len(columns))


def check_label_proba(proba: ArrayLike) -> Array:
    """Return one probability for each row and label, and refuse any that are none."""
    array = to_numpy(proba)
    if array.ndim != 2 or not array.shape[1]:
        raise ValueError(f"Probabilities must have shape (n_samples, n_labels), not {array.shape}.")
    array = array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)
    if not len(array) or (array.min() >= 0 and array.max() <= 1):
        return array
    refuse_rows(
        ~np.isfinite(array).all(axis=1),
        "NaN or infinite probabilities",
        "Check those rows' features, and that the model's training did not diverge.",
    )
    refuse_rows(
        (abs(array - 0.5) > 0.5 + _ROUNDING).any(axis=1),
        "Values that are not probabilities (under 0 or over 1)",
        "If they are logits, apply a sigmoid; for a skorch net whose module returns logits, "
        "set criterion=torch.nn.BCEWithLogitsLoss.",
    )
    return np.asarray(array.clip(0, 1))


def _per_label(kernel: Callable[[Array], Array], proba: ArrayLike, combine: str) -> Scores:
    array = to_numpy(proba)
    size = block_size(4 * check_label_proba(array[:0] if array.ndim == 2 else array).shape[1])
    return map_blocks(
        lambda block: combined(kernel(check_label_proba(array[block])), combine), len(array), size
    )


def _entropy(p: Array) -> Array:
    tiny, q = np.finfo(p.dtype).tiny, 1 - p
    return np.asarray(0 - (p * np.log2(p + tiny) + q * np.log2(q + tiny)) * math.log(2))
