"""What the pool model learns from the unlabelled rows: several ways to compare any two rows."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd, safe_sparse_dot

from querykit._inputs.digests import row_keys
from querykit._inputs.errors import NoFeaturesError, logger, refuse_rows
from querykit._inputs.params import check_fits
from querykit._inputs.rows import column_names, n_rows, row_width, to_numpy
from querykit._inputs.types import Array, Rows
from querykit.models._graph import NeighborGraph
from querykit.models._tables import TableEncoder, cell_kind
from querykit.selection._features import Matrix, Normalizer, like, products, squared_norms
from querykit.selection._variance import Gaussian, median_squared_distance

#: Some rows in each of the views, by its name.
Views: TypeAlias = dict[str, Matrix]

#: Rows of more columns are no table, and get only the views that suit pixels, texts and embeddings.
_TABLE_COLUMNS = 150
#: Wider rows are held as a sparse matrix if most of their values are 0.
_DENSE_COLUMNS = 1024
_COMPONENTS, _COMPONENT_ROWS = 200, 4000
#: A Gaussian kernel is exp(-this) at the median distance.
_AT_MEDIAN = 2.0
_QUANTILES, WAVES = np.linspace(0, 1, 201), np.arange(1, 5)
#: No value lies more than this many of its column's ranges from the median.
_FARTHEST = 3.0


class PoolViews:
    """Scalings of the columns, neighbour graphs and kernels, all fitted on rows without labels.

    The views are "given" (the columns in their own units), "angles" (the main directions, made
    more equal, at length 1) and, for a table, "whitened" and "ranks".
    """

    def __init__(self, nodes: Rows, keys: Array, seed: int) -> None:
        #: The ascending `row_keys` of the nodes, which are distinct rows of the pool.
        self.keys, self.seed = keys, seed
        check_fits(
            48 * n_rows(nodes) * row_width(nodes),
            f"The pool model holds {n_rows(nodes):,} rows of {row_width(nodes):,} columns",
            "Give it embeddings, or put PCA in a Pipeline before it.",
        )
        self._encoder = _encoder_for(nodes)
        self._fit_columns(numbers := self.numbers(nodes))
        columns, rng = self._columns(numbers), np.random.default_rng(seed)
        self.is_table = not self._is_sparse and columns.shape[1] <= _TABLE_COLUMNS
        if self.is_table:
            self._fit_ranks(columns)
        self._fit_components(self._standardized(columns)[:_COMPONENT_ROWS], rng)
        views = self._scaled(columns)
        searched = [name for name in views if name != "ranks"]
        self._graphs = {name: NeighborGraph(views[name], rng) for name in searched}
        #: Each kernel's view and function. All have a variance of about 1.
        self.kernels: dict[str, tuple[str, Callable[[Matrix, Matrix], Array]]] = {}
        for name, rows in views.items():
            gamma = _AT_MEDIAN / median_squared_distance(rows)
            self.kernels[f"gaussian on {name}"] = name, Gaussian.of(rows, gamma)
            if name in self._graphs:
                self.kernels[f"graph on {name}"] = f"graph on {name}", products
            if name in ("given", "ranks"):
                self.kernels[f"linear on {name}"] = name, Linear(rows)

    def numbers(self, X: Rows) -> Matrix:
        """Return the rows as checked floats, with NaN in the cells that are missing."""
        if self._encoder is not None:
            X = self._encoder.transform(X)
        elif not sparse.issparse(X):
            X = X.to_numpy(np.float64, na_value=np.nan) if _is_nullable(X) else to_numpy(X)
            X = X.reshape(len(X), -1) if X.ndim > 2 else X
        X = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
        X = sparse.csr_array(X) if sparse.issparse(X) else X
        if np.isinf(X.data if sparse.issparse(X) else X).any():
            is_infinite = (abs(X) == np.inf).sum(axis=1) > 0
            refuse_rows(is_infinite, "Infinite values", "Replace them by NaN, or by a number.")
        return X

    def transform(self, X: Rows) -> Views:
        """Return rows in every view."""
        views, keys = self._scaled(self._columns(self.numbers(X))), row_keys(X, self.seed)
        node = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        node[self.keys[node] != keys] = -1
        return views | {
            f"graph on {name}": graph.transform(views[name], node)
            for name, graph in self._graphs.items()
        }

    def with_standard(self, rows: Views) -> Views:
        """Add to a table's views "standard": each column, or its ranks if skewed, at variance 1."""
        if not self.is_table:
            return rows
        return rows | {
            "standard": self._standardized(rows["given"]) - self._is_skewed / 2 / self._spreads
        }

    def covariance(self, weights: dict[str, float], a: Views, b: Views) -> Array:
        """Return the weighted sum of the kernels between two sets of rows."""
        total = np.zeros((n_rows(a), n_rows(b)))
        for name, weight in weights.items():
            view, kernel = self.kernels[name]
            table = kernel(a[view], b[view])
            table *= weight
            total += table
        return total

    def _fit_columns(self, rows: Matrix) -> None:
        n, width = rows.shape
        n_values = rows.count_nonzero() if sparse.issparse(rows) else np.count_nonzero(rows)
        self._is_sparse = width > _DENSE_COLUMNS and n_values < 0.1 * n * width
        rows = like(rows, self._is_sparse)
        self._kept: Array | None
        if self._is_sparse:
            # Hashed features leave most columns empty.
            self._kept, self._holed = np.union1d(rows.indices, [0]), np.arange(0)
        else:
            self._kept, self._holed = None, np.flatnonzero(np.isnan(rows).any(axis=0))
        self._normalizer = Normalizer(rows if self._kept is None else rows[:, self._kept])

    def _columns(self, rows: Matrix) -> Matrix:
        """Centre the columns, narrow the widest, fill the holes and mark them in more columns."""
        rows, ranges = like(rows, self._is_sparse), self._normalizer.scaled_ranges
        if self._is_sparse:
            columns = self._normalizer.centred(rows[:, self._kept])
            limits = _FARTHEST * ranges[columns.indices]
            columns.data = columns.data.clip(-limits, limits)
            return columns
        columns = self._normalizer.centred(rows).clip(-_FARTHEST * ranges, _FARTHEST * ranges)
        if not len(self._holed):
            return columns
        return np.hstack([columns, np.isnan(rows[:, self._holed]) * ranges.mean() / 4])

    def _fit_ranks(self, columns: Array) -> None:
        self._steps = []
        for quantiles in np.quantile(columns, _QUANTILES, axis=0).T:
            values, group = np.unique(quantiles, return_inverse=True)
            self._steps.append((values, np.bincount(group, _QUANTILES) / np.bincount(group)))
        centred = columns - columns.mean(axis=0)
        self._is_skewed = abs((centred**3).mean(axis=0)) > 2 * centred.std(axis=0) ** 3
        spreads = np.where(self._is_skewed, self._ranks(columns), columns).std(axis=0)
        self._spreads = np.where(np.ptp(columns, axis=0) > 0, spreads, 1).clip(min=1e-100)

    def _ranks(self, columns: Array) -> Array:
        pairs = zip(columns.T, self._steps, strict=True)
        return np.column_stack([np.interp(cells, *steps) for cells, steps in pairs])

    def _standardized(self, columns: Matrix, ranks: Array | None = None) -> Matrix:
        if not self.is_table:
            return columns
        ranks = self._ranks(columns) if ranks is None else ranks
        return np.where(self._is_skewed, ranks, columns) / self._spreads

    def _fit_components(self, rows: Matrix, rng: np.random.Generator) -> None:
        mean = np.asarray(rows.mean(axis=0))
        centred = rows if self._is_sparse else rows - mean
        if not self._is_sparse and min(rows.shape) <= 2 * _COMPONENTS:
            _, sizes, axes = np.linalg.svd(centred, full_matrices=False)
        else:
            seed = int(rng.integers(2**31))
            count = min(_COMPONENTS, *rows.shape)
            _, sizes, axes = randomized_svd(centred, count, n_iter=2, random_state=seed)
        self._axes = np.ascontiguousarray(axes[:_COMPONENTS].T, np.float32)
        self._origin, variances = mean @ self._axes, sizes[:_COMPONENTS] ** 2 / rows.shape[0]
        usual = squared_norms(centred).mean() / min(rows.shape) or 1.0
        self._to_white = (variances + 0.03 * usual) ** -0.5
        # Halfway to white, but for the smallest directions, which are mostly noise.
        self._to_angles = variances**0.25 / np.sqrt(variances + 0.3 * usual)

    def _scaled(self, columns: Matrix) -> Views:
        ranks = self._ranks(columns) if self.is_table else None
        components = safe_sparse_dot(self._standardized(columns, ranks), self._axes) - self._origin
        angles = components * self._to_angles
        angles /= np.sqrt(np.vecdot(angles, angles))[:, None] + 1e-100
        views = {"given": columns, "angles": angles}
        if ranks is None:
            return views
        # Squared distances between these waves are about the sums of the ranks' differences.
        waves = np.cos(np.pi * ranks[..., None] * WAVES) / WAVES
        whitened = components * self._to_white
        return views | {"whitened": whitened, "ranks": waves.reshape(len(ranks), -1)}


