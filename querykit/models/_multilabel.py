"""Train and read the models that give a row several labels."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.svm import LinearSVC
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from querykit._inputs.blocks import blocks
from querykit._inputs.labels import n_classes
from querykit._inputs.rows import n_rows, to_numpy
from querykit._inputs.types import Array, Estimator, Rows
from querykit.measures._labels import check_label_proba

#: The decision value of a label that is certain.
_SURE = 50.0
_LINEAR = (LogisticRegression, LinearSVC, SGDClassifier)
_MOST_WEIGHTS = 2**22


def shows_multilabel(estimator: Estimator) -> bool:
    """Tell a fitted classifier that was trained on several labels a row."""
    classes = getattr(estimator, "classes_", None)
    if isinstance(classes, list) and classes and np.ndim(classes[0]):
        return True
    # MLPClassifier and RidgeClassifier have no public sign of it.
    fitted_on = getattr(getattr(estimator, "_label_binarizer", None), "y_type_", "")
    return "multilabel" in fitted_on or getattr(estimator, "multilabel_", False) is True


def padded(matrix: Any, width: int = 2) -> Any:
    """Return 0/1 labels in at least `width` columns: scikit-learn takes one for two classes."""
    if matrix.shape[1] >= width:
        return matrix
    dense = matrix.toarray() if sparse.issparse(matrix) else matrix
    return np.pad(dense, ((0, 0), (0, width - dense.shape[1])))


def varying(matrix: Any) -> Array:
    """Mark the labels that some rows have and others lack."""
    counts = np.asarray(matrix.sum(axis=0)).ravel()
    return np.asarray((counts > 0) & (counts < matrix.shape[0]))


def can_train(y: Any, target: str | None) -> bool:
    """Tell whether there is anything to learn: a number, or two rows whose labels differ."""
    if target == "regression":
        return bool(n_rows(y))
    return (
        bool(varying(y).any())
        if target == "multilabel" and _is_matrix(y)
        else n_classes(to_numpy(y)) > 1
    )


def _is_matrix(y: Any) -> bool:
    return getattr(y, "ndim", 0) == 2 and y.dtype.kind in "biuf"


def per_label(proba: Any, classes: Any) -> Array:
    """Return the checked (n, L) probabilities, from any of the forms that models give."""
    if isinstance(proba, list) and getattr(proba[0], "ndim", 0) == 2:
        known = classes if isinstance(classes, list) else [np.arange(2)] * len(proba)
        if not all(set(each.tolist()) <= {0, 1} for each in known):
            raise ValueError(
                "The model predicts several outputs with classes other than 0 and 1, and the "
                "measures are for labels that a row has or lacks. Use KCenter, MaxHerding or a "
                "function as the query strategy."
            )
        # An output that was constant has one column.
        proba = np.array([each @ (own == 1) for each, own in zip(proba, known, strict=True)]).T
    array = proba.toarray() if sparse.issparse(proba) else to_numpy(proba)
    # skorch puts the probabilities of "no" and of "yes" along a middle axis.
    return check_label_proba(array[:, 1] if array.ndim == 3 and array.shape[1] == 2 else array)


def label_models(estimator: Estimator) -> list[Estimator]:
    """Return a fitted model's classifier of each label, with ours for those that are constant.

    The stand-in of ``OneVsRestClassifier`` has the decision value 0, which reads as "unsure", and
    in the first place it moves the threshold of all other labels.
    """
    return [
        OneLabel(estimator.estimator).fit(None, each.y_)
        if type(each).__name__ == "_ConstantPredictor"
        else each
        for each in estimator.estimators_
    ]


def label_answers(estimator: Estimator, method: str, X: Rows) -> Any:
    """Call ``predict_proba`` or ``decision_function`` of a model with a classifier for each label.

    Where those are linear, one product reads the rows once, and not once for every label.
    """
    members, is_decision = label_models(estimator), method == "decision_function"
    trained = [each for each in members if not isinstance(each, OneLabel)]
    if not (trained and all(_is_linear(each, is_decision) for each in trained)):
        if not is_decision:
            return estimator.predict_proba(X)
        return np.array([each.decision_function(X) for each in members]).T
    X = validate_data(trained[0], X, accept_sparse="csr", reset=False)
    none = np.zeros_like(trained[0].coef_)
    values = np.empty((len(members), X.shape[0]), np.result_type(X.dtype, none))
    for block in blocks(len(members), _MOST_WEIGHTS // none.size):
        weights = np.vstack([getattr(each, "coef_", none) for each in members[block]])
        values[block] = (X @ weights.T).T if sparse.issparse(X) else weights @ X.T
        values[block] += np.vstack([each.intercept_ for each in members[block]])
    return (values if is_decision else expit(values, out=values)).T


def _is_linear(model: Estimator, is_decision: bool) -> bool:
    is_known = type(model) in (_LINEAR if is_decision else [LogisticRegression])
    is_plain = getattr(model, "multi_class", None) != "multinomial"
    return is_known and is_plain and not sparse.issparse(model.coef_) and len(model.classes_) == 2


class OneLabel(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The classifier of one label, which needs no training while that label is constant."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, X: Rows, y: Array, sample_weight: Any = None, **params: Any) -> Self:
        self.classes_, self.value_ = np.arange(2), int(y[0])
        self.intercept_ = _SURE if self.value_ else -_SURE
        params |= {} if sample_weight is None else {"sample_weight": sample_weight}
        self.fitted_ = None if (y == y[0]).all() else clone(self.estimator).fit(X, y, **params)
        return self

    def _answer(self, method: str, X: Rows, constant: Any) -> Array:
        if self.fitted_ is None:
            return np.repeat([constant], n_rows(X), axis=0)
        return np.asarray(getattr(self.fitted_, method)(X))

    def predict(self, X: Rows) -> Array:
        return self._answer("predict", X, self.value_)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Rows) -> Array:
        return self._answer("predict_proba", X, [1.0 - self.value_, self.value_])

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Rows) -> Array:
        return self._answer("decision_function", X, self.intercept_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


@contextmanager
def constant_labels_allowed(estimator: Estimator, y: Any) -> Iterator[None]:
    """Let the block train one classifier a label, though some label never or always occurs."""
    if varying(y).all():
        yield
    elif isinstance(estimator, MultiOutputClassifier | ClassifierChain):
        name = "estimator" if estimator.estimator is not None else "base_estimator"
        setattr(estimator, name, OneLabel(own := getattr(estimator, name)))
        try:
            yield
        finally:
            setattr(estimator, name, own)
        estimator.estimators_ = [
            each if each.fitted_ is None else each.fitted_ for each in estimator.estimators_
        ]
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Label .* is present in all training examples")
            yield
