"""A regressor for few labels, which knows how far to trust each prediction."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.base import RegressorMixin
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import r2_score

from querykit._inputs.rows import indexable, n_rows, take
from querykit._inputs.targets import as_values, split_targets
from querykit._inputs.types import Array, Rows, Seed
from querykit.models._pool import PoolModel
from querykit.models._process import LEVEL, ColumnKernel, fit_process
from querykit.models._ridge import blend, distinct, inverse, kernel_table, means_of, some_of
from querykit.models._views import Views
from querykit.selection._features import like

_TUNING_LABELS, _STD_LABELS = 500, 1500
_TREES, _FOREST_LABELS, _FOREST_COLUMNS = 100, 20, 300


@dataclass(kw_only=True, eq=False, repr=False)
class PoolRegressor(RegressorMixin, PoolModel):  # type: ignore[misc]
    """A regressor for few labels, with a standard deviation for each prediction.

    It has nothing to tune. It is a Gaussian process, mixed with a forest as far as the labels
    suggest. The unlabelled rows set the scales of the columns, and the labels show which columns
    matter. Rows may be dense or sparse, and a table may be unscaled and have categories and missing
    cells. See :doc:`/pool_model`.

    Parameters
    ----------
    random_state : int, RandomState or Generator, optional
        Seed for the sample of a large pool, and for the forest. None is the same as 0.
    missing_label : float, optional
        A value in ``y`` that marks an unlabelled row, besides None and NaN.

    Attributes
    ----------
    n_outputs_ : int
    forest_weight_ : float
        The share of the forest in the predictions.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-3, 3, (300, 2))
    >>> truth = np.sin(X[:, 0])
    >>> model = PoolRegressor().fit(X, np.where(np.arange(300) < 20, truth, np.nan))
    >>> values, std = model.predict(X, return_std=True)
    >>> model.score(X, truth) > 0.95
    True
    """

    random_state: Seed = None
    missing_label: float | None = None

    def fit(self, X: Rows, y: Any) -> Self:
        """Learn from all rows of `X`. A further fit on the same rows reuses the work on them.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame
            Labelled and unlabelled rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Numbers, with None or NaN in the rows that have no label. At most 15,000 rows may have
            one.
        """
        return self._fit(indexable(X), y, self.missing_label)

    def predict(self, X: Rows, return_std: bool = False) -> Any:
        """Return a value for each row and output, and if asked also their standard deviations.

        A standard deviation is that of the error against a new label, so it includes the noise.
        """
        X = self._checked(X)

        def predict(some: Rows) -> Array:
            rows = self._views.transform(some)
            values = self._centre + self._unit * self._values(rows)
            if not return_std:
                return values[:, None]
            return np.stack([values, np.sqrt(self._variances(rows))[:, None] * self._std_unit], 1)

        found = np.concatenate(list(self._by_block(predict, X)))
        found = found[..., 0] if self._is_flat else found
        return (found[:, 0], found[:, 1]) if return_std else found[:, 0]

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return R² on the rows that have a label."""
        predicted = self.predict(X)
        at, _, values = split_targets(y, len(predicted), "regression", self.missing_label)
        weights = None if sample_weight is None else np.asarray(sample_weight)[at]
        return float(r2_score(values, predicted[at], sample_weight=weights))

    def _fit(self, X: Rows, y: Any, marker: Any) -> Self:
        if y is None:
            raise ValueError("Training requires y to be passed, but the target y is None.")
        if getattr(getattr(y, "dtype", None), "kind", "") == "c":
            raise ValueError("Complex data not supported. Give the two parts as two outputs.")
        labeled, _, values = split_targets(y, n_rows(X), "regression", marker)
        return self._fit_rows(X, labeled, values, marker)

    def _check_labels(self, labels: Array) -> None:
        self._check_count(labels, "HistGradientBoostingRegressor")
        if not len(labels):
            raise ValueError("PoolRegressor needs at least 1 sample with a label.")
        as_values(labels, len(labels))

    def _unlearn(self) -> None:
        super()._unlearn()
        self.__dict__.pop("n_outputs_", None)
        self._columns: ColumnKernel | None = None

    def _learn(self, X: Rows, y: Array, no_label: Any = None) -> Self:
        pool, values = self._views, np.asarray(y, np.float64).reshape(len(y), -1)
        rows, _, row_of = distinct(pool.transform(X))
        self._centre, self._unit, scaled = _standardized(values)
        targets, m = means_of(scaled, row_of), n_rows(rows)
        some = some_of(m, _TUNING_LABELS, pool.seed)
        found = fit_process(pool, pool.with_standard(take(rows, some)), targets[some])
        self._columns, self.kernel_weights_, self._noise = found
        precision = inverse(kernel_table(self._kernel, rows, LEVEL, self._noise))
        self._dual, self._labeled = precision @ targets, rows
        errors = self._dual / precision.diagonal()[:, None]
        self._forest, self.forest_weight_ = None, 0.0
        if m >= _FOREST_LABELS and rows["given"].shape[1] <= _FOREST_COLUMNS:
            errors = self._fit_forest(like(rows["given"], False), targets, errors)
        squares = errors**2 * precision.diagonal()[:, None]
        self._std_unit = self._unit * np.sqrt((squares.sum(axis=0) + 3) / (m + 3))
        self._known = take(rows, some_of(m, _STD_LABELS, pool.seed))
        table = kernel_table(self._kernel, self._known, LEVEL, self._noise)
        self._factor = linalg.cholesky(table, lower=True)
        self._n_labels, self._is_flat, self.n_outputs_ = len(y), np.ndim(y) == 1, values.shape[1]
        return self

    def _fit_forest(self, columns: Array, targets: Array, errors: Array) -> Array:
        """Add a forest as far as it mends the held-out errors, and return those."""
        forest = ExtraTreesRegressor(
            _TREES, bootstrap=True, oob_score=True, random_state=self._views.seed
        ).fit(columns, targets[:, 0] if targets.shape[1] == 1 else targets)
        step = forest.oob_prediction_.reshape(targets.shape) - targets + errors
        if (weight := blend(errors, step)) < 0.05:
            return errors
        self._forest, self.forest_weight_ = forest, weight
        mended: Array = errors - weight * step
        return mended

    def _kernel(self, a: Views, b: Views) -> Array:
        table = super()._kernel(a, b)
        if self._columns is not None:
            table += self._columns(*map(self._views.with_standard, (a, b)))
        return table

    def _values(self, rows: Views) -> Array:
        values: Array = (self._kernel(rows, self._labeled) + LEVEL) @ self._dual
        if self._forest is not None:
            votes = self._forest.predict(like(rows["given"], False)).reshape(values.shape)
            values += self.forest_weight_ * (votes - values)
        return values

    def _variances(self, rows: Views) -> Array:
        between = self._kernel(self._known, rows) + LEVEL
        explained = linalg.solve_triangular(self._factor, between, lower=True, check_finite=False)
        own = self._kernel(rows, rows).diagonal() + LEVEL - np.square(explained).sum(axis=0)
        variances: Array = own.clip(min=0) + self._noise
        return variances

    def _uncertainty(self, X: Rows, rows: Views) -> Array:
        return np.zeros(n_rows(rows))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_outputs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _standardized(values: Array) -> tuple[Array, Array, Array]:
    """Return each output's centre and unit, and the values in these. Squares could overflow."""
    centre = values.min(axis=0) / 2 + values.max(axis=0) / 2
    reach = abs(values - centre).max(axis=0)
    scaled = (values - centre) / np.where(reach > 0, reach, 1)
    mean, spread = scaled.mean(axis=0), scaled.std(axis=0)
    return centre + reach * mean, reach * spread, (scaled - mean) / np.where(reach > 0, spread, 1)
