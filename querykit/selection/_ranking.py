"""Choose rows by their scores."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from querykit._inputs.blocks import blocks
from querykit._inputs.errors import refuse_rows
from querykit._inputs.params import budget_to_count, make_rng
from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array, Indices, Scores

# Binning takes some 30 bytes per score, so more than this many are binned a block at a time.
_MOST_BINNED = 2**20


def top_k(scores: ArrayLike, k: int) -> Indices:
    """Return the positions of the `k` highest scores, highest first.

    Parameters
    ----------
    scores : array-like of shape (n_samples,)
        Finite scores.
    k : int
        How many to choose. More than there are gives all, with a warning.

    Examples
    --------
    >>> top_k([0.1, 0.9, 0.5, 0.9], 3)
    array([1, 3, 2])
    """
    values = as_scores(scores)
    return highest(values, budget_to_count(k, len(values), "k"))


def uniform_bins(scores: ArrayLike, k: int) -> Indices:
    """Return `k` positions whose scores spread evenly over the scores' range.

    The range is cut into `k` equal bins. In each round every bin offers its highest
    unchosen score, and the offers are taken from highest to lowest.
    `scores` and `k` are as for :func:`top_k`.

    Examples
    --------
    >>> uniform_bins([0, 0.05, 0.1, 0.3, 0.8, 0.9, 1], 4)
    array([6, 3, 2, 5])
    """
    values = as_scores(scores)
    k = budget_to_count(k, len(values), "k")
    ends = float(values.min()), float(values.max())
    size = max(_MOST_BINNED, 4 * k)
    if len(values) <= size:
        return _offers(values, ends, k)[:k]
    # A block's bins are no fuller than the pool's, so it goes on offering for at least as long.
    offered = [_offers(values[at], ends, k) + at.start for at in blocks(len(values), size)]
    candidates = np.sort(np.concatenate(offered))
    return candidates[_offers(values[candidates], ends, k)[:k]]


def _offers(values: Array, ends: tuple[float, float], k: int) -> Indices:
    """Return what `k` bins between `ends` offer, to the end of the round that makes `k` offers."""
    bins = _bin_of(values, *ends, k)
    sizes = np.bincount(bins, minlength=k)
    quotas = np.minimum(sizes, _rounds_needed(sizes, k))
    # Bins follow the order of the scores, so in the sorted scores each ends at a known place.
    # Sorting values alone is vectorised, and many times faster than sorting positions.
    places = np.minimum(np.cumsum(sizes) - quotas, len(values) - 1)
    lowest_offer = np.sort(values)[places]
    offers = _descending(values, np.flatnonzero(values >= lowest_offer[bins]))
    falling_bins = -bins[offers]
    rounds = np.arange(len(offers)) - np.searchsorted(falling_bins, falling_bins)
    return offers[np.argsort(rounds, kind="stable")[: quotas.sum()]]


def as_scores(scores: ArrayLike) -> Array:
    """Return a flat array of finite numbers."""
    values = to_numpy(scores)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise ValueError(
            f"Scores must be one number per row, not {values.dtype} of shape {values.shape}."
        )
    if not (is_finite := np.isfinite(values)).all():
        refuse_rows(~is_finite, "NaN or infinite scores", "Mend the measure, or drop those rows.")
    return values


def highest(values: Array, k: int) -> Indices:
    """Do :func:`top_k` without its checks."""
    # The k-th highest of a sample is no higher than that of all, and rules most rows out.
    stride = math.isqrt(len(values) // k)
    candidates = np.flatnonzero(values >= _kth_highest(values[::stride], k))
    kept = values[candidates]
    threshold = _kth_highest(kept, k)
    above = candidates[kept > threshold]
    tied = candidates[kept == threshold][: k - len(above)]
    return np.concatenate([_descending(values, above), tied])


def highest_of_blocks(parts: Iterable[Array], k: int) -> tuple[Indices, Array]:
    """Do :func:`highest` on scores that come in blocks, without holding them all.

    Returns the positions and their scores.
    """
    # Booleans take the dtype of whatever they are joined with.
    positions, values, start, floor = np.arange(0), np.zeros(0, bool), 0, -np.inf
    for part in parts:
        # A row that only equals the k-th best so far loses the tie to it.
        new = (part > floor).nonzero()[0] if start else highest(part, min(k, len(part)))
        positions = np.concatenate([positions, new + start])
        values, start = np.concatenate([values, part[new]]), start + len(part)
        if len(values) >= (k if floor == -np.inf else 2 * k):
            best = highest(values, k)
            positions, values, floor = positions[best], values[best], values[best[-1]]
    best = highest(values, k)
    return positions[best], values[best]


def _kth_highest(values: Array, k: int) -> Any:
    return np.partition(values, -k)[-k]


def _descending(values: Array, positions: Indices) -> Indices:
    """Order ascending `positions` by falling value, the lower position first among equals."""
    # Reversing twice avoids a negation, which unsigned scores would not survive.
    backwards = positions[::-1]
    return backwards[np.argsort(values[backwards], kind="stable")[::-1]]


def _bin_of(values: Array, low: float, high: float, k: int) -> Indices:
    shares = values.astype(np.float64)
    if high - low == np.inf:
        return _bin_of(shares / 2, low / 2, high / 2, k)
    shares -= low
    shares /= (high - low) or 1.0
    shares *= k
    # The maximum would land one past the last bin.
    bins: Indices = np.minimum(shares, k - 1, out=shares).astype(np.intp)
    return bins


def _rounds_needed(sizes: Array, k: int) -> int:
    bins_by_size = np.bincount(np.minimum(sizes, k))
    offers_per_round = len(sizes) - np.cumsum(bins_by_size)
    return int(np.searchsorted(np.cumsum(offers_per_round), k)) + 1


def power_sample(scores: Scores, k: int, power: float, rng: np.random.Generator) -> Indices:
    """Draw `k` positions without replacement, in proportion to ``scores ** power``.

    Rows that score 0 or less are drawn uniformly, once the others have run out. The positions
    come highest score first.
    """
    # The k highest of the log-weights plus Gumbel noise are such a draw.
    noise = rng.gumbel(size=len(scores))
    positive, others = np.flatnonzero(scores > 0), np.flatnonzero(scores <= 0)
    # Dividing the noise, where multiplying the logarithms could overflow.
    keys = min(power, 1) * np.log(scores[positive], dtype=np.float64)
    keys += noise[positive] / max(power, 1)
    if k <= len(positive):
        drawn = positive[highest(keys, k)]
    else:
        drawn = np.concatenate([positive, others[highest(noise[others], k - len(positive))]])
    return drawn[np.argsort(-scores[drawn], kind="stable")]


def ranks(scores: Scores) -> Array:
    """Return about the share of the scores that each is above, with ties counted as half."""
    n = len(scores)
    steps = np.sort(scores if n <= 8192 else scores[make_rng(0).integers(n, size=1024)])
    values, counts = np.unique(steps, return_counts=True)
    middles: Array = (counts.cumsum() - counts / 2) / len(steps)
    return middles[np.searchsorted(values[:-1], scores)]
