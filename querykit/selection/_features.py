"""Feature matrices that are fit to measure distances on."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import safe_sparse_dot

from querykit._inputs.blocks import blocks, map_blocks
from querykit._inputs.errors import OF_LABELED, NoFeaturesError, refuse_rows
from querykit._inputs.rows import n_rows, to_numpy
from querykit._inputs.types import Array, Indices, Rows

#: A 2-D numpy array or a CSR array.
Matrix: TypeAlias = Any

METRICS = ("euclidean", "cosine")
_BLOCK_NUMBERS = 131_072
# Squares of anything larger overflow once they are added up.
_LARGEST_SQUARE = 1e300
#: No column spans more than this many times the range of the median column.
_WIDEST = 3.0
#: A column's range leaves out this share of its values at each end.
_TAIL = 0.01
_COSINE_ROWS, _COLUMNS_AT_ONCE = 200, 256
#: Its square is still finite.
_FARTHEST = 1e100
#: A column's variance leaves out this share of its values at each end, and none lies farther out.
_WILD, _MOST_DEVIATIONS = 0.002, 1e3


def check_metric(metric: str) -> None:
    """Refuse an unknown metric."""
    if metric not in METRICS:
        raise ValueError(f"metric must be one of {METRICS}, not {metric!r}.")


def squared_norms(matrix: Matrix) -> Array:
    """Return each row's squared length."""
    if sparse.issparse(matrix):
        return np.asarray(matrix.multiply(matrix).sum(axis=1))
    # Unlike a BLAS dot product, this adds every row in one order, wherever it lies in memory.
    return np.asarray(np.square(matrix, dtype=np.float64).sum(axis=1))


def norms_of(rows: Matrix) -> Array:
    """Return each row's squared length in float64, without a float64 copy of them all."""
    return map_blocks(lambda block: squared_norms(rows[block]), rows.shape[0], 1024)


def products(a: Matrix, b: Matrix) -> Array:
    """Return the dense table of inner products between two sets of rows."""
    return np.asarray(safe_sparse_dot(a, b.T, dense_output=True))


def squared_distances(a: Matrix, b: Matrix, b_norms: Array | None = None) -> Array:
    """Return the table of squared distances in float64. Rounding can take one below 0."""
    a, b = a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)
    table = products(-2 * a, b)
    table += squared_norms(a)[:, None]
    table += squared_norms(b) if b_norms is None else b_norms
    return table


def like(rows: Matrix, is_sparse: bool) -> Matrix:
    """Return the rows as a CSR array in float64, or dense."""
    if is_sparse:
        return sparse.csr_array(rows, dtype=np.float64)
    return rows.toarray() if sparse.issparse(rows) else rows


