"""Choose the rows whose labels would most reduce a regressor's squared error.

The regressor need not suit the data. A Gaussian process that is fitted to the labels says what the
truth may be, and kernel ridge regression stands in for how the regressor takes up a new label.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, optimize, sparse

from querykit._inputs.blocks import map_blocks
from querykit._inputs.params import make_rng
from querykit._inputs.rows import n_rows, take
from querykit._inputs.types import Array, Indices, Scores
from querykit.selection._features import Matrix, like, squared_distances
from querykit.selection._variance import (
    Covariance,
    Gaussian,
    GaussianProcess,
    first_best,
    median_squared_distance,
)

#: The kernel is fitted on so many labels, in so many steps, and predicts from so many.
_FITTED_LABELS, _STEPS, _MOST_LABELS = 300, 12, 2000
#: The prior mean of the noise's logarithm, and the least noise, for targets of variance 1.
_LOG_NOISE, _LEAST_NOISE = -2.0, 1e-3
#: A model that is not linear is taken to have a kernel of exp(-this) at the median distance.
_AT_MEDIAN, _RIDGE = 2.0, 0.5
#: A linear model is taken to be ridge regression with this penalty, and this intercept variance.
_LINEAR_RIDGE, _INTERCEPT = 1.0, 10.0
#: Predictions are linear if a plane leaves less than this share of their variance.
_CURVED = 1e-4


@dataclass(frozen=True)
class Smooth:
    """The kernel ``1 + height·exp(-d²)``, where d is measured on stretched columns."""

    #: One factor for each column, or one for all.
    scales: Array
    height: float = 1.0
    #: Whether long tails are drawn in first, which needs standardised columns.
    damps: bool = False

    def features(self, rows: Matrix) -> Matrix:
        """Return the rows on which distances are measured."""
        if sparse.issparse(rows):
            return rows * self.scales[0]
        return (np.arcsinh(rows) if self.damps else rows) * self.scales

    def __call__(self, a: Matrix, b: Matrix) -> Array:
        left = self.features(a)
        origin = None if sparse.issparse(a) else np.zeros(a.shape[1])
        table = Gaussian(1.0, origin)(left, left if a is b else self.features(b))
        table *= self.height
        table += 1
        return table

    @classmethod
    def of(cls, rows: Matrix, *, by_column: bool) -> Self:
        """Return the kernel in which the median distance is 1. All columns count alike."""
        scales = np.ones(1)
        if by_column:
            spreads = np.arcsinh(rows).std(axis=0)
            # A rare category would otherwise lie far from all other rows.
            is_flag = ((rows == rows.min(axis=0)) | (rows == rows.max(axis=0))).all(axis=0)
            spreads[is_flag] = np.ptp(np.arcsinh(rows[:, is_flag]), axis=0) / np.sqrt(2)
            scales = 1 / np.where(spreads > 0, spreads, 1)
        return cls(scales, damps=by_column).with_median(rows, 1.0)

    def with_median(self, rows: Matrix, squared: float) -> Self:
        """Return the kernel of height 1 in which the median squared distance is as given."""
        factor = np.sqrt(squared / median_squared_distance(self.features(rows)))
        return type(self)(self.scales * factor, damps=self.damps)

    def fitted(self, rows: Matrix, y: Array) -> tuple[Self, float]:
        """Return the kernel and the noise under which standardised targets are likeliest."""
        d = len(self.scales)
        found = optimize.minimize(
            log_loss,
            np.r_[np.zeros(d + 1), _LOG_NOISE],
            args=(_squared_gaps(self.features(rows), d), y),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-8, 6)] * (d + 2),
            options={"maxfun": _STEPS, "maxiter": _STEPS},
        ).x
        # Rounded, so that the last digits of a BLAS cannot change a batch.
        *stretches, height, noise = np.exp(found.round(3))
        return type(self)(
            self.scales * np.sqrt(stretches), height, self.damps
        ), noise + _LEAST_NOISE


def _squared_gaps(rows: Matrix, n_groups: int) -> Array:
    """Return the squared distances of all pairs, with a line for each column or one for all."""
    if n_groups == 1:
        return squared_distances(rows, rows).clip(min=0).reshape(1, -1)
    gaps = rows.T[:, :, None] - rows.T[:, None]
    return np.asarray(np.square(gaps, out=gaps).reshape(n_groups, -1))


def log_loss(logs: Array, gaps: Array, y: Array) -> tuple[float, Array]:
    """Return minus the log posterior of a kernel's settings, up to a constant, and its gradient.

    The settings are the logarithms of each column's weight, of the height and of the noise.
    """
    (n, n_outputs), weights, (height, noise) = y.shape, np.exp(logs[:-2]), np.exp(logs[-2:])
    table = height * np.exp(-(weights @ gaps).clip(max=150)).reshape(n, n)
    factor = linalg.cholesky(table + 1 + (noise + _LEAST_NOISE) * np.eye(n), lower=True)
    inverse = linalg.cho_solve((factor, True), np.eye(n), check_finite=False)
    dual = inverse @ y
    # Outputs are often alike, so together they count as one.
    slope = (inverse - dual @ dual.T / n_outputs) / 2
    loss = np.vdot(y, dual) / n_outputs / 2 + np.log(factor.diagonal()).sum()
    gradient = np.r_[
        -weights * (gaps @ (slope * table).ravel()), np.vdot(slope, table), noise * slope.trace()
    ]
    # Normal priors keep the weights near their mean, and that near the start.
    mean = logs[:-2].mean()
    apart, off = logs[:-2] - mean, logs[-1] - _LOG_NOISE
    loss += (apart @ apart + mean**2 + logs[-2] ** 2 + off**2 / 2) / 2
    return loss, gradient + np.r_[apart + mean / len(apart), logs[-2], off / 2]


def linear(a: Array, b: Array) -> Array:
    """Return the kernel of ridge regression."""
    return np.asarray(a @ b.T + _INTERCEPT)


def is_linear(rows: Array, predicted: Array) -> bool:
    """Tell whether predictions lie on a plane, with enough rows to see that they might not."""
    centred = predicted - predicted.mean(axis=0)
    design = rows - rows.mean(axis=0)
    left = centred - design @ np.linalg.lstsq(design, centred, rcond=None)[0]
    is_flat = np.square(left).sum() < _CURVED * np.square(centred).sum()
    return bool(is_flat and len(rows) > rows.shape[1] + 2)


@dataclass(frozen=True, kw_only=True)
class ErrorReduction(GaussianProcess):
    """A Gaussian process for the truth, and a model that is to come near it.

    With S the model's kernel conditioned on the labels, a label at x moves the prediction at j by
    ``g(j) = S(j, x) / (S(x, x) + ridge)`` times the error at x. With M the expected product of two
    rows' errors, the squared error then falls by ``Σ_j 2·g(j)·M(j, x) - g(j)²·(M(x, x) + noise)``.
    """

    #: The same rows, with the model's kernel, and with its ridge as the noise.
    model: GaussianProcess
    #: What the model predicts for the rows, in standard units, with shape (n_samples, n_outputs).
    predicted: Array
    #: The process's mean is the kernel with these labelled rows, times `dual`.
    anchors: Matrix
    dual: Array

    @classmethod
    def of(
        cls, start: Smooth, rows: Matrix, shares: Array, labeled: Matrix, y: Array, predicted: Array
    ) -> Self:
        """Fit the process to standardised targets, and see from `predicted` what the model is."""
        order = make_rng(0).permutation(len(y))
        few, many = np.sort(order[:_FITTED_LABELS]), np.sort(order[:_MOST_LABELS])
        labeled = like(labeled, sparse.issparse(rows))
        kernel, noise = start.fitted(labeled[few], y[few])
        anchors = labeled[many]
        table = kernel(anchors, anchors) + noise * np.eye(len(many))
        dual = linalg.cho_solve(linalg.cho_factor(table), y[many])
        own: tuple[Covariance, float] = kernel.with_median(rows, _AT_MEDIAN), _RIDGE
        if start.damps and is_linear(rows, predicted):
            own = linear, _LINEAR_RIDGE
        model = GaussianProcess(own[0], rows, shares, labeled, own[1])
        given = {"predicted": predicted, "anchors": anchors, "dual": dual}
        return cls(kernel, rows, shares, labeled, noise, model=model, **given)

    def _bias(self, rows: Matrix, predicted: Array) -> Array:
        """Return the model's expected errors, scaled so that products are means over outputs."""
        errors = self.kernel(rows, self.anchors) @ self.dual - predicted
        return np.asarray(errors / np.sqrt(errors.shape[1]))

    def gains_at(self, rows: Matrix, predicted: Array) -> Scores:
        """Return what each of any rows would gain as a first pick. It may be negative."""
        sample, labeled = self._thinned()
        others, shares = self.rows[sample], self.shares[sample] / self.shares[sample].sum()
        moves, doubts = (each._covariances(labeled, others) for each in (self.model, self))
        their_bias = self._bias(others, self.predicted[sample])

        def gain(block: slice) -> Array:
            some = take(rows, block)
            bias = self._bias(some, predicted[block])
            (between, own), (errors, variance) = moves(some), doubts(some)
            steps = between / (own + self.model.noise)[:, None]
            squared = variance + np.square(bias).sum(axis=1) + self.noise
            errors += bias @ their_bias.T
            return np.asarray((steps * (2 * errors - steps * squared[:, None])) @ shares)

        return map_blocks(gain, n_rows(rows), 256)

    def _greedy(
        self, at: Indices, labeled: Indices, k: int, weights: Array
    ) -> tuple[Indices, Scores]:
        rows, shares = self.rows[at], self.shares[at] / self.shares.sum()
        doubts, taken, copies_of = self._conditioned(rows, labeled)
        bias = self._bias(rows, self.predicted[at])
        errors = doubts + bias @ bias.T
        cov = self.model._conditioned(rows, labeled)[0]
        reach, overlap = (np.einsum("ij,ij,j->i", cov, each, shares) for each in (cov, errors))
        variance, squared = cov.diagonal().copy(), errors.diagonal() + self.noise
        picks, gains = np.zeros(k, np.intp), np.zeros(k)
        # A label takes s·sᵀ from S, and g·hᵀ + h·gᵀ from M. Neither is ever written out.
        all_s, all_g, all_h = np.zeros((3, k, len(at)))
        for number in range(k):
            S, G, H = all_s[:number], all_g[:number], all_h[:number]
            divisor = variance.clip(min=0) + self.model.noise
            scores = (2 * overlap - squared * reach / divisor) / divisor
            picks[number] = pick = first_best(np.where(taken == taken.min(), scores, -np.inf))
            gains[number] = -np.inf if taken[pick] else scores[pick]
            taken[copies_of(pick) & (taken == 0)], taken[pick] = 1, 2
            root = np.sqrt(divisor[pick])
            s = (cov[pick] - S[:, pick] @ S) / root
            g = s / root
            h = errors[pick] - G[:, pick] @ H - H[:, pick] @ G - squared[pick] / 2 * g
            ws, wh = shares * s, shares * h
            along = cov @ ws - (S @ ws) @ S
            reach -= s * (2 * along - s * (s @ ws))
            overlap -= s * (errors @ ws - (G @ ws) @ H - (H @ ws) @ G)
            overlap -= h * (along - s * (s @ ws)) / root
            overlap -= g * (cov @ wh - (S @ wh) @ S - s * (s @ wh))
            variance -= s**2
            squared -= 2 * g * h
            all_s[number], all_g[number], all_h[number] = s, g, h
        return picks, gains


