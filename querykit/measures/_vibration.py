"""Uncertainty from how a prediction vibrates during training."""

import math
from functools import reduce
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from querykit._inputs.blocks import map_blocks
from querykit._inputs.params import is_count
from querykit._inputs.types import Array, Scores
from querykit.measures._stages import Stages, follow_final_class, map_trajectory

_FFT_NUMBERS = 50_000
# Scores this close differ by the transform's rounding alone, which minmax would blow up to 1.
_SAME_SCORE = 1e-12


def vibration(
    trajectory: ArrayLike, *, mu: float = 0.1, n_frequencies: int | None = None
) -> Scores:
    """Return how much the probability of each row's final class vibrates.

    With ``A[k]`` the modulus of the sequence's k-th Fourier coefficient, the score is
    ``A[1] + ... + A[n_frequencies] - mu * A[0]``.

    Parameters
    ----------
    trajectory : array-like of shape (n_epochs, n_samples, n_classes)
        Class probabilities after each of at least three epochs, oldest first.
    mu : float, default=0.1
        Weight of the sequence's baseline, which counts against the score.
    n_frequencies : int, optional
        How many of the lowest frequencies to add, at most ``n_epochs // 2``.
        The default drops the highest quarter of them as noise.

    Examples
    --------
    >>> calm, shaky = [0.9] * 8, [0.9, 0.4, 0.8, 0.3, 0.9, 0.4, 0.7, 0.8]
    >>> trajectory = [[[a, 1 - a], [b, 1 - b]] for a, b in zip(calm, shaky)]
    >>> vibration(trajectory).round(3)
    array([-0.72 ,  0.914])
    >>> flip_vibration(trajectory).round(3)
    array([-0.8,  2.5])
    >>> fused_vibration(trajectory).round(3)
    array([0., 1.])
    """
    return map_trajectory(lambda each: staged_vibration(each, mu, n_frequencies, False), trajectory)


def flip_vibration(
    trajectory: ArrayLike, *, mu: float = 0.1, n_frequencies: int | None = None
) -> Scores:
    """Return how much each row's predicted class flips.

    This is :func:`vibration` of the 0/1 sequence "the predicted class is the final one",
    and takes the same parameters.
    """
    return map_trajectory(lambda each: staged_vibration(each, mu, n_frequencies, True), trajectory)


def fused_vibration(
    trajectory: ArrayLike, *, mu: float = 0.1, n_frequencies: int | None = None, alpha: float = 0.2
) -> Scores:
    """Return a weighted mean of :func:`vibration` and :func:`flip_vibration`.

    Each is first scaled to [0, 1] over the rows given, so pass the whole pool at once.

    Parameters
    ----------
    trajectory, mu, n_frequencies
        As for :func:`vibration`.
    alpha : float, default=0.2
        Weight of the flips, from 0 to 1.
    """
    check_vibration_params(mu, n_frequencies, alpha)
    both = map_trajectory(lambda stages: staged_both(stages, mu, n_frequencies), trajectory)
    return fuse(both, both, alpha) if len(both) else np.zeros(0)


def check_vibration_params(mu: float, n_frequencies: int | None, alpha: float = 0.0) -> None:
    """Refuse settings that no trajectory could satisfy."""
    if not (isinstance(mu, Real) and math.isfinite(mu)):
        raise ValueError(f"mu must be a finite number, not {mu!r}.")
    if not (n_frequencies is None or is_count(n_frequencies)):
        raise ValueError(f"n_frequencies must be None or at least 1, not {n_frequencies!r}.")
    if not (isinstance(alpha, Real) and 0 <= alpha <= 1):
        raise ValueError(f"alpha must be a number from 0 to 1, not {alpha!r}.")


def staged_vibration(stages: Stages, mu: float, n_frequencies: int | None, flips: bool) -> Scores:
    """Return :func:`vibration` from stages or, if `flips`, :func:`flip_vibration`."""
    probabilities, is_predicted = follow_final_class(stages, flips=flips)
    return strength(is_predicted if flips else probabilities, mu, n_frequencies)


def staged_both(stages: Stages, mu: float, n_frequencies: int | None) -> Array:
    """Return both vibrations as the columns of an (n, 2) array, for :func:`fuse`."""
    sequences = follow_final_class(stages, flips=True)
    return np.column_stack([strength(each, mu, n_frequencies) for each in sequences])


def fuse(both: Array, reference: Array, alpha: float) -> Scores:
    """Mix the two columns of `both`, each scaled by its range in `reference`."""
    fused = np.zeros(len(both))
    for column, known, weight in zip(both.T, reference.T, (1 - alpha, alpha), strict=True):
        low, high = known.min(), known.max()
        if high - low > _SAME_SCORE * max(abs(low), abs(high)):
            fused += weight * ((column - low) / (high - low))
    return fused


def oldest_first(stages: Stages) -> Array:
    """Stack the stages in the order of their epochs."""
    last, *others = stages
    return np.stack([*others, last])


def strength(sequences: Array, mu: float, n_frequencies: int | None) -> Scores:
    """Return the vibration of each column of a (T, n) array."""
    check_vibration_params(mu, n_frequencies)
    n_epochs, n = sequences.shape
    half = n_epochs // 2
    count = half - half // 4 if n_frequencies is None else n_frequencies
    if count > half:
        raise ValueError(
            f"n_frequencies={count}, but a trajectory of {n_epochs} epochs has only {half} "
            "frequencies. Lower it, or record more epochs."
        )

    def score(block: slice) -> Array:
        amplitudes = np.abs(fft.rfft(sequences[:, block].astype(np.float64), axis=0)[: count + 1])
        # sum would add a block of one row in another order, and equal rows must tie.
        return np.asarray(reduce(np.add, amplitudes[1:]) - mu * amplitudes[0])

    return map_blocks(score, n, _FFT_NUMBERS // n_epochs)
