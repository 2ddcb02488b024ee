"""A regressor for few labels, which knows how far to trust each prediction."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from querykit._inputs.blocks import map_blocks
from querykit._inputs.rows import indexable, n_rows, take
from querykit._inputs.targets import as_values, split_targets
from querykit._inputs.tensors import for_numpy
from querykit._inputs.types import Array, Indices, Rows, Seed
from querykit.models._forest import Forest
from querykit.models._pool import PoolModel
from querykit.models._process import LEVEL, ColumnKernel, fit_process
from querykit.models._ridge import (
    blend,
    distinct,
    inverse,
    kernel_table,
    means_of,
    some_of,
    variances_of,
)
from querykit.models._scales import Scale, scales_for
from querykit.models._views import Views
from querykit.selection._variance import Covariance

#: At most so many labels choose the settings, and shape the standard deviation.
_TUNING_LABELS, _STD_LABELS = 500, 1500
_FOREST_LABELS, _FOREST_COLUMNS, _FOREST_VALUES = 12, 300, 100_000
#: The process's held-out errors flatter it, since its settings were chosen on the same labels. So
#: the forest has this share at least, and the variance grows by this over the number of labels.
_LEAST_FOREST, _FLATTERY = 0.15, 11
#: A query adds these to a row's share of the disagreement, and to the noise.
_LEAST_DISCORD, _LEAST_NOISE = 0.1, 0.03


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
            scaled, scale = self._scaled(rows), self._scale
            parts = [scale.back(scaled, self._usual_squares)]
            if return_std:
                std = np.sqrt(self._variances(rows)[:, None] * self._std_factor) * scale.spread
                parts.append(std * scale.stretch(scaled) * scale.unit)
            return np.stack(parts, axis=1)

        found = np.concatenate(list(self._by_block(predict, X)))
        found = found[..., 0] if self._is_flat else found
        return (found[:, 0], found[:, 1]) if return_std else found[:, 0]

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return R² on the rows that have a label."""
        predicted = self.predict(X)
        at, _, values = split_targets(y, len(predicted), "regression", self.missing_label)
        weights = None if sample_weight is None else np.asarray(for_numpy(sample_weight))[at]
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
        if abs(as_values(labels, len(labels))).max() > 1e300:
            raise ValueError("Targets beyond 1e300 would overflow. Give them in a larger unit.")

    def _unlearn(self) -> None:
        super()._unlearn()
        self.__dict__.pop("n_outputs_", None)
        self._columns: ColumnKernel | None = None

    def _learn(self, X: Rows, y: Array, no_label: Any = None) -> Self:
        pool, values = self._views, np.asarray(y, np.float64).reshape(len(y), -1)
        rows, _, row_of = distinct(pool.transform(X))
        m, scales = n_rows(rows), scales_for(values)
        losses, settings = zip(*(self._tune(rows, row_of, values, s) for s in scales), strict=True)
        self._scale = scales[best := int(np.argmin(losses))]
        self._columns, self.kernel_weights_, self._noise = settings[best]
        targets = means_of(self._scale.forward(values), row_of)
        precision = inverse(kernel_table(self._kernel, rows, LEVEL, self._noise))
        self._dual, self._labeled, diagonal = precision @ targets, rows, precision.diagonal().copy()
        errors = self._dual / diagonal[:, None]
        self._forest, self.forest_weight_ = None, 0.0
        is_small = rows["given"].shape[1] <= _FOREST_COLUMNS and targets.size <= _FOREST_VALUES
        if m >= _FOREST_LABELS and is_small:
            self._forest = Forest(rows["given"], targets, pool.seed)
            step = self._forest.held_out - targets + errors
            self.forest_weight_ = _LEAST_FOREST + (1 - _LEAST_FOREST) * blend(errors, step)
            errors -= self.forest_weight_ * step
        # The median of a squared normal number is 0.455, and no outlier moves it.
        self._usual_squares = np.median(errors**2, axis=0) / 0.455
        self._std_factor = (diagonal @ errors**2 + 3) / (m + 3) * (1 + _FLATTERY / m)
        self._known = take(rows, some_of(m, _STD_LABELS, pool.seed))
        table = kernel_table(self._kernel, self._known, LEVEL, self._noise)
        self._factor = linalg.cholesky(table, lower=True)
        self._n_labels, self._is_flat, self.n_outputs_ = len(y), np.ndim(y) == 1, values.shape[1]
        return self

    def _tune(self, rows: Views, row_of: Indices, values: Array, scale: Scale) -> tuple[float, Any]:
        """Return the held-out error on a scale, and the settings of the process that gave it."""
        some = some_of(n_rows(rows), _TUNING_LABELS, self._views.seed)
        rows, targets = take(rows, some), means_of(scale.forward(values), row_of)[some]
        settings = fit_process(self._views, self._views.with_standard(rows), targets)
        self._columns, self.kernel_weights_, noise = settings
        precision = inverse(kernel_table(self._kernel, rows, LEVEL, noise))
        held_out = scale.back(targets - precision @ targets / precision.diagonal()[:, None])
        errors = abs(held_out - means_of(values, row_of)[some]).mean(axis=0)
        return float(np.log(errors + 1e-300).sum()), settings

    def _kernel(self, a: Views, b: Views) -> Array:
        table = super()._kernel(a, b)
        if self._columns is not None:
            table += self._columns(*map(self._views.with_standard, (a, b)))
        return table

    def _scaled(self, rows: Views) -> Array:
        assert self._labeled is not None
        values: Array = (self._kernel(rows, self._labeled) + LEVEL) @ self._dual
        if self._forest is not None:
            votes = self._forest.predict(rows["given"])[0]
            values += self.forest_weight_ * (votes - values)
        return values

    def _variances(self, rows: Views) -> Array:
        between = self._kernel(self._known, rows) + LEVEL
        explained = linalg.solve_triangular(self._factor, between, lower=True, check_finite=False)
        own = variances_of(self._kernel, rows) + LEVEL - np.square(explained).sum(axis=0)
        variances: Array = own.clip(min=0) + self._noise
        return variances

    def _query_process(self) -> tuple[Covariance, float]:
        if self._labeled is None:
            return super()._query_process()
        return self._kernel, self._noise + _LEAST_NOISE

    def _query_weights(self, X: Rows, rows: Views) -> Array:
        """Weigh rows where a bend has hidden large errors, and where the models disagree."""
        scaled = map_blocks(lambda at: self._scaled(take(rows, at)), n_rows(rows), 1024)
        weights: Array = self._scale.stretch(scaled).mean(axis=1)
        if self._forest is not None:
            votes, variances = self._forest.predict(rows["given"])
            discord = (variances + (votes - scaled) ** 2).sum(axis=1)
            weights *= np.sqrt(discord / (discord.mean() + 1e-12) + _LEAST_DISCORD)
        return weights

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_outputs_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