def _as_matrix(X: Rows) -> Matrix:
    matrix = sparse.csr_array(X) if sparse.issparse(X) else to_numpy(X)
    try:
        if matrix.dtype.kind not in "biufc":
            matrix = matrix.astype(object).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"Distances need numeric features ({error}). Put a vectoriser, encoder or imputer "
            "in a Pipeline before the model, or pass embed=."
        ) from error
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported: distances need real features.")
    if 0 in matrix.shape[1:]:
        raise ValueError(
            f"Found 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    if matrix.ndim < 2:
        raise ValueError(
            f"Distances need rows of features, not an array of shape {matrix.shape}. "
            "Reshape your data with X.reshape(-1, 1) if it has a single feature."
        )
    return matrix if matrix.ndim == 2 else matrix.reshape(len(matrix), np.prod(matrix.shape[1:]))


class Features:
    """Finite numeric rows, kept in their own dtype and read as floats a few at a time.

    For the cosine metric, rows are read at unit length.
    """

    def __init__(self, X: Rows, metric: str, name: str = "features") -> None:
        check_metric(metric)
        self._matrix = _as_matrix(X)
        self.n_rows, self.n_features = self._matrix.shape
        self.is_sparse = sparse.issparse(self._matrix)
        self.metric = metric
        width = self._matrix.nnz // max(1, self.n_rows) + 1 if self.is_sparse else self.n_features
        #: How many rows fit in the processor's cache.
        self.block_size = min(4096, max(32, _BLOCK_NUMBERS // width))
        with np.errstate(over="ignore", invalid="ignore"):
            squares = map_blocks(self._squares, self.n_rows, self.block_size)
        refuse_rows(
            ~(squares < _LARGEST_SQUARE),
            f"NaN, infinite or overflowing {name}",
            "Distances need finite numbers: put an imputer in a Pipeline before the model, "
            "or use an uncertainty strategy.",
        )
        self._lengths = np.sqrt(np.where(squares > 0, squares, 1)) if metric == "cosine" else None

    def _squares(self, block: slice) -> Array:
        rows = self.raw(block)
        if self.metric == "euclidean" and not self.is_sparse:
            # They only serve to find bad rows, so the rows' own precision will do.
            rough: Array = np.vecdot(rows, rows)
            if np.isfinite(rough).all():
                return rough.astype(np.float64)
        return squared_norms(rows)

    def reorder(self, order: Indices) -> None:
        """Read only these rows, in this order, from now on."""
        self._matrix, self.n_rows = self._matrix[order], len(order)
        if self._lengths is not None:
            self._lengths = self._lengths[order]

    def raw(self, where: Indices | slice) -> Matrix:
        """Read rows as floats, at their own length whatever the metric."""
        rows = self._matrix[where]
        if self.is_sparse:
            return rows.astype(np.float64)
        return np.ascontiguousarray(rows, dtype=np.result_type(rows, np.float32))

    def __getitem__(self, where: Indices | slice) -> Matrix:
        rows = self.raw(where)
        if self._lengths is None:
            return rows
        if not self.is_sparse:
            return rows / self._lengths[where, None]
        rows.data /= np.repeat(self._lengths[where], np.diff(rows.indptr))
        return rows

    def origin(self) -> Array | None:
        """Return a point amid the rows, or None for sparse rows, which a shift would fill."""
        if self.is_sparse:
            return None
        centre: Array = np.median(self[:: max(1, self.n_rows // 31)], axis=0)
        return centre

    def to_metric(self, squared: Array) -> Array:
        """Turn squared euclidean distances between rows as read into the metric's own."""
        return squared / 2 if self.metric == "cosine" else np.sqrt(squared)


def labeled_rows(pool: Features, X_labeled: Rows | None) -> Matrix | None:
    """Return the labelled rows, checked and read as the pool's are, or None if there are none."""
    if X_labeled is None or not n_rows(X_labeled):
        return None
    labeled = Features(X_labeled, pool.metric, "features" + OF_LABELED)
    if labeled.n_features != pool.n_features:
        raise ValueError(
            f"The pool has {pool.n_features} features and the labelled rows have "
            f"{labeled.n_features}. Pass the same columns for both."
        )
    return like(labeled[:], pool.is_sparse)


class Normalizer:
    """Centres columns on their medians, narrows those in large units, and scales rows to length 1.

    A mostly empty column has median 0, so sparse rows stay sparse and give what dense ones would.
    A value that is not finite counts as its column's median.
    """

    def __init__(self, rows: Matrix) -> None:
        rows = _floats(rows)
        self._centre, ranges = _medians_and_ranges(rows)
        self._units = np.ones(rows.shape[1])
        if ranges.any():
            widest = _WIDEST * np.quantile(ranges[ranges > 0], 0.5, method="lower")
            self._units = np.maximum(ranges, widest)
        #: Each column's range, in the units of :meth:`centred`.
        self.scaled_ranges = ranges / self._units
        centred = self.centred(rows)
        lengths = squared_norms(centred)
        some = np.flatnonzero(lengths)
        # One more column, as large as a row is along one of the pool's main directions. Without it,
        # rows that vary in few directions would lose their size, and an empty row would lie amid
        # all the others.
        self._lift = 1.0
        if len(some):
            share = _cosine_variance(centred[some[:: -(-len(some) // _COSINE_ROWS)]])
            least = 1 / max(1, int(np.count_nonzero(ranges)))
            self._lift = np.sqrt(np.median(lengths[some]) * max(share, least))

    def centred(self, rows: Matrix) -> Matrix:
        """Return rows of floats with their columns centred and narrowed, at their own length."""
        if sparse.issparse(rows):
            rows = rows.copy()
            holes = np.isnan(rows.data)
            rows.data[holes] = self._centre[rows.indices[holes]]
            ones = sparse.csr_array(np.ones((rows.shape[0], 1)))
            rows = (rows - ones @ sparse.csr_array(self._centre[None])).tocsr()
            values, units = rows.data, self._units[rows.indices]
        else:
            rows = values = rows - self._centre
            units = self._units
        with np.errstate(over="ignore"):
            values /= units
        values[np.isnan(values)] = 0
        np.clip(values, -_FARTHEST, _FARTHEST, out=values)
        return rows

    def __call__(self, rows: Matrix) -> Matrix:
        rows = _floats(rows)
        _check_width(rows, len(self._centre))
        centred = self.centred(rows)
        lift = np.full((rows.shape[0], 1), self._lift)
        lengths = np.sqrt(squared_norms(centred)[:, None] + lift**2)
        if sparse.issparse(rows):
            return sparse.hstack([centred, sparse.csr_array(lift)]).multiply(1 / lengths).tocsr()
        return np.hstack([centred, lift]) / lengths


class Standardizer:
    """Gives columns the mean 0 and the variance 1 that they would have without a few wild values.

    Rows come out dense. A value that is not finite counts as its column's median.
    """

    def __init__(self, rows: Matrix) -> None:
        rows = _floats(like(rows, False))
        self._medians = _medians_and_ranges(rows)[0]
        rows = np.where(np.isnan(rows), self._medians, rows)
        cut = int(_WILD * len(rows))
        ordered = np.sort(rows, axis=0)
        low, high = ordered[cut], ordered[-1 - cut]
        rows = np.where(high > low, rows.clip(low, high), rows) - self._medians
        # Squares of the values themselves might overflow.
        sizes = np.abs(rows).max(axis=0)
        self._units = np.where(sizes > 0, sizes * (rows / np.where(sizes, sizes, 1)).std(axis=0), 1)
        self._means = self._medians + rows.mean(axis=0)

    def __call__(self, rows: Matrix) -> Array:
        rows = _floats(like(rows, False))
        _check_width(rows, len(self._means))
        with np.errstate(over="ignore"):
            rows = (np.where(np.isnan(rows), self._medians, rows) - self._means) / self._units
        return np.asarray(rows.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS))


def _check_width(rows: Matrix, width: int) -> None:
    if rows.shape[1] != width:
        raise NoFeaturesError(
            f"The pool has {width} features and other rows have {rows.shape[1]}. "
            "Pass the same columns for both."
        )


def _floats(rows: Matrix) -> Matrix:
    """Return a flat copy in float64, with NaN for all that is not finite."""
    if sparse.issparse(rows):
        rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
        rows.sum_duplicates()
    else:
        rows = rows.reshape(len(rows), -1).astype(np.float64)
    values = rows.data if sparse.issparse(rows) else rows
    values[np.isinf(values)] = np.nan
    return rows


def _cosine_variance(rows: Matrix) -> float:
    """Return about one over the number of directions in which the rows vary."""
    rows = normalize(rows)
    cosines = safe_sparse_dot(rows, rows.T, dense_output=True)[np.tril_indices(rows.shape[0], -1)]
    return float(cosines.var()) if len(cosines) else 0.0


def _medians_and_ranges(rows: Matrix) -> tuple[Array, Array]:
    """Return each column's median, and its range without the tails, or with them if that is 0."""
    if sparse.issparse(rows):
        medians = np.zeros(rows.shape[1])
        high, low = np.zeros((2, rows.shape[1]))
        np.fmax.at(high, rows.indices, rows.data)
        np.fmin.at(low, rows.indices, rows.data)
        ranges = high - low
        # In the other columns, all but the tails is 0.
        counts = np.bincount(rows.indices, minlength=rows.shape[1])
        common = np.flatnonzero(counts >= _TAIL / 2 * rows.shape[0])
        columns = rows[:, common].tocsc()
        for block in blocks(len(common), _COLUMNS_AT_ONCE):
            at = common[block]
            medians[at], ranges[at] = _medians_and_ranges(columns[:, block].toarray())
        return medians, ranges
    # NaN sorts last, so each column's values are its first `counts`.
    ordered, counts = np.sort(rows.T), np.count_nonzero(~np.isnan(rows), axis=0)
    last, tail = np.maximum(counts - 1, 0), (_TAIL * counts).astype(np.intp)
    places = np.array([last // 2, counts // 2, tail, last - tail, 0 * last, last])
    below, above, low, high, lowest, highest = np.nan_to_num(ordered[np.arange(len(last)), places])
    return below / 2 + above / 2, np.where(high > low, high - low, highest - lowest)


def stacked(labeled: Matrix | None, rows: Matrix) -> Matrix | None:
    """Return the labelled rows, if any, followed by some more."""
    if labeled is None or not rows.shape[0]:
        return rows if rows.shape[0] else labeled
    is_sparse = sparse.issparse(rows) or sparse.issparse(labeled)
    return sparse.vstack([labeled, rows], "csr") if is_sparse else np.vstack([labeled, rows])