class Linear:
    """The inner product of rows that are centred on the pool's mean, which may stay sparse."""

    def __init__(self, rows: Matrix) -> None:
        self._mean = np.asarray(rows.mean(axis=0))
        self._variance = max(squared_norms(rows).mean() - self._mean @ self._mean, 0) or 1.0

    def __call__(self, a: Matrix, b: Matrix) -> Array:
        mean, table = self._mean, products(a, b)
        table -= (a @ mean - mean @ mean)[:, None]
        table -= b @ mean
        table /= self._variance
        return table


def _is_nullable(X: Any) -> bool:
    return hasattr(X, "iloc") and any(not isinstance(each, np.dtype) for each in np.ravel(X.dtypes))


def _encoder_for(rows: Rows) -> TableEncoder | None:
    """Return what turns a table with categories into numbers, if that is needed."""
    if (
        not sparse.issparse(rows)
        and (cells := to_numpy(rows)).ndim < 2
        and cells.dtype.kind in "OUS"
    ):
        raise NoFeaturesError(
            "The pool model needs rows of numbers or a table. For texts, give it embeddings, or "
            "use make_pipeline(TfidfVectorizer(), PoolClassifier()), with PoolRegressor() for "
            "a target that is a number."
        )
    if cell_kind(rows) not in "OUSmM":
        return None
    try:
        encoder = TableEncoder(rows)
    except TypeError as error:
        raise TypeError(f"The argument must be a table of strings and numbers: {error}") from error
    if unused := [(column_names(rows) or range(at + 1))[at] for at in encoder.free_text]:
        logger.warning(
            "The pool model leaves out the columns %s, which hold text that seldom repeats. If "
            "that is numbers or dates, convert them first, as querykit.datasets.load_file does. "
            "For free text, put a vectoriser in a ColumnTransformer before the model.",
            unused,
        )
    return encoder
