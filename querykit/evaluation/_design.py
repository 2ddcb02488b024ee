"""Which rows an audit draws, and in what order.

The rows are cut into strata by the model's uncertainty, with smaller strata where errors are
likelier, and the strata take turns. So any first part of the order is a stratified sample.
"""

import math

import numpy as np

from querykit._inputs.blocks import map_blocks
from querykit._inputs.types import Array, Indices

N_STRATA = 10
#: A row's chance is a blend of one that is the same for all, Neyman's, and one that follows the
#: rank of its uncertainty. The first guards against a model that is sure and wrong, and the last
#: serves one whose probabilities are all near 1.
_EVEN, _BY_PROBABILITY, _BY_RANK = 0.75, 0.08, 0.17
_GOLDEN = (math.sqrt(5) - 1) / 2
_BLOCK_ROWS = 65_536


def uncertainty(proba: Array) -> Array:
    """Return the probability of all classes but the likeliest, which 1 - max would round to 0."""

    def of_block(at: slice) -> Array:
        others = proba[at].astype(np.float64)
        others[np.arange(len(others)), others.argmax(axis=1)] = 0
        total: Array = others.sum(axis=1).clip(0, 1)
        return total

    return map_blocks(of_block, len(proba), _BLOCK_ROWS)


def rank_values(predicted: Array, std: Array) -> tuple[Array, Indices]:
    """Return what `stratify` takes for numbers: the variance, and the value's tenth as a class."""
    tenths = np.searchsorted(np.sort(predicted), predicted) * 10 // len(predicted)
    return 0.5 * (std / (std.max() or 1)) ** 2, tenths


def rank_labels(n_doubtful: Array, n_given: Indices) -> tuple[Array, Indices]:
    """Return the same for several labels, from how many may be wrong and how many are given."""
    return 0.5 * n_doubtful / (n_doubtful.max() or 1), n_given


def stratify(
    scores: Array, predicted: Indices, n_strata: int, rng: np.random.Generator
) -> list[Indices]:
    """Return each stratum's rows in the order of drawing, given their uncertainty and class."""
    n = len(scores)
    order = rng.permutation(n)
    # Rows that the model cannot tell apart are sorted by class, and then at random.
    order = order[np.lexsort((predicted[order], scores[order]))]
    ranked = scores[order]
    rank = (np.searchsorted(ranked, ranked) + np.searchsorted(ranked, ranked, "right")) / (2 * n)
    error = ranked.clip(1e-100, 0.5)
    neyman = np.sqrt(error * (1 - error))
    chance = (
        _EVEN + _BY_PROBABILITY * neyman / neyman.mean() + _BY_RANK * rank**4 / np.mean(rank**4)
    )
    ends = np.searchsorted(chance.cumsum(), np.arange(1, n_strata) * n / n_strata, "right")
    parts = [part for part in np.split(order, ends) if len(part)]
    return [_spread(parts[at], predicted, rng) for at in rng.permutation(len(parts))]


def _spread(rows: Indices, predicted: Indices, rng: np.random.Generator) -> Indices:
    """Reorder ranked rows so that the first few lie evenly over their classes and ranks.

    The start is random, so each row is as likely as any other to be at a given place.
    """
    n = len(rows)
    # Without the noise there would be few possible samples, and all of them might be unlucky.
    rows = rows[np.lexsort((np.arange(n) + rng.uniform(0, n / 3, n), predicted[rows]))]
    step = round(_GOLDEN * n)
    while math.gcd(step, n) != 1:
        step += 1
    spread: Indices = rows[(rng.integers(n) + step * np.arange(n)) % n]
    return spread


def in_turns(strata: list[Indices], shares: list[float] | None = None) -> Indices:
    """Return all rows in the order of drawing. Each stratum gets its share of the turns."""
    pairs = zip(strata, shares or [1.0] * len(strata), strict=True)
    turns = np.concatenate([np.arange(len(rows)) / share for rows, share in pairs])
    return np.concatenate(strata)[np.argsort(turns, kind="stable")]
