"""Greedily choose the rows whose labels would most reduce a Gaussian process's variance."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from querykit._inputs.blocks import Advance, ignore, map_blocks
from querykit._inputs.params import budget_to_count, make_rng
from querykit._inputs.rows import check_same_names, n_rows, take
from querykit._inputs.types import Array, Indices, Rows, Scores, Seed
from querykit.selection._features import (
    Features,
    Matrix,
    labeled_rows,
    like,
    squared_distances,
    squared_norms,
)
from querykit.selection._herding import as_weights, check_herding_params, weighted_sample

#: Returns the table of prior covariances between two sets of rows, in float64.
Covariance: TypeAlias = Callable[[Rows, Rows], Array]

SAMPLE_ROWS, NOISE = 2000, 0.1
#: More rows or labels than this are cut into regions, which are taken to be independent.
_REGION_ROWS, _REGION_LABELS = 2000, 1500
#: A batch above this size gets smaller regions, since each pick reads its region's whole table.
_LARGE_BATCH, _SMALL_REGION = 500, 800
_MEDIAN_ROWS = 500
#: Gains that differ by less than this share are tied, whichever way a BLAS has rounded them.
_TIE = 1e-7
_SAME = 1e-11


def variance_reduction(
    X: Rows,
    k: int,
    *,
    weights: ArrayLike | None = None,
    X_labeled: Rows | None = None,
    gamma: float | str = "auto",
    noise: float = NOISE,
    max_rows: int | None = SAMPLE_ROWS,
    random_state: Seed = 0,
) -> Indices:
    """Return `k` rows, each of which takes most from the weighted variance of all rows.

    With ``cov`` the kernel ``exp(-gamma·d²)`` conditioned on the labelled and chosen rows, the next
    row x has the highest ``w(x) · Σ_j w(j) · cov(j, x)² / (cov(x, x) + noise)``. A copy of such a
    row comes after the other rows. More than 2,000 rows or 1,500 labelled ones are cut into
    regions that are taken to be independent, so time grows linearly.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, ...)
        Finite features. Further axes are flattened.
    k : int
        How many to choose. More than there are gives all, with a warning.
    weights : array-like of shape (n_samples,), optional
        How much each row counts, at least 0.
    X_labeled : array-like or sparse matrix, optional
        Rows that have a label already.
    gamma : float or "auto", default="auto"
        "auto" is 1 over the median squared distance between distinct rows.
    noise : float, default=0.1
        The variance of a label's error.
    max_rows : int or None, default=2_000
        A larger pool is replaced by a sample of this many, or of 4k if that is more, drawn by
        weight. None never samples.
    random_state : int, RandomState or Generator, default=0
        Seed for that sample.

    Returns
    -------
    ndarray of shape (k,)

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]]
    >>> variance_reduction(X, 2, gamma=0.2)
    array([1, 4])
    """
    check_same_names(X_labeled, X)
    check_variance_params(gamma, noise, max_rows)
    pool = Features(X, "euclidean")
    k, weights = budget_to_count(k, pool.n_rows, "k"), as_weights(weights, pool.n_rows)
    sample, shares = weighted_sample(weights, k, max_rows, make_rng(random_state))
    rows, labeled = pool[sample], labeled_rows(pool, X_labeled)
    process = GaussianProcess(Gaussian.of(rows, gamma), rows, shares, labeled, noise)
    return sample[process.choose(k, weights[sample])[0]]


def check_variance_params(gamma: Any, noise: Any, max_rows: Any) -> None:
    """Refuse bad settings."""
    check_herding_params(gamma, max_rows)
    if isinstance(noise, bool) or not (isinstance(noise, Real) and 1e-6 <= float(noise) < math.inf):
        raise ValueError(f"noise must be a number of at least 1e-6, not {noise!r}.")


def median_squared_distance(rows: Matrix) -> float:
    """Return the median between some distinct rows, or 1 if all are alike."""
    some = rows[:: -(-rows.shape[0] // _MEDIAN_ROWS)]
    some = some if sparse.issparse(some) else some - np.median(some, axis=0)
    table, norms = squared_distances(some, some), squared_norms(some)
    found = table[np.triu(table > _SAME * (norms[:, None] + norms), 1)]
    return float(np.median(found)) if len(found) else 1.0


def first_best(scores: Scores) -> int:
    """Return the first position that ties with the highest score."""
    best = scores.max()
    return int(np.argmax(scores >= best - _TIE * abs(best)))


@dataclass(frozen=True)
class Gaussian:
    """The kernel ``exp(-gamma·d²)``."""

    gamma: float
    #: A product's rounding error grows with the rows' distance from here. Sparse rows have none.
    origin: Array | None

    @classmethod
    def of(cls, rows: Matrix, gamma: float | str = "auto") -> Self:
        """Return the kernel that suits these rows."""
        some = rows[:: -(-rows.shape[0] // _MEDIAN_ROWS)]
        origin = None if sparse.issparse(rows) else np.median(some, axis=0).astype(np.float64)
        return cls(1 / median_squared_distance(rows) if isinstance(gamma, str) else gamma, origin)

    def __call__(self, a: Matrix, b: Matrix) -> Array:
        if self.origin is None:
            table = squared_distances(like(a, True), like(b, True))
        else:
            is_square, b = a is b, like(b, False) - self.origin
            # numpy takes half the time for an array's product with itself.
            a = b if is_square else like(a, False) - self.origin
            table, norms = a @ b.T, np.vecdot(a, a)
            table *= -2
            table += norms[:, None]
            table += np.vecdot(b, b)
            if (is_far := self.gamma * norms > 1e3).any():
                table[is_far] = cdist(a[is_far], b, "sqeuclidean")
        # Products of smaller numbers would be subnormal, which is many times slower.
        np.clip(table, 0, 150 / self.gamma, out=table)
        table *= -self.gamma
        return np.exp(table, out=table)


@dataclass(frozen=True)
class GaussianProcess:
    """Some rows of a pool, the share of the pool that each stands for, and the labelled rows."""

    kernel: Covariance
    rows: Rows
    shares: Array
    labeled: Rows | None
    noise: float
    #: Rows count as copies below this squared distance in the kernel's own space.
    tolerance: float = _SAME

    def choose(self, k: int, weights: Array, advance: Advance = ignore) -> tuple[Indices, Scores]:
        """Return `k` picks and what each gained; `advance` hears of the progress."""
        n, most = len(weights), _REGION_ROWS if k <= _LARGE_BATCH else _SMALL_REGION
        n_labels = 0 if self.labeled is None else n_rows(self.labeled)
        picks, gains, n_seen = [], [], 0
        for rows, labeled in self._regions(np.arange(n), np.arange(n_labels), most):
            # The sample was drawn by weight, so no region deserves much more than its share.
            count = min(k, len(rows), 8 + math.ceil(2 * k * len(rows) / n))
            chosen, gained = self._greedy(rows, labeled, count, weights[rows])
            picks.append(rows[chosen])
            gains.append(np.minimum.accumulate(gained))
            advance(k * (n_seen + len(rows)) // n - k * n_seen // n)
            n_seen += len(rows)
        found = np.concatenate(gains)
        best = np.argsort(-found, kind="stable")[:k]
        return np.concatenate(picks)[best], found[best].clip(min=0)

    def gains(self, rows: Rows) -> Scores:
        """Return what each of any rows would gain as a first pick of weight 1."""
        sample, labeled = self._thinned()
        shares = self.shares[sample] / self.shares[sample].sum()
        covariances = self._covariances(labeled, take(self.rows, sample))

        def gain(block: slice) -> Any:
            between, variance = covariances(take(rows, block))
            return between**2 @ shares / (variance + self.noise)

        return map_blocks(gain, n_rows(rows), 256)

    def _thinned(self) -> tuple[Indices, Indices]:
        """Return as many of the rows and of the labelled rows as one region may have."""
        n, n_labels = len(self.shares), 0 if self.labeled is None else n_rows(self.labeled)
        labeled = np.arange(0, n_labels, -(-n_labels // _REGION_LABELS) or 1)
        return np.arange(0, n, -(-n // _REGION_ROWS)), labeled

    def _covariances(self, labeled: Indices, others: Rows) -> Callable[[Rows], tuple[Array, Array]]:
        """Return a function from rows to their covariances with `others`, and their variances."""
        explain = self._explainer(labeled)
        theirs = explain(others)[1]

        def covariances(rows: Rows) -> tuple[Array, Array]:
            own = explain(rows)[1]
            variance = self.kernel(rows, rows).diagonal() - np.square(own).sum(axis=0)
            return self.kernel(rows, others) - own.T @ theirs, variance

        return covariances

    def _regions(
        self, rows: Indices, labeled: Indices, most: int
    ) -> Iterator[tuple[Indices, Indices]]:
        """Halve the rows and the labelled rows between two distant poles, until they are few."""
        if not len(rows):
            return
        if len(rows) <= most and len(labeled) <= _REGION_LABELS:
            yield rows, labeled
            return
        parts = [take(self.rows, rows)] + ([take(self.labeled, labeled)] if len(labeled) else [])
        longest = max(parts, key=n_rows)
        some = take(longest, slice(None, None, -(-n_rows(longest) // 64)))
        table = self.kernel(some, some)
        poles = take(some, np.array(np.unravel_index(table.argmin(), table.shape)))
        sides = np.concatenate([self.kernel(part, poles) @ [1, -1] for part in parts])
        is_left = np.zeros(len(sides), dtype=bool)
        is_left[np.argsort(sides, kind="stable")[: len(sides) // 2]] = True
        del parts, longest
        for side in (is_left, ~is_left):
            yield from self._regions(rows[side[: len(rows)]], labeled[side[len(rows) :]], most)

    def _explainer(self, labeled: Indices) -> Callable[[Rows], tuple[Array, Array]]:
        """Return a function from rows to their distances from labels, and what those explain.

        A distance is squared, in the kernel's own space, and lacks the row's own variance. The
        second array times itself is the covariance that the labels take away.
        """
        if not len(labeled):
            return lambda rows: (np.full(n_rows(rows), np.inf), np.zeros((0, n_rows(rows))))
        known = take(self.labeled, labeled)
        table = self.kernel(known, known)
        variances = table.diagonal()[:, None]
        factor = linalg.cholesky(table + self.noise * np.eye(len(table)), lower=True)

        def explain(rows: Rows) -> tuple[Array, Array]:
            between = self.kernel(known, rows)
            nearest = (variances - 2 * between).min(axis=0)
            return nearest, linalg.solve_triangular(factor, between, lower=True, check_finite=False)

        return explain

    def _conditioned(
        self, rows: Rows, labeled: Indices
    ) -> tuple[Array, Array, Callable[[int], Array]]:
        """Return the rows' covariance given labels, their states, and what marks a row's copies.

        A state is 0 for a new row, 1 for a copy of a labelled or chosen one, and 2 once chosen.
        """
        cov = self.kernel(rows, rows)
        prior, (nearest, explained) = cov.diagonal().copy(), self._explainer(labeled)(rows)
        if len(labeled):
            cov -= explained.T @ explained

        def copies_of(row: int) -> Array:
            apart = prior + prior[row] - 2 * (cov[row] + explained[:, row] @ explained)
            return np.asarray(apart < self.tolerance)

        return cov, (prior + nearest < self.tolerance).astype(np.float64), copies_of

    def _greedy(
        self, at: Indices, labeled: Indices, k: int, weights: Array
    ) -> tuple[Indices, Scores]:
        shares = self.shares[at] / self.shares.sum()
        cov, taken, copies_of = self._conditioned(take(self.rows, at), labeled)
        variance, totals = cov.diagonal().copy(), np.einsum("ij,ij,j->i", cov, cov, shares)
        picks, gains, steps = np.zeros(k, np.intp), np.zeros(k), np.zeros((k, len(at)))
        for number in range(k):
            scores = weights * totals.clip(min=0) / (variance.clip(min=0) + self.noise)
            if not scores[taken == 0].any():
                # No weight is left, so rows are told apart by their own variance.
                scores = -1 / (2 + variance)
            scores = np.where(taken, -taken, scores)
            picks[number] = pick = first_best(scores)
            gains[number], done = scores.max(), steps[:number]
            taken[copies_of(pick) & (taken == 0)], taken[pick] = 1, 2
            # A label takes step·stepᵀ from the covariance, which is never written out.
            step = (cov[pick] - done[:, pick] @ done) / np.sqrt(max(variance[pick], 0) + self.noise)
            weighted = shares * step
            reach = linalg.blas.dsymv(1, cov.T, weighted) - (done @ weighted) @ done
            totals -= step * (2 * reach - step * (weighted @ step))
            variance -= step**2
            steps[number] = step
        return picks, gains
