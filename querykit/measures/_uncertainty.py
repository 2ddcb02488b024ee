"""Check the probabilities of one prediction, and measure their uncertainty."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from querykit._inputs.blocks import each_block
from querykit._inputs.errors import refuse_rows
from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array, Scores

# Up to here a loop over the classes beats numpy's reduction over each short row.
FEW_CLASSES = 64
# A block of this many numbers stays in the processor's cache with its temporaries.
_BLOCK_NUMBERS = 163_840
_CACHE_LINE = 64
# Wide enough for half-precision outputs, and far too narrow for logits.
_SUM_TOLERANCE = 0.01
_ROUNDING = 1e-6


def entropy(proba: ArrayLike) -> Scores:
    """Return the entropy of each row, in nats.

    Parameters
    ----------
    proba : array-like of shape (n_samples, n_classes)
        Class probabilities.

    Examples
    --------
    >>> entropy([[0.5, 0.5], [1.0, 0.0]]).round(3)
    array([0.693, 0.   ])
    """
    return _row_by_row(_entropy, proba)


def margin(proba: ArrayLike) -> Scores:
    """Return one minus the gap between the two likeliest classes of each row.

    `proba` is as for :func:`entropy`.

    Examples
    --------
    >>> margin([[0.5, 0.3, 0.2], [1.0, 0.0, 0.0]])
    array([0.8, 0. ])
    """
    return _row_by_row(_margin, proba)


def least_confidence(proba: ArrayLike) -> Scores:
    """Return one minus the highest probability of each row.

    `proba` is as for :func:`entropy`.

    Examples
    --------
    >>> least_confidence([[0.5, 0.3, 0.2], [1.0, 0.0, 0.0]])
    array([0.5, 0. ])
    """
    return _row_by_row(_least_confidence, proba)


def _row_by_row(kernel: Callable[[Array, Array, Array], None], proba: ArrayLike) -> Scores:
    """Let `kernel(columns, spare, out)` write the scores of each block."""
    array = as_proba(proba)
    size = block_size(array.shape[1])
    workspace = Workspace(array[:size])
    scores: Scores = aligned_empty(1, len(array), workspace.dtype)[0]

    def score(block: slice) -> Array:
        out = scores[block]
        kernel(workspace.by_class(array[block]), workspace.spare, out)
        return out

    deque(each_block(score, len(array), size), maxlen=0)
    return scores


def _entropy(columns: Array, spare: Array, out: Array) -> None:
    # Adding this is faster than clipping at it, and base 2 is faster than base e.
    tiny = np.finfo(columns.dtype).tiny
    total, term = spare
    total.fill(0)
    if len(columns) > FEW_CLASSES:
        total -= (columns * np.log2(columns + tiny)).sum(axis=0)
    else:
        for column in columns:
            np.log2(np.add(column, tiny, out=term), out=term)
            total -= np.multiply(term, column, out=term)
    np.multiply(total, math.log(2), out=out)


def _margin(columns: Array, spare: Array, out: Array) -> None:
    if len(columns) > FEW_CLASSES:
        second, first = np.partition(columns, -2, axis=0)[-2:]
    else:
        first, second = spare
        runner_up = columns[1] if len(columns) > 1 else 0
        np.maximum(columns[0], runner_up, out=first)
        np.minimum(columns[0], runner_up, out=second)
        for column in columns[2:]:
            np.minimum(np.maximum(second, column, out=second), first, out=second)
            np.maximum(first, column, out=first)
    np.subtract(1, np.subtract(first, second, out=first), out=out)


def _least_confidence(columns: Array, spare: Array, out: Array) -> None:
    np.subtract(1, columns.max(axis=0, out=spare[0]), out=out)


def as_proba(proba: ArrayLike) -> Array:
    """Return an array of shape (n, C), whose values are not checked yet."""
    array = to_numpy(proba)
    if array.dtype == object:
        array = array.astype(np.float64)
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(
            f"Probabilities must have shape (n_samples, n_classes), not {array.shape}. "
            "Give one column per class, also for two classes, and one output per model."
        )
    return array


def as_stack(values: ArrayLike, name: str, each: str) -> Array:
    """Return an array of shape (n_stacked, n, C), with one layer for `each` epoch, say."""
    array = to_numpy(list(values) if isinstance(values, Iterator) else values)
    if array.ndim != 3 or array.shape[2] == 0:
        raise ValueError(
            f"{name} must have shape (n_{each}s, n_samples, n_classes), not {array.shape}. "
            f"Stack each {each}'s probabilities along a new first axis."
        )
    return array


def block_size(n_classes: int) -> int:
    """Return how many rows of probabilities to work on at a time."""
    # A multiple of 16, so that each class of a transposed block starts on a cache line.
    return max(16, _BLOCK_NUMBERS // n_classes // 16 * 16)


def aligned_empty(n_rows: int, width: int, dtype: np.dtype[Any]) -> Array:
    """Return an array that starts on a cache line, where vector loops run up to twice as fast."""
    memory = np.empty(n_rows * width * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray((n_rows, width), dtype, memory, -memory.ctypes.data % _CACHE_LINE)


class Workspace:
    """Buffers that are reused for every block of probabilities up to the size of `first`."""

    def __init__(self, first: Array) -> None:
        n_rows, n_classes = first.shape
        self.dtype = np.dtype(np.float32 if first.dtype in (np.float16, np.float32) else np.float64)
        self._transposes = n_classes <= FEW_CLASSES
        self._buffer = aligned_empty(2 + n_classes * self._transposes, n_rows, self.dtype)
        self._ones = np.ones(n_classes, self.dtype)
        #: Two spare numbers for each row of the latest block.
        self.spare = self._buffer[:2]

    def by_class(self, proba: Array) -> Array:
        """Return checked probabilities with shape (C, n), valid until the next call."""
        # Taken first: a pass in memory order fills the cache faster than the transposition would.
        lowest = proba.min() if len(proba) else np.nan
        self.spare = self._buffer[:2, : len(proba)]
        if self._transposes:
            columns = self._buffer[2:, : len(proba)]
            columns[...] = proba.T
        else:
            columns = np.ascontiguousarray(proba, dtype=self.dtype).T
        # Written so that a NaN fails.
        if lowest >= 0:
            totals = np.matmul(self._ones, columns, out=self.spare[0])
            if totals.min() >= 1 - _SUM_TOLERANCE and totals.max() <= 1 + _SUM_TOLERANCE:
                return columns
        _refuse(columns)
        # What is left is a probability just under 0, as ``1 - p`` can be.
        return columns.clip(min=0)


def check_proba(proba: ArrayLike) -> Array:
    """Return the probabilities as an array, and refuse any that are none."""
    array = as_proba(proba)
    Workspace(array).by_class(array)
    return array


def _refuse(columns: Array) -> None:
    refuse_rows(
        ~np.isfinite(columns).all(axis=0),
        "NaN or infinite probabilities",
        "Check those rows' features, and that the model's training did not diverge.",
    )
    totals = columns.sum(axis=0, dtype=np.float64)
    refuse_rows(
        (columns < -_ROUNDING).any(axis=0)
        | (totals < 1 - _SUM_TOLERANCE)
        | (totals > 1 + _SUM_TOLERANCE),
        "Values that are not probabilities (negative, or not summing to 1)",
        "If they are logits, apply a softmax; for a skorch net whose module returns logits, "
        "set criterion=torch.nn.CrossEntropyLoss. With several labels a row, give the learner "
        'target="multilabel", or use label_entropy or label_margin. For numbers, give it '
        'target="regression".',
    )
