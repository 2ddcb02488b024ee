"""When a search may stop: the hypergeometric test of Callaghan and Müller-Hansen (2020)."""

from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import hypergeom

from querykit._inputs.params import check_count, check_recall, check_share
from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array


def recall_reached(
    is_relevant: ArrayLike, n_pool: int, *, target: float = 0.95, confidence: float = 0.95
) -> bool:
    """Tell whether a search has found the share `target` of all relevant rows.

    It assumes that a relevant row is at least as likely to be read next as any other. See
    :doc:`/rare_rows`.

    Parameters
    ----------
    is_relevant : array-like of bool
        For each row that was read, in the order of reading.
    n_pool : int
        The number of all rows, read or not.
    target : float, default=0.95
        The recall that is wanted, up to 1.
    confidence : float, default=0.95

    Examples
    --------
    >>> read = [True] * 100 + [False] * 400
    >>> recall_reached(read[:200], 1000), recall_reached(read, 1000)
    (False, True)
    """
    found = _checked(is_relevant, n_pool, confidence)
    return _rules_out(found, n_pool, too_many_left(int(found.sum()), target), confidence)


def relevant_left(is_relevant: ArrayLike, n_pool: int, *, confidence: float = 0.95) -> int:
    """Return the most relevant rows that may still be unread, by :func:`recall_reached`'s test.

    Examples
    --------
    >>> relevant_left([True] * 100 + [False] * 400, 1000)
    5
    """
    found = _checked(is_relevant, n_pool, confidence)
    counts = range(1, n_pool - len(found) + 1)
    return bisect_left(counts, True, key=lambda n: _rules_out(found, n_pool, n, confidence))


def too_many_left(n_found: int, target: float) -> int:
    """Return the fewest unread relevant rows with which the target would be missed."""
    check_recall(target, "The recall target")
    return int(n_found / target + 1e-9) + 1 - n_found


def _rules_out(found: Array, n_pool: int, n_left: int, confidence: float) -> bool:
    """Tell whether the last rows read had too few relevant ones for so many to be left."""
    if n_left > n_pool - len(found):
        return True
    # A stretch that starts just after a relevant row is the longest with its count.
    starts = np.r_[0, np.flatnonzero(found) + 1]
    seen, n_read, n_then = np.arange(len(starts))[::-1], len(found) - starts, n_pool - starts
    is_few = seen * n_then < (seen + n_left) * n_read
    chances = hypergeom.cdf(*(each[is_few] for each in (seen, n_then, seen + n_left, n_read)))
    return bool((chances < 1 - confidence).any())


def _checked(is_relevant: ArrayLike, n_pool: int, confidence: float) -> Array:
    check_count(n_pool, "n_pool")
    check_share(confidence, "confidence", 0.95)
    found = to_numpy(is_relevant)
    if found.ndim != 1 or not set(found.tolist()) <= {True, False}:
        raise ValueError(
            "is_relevant must hold True or False for each row that was read, and nothing for the "
            'others. Pass, for instance, labels == "relevant".'
        )
    if len(found) > n_pool:
        raise ValueError(
            f"{len(found)} rows were read, and n_pool is {n_pool}. It counts the read rows too."
        )
    return found.astype(bool)
