"""What a strategy may ask of a model, and the refusal when a model lacks it."""

import copy
import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags

from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array, Rows


class Need(NamedTuple):
    """Something that a strategy may need of a model."""

    #: The method of :class:`ModelAdapter` that gives it, if there is one.
    method: str | None
    #: The three parts of a refusal.
    what: str
    lack: str = "has none"
    remedy: str = "Use a model that has."
    #: The method that gives it in regression, if that is another.
    for_values: str | None = None

    def method_for(self, target: Any) -> str | None:
        return self.for_values if target == "regression" and self.for_values else self.method


NEEDS = {
    "proba": Need(
        "predict_proba",
        "probabilities",
        "has no predict_proba",
        'Use measure="margin", which works on a decision_function, or wrap the model in '
        "CalibratedClassifierCV.",
    ),
    "decision": Need(
        "decision_function", "a decision_function", remedy="Use a classifier that has one."
    ),
    "features": Need("embed", "features"),
    "trajectory": Need(
        "staged_predict_proba",
        "a model that trains in epochs",
        "does not",
        'Use a skorch net, MLPClassifier or gradient boosting, or TopRank(measure="margin").',
        "staged_predict",
    ),
    "members": Need(
        "member_proba",
        "a Committee, a forest, or a bagging or voting classifier",
        "is none of these",
        'Use one, or TopRank(measure="margin").',
        "member_predict",
    ),
    "std": Need(
        "predict_std",
        "a standard deviation",
        remedy="Use PoolRegressor, a Gaussian process, BayesianRidge, a forest, a "
        "CommitteeRegressor or a net with dropout.",
    ),
    "fit": Need(None, "a fitted model"),
    "dropout": Need(None, "a skorch classifier with a dropout layer", "is none", "Use one."),
    "net": Need(None, "a skorch classifier", "is no net", "Use one, or another source or measure."),
}
#: The refusals for a regressor, where the advice for classifiers would not work.
_FOR_VALUES = {
    "trajectory": NEEDS["trajectory"]._replace(
        remedy="Use a skorch net, MLPRegressor or gradient boosting."
    ),
    "members": NEEDS["members"]._replace(
        what="a CommitteeRegressor, a forest, or a bagging or voting regressor", remedy="Use one."
    ),
    "dropout": NEEDS["dropout"]._replace(what="a skorch net with a dropout layer"),
    "net": NEEDS["net"]._replace(what="a skorch net"),
    "proba": NEEDS["proba"]._replace(lack="is a regressor", remedy="Use a classifier."),
}


