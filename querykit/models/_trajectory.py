"""The classifier that remembers its late epochs."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, Self, cast

from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags

from querykit._devices import deep_copy
from querykit._inputs.labels import as_labels
from querykit._inputs.rows import check_features, indexable, n_rows
from querykit._inputs.tensors import for_numpy
from querykit._inputs.types import Array, Estimator, Rows
from querykit.models._adapter import refusal
from querykit.models._estimator import FitOptions
from querykit.models._fitting import MetaClassifier, fit_in_place
from querykit.models._pipeline import adapter_of, as_estimator, is_bare_module, model_of
from querykit.models._snapshots import DEFAULT_MEMORY_LIMIT
from querykit.models._window import DEFAULT_WINDOW, check_window


@dataclass(eq=False, repr=False)
class TrajectoryClassifier(ClassifierMixin, MetaEstimatorMixin, MetaClassifier, BaseEstimator):  # type: ignore[misc]
    """Keep the weights of a model's late epochs, to replay them on any rows.

    :class:`ActiveLearner` and the strategies do this themselves when they train a model. Use
    this class to choose the window, or where something else trains, such as modAL's learner.

    Parameters
    ----------
    estimator : estimator
        A skorch net or torch module; an ``MLPClassifier`` or ``SGDClassifier``, which is stepped
        with ``partial_fit`` ``max_iter`` times; a model with ``staged_predict_proba``, such as
        gradient boosting; or a Pipeline that ends in one of these.
    window : float or int, default=0.5
        The last epochs to keep: a share of those trained, rounded up, or a count.
        It must come to at least three.
    memory_limit : int, default=2**30
        Bytes of weights to keep in main memory. The rest go to a temporary file.

    Attributes
    ----------
    estimator_ : estimator
        The trained clone. With ``warm_start``, later fits go on training this object.
    classes_ : ndarray of shape (n_classes,)
        The label of each probability column.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neural_network import MLPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = TrajectoryClassifier(MLPClassifier(max_iter=20, random_state=0)).fit(X, y)
    >>> [stage.shape for stage in model.staged_predict_proba(X)] == [(150, 3)] * 10
    True
    """

    estimator: Estimator
    _: KW_ONLY
    window: float = DEFAULT_WINDOW
    memory_limit: int = DEFAULT_MEMORY_LIMIT
    #: The parameters that were set since the latest fit.
    _changed = frozenset[str]()

    def fit(self, X: Rows, y: Any, **fit_params: Any) -> Self:
        """Train a clone of the estimator, and record its late epochs."""
        self._fit(X, y, FitOptions(), **fit_params)
        return self

    def _fit(self, X: Rows, y: Any, options: FitOptions, **fit_params: Any) -> None:
        check_window(self.window)
        if not (isinstance(self.memory_limit, Real) and self.memory_limit >= 0):
            raise ValueError(f"memory_limit must be a number of bytes, not {self.memory_limit!r}.")
        if not (model := model_of(as_estimator(self.estimator))).offers("trajectory"):
            raise refusal(type(self).__name__, "trajectory", model)
        X = indexable(X)
        check_features(self, X, reset=True)
        options = replace(options, window=self.window, memory_limit=self.memory_limit)
        estimator = self._to_train(options)
        labels = as_labels(y, n_rows(X))
        self._adapter = fit_in_place(estimator, X, labels, options, self._adapter, **fit_params)
        self.estimator_, self._changed = estimator, frozenset()

    def set_params(self, **params: Any) -> Self:
        """Set parameters. After a warm start they reach the trained clone at the next fit."""
        self._changed = frozenset([*self._changed, *params])
        return cast(Self, super().set_params(**params))

    def _to_train(self, options: FitOptions) -> Estimator:
        if is_bare_module(self.estimator):
            return clone(as_estimator(self.estimator))
        given = adapter_of(self.estimator)
        if getattr(given.estimator, "warm_start", False) or (options.resume and given.embeds):
            if hasattr(self, "estimator_") and "estimator" not in self._changed:
                now = self.estimator.get_params()
                names = {name.removeprefix("estimator__") for name in self._changed} & set(now)
                return self.estimator_.set_params(**{name: now[name] for name in names})
            if given.is_fitted():
                return deep_copy(self.estimator)
        return clone(self.estimator)

    def predict(self, X: Rows) -> Any:
        """Return the final model's label for each row."""
        return self._predict("predict", X)

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the final model's accuracy."""
        return float(super().score(X, for_numpy(y), for_numpy(sample_weight)))

    def predict_proba(self, X: Rows) -> Any:
        """Return the final model's class probabilities."""
        return self._predict("predict_proba", X)

    def staged_predict_proba(self, X: Rows) -> Iterator[Array]:
        """Yield the class probabilities after each epoch of the window, oldest first.

        The last is what :meth:`predict_proba` gives.
        """
        yield from self._model().staged_predict_proba(self._checked(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(as_estimator(self.estimator)).input_tags
        return tags
