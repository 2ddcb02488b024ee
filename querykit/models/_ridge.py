"""Kernel ridge regression on one-hot labels, with all its settings chosen by leaving one out."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from querykit._inputs.blocks import blocks
from querykit._inputs.params import make_rng
from querykit._inputs.rows import n_rows, take
from querykit._inputs.types import Array, Indices
from querykit.models._views import Views
from querykit.selection._features import Matrix, like
from querykit.selection._herding import first_copies
from querykit.selection._variance import Covariance

#: The variance of a constant term, beside kernels whose variances add up to 1.
OFFSET = 0.05
#: The noise that is expected before any label.
FIRST_NOISE = 0.05
#: How far, in natural logarithms, the weights are expected to lie from their first values.
_WEIGHT_SPREAD, _WEIGHT_LIMIT = 1.5, 6.0
#: Likewise for the factor from scores to logits.
_SHARPNESS_SPREAD = 0.3


def distinct(rows: Views) -> tuple[Views, Indices, Indices]:
    """Return the distinct rows, their positions, and which of them each row is.

    Copies become one row, since a copy that is left out would be predicted by its twin.
    """
    first, row_of = np.unique(first_copies(rows["given"]), return_inverse=True)
    return take(rows, first), first, row_of


def means_of(targets: Matrix, row_of: Indices) -> Array:
    """Return the mean targets of each distinct row's copies."""
    shares = sparse.csr_array((1 / np.bincount(row_of)[row_of], (row_of, np.arange(len(row_of)))))
    means: Array = like(shares @ targets, False)
    return means


def some_of(n: int, most: int, seed: int) -> Indices:
    """Return up to `most` of `n` positions, ascending."""
    return np.sort(make_rng(seed).permutation(n)[:most])


def kernel_table(kernel: Covariance, rows: Views, offset: float, noise: float) -> Array:
    """Return the covariance of the rows' labels."""
    m = n_rows(rows)
    table = np.empty((m, m))
    for block in blocks(m, 1024):
        table[block] = kernel(take(rows, block), rows) + offset
    table.flat[:: m + 1] += noise
    return table


def variances_of(kernel: Covariance, rows: Views) -> Array:
    """Return the kernel between each row and itself."""
    parts = (take(rows, at) for at in blocks(n_rows(rows), 128))
    return np.concatenate([kernel(part, part).diagonal().copy() for part in parts])


def inverse(matrix: Array) -> Array:
    """Return the inverse of a positive definite matrix, which is overwritten."""
    return inverse_and_log_determinant(matrix)[0]


def inverse_and_log_determinant(matrix: Array) -> tuple[Array, float]:
    """Do :func:`inverse`, and also return the logarithm of the matrix's determinant."""
    factor, status = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if status:
        raise np.linalg.LinAlgError("The kernel between the labelled rows is not positive.")
    log_determinant = 2 * float(np.log(factor.diagonal()).sum())
    lower: Array = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    for block in blocks(len(lower), 1024):
        lower[: block.stop, block] += np.tril(lower[block, : block.stop], block.start - 1).T
    return lower, log_determinant


def kernel_weights(tables: Array, targets: Array, counts: Array) -> tuple[Array, float]:
    """Return the kernels' weights, which add up to 1, and the noise.

    They minimise the leave-one-out error of the rows that `counts` marks, and few labels move them
    little from equal weights. `tables` has each kernel between the labelled rows.
    """
    n_kernels, m = len(tables), len(targets)
    parts = np.concatenate([tables + OFFSET, np.eye(m)[None]]).reshape(n_kernels + 1, -1)
    start = np.log(np.r_[np.full(n_kernels, 1 / n_kernels), FIRST_NOISE])
    strength = np.sqrt(max(targets.shape[1] - 1, 1)) * counts.sum() / 2

    def loss(logs: Array) -> tuple[float, Array]:
        weights = np.exp(logs)
        precision = inverse((weights @ parts).reshape(m, m))
        dual, diagonal = precision @ targets, precision.diagonal()[:, None]
        errors = counts[:, None] * dual / diagonal
        total = np.square(errors).sum() + 1e-9
        by_row = np.square(errors).sum(axis=1, keepdims=True) / diagonal
        slope = precision @ (by_row * precision) - precision @ (errors / diagonal) @ dual.T
        shift = (logs - start) / _WEIGHT_SPREAD
        gradient = 2 * strength / total * weights * (parts @ slope.ravel())
        return strength * np.log(total) + shift @ shift / 2, gradient + shift / _WEIGHT_SPREAD

    bounds = np.c_[start - _WEIGHT_LIMIT, start + _WEIGHT_LIMIT]
    options = {"maxiter": 10, "ftol": 1e-4}
    found = np.exp(minimize(loss, start, jac=True, bounds=bounds, options=options).x)
    return found[:-1] / found[:-1].sum(), max(found[-1] / found[:-1].sum(), 1e-3)


def blend(errors: Array, step: Array) -> float:
    """Return the share of `step`, from 0 to 1, that best removes `errors`. Few rows give less."""
    squares = np.square(step).sum(axis=1)
    return float(np.clip((errors * step).sum() / (squares.sum() + 5 * squares.mean() + 1e-9), 0, 1))


def sharpness(scores: Array, codes: Indices) -> float:
    """Return the factor that turns held-out scores into the logits of calibrated probabilities."""
    n_classes = scores.shape[1]
    expected = np.log(1.9 + 1.75 * np.log(n_classes))

    def loss(log: float) -> float:
        fit = log_softmax(np.exp(log) * scores, axis=1)[np.arange(len(codes)), codes].sum()
        return float(((log - expected) / _SHARPNESS_SPREAD) ** 2 / 2 - fit)

    found = np.exp(minimize_scalar(loss, bounds=(-2, 5), options={"xatol": 1e-4}).x)
    # With few labels a class, a row that is left out gets smaller scores than a new row would.
    return float(found * (1 - 2.5 / (10 + len(codes) / n_classes)))
