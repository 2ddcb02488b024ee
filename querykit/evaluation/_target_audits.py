"""Audits of a model that gives numbers, or several labels a row."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from querykit._inputs.errors import refuse_rows
from querykit._inputs.params import check_pool_size
from querykit._inputs.rows import column_names, to_numpy
from querykit._inputs.targets import LabelFormat, as_values, in_order, split_targets
from querykit._inputs.types import Array, Seed
from querykit.evaluation._audit import BaseAudit
from querykit.evaluation._design import rank_labels, rank_values
from querykit.evaluation._estimate import Estimate
from querykit.measures._uncertainty import as_proba


class RegressionAudit(BaseAudit):
    """Draws rows for people to measure, and estimates from them a regressor's error on the pool.

    It works as :class:`Audit` does. An error far larger than all audited ones cannot be foreseen,
    which matters more for the RMSE than for the MAE. See :doc:`/evaluation`.

    Parameters
    ----------
    predicted : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The model's values on the pool, over which the drawn rows are spread.
    std : array-like of the same shape, optional
        The model's standard deviations. Rows with a large one are drawn more often.
    random_state : int, RandomState or Generator, optional

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = load_diabetes(return_X_y=True)
    >>> predicted, truth = LinearRegression().fit(X[:50], y[:50]).predict(X[50:]), y[50:]
    >>> audit = RegressionAudit(predicted, random_state=0)
    >>> idx = audit.query(100)
    >>> found = audit.mae(idx, truth[idx], predicted[idx])
    >>> bool(found.low < abs(truth - predicted).mean() < found.high)
    True
    """

    _if_passed_over = "errors on them as large as the audited rows suggest"

    def __init__(
        self, predicted: ArrayLike, *, std: ArrayLike | None = None, random_state: Seed = None
    ) -> None:
        values = _columns(predicted, "predicted")
        check_pool_size(len(values))
        spread = np.zeros(len(values)) if std is None else _columns(std, "std").mean(axis=1)
        if len(spread) != len(values) or (spread < 0).any():
            raise ValueError(f"std must hold a number from 0 up for each of {len(values)} rows.")
        super().__init__(*rank_values(values.mean(axis=1), spread), random_state)

    def mae(self, idx: ArrayLike, y_true: ArrayLike, y_pred: ArrayLike) -> Estimate:
        """Estimate the mean absolute error on the pool, over all outputs.

        Parameters
        ----------
        idx : array-like of int
            The rows from all calls of :meth:`query` so far.
        y_true : array-like
            Their true values. None or NaN marks a row that got no answer, which widens the
            interval.
        y_pred : array-like
            The model's values for them. This may be a later model, if it was not trained on the
            pool's rows.
        """
        return self._error(idx, y_true, y_pred, 1)

    def rmse(self, idx: ArrayLike, y_true: ArrayLike, y_pred: ArrayLike) -> Estimate:
        """Estimate the root of the mean squared error. The arguments are those of :meth:`mae`."""
        return self._error(idx, y_true, y_pred, 2)

    def _error(self, idx: Any, y_true: Any, y_pred: Any, power: int) -> Estimate:
        rows = self._checked(idx, y_true=y_true, y_pred=y_pred)
        predicted = _columns(y_pred, "y_pred")
        y_true = in_order(y_true, column_names(y_pred) if predicted.shape[1] > 1 else None)
        given, _, values = split_targets(y_true, len(rows), "regression", "")
        truth = _columns(values, "y_true") if len(given) else predicted[:0]
        if truth.shape[1] != predicted.shape[1]:
            raise ValueError(
                f"y_true has {truth.shape[1]} outputs and y_pred {predicted.shape[1]}. "
                "Give both the same columns."
            )
        sample, n = self._sample_of(rows[given], len(rows)), len(self._order)
        return sample.mean_error(truth, predicted[given], power, n, with_audited=True)


class MultilabelAudit(BaseAudit):
    """Draws rows for people to label, and estimates a multi-label model's micro-F1 on the pool.

    It works as :class:`Audit` does.

    Parameters
    ----------
    proba : array-like of shape (n_samples, n_labels)
        The model's probability of each label on the pool.
    random_state : int, RandomState or Generator, optional

    Examples
    --------
    >>> proba = np.random.default_rng(0).beta(0.2, 0.6, (2000, 4))
    >>> truth = np.random.default_rng(1).random(proba.shape) < proba
    >>> audit = MultilabelAudit(proba, random_state=0)
    >>> idx = audit.query(200)
    >>> found = audit.micro_f1(idx, truth[idx], proba[idx] > 0.5)
    >>> 0.7 < found.low < found.high < 0.9
    True
    """

    _if_passed_over = "answers to them as good or as bad as any audited row's"

    def __init__(self, proba: ArrayLike, *, random_state: Seed = None) -> None:
        proba = to_numpy(proba)
        check_pool_size(len(np.atleast_1d(proba)))
        proba = as_proba(proba)
        refuse_rows(
            ~((proba >= 0) & (proba <= 1)).all(axis=1),
            "Values that are not probabilities",
            "Give each label's probability, from 0 to 1. If they are logits, apply a sigmoid.",
        )
        n_doubtful = np.minimum(proba, 1 - proba.astype(np.float32)).sum(axis=1, dtype=np.float64)
        super().__init__(*rank_labels(n_doubtful, np.sum(proba > 0.5, axis=1)), random_state)

    def micro_f1(self, idx: ArrayLike, y_true: Any, y_pred: Any) -> Estimate:
        """Estimate the F1 of all the pool's labels taken together.

        Its value is NaN if neither people nor the model give any audited row a label.

        Parameters
        ----------
        idx : array-like of int
            The rows from all calls of :meth:`query` so far.
        y_true : 0/1 matrix, dense or sparse, or a set of names for each row
            Their true labels. The empty set is "none of them". None, or a row of NaN, marks a row
            that got no answer, which widens the interval.
        y_pred : the same form
            The model's labels for them. This may be a later model, if it was not trained on the
            pool's rows.
        """
        rows = self._checked(idx, y_true=y_true, y_pred=y_pred)
        given, _, truth = split_targets(y_true, len(rows), "multilabel", None)
        counts = label_counts(truth, y_pred, given) if len(given) else np.zeros((0, 2))
        n_right, n_wrong = counts.sum(axis=0).tolist()
        return self._sample_of(rows[given], len(rows)).micro_f1(counts, n_right, n_wrong)


def label_counts(truth: Any, predicted: Any, rows: Any = slice(None)) -> Array:
    """Count the right and the wrong labels of those predicted `rows` that `truth` is for."""
    form, own = LabelFormat.of(predicted).widened(truth), LabelFormat.of(truth)
    if (form.row_type is None) != (own.row_type is None):
        raise ValueError("y_true and y_pred must both be sets of names, or both be 0/1 matrices.")
    if form.row_type is None and len(own.names) != len(form.names):
        raise ValueError(
            f"y_true has {len(own.names)} labels and y_pred {len(form.names)}. Give the same."
        )
    given = sparse.csr_array(form.encode(predicted), dtype=np.intp)[rows]
    true = sparse.csr_array(form.encode(truth), dtype=np.intp)
    counts = true.multiply(given).sum(axis=1), abs(true - given).sum(axis=1)
    return np.column_stack([np.ravel(each) for each in counts])


def _columns(values: Any, name: str) -> Array:
    """Return finite numbers, with a column for each output."""
    cells = np.array(to_numpy(values), ndmin=1)
    if cells.ndim > 2 or cells.shape[1:] == (0,):
        raise ValueError(
            f"{name} must have a row of numbers for each row, not shape {cells.shape}."
        )
    try:
        return np.column_stack([as_values(cells, len(cells))])
    except ValueError as error:
        raise ValueError(f"{name} must hold finite numbers. {error}") from None
