"""Train an estimator in place, and predict with it in the user's labels."""

import copy
import inspect
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from querykit._inputs.errors import logger
from querykit._inputs.lazy import is_instance
from querykit._inputs.rows import check_features, copy_rows, indexable
from querykit._inputs.tensors import for_estimator
from querykit._inputs.types import Array, Estimator, Rows
from querykit.models._adapter import refusal
from querykit.models._estimator import EstimatorAdapter, FitOptions
from querykit.models._multilabel import constant_labels_allowed, label_models, padded
from querykit.models._pipeline import (
    ModelOwner,
    PipelineAdapter,
    adapter_of,
    as_estimator,
    is_net,
    is_search,
    model_of,
    split_pipeline,
)
from querykit.models._pool import PoolModel
from querykit.models._stepped import forget_fit
from querykit.models._window import LateEpochs
from querykit.selection._features import like


class Recorder(ModelOwner):
    """An estimator of ours that hands the options of a fit on to the estimator inside."""

    @abstractmethod
    def _fit(self, X: Rows, y: Array, options: FitOptions, **fit_params: Any) -> None: ...


class MetaClassifier(Recorder):
    """A recorder that trains a copy of its `estimator`, and predicts with that copy."""

    estimator: Estimator
    estimator_: Estimator
    _adapter: EstimatorAdapter | None = None

    def _model(self) -> PipelineAdapter:
        if not hasattr(self, "estimator_"):
            return replace(model_of(as_estimator(self.estimator)), is_untrained=True)
        return model_of(self.estimator_, self._adapter)

    @property
    def classes_(self) -> Any:
        check_is_fitted(self)
        return self._model().classes_

    def _checked(self, X: Rows) -> Rows:
        check_is_fitted(self)
        X = indexable(X)
        check_features(self, X, reset=False)
        return X

    def _predict(self, method: str, X: Rows) -> Any:
        X = self._checked(X)
        return predict_with(self.estimator_, self._adapter, method, X)


class _LastStep(BaseEstimator):  # type: ignore[misc]
    """Takes a Pipeline's last place for one fit, to train that step through its adapter."""

    def __init__(self, adapter: EstimatorAdapter, options: FitOptions) -> None:
        self.adapter = adapter
        self.options = options

    def fit(self, X: Rows, y: Array, **fit_params: Any) -> "_LastStep":
        if isinstance(self.adapter.estimator, Recorder):
            self.adapter.estimator._fit(X, y, self.options, **fit_params)
        else:
            self.adapter = self.adapter.train(X, y, self.options, **fit_params)
        return self

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.adapter.estimator)


def fit_in_place(
    estimator: Estimator,
    X: Rows,
    y: Array,
    options: FitOptions,
    known: EstimatorAdapter | None = None,
    /,
    **fit_params: Any,
) -> EstimatorAdapter:
    """Train `estimator` and return its new adapter. `known` is the one from its previous fit."""
    if options.target != "multilabel":
        return _fit(estimator, X, y, options, known, fit_params)
    last = split_pipeline(estimator)[1]
    takes_sparse = isinstance(last, OneVsRestClassifier | PoolModel)
    # A chain's order may list labels that have yet to occur.
    order: Any = last.order if isinstance(last, ClassifierChain) else None
    y = padded(y if takes_sparse else like(y, False), max(2, np.size(order)))
    with constant_labels_allowed(last, y):
        adapter = _fit(estimator, X, y, options, known, fit_params)
    # The model may be the best of a search.
    trained = model_of(estimator, adapter).last
    if isinstance(trained.estimator, OneVsRestClassifier) and not trained.keeps_fit:
        trained.estimator.estimators_ = label_models(trained.estimator)
    return adapter