class ModelAdapter:
    """The way from querykit to a model. Subclass it for a model that is no estimator.

    Write the methods that your model can serve, and pass an instance wherever an estimator
    would go. Strategies are handed an adapter too, whatever the model is.
    :doc:`/extending` has an example.

    Every method gets some of the user's rows, in the pool's own type, and returns numpy arrays.

    Attributes
    ----------
    classes_ : array-like, optional
        The label of each probability column. If you leave it None, the columns are taken to
        be the sorted labels of the latest fit. Learners and strategies see the columns sorted.
    target : {"classification", "multilabel", "regression"}, default="classification"
        What the model predicts. For "multilabel", :meth:`fit` gets a 0/1 matrix, and the
        probabilities have a column for each label. For "regression", write :meth:`predict`.
    """

    classes_: Any = None
    target: Any = "classification"
    #: The sorted labels of the latest fit. Here, they go with every copy.
    _fit_labels: Array | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.fit is not ModelAdapter.fit and not hasattr(cls.fit, "_notes_labels"):
            cls.fit = _noting_labels(cls.fit)  # type: ignore[method-assign]

    def offers(self, need: str) -> bool:
        """Tell whether the model can give `need`, a name from :class:`~querykit.base.Requirements`.

        By default it offers what the subclass has a method for, and its rows as features.
        """
        method = NEEDS[need].method_for(self.target)
        return need in ("features", "fit") or (method is not None and overrides(self, method))

    def is_fitted(self) -> bool:
        """Tell whether the model can predict before :meth:`fit` is called. It may be a property.

        By default it can only if it has no :meth:`fit`.
        """
        return not overrides(self, "fit")

    def fit(self, X: Rows, y: Array, **fit_params: Any) -> object:
        """Train afresh on all labelled rows so far. Without this method the model is fixed."""
        raise NotImplementedError("This model cannot be trained through its adapter.")

    def predict_proba(self, X: Rows) -> Array:
        """Return the class probabilities, with shape (n_samples, n_classes)."""
        raise refusal("This call", "proba", self)

    def decision_function(self, X: Rows) -> Array:
        """Return a score for each row and class, or one for each row if there are two classes."""
        raise refusal("This call", "decision", self)

    def predict(self, X: Rows) -> Any:
        """Return each row's label. By default it is the likeliest."""
        if self.target == "regression":
            raise NotImplementedError(f"{self._name()} is a regressor, so it must define predict.")
        has_proba = self.offers("proba")
        scores = to_numpy(self.predict_proba(X) if has_proba else self.decision_function(X))
        if self.target == "multilabel":
            return (scores > 0.5 * has_proba).astype(np.int8)
        if not has_proba and scores.shape[1:] in ((), (1,)):
            scores = np.c_[-scores, scores]
        best, labels = self._one_per_class(scores).argmax(axis=1), self._column_labels()
        return best if labels is None else labels[best]

    def embed(self, X: Rows) -> Rows:
        """Return the features to measure distances on. By default they are the rows themselves."""
        return X

    def staged_predict_proba(self, X: Rows) -> Iterable[Array]:
        """Yield the probabilities after each of three or more late epochs, oldest first."""
        raise refusal("This call", "trajectory", self)

    def member_proba(self, X: Rows) -> Iterable[Array]:
        """Yield the probabilities of each of two or more models that may disagree."""
        raise refusal("This call", "members", self)

    def predict_std(self, X: Rows) -> Array:
        """Return the standard deviation of each value that a regressor predicts."""
        raise refusal("This call", "std", self)

    def staged_predict(self, X: Rows) -> Iterable[Array]:
        """Yield a regressor's values after each of three or more late epochs, oldest first."""
        raise refusal("This call", "trajectory", self)

    def member_predict(self, X: Rows) -> Iterable[Array]:
        """Yield the values of each of two or more regressors that may disagree."""
        raise refusal("This call", "members", self)

    def _column_labels(self) -> Array | None:
        if self.target in ("multilabel", "regression"):
            return None
        # A property that reads the classes of a model inside raises before the first fit.
        own = getattr(self, "classes_", None)
        return self._fit_labels if own is None else np.asarray(own)

    def _one_per_class(self, output: Any) -> Array:
        columns, labels = to_numpy(output), self._column_labels()
        if labels is not None and columns.shape[1:] != (len(labels),):
            raise ValueError(
                f"{self._name()} returned an array of shape {columns.shape} for the classes "
                f"{labels.tolist()}. Return a column for each, or set its classes_ to the label "
                "of each column."
            )
        return columns

    def _name(self) -> str:
        return type(self).__name__

    def _why_not(self, need: str) -> str | None:
        """Return the end of a refusal, where the usual one would mislead."""
        return None

    def __sklearn_is_fitted__(self) -> bool:
        if self._fit_labels is not None:
            return True
        return bool(says() if callable(says := self.is_fitted) else says)

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __sklearn_tags__(self) -> Tags:
        if self.target == "regression":
            return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())
        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())


def _noting_labels(fit: Callable[..., object]) -> Callable[..., object]:
    """Make a subclass's ``fit`` leave a sign, also where the user or a Pipeline calls it."""
    names = ["y", *list(inspect.signature(fit).parameters)[2:3]]

    @wraps(fit)
    def noted(self: ModelAdapter, *args: Any, **params: Any) -> object:
        result = fit(self, *args, **params)
        y = args[1] if len(args) > 1 else next((params[n] for n in names if n in params), None)
        if y is not None:
            vars(self)["_fit_labels"] = np.unique(to_numpy(y))
        return result

    vars(noted)["_notes_labels"] = True
    return noted


def overrides(adapter: ModelAdapter, method: str) -> bool:
    """Tell whether a subclass has written a method."""
    return getattr(type(adapter), method) is not getattr(ModelAdapter, method)


def refusal(who: str, need: str, model: ModelAdapter, others: Iterable[str] = ()) -> ValueError:
    """Return the error for a model that offers neither `need` nor the `others` that would do."""
    message = f"{who} needs {reason(need, model)}"
    wanted = (NEEDS[each].method_for(model.target) for each in (*others, need))
    methods = " or ".join(filter(None, wanted))
    if others and methods and isinstance(getattr(model, "estimator", None), ModelAdapter):
        message = f"{who} needs {methods}, which {model._name()} lacks. Write one such method."
    elif "std" in others:
        message = f"{who} needs {reason('std', model)}"
    elif lacking := " or ".join(others):
        hint = ", as a Committee or a forest has" if "members" in lacking else ""
        message = f"{model._name()} has no {lacking} to offer{hint}. So {message}"
    return ValueError(message)


def reason(need: str, model: ModelAdapter) -> str:
    """Return what follows "needs" in a refusal."""
    _, what, lack, remedy, _ = (NEEDS | _FOR_VALUES if model.target == "regression" else NEEDS)[
        need
    ]
    return model._why_not(need) or f"{what}, and {model._name()} {lack}. {remedy}"
