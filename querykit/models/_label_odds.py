"""Turn a score for each of several labels into calibrated probabilities, and into decisions."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from querykit._inputs.types import Array

#: The weights of :func:`_terms` before any label, and how far they are expected to lie from these.
_FIRST, _SPREADS = np.array([4.0, 0.0, 0.7, -0.5]), np.array([2.0, 2.0, 0.3, 1.0])
#: A model that knows nothing would get its best F1 by giving every row every label.
_LOWEST_THRESHOLD = 0.05


class LabelOdds:
    """One logistic regression for all labels, on a label's score and on how common it is.

    Most labels have too few rows to be calibrated alone.
    """

    def __init__(self, held_out: Array, targets: Array, counts: Array, n_rows: int) -> None:
        """Fit the scores that some rows got without their `targets`. `counts` is of all rows."""
        self._rates = (counts + 0.5) / (n_rows + 1)
        rates = (counts - targets + 0.5) / n_rows
        terms = np.reshape(_terms(held_out, rates), (len(_FIRST), -1))
        truth = targets.ravel()

        def loss(shifts: Array) -> tuple[float, Array]:
            logits = (_FIRST + _SPREADS * shifts) @ terms
            fit = np.logaddexp(0, logits).sum() - truth @ logits
            return fit + shifts @ shifts / 2, _SPREADS * (terms @ (expit(logits) - truth)) + shifts

        self._weights = _FIRST + _SPREADS * minimize(loss, 0 * _FIRST, jac=True).x
        # The best threshold for F1 is half of the F1 that it gives.
        proba = np.sort(expit(self._weights @ terms))[::-1]
        expected = 2 * proba.cumsum() / (np.arange(1, len(proba) + 1) + proba.sum())
        self.threshold = max(float(expected.max() / 2), _LOWEST_THRESHOLD)
        self._is_seen, self._is_sure = counts > 0, counts == n_rows

    def proba(self, scores: Array) -> Array:
        """Return each label's probability."""
        terms = zip(self._weights, _terms(scores, self._rates), strict=True)
        proba: Array = expit(sum(weight * term for weight, term in terms))
        return proba

    def chosen(self, scores: Array) -> Array:
        """Mark the labels to predict."""
        chosen: Array = (self.proba(scores) > self.threshold) & self._is_seen | self._is_sure
        return chosen


def _terms(scores: Array, rates: Array) -> list[Array]:
    # Most rows have some label, so the best of a row is likely even if its score is low.
    lag = scores - scores.max(axis=1, keepdims=True)
    return list(np.broadcast_arrays(scores - rates, lag, logit(rates), 1.0))
