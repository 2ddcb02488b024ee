"""A Gaussian process whose labels choose a length scale for each column, and a mix of kernels."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from querykit._inputs.types import Array
from querykit.models._ridge import inverse_and_log_determinant
from querykit.models._views import WAVES, PoolViews, Views

#: The variance of a constant term, in units of the targets' variance.
LEVEL = 1.0
#: The variances before any label: of the smooth, rough, additive and linear kernels, of the pool's
#: kernels together, and of the noise.
_FIRST_OWN, _FIRST_POOL, _FIRST_NOISE = (1.0, 0.1, 0.2, 0.2), 0.1, 0.05
#: How far, in natural logarithms, the variances are expected to lie from their first values.
_SPREAD = 2.0
#: Likewise for all the columns' weights together, and for each beside the others.
_COMMON_SPREAD, _COLUMN_SPREAD = 1.0, 1.2
_LIMIT, _STEPS = 7.0, 30
#: The graphs' kernels are rounded to single precision, so each of the pool's brings this noise.
_ROUNDING = 1e-4


@dataclass(frozen=True)
class ColumnKernel:
    """Smooth, rough, additive and linear kernels on a table, with a weight for each column."""

    variances: Array
    #: Each column's inverse squared length scale. All 1 is a mean squared distance of 1.
    weights: Array

    def __call__(self, a: Views, b: Views) -> Array:
        """Return the covariance of two sets of rows."""
        table: Array = np.tensordot(self.variances, self.parts(a, b)[0], 1)
        return table

    def parts(self, a: Views, b: Views) -> tuple[Array, Array]:
        """Return the four kernels, and the distances that the first two depend on."""
        scale = np.sqrt(self.weights / (2 * len(self.weights)))
        left, right = a["standard"] * scale, b["standard"] * scale
        parts = np.empty((4, len(left), len(right)))
        np.matmul(2 * left, right.T, out=parts[3])
        squared = np.vecdot(left, left)[:, None] + np.vecdot(right, right) - parts[3]
        distances = np.sqrt(squared.clip(0, 1e4, out=squared))
        parts[0] = np.exp(-squared)
        parts[1] = np.exp(-distances)
        np.matmul(a["ranks"] * (scale**2).repeat(len(WAVES)) * 3, b["ranks"].T, out=parts[2])
        return parts, distances

    def slopes(self, rows: Views, parts: Array, distances: Array, pull: Array) -> Array:
        """Return how the sum of `pull` times the covariance grows with each weight's logarithm."""
        smooth, rough, additive, linear = self.variances
        columns, waves = rows["standard"], rows["ranks"]
        # Where two rows coincide, no weight changes their distance.
        by_square = -pull * (smooth * parts[0] + rough * parts[1] / (2 * distances + 1e-6))
        np.fill_diagonal(by_square, 0)
        slopes = 2 * by_square.sum(axis=1) @ columns**2
        slopes += 2 * (columns * ((linear * pull - by_square) @ columns)).sum(axis=0)
        slopes += 3 * additive * (waves * (pull @ waves)).sum(axis=0).reshape(-1, len(WAVES)).sum(1)
        found: Array = slopes * self.weights / (2 * len(self.weights))
        return found


def fit_process(
    pool: PoolViews, rows: Views, targets: Array
) -> tuple[ColumnKernel | None, dict[str, float], float]:
    """Return the columns' kernel if the rows are a table, the pool kernels' weights and the noise.

    They maximise the marginal likelihood of `targets`, whose columns have a variance of 1, and few
    labels move them little.
    """
    # A constant output would ask for no variance at all.
    targets = targets[:, targets.any(axis=0)] if targets.any() else targets
    (m, n_outputs), n_pool = targets.shape, len(pool.kernels)
    tables = [
        pool.covariance({name: 1}, rows, rows) + _ROUNDING * np.eye(m) for name in pool.kernels
    ]
    fixed = np.array([*tables, np.eye(m)]).reshape(n_pool + 1, -1)
    n_own, width = (4, rows["standard"].shape[1]) if pool.is_table else (0, 0)
    share = (_FIRST_POOL if n_own else 1.5) / n_pool
    start = np.log([*_FIRST_OWN[:n_own], *[share] * n_pool, _FIRST_NOISE])
    spreads = np.r_[np.full(len(start), _SPREAD), _COMMON_SPREAD, np.full(width, _COLUMN_SPREAD)]

    def settings(shifts: Array) -> tuple[ColumnKernel, Array]:
        logs, common, own = np.split(shifts * spreads, [len(start), len(start) + 1])
        variances = np.exp(start + logs)
        return ColumnKernel(variances[:n_own], np.exp(common + own)), variances[n_own:]

    def loss(shifts: Array) -> tuple[float, Array]:
        kernel, variances = settings(shifts)
        table = (variances @ fixed).reshape(m, m) + LEVEL
        if n_own:
            parts, distances = kernel.parts(rows, rows)
            table += np.tensordot(kernel.variances, parts, 1)
        precision, log_determinant = inverse_and_log_determinant(table)
        dual = precision @ targets
        pull = (n_outputs * precision - dual @ dual.T) / 2
        slopes = [variances * (fixed @ pull.ravel()), np.zeros(1)]
        if n_own:
            by_column = kernel.slopes(rows, parts, distances, pull)
            by_part = kernel.variances * np.tensordot(parts, pull, 2)
            slopes = [by_part, slopes[0], by_column.sum(keepdims=True), by_column]
        fit = n_outputs * log_determinant + (targets * dual).sum()
        return (fit + shifts @ shifts) / 2, np.concatenate(slopes) * spreads + shifts

    bounds = np.c_[-_LIMIT / spreads, _LIMIT / spreads]
    options = {"maxiter": _STEPS, "ftol": 1e-4}
    found = minimize(loss, np.zeros(len(spreads)), jac=True, bounds=bounds, options=options).x
    kernel, variances = settings(found)
    weights = dict(zip(pool.kernels, variances[:-1].tolist(), strict=True))
    return (
        kernel if n_own else None,
        weights,
        float(variances[-1] + _ROUNDING * variances[:-1].sum()),
    )
