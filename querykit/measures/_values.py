"""The uncertainty of a predicted number."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from querykit._inputs.errors import refuse_rows
from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array, Scores
from querykit.measures._labels import combined
from querykit.measures._stages import Stages, map_trajectory
from querykit.measures._vibration import oldest_first, strength


def spread(members: ArrayLike) -> Scores:
    """Return the standard deviation of several predictions of each row.

    Parameters
    ----------
    members : array-like of shape (n_members, n_samples) or (n_members, n_samples, n_outputs)
        The values from each of at least two trees, committee members, dropout passes or epochs.
        Several outputs give the mean of their standard deviations.

    Examples
    --------
    >>> spread([[1.0, 5.0], [3.0, 5.0]])
    array([1., 0.])
    """
    return per_row(streamed_std(_as_stack(members, "members")))


def value_vibration(trajectory: ArrayLike, *, n_frequencies: int | None = None) -> Scores:
    """Return how much each row's predicted value vibrates.

    This is :func:`vibration` with ``mu=0``, since a large value is no surer than a small one.

    Parameters
    ----------
    trajectory : array-like of shape (n_epochs, n_samples) or (n_epochs, n_samples, n_outputs)
        The values after each of at least three epochs, oldest first. Several outputs give the mean
        of their vibrations.
    n_frequencies : int, optional
        As for :func:`vibration`.

    Examples
    --------
    >>> value_vibration([[7.0, 1.0], [7.0, 3.0], [7.0, 1.0], [7.0, 3.0]])
    array([0., 4.])
    """
    return map_trajectory(
        lambda stages: per_row(staged_value_vibration(stages, n_frequencies)),
        _as_stack(trajectory, "epochs"),
    )


def staged_value_vibration(stages: Stages, n_frequencies: int | None) -> Array:
    """Return the vibration of each row and output."""
    epochs = oldest_first(map(check_values, stages))
    moves = (epochs - epochs[-1]).reshape(len(epochs), -1)
    return strength(moves, 0, n_frequencies).reshape(epochs.shape[1:])


def streamed_std(members: Iterable[Array]) -> Array:
    """Return the standard deviation of arrays of one shape, without holding them all."""
    values = map(check_values, members)
    # Counted from the first member, so that a large offset costs no digits.
    first = next(values, np.zeros(0)).astype(np.float64)
    total, squares, count = np.zeros_like(first), np.zeros_like(first), 1
    for each in values:
        step = each.reshape(first.shape) - first
        total += step
        squares += np.square(step, out=step)
        count += 1
    if count < 2:
        raise ValueError("A spread needs at least two predictions of each row.")
    return np.asarray(np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0)))


def per_row(values: Array, scales: Array | None = None) -> Scores:
    """Return each row's one value, or the mean of its outputs' in units of their `scales`."""
    table = check_values(values)
    table = table[:, None] if table.ndim == 1 else table
    if table.shape[1] == 1:
        return table[:, 0]
    return combined(table if scales is None else table / scales, "mean")


def check_values(values: ArrayLike) -> Array:
    """Return a model's numbers for some rows, and refuse any that are not finite."""
    array = to_numpy(values)
    array = array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)
    if not (is_finite := np.isfinite(array)).all():
        refuse_rows(
            ~is_finite.reshape(len(array), -1).all(axis=1),
            "NaN or infinite predictions",
            "Check those rows' features, and that the model's training did not diverge.",
        )
    return array


def _as_stack(values: ArrayLike, layers: str) -> Array:
    array = to_numpy(values)
    if array.ndim not in (2, 3):
        raise ValueError(
            f"The values must have shape (n_{layers}, n_samples), or one more axis for several "
            f"outputs, not {array.shape}."
        )
    return array if array.ndim == 3 else array[..., None]