def _fit(
    estimator: Estimator,
    X: Rows,
    y: Array,
    options: FitOptions,
    known: EstimatorAdapter | None,
    fit_params: dict[str, Any],
) -> EstimatorAdapter:
    # An estimator with copy=False would write to the caller's rows.
    X = X if streams(estimator, X) else copy_rows(for_estimator(X, estimator))
    adapter = adapter_of(estimator, known)
    if options.window is not None and is_search(adapter.estimator):
        options = _for_search(adapter.estimator, options)
    goes_on = adapter.is_warm or (options.resume and adapter.resumes)
    if (goes_on and options.has_new_columns) or not adapter.can_go_on(y):
        logger.warning(
            "%s cannot warm-start on other classes, so it starts afresh.", adapter._name()
        )
        forget_fit(adapter.estimator)
    elif options.resume and isinstance(estimator, Pipeline) and model_of(estimator).last.resumes:
        # The weights suit the features as they are, so the transformers must stay.
        X = PipelineAdapter(split_pipeline(estimator)[0], adapter).transform(X)
        fit_params = {name.rpartition("__")[2]: value for name, value in fit_params.items()}
        estimator = adapter.estimator
    is_plain = not (
        adapter.translates or adapter.is_warm or isinstance(adapter.estimator, Recorder)
    )
    if options.window is None and is_plain:
        try:
            estimator.fit(X, y, **fit_params)
        except ValueError as error:
            if is_search(adapter.estimator) and is_net(model_of(estimator).estimator):
                error.add_note(
                    "A net in a search needs float32 rows and labels 0, 1, 2, ... Otherwise search "
                    'over TrajectoryClassifier(net), with names such as "estimator__lr".'
                )
            raise
        return type(adapter)(adapter.estimator)
    last = _LastStep(adapter, options)
    twin = _with_last_step(estimator, last)
    twin.fit(X, y, **fit_params)
    while isinstance(estimator, Pipeline):
        # A Pipeline with a cache replaces its transformers by fitted copies.
        estimator.steps = [*twin.steps[:-1], estimator.steps[-1]]
        estimator, twin = estimator.steps[-1][1], twin.steps[-1][1]
    return last.adapter


def streams(estimator: Estimator, X: Rows) -> bool:
    """Tell a Dataset that a net of ours reads batch by batch, so that it need not fit in memory."""
    is_ours = is_net(estimator) and getattr(estimator, "_semi_supervised", False)
    return is_ours and is_instance(X, "torch.utils.data", "Dataset")


def _for_search(search: Estimator, options: FitOptions) -> FitOptions:
    if isinstance(options.window, LateEpochs):
        return replace(options, window=None)
    inner = EstimatorAdapter(split_pipeline(search.estimator)[1])
    if not inner.has_late_epochs:
        name = type(search).__name__
        remedy = f"Use {name}(TrajectoryClassifier(model), ...)."
        raise ValueError(
            f"The epochs that {name} trains cannot be recorded from outside. "
            + (
                "Search first, and give the learner the best model."
                if inner.is_regressor
                else remedy
            )
        )
    return options


def _with_last_step(estimator: Estimator, last: _LastStep) -> Estimator:
    if not isinstance(estimator, Pipeline):
        return last
    twin = copy.copy(estimator)
    name, step = estimator.steps[-1]
    twin.steps = [*estimator.steps[:-1], (name, _with_last_step(step, last))]
    return twin


def supplies_std(estimator: Estimator, model: PipelineAdapter) -> bool:
    """Tell whether ``return_std`` is for `model` to answer, or for the estimator's ``predict``.

    A regressor is refused if neither can.
    """
    if model.target != "regression":
        return False
    last = split_pipeline(estimator)[1]
    # This one hands keywords on, but cannot transform a deviation back.
    is_asked = not (model.last.predicts or isinstance(last, TransformedTargetRegressor))
    taken = inspect.signature(last.predict).parameters if is_asked else {}
    if "return_std" in taken:
        return False
    if model.offers("std"):
        return True
    if any(each.kind is each.VAR_KEYWORD for each in taken.values()):
        return False
    raise refusal("return_std", "std", model)


def predict_with(
    estimator: Estimator,
    known: EstimatorAdapter | None,
    method: str,
    X: Rows,
    /,
    *y: Any,
    **params: Any,
) -> Any:
    """Call a method such as ``predict`` or ``score``, through the adapter if that translates."""
    model = model_of(estimator, known)
    if model.last.predicts:
        return getattr(model.last, method)(model.transform(X), *y, **params)
    return getattr(estimator, method)(model.protect(X), *y, **params)