class MeanMatching(GaussianProcess):
    """Choose rows so that the labelled ones are spread as the pool is (Chen et al., 2010).

    Each pick brings the labelled rows' mean in the kernel's space nearest to the pool's.
    """

    def gains(self, rows: Matrix) -> Scores:
        sample, labeled = self._thinned()
        others, shares = self.rows[sample], self.shares[sample] / self.shares[sample].sum()

        def gain(block: slice) -> Array:
            some = take(rows, block)
            near = self._near(some, labeled) / (len(labeled) + 1)
            return np.asarray(self.kernel(some, others) @ shares - near)

        return map_blocks(gain, n_rows(rows), 256)

    def _near(self, rows: Matrix, labeled: Indices) -> Array:
        if not len(labeled):
            return np.zeros(n_rows(rows))
        return np.asarray(self.kernel(rows, take(self.labeled, labeled)).sum(axis=1))

    def _greedy(
        self, at: Indices, labeled: Indices, k: int, weights: Array
    ) -> tuple[Indices, Scores]:
        rows, shares = self.rows[at], self.shares[at]
        _, taken, copies_of = self._conditioned(rows, labeled)
        table = self.kernel(rows, rows)
        mean, near = table @ shares / (shares.sum() or 1), self._near(rows, labeled)
        picks, gains = np.zeros(k, np.intp), np.zeros(k)
        for number in range(k):
            count = len(labeled) + number + 1
            scores = np.where(taken == taken.min(), mean - near / count, -np.inf)
            picks[number] = pick = first_best(scores)
            # The share of the pool that the row stands for, by which regions take turns.
            gains[number] = 0 if taken[pick] else shares.sum() / self.shares.sum() / count
            taken[copies_of(pick) & (taken == 0)], taken[pick] = 1, 2
            near += table[pick]
        return picks, gains
