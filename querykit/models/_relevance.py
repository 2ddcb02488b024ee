"""A fast classifier that ranks one rare class first."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from querykit._compat import Versioned
from querykit._inputs.types import Array, Rows
from querykit.selection._features import Matrix, squared_norms

#: The inverse penalty for rows of length 1, and how much more the relevant rows weigh in all.
_C, _RATIO = 0.11, 9.8
_FOLDS = 3
#: The slope of the logits in the decision values, before the labels say otherwise.
_SLOPE = 3.0


@dataclass(kw_only=True, eq=False, repr=False)
class RelevanceClassifier(Versioned, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A linear SVM for finding a rare class among texts. See :doc:`/rare_rows`.

    It tells `positive` from all other classes, and does not tell those apart. It trains in a moment
    on sparse rows, such as those of :class:`~querykit.embeddings.SearchVectorizer`.

    Parameters
    ----------
    positive : label, default=1
        The class that is sought.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> model = RelevanceClassifier().fit([[0.0], [1.0], [2.0], [9.0]], [0, 0, 0, 1])
    >>> model.predict([[0.5], [12.0]])
    array([0, 1])
    """

    positive: Any = 1

    def fit(self, X: Rows, y: Any) -> Self:
        """Learn from rows that all have a label."""
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
        check_classification_targets(y)
        classes, self._counts = np.unique(y, return_counts=True)
        self._at = place_of(self.positive, classes, "RelevanceClassifier")
        #: Filled on first use, since a search asks for no probabilities.
        self._calibration: list[float] = []
        self.classes_, self._labeled = classes, (X, y == self.positive)
        self._weights = _fit_svm(*self._labeled)
        return self

    def decision_function(self, X: Rows) -> Array:
        """Return values that rank the rows. They lean towards `positive`, so 0 is no border."""
        values = self._relevance(X)
        if len(self.classes_) == 2:
            return -values if self._at == 0 else values
        return np.outer(values, np.where(np.arange(len(self.classes_)) == self._at, 1, -1))

    def predict_proba(self, X: Rows) -> Array:
        """Return probabilities that are calibrated on the labelled rows."""
        values, others = self._relevance(X), self._counts * (self.classes_ != self.positive)
        if self._at is None or not others.any():
            return np.tile(self._counts / self._counts.sum(), (len(values), 1))
        self._calibration[:] = slope, intercept = self._calibration or self._calibrate()
        chance = expit(slope * values + intercept)
        proba = np.outer(1 - chance, others / others.sum())
        proba[:, self._at] = chance
        return proba

    def predict(self, X: Rows) -> Array:
        """Return the likeliest class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[best]
        return labels

    def _relevance(self, X: Rows) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=[np.float64, np.float32], reset=False)
        weights, intercept = self._weights
        # In the rows' own precision, or all of them would be converted.
        return np.asarray(X @ weights.astype(X.dtype), np.float64) + intercept

    def _calibrate(self) -> tuple[float, float]:
        """Return Platt's slope and intercept, from held-out decision values."""
        X, is_positive = self._labeled
        values, n_folds = self._relevance(X), min(_FOLDS, np.bincount(is_positive).min())
        folds = np.argsort(np.argsort(is_positive, kind="stable")) % n_folds
        for is_out in (folds == fold for fold in range(n_folds) if n_folds > 1):
            weights, intercept = _fit_svm(X[~is_out], is_positive[~is_out])
            values[is_out] = X[is_out] @ weights + intercept
        signs = np.where(is_positive, 1, -1)

        def loss(params: Array) -> float:
            # By its logarithm, since a slope under 0 would turn the ranking round.
            logits = _SLOPE * np.exp(params[0]) * values + params[1]
            return float(params[0] ** 2 / 2 - log_expit(signs * logits).sum())

        log_slope, intercept = minimize(loss, [0, 0], bounds=[(-3, 3), (None, None)]).x
        return _SLOPE * np.exp(log_slope), intercept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.poor_score = True
        return tags


def _fit_svm(X: Matrix, is_positive: Array) -> tuple[Array, float]:
    """Return the weights of the columns as they are, and the intercept."""
    n, n_positive = len(is_positive), int(is_positive.sum())
    if n_positive in (0, n):
        return np.zeros(X.shape[1]), 0.0
    means, spreads, used = np.zeros(X.shape[1]), np.ones(X.shape[1]), np.arange(X.shape[1])
    if sparse.issparse(X):
        # A few labelled texts use few of the columns.
        used, columns = np.unique(X.indices, return_inverse=True)
        parts = X.data, columns.astype(np.int32), X.indptr.astype(np.int32)
        X = sparse.csr_array(parts, (n, max(1, len(used))))
    else:
        X = (scaler := StandardScaler()).fit_transform(X)
        means, spreads = scaler.mean_, scaler.scale_
    length = np.sqrt(squared_norms(X).mean()) or 1.0
    heavier = np.where(is_positive, _RATIO * (n - n_positive) / n_positive, 1)
    svm = LinearSVC(C=_C, random_state=0).fit(X / length, is_positive, heavier / heavier.mean())
    weights = np.zeros(len(means))
    weights[used] = svm.coef_[0, : len(used)] / length
    return weights / spreads, float(svm.intercept_[0] - means @ (weights / spreads))


def place_of(positive: Any, classes: Array, who: str) -> int | None:
    """Return which class is `positive`, or None if no row of it was met yet."""
    labels = np.asarray(classes).tolist()
    if positive in labels:
        return int(labels.index(positive))
    if labels and isinstance(positive, str) != isinstance(labels[0], str):
        raise ValueError(
            f"{who} has positive={positive!r}, which cannot be a label like {labels[0]!r}. "
            f"Name the label that you are looking for, as in {who}(positive={labels[-1]!r})."
        )
    return None
