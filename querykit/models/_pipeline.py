"""See any model as a pipeline: transformers, perhaps none, and the adapter of its last step."""

import copy
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from querykit._compat import Versioned
from querykit._inputs.lazy import is_instance
from querykit._inputs.rows import copy_rows, n_rows, take, to_numpy
from querykit._inputs.tensors import for_estimator
from querykit._inputs.types import Array, Estimator, Rows
from querykit.measures._values import check_values
from querykit.models._adapter import NEEDS, ModelAdapter, refusal
from querykit.models._coded import CodedAdapter, needs_codes
from querykit.models._custom import CustomAdapter
from querykit.models._estimator import EstimatorAdapter
from querykit.models._multilabel import per_label
from querykit.models._pool import PoolAdapter, PoolModel
from querykit.models._stepped import STEPPED, SteppedAdapter


@dataclass(eq=False)
class PipelineAdapter(ModelAdapter, Versioned):
    """The adapter that strategies are handed. It takes the user's rows, and checks the answers."""

    transformers: list[Estimator]
    last: EstimatorAdapter
    #: Set by an owner that knows that the last step's fit, if any, does not match its labels.
    is_untrained: bool = False
    #: Set by an owner that knows the kind of target, and how many of the outputs are labels.
    known_target: str | None = None
    n_labels: int | None = None
    #: The standard deviation of each of a regressor's several targets.
    scales: Array | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        """The kinds of target that it may have, the likeliest first. Empty if nothing is known."""
        if self.known_target is not None:
            return (self.known_target,)
        return self.last.targets if self.is_untrained else self.last.fitted_targets

    @property
    def target(self) -> str:
        return next(iter(self.targets), "classification")

    @property
    def estimator(self) -> Estimator:
        """The last step, as the user gave it."""
        return self.last.estimator

    @property
    def classes_(self) -> Any:
        return self.last.classes_

    @property
    def embeds(self) -> bool:
        """Whether the model's features differ from the rows themselves."""
        return bool(self.transformers) or self.last.embeds

    def _name(self) -> str:
        return self.last._name()

    def _why_not(self, need: str) -> str | None:
        return self.last._why_not(need)

    def offers(self, need: str) -> bool:
        return self.last.offers(need)

    def is_fitted(self) -> bool:
        # The clone of a user's adapter keeps its fit, and the steps before it lose theirs.
        doubted = self.transformers if isinstance(self.last, CustomAdapter) else []
        known = (step for step in doubted if type(step).__module__.startswith("sklearn."))
        return all(each.is_fitted() for each in (self.last, *map(EstimatorAdapter, known)))

    def is_ready(self, X: Rows) -> bool:
        """Tell whether the model is fitted, on more than one class."""
        if self.is_untrained or not (self.is_fitted() or self._answers(take(X, slice(0, 1)))):
            return False
        return self.target != "classification" or self.classes_ is None or len(self.classes_) > 1

    def _answers(self, row: Rows) -> bool:
        """Tell a model that keeps no state from one that awaits its fit."""
        if self.last.predicts or self.last.has_prior:
            return False
        estimator, names = self.estimator, ("predict_proba", "decision_function", "predict")
        methods = [getattr(estimator, name) for name in names if hasattr(estimator, name)]
        unfitted = (NotFittedError, AttributeError) if hasattr(estimator, "fit") else NotFittedError
        try:
            for method in methods[:1]:
                method(self.transform(row))
        except unfitted:
            return False
        return True

    @contextmanager
    def scoring(self, is_threaded: bool) -> Iterator["PipelineAdapter"]:
        """Yield the model in a form that suits scoring a pool."""
        with self.last.scoring(is_threaded) as last:
            yield replace(self, last=last)

    def protect(self, X: Rows) -> Rows:
        """Return rows that the first step can read and, with ``copy=False``, write to."""
        if not isinstance(X, np.ndarray):
            X = for_estimator(X, self.transformers[0] if self.transformers else self.last.estimator)
        return copy_rows(X) if self.transformers else X

    def transform(self, X: Rows) -> Rows:
        """Return the rows as the last step receives them."""
        X = self.protect(X)
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def predict_proba(self, X: Rows) -> Array:
        return self.one_per_row(self.last.predict_proba(self._input_for("proba", X)), X, True)

    def decision_function(self, X: Rows) -> Array:
        values = self.one_per_row(self.last.decision_function(self._input_for("decision", X)), X)
        if self.target == "multilabel":
            return values[:, : self.n_labels]
        is_by_pair = getattr(self.estimator, "decision_function_shape", None) == "ovo"
        if is_by_pair and values.shape[1:] > (1,):
            raise ValueError(
                "A margin needs one decision value per class, not per pair of classes. "
                'Set decision_function_shape="ovr".'
            )
        return values

    def predict(self, X: Rows) -> Any:
        predicted = self.last.predict(self.transform(X))
        if self.target == "classification":
            return predicted
        if self.target == "regression":
            return check_values(self.one_per_row(predicted, X))
        return predicted[:, : self.n_labels]

    def predict_std(self, X: Rows) -> Array:
        return self.one_per_row(self.last.predict_std(self._input_for("std", X)), X)

    def member_predict(self, X: Rows) -> Iterator[Array]:
        members = self.last.member_predict(self._input_for("members", X))
        return (self.one_per_row(values, X) for values in members)

    def embed(self, X: Rows) -> Rows:
        return self.last.embed(self.transform(X))

    def member_proba(self, X: Rows, *, votes: bool = False) -> Iterator[Array]:
        if self.target == "regression":
            raise refusal("This call", "proba", self)
        return self.last.member_proba(self._input_for("members", X), votes=votes)

    def stages(self, X: Rows) -> Iterator[Array]:
        """Yield the trajectory as the measures read it: the last epoch, then the others."""
        stages = self.last.stages(self._input_for("trajectory", X))
        return (self.one_per_row(stage, X, True) for stage in stages)

    def staged_predict_proba(self, X: Rows) -> Iterator[Array]:
        stages = self.stages(X)
        last = next(stages)
        yield from stages
        yield last

    staged_predict = staged_predict_proba

    def _input_for(self, need: str, X: Rows) -> Rows:
        if not self.offers(need):
            raise refusal("This call", need, self)
        return self.transform(X)

    def one_per_row(self, output: Any, X: Rows, is_proba: bool = False) -> Array:
        """Return the last step's output for `X` as a checked array."""
        if is_proba and self.target == "multilabel":
            output = per_label(output, self.classes_)[:, : self.n_labels]
        if isinstance(output, list) and output and getattr(output[0], "ndim", 0) == 2:
            raise ValueError(
                f"{self._name()} predicts several outputs, and the measures are for one. "
                "Pass a function as the query strategy."
            )
        array = to_numpy(output)
        if array.shape[:1] != (n_rows(X),):
            raise ValueError(
                f"{self._name()} returned an array of shape {array.shape} for {n_rows(X)} rows. "
                "A model must answer for exactly the rows it is given."
            )
        return array


class ModelOwner(Versioned, ABC):
    """An object of ours that trains an estimator and knows more than that estimator shows."""

    @abstractmethod
    def _model(self) -> PipelineAdapter:
        """Return the present model, fitted or not."""


def split_pipeline(estimator: Estimator) -> tuple[list[Estimator], Estimator]:
    """Return the steps that transform rows for a prediction, and the last step."""
    if not isinstance(estimator, Pipeline):
        return [], estimator
    *first, last = (step for _, step in estimator.steps)
    transformers = [
        step
        for step in first
        # imbalanced-learn's samplers act during training only.
        if not (step is None or isinstance(step, str) or hasattr(step, "fit_resample"))
    ]
    more, last = split_pipeline(last)
    return transformers + more, last


def is_net(estimator: Estimator) -> bool:
    """Tell a skorch net without importing skorch."""
    skorch = sys.modules.get("skorch")
    return skorch is not None and isinstance(estimator, skorch.NeuralNet)


def is_bare_module(estimator: Estimator) -> bool:
    """Tell a torch module that is no estimator."""
    methods = ("fit", "predict", "predict_proba", "decision_function")
    is_estimator = any(hasattr(estimator, name) for name in methods)
    return not is_estimator and is_instance(estimator, "torch.nn", "Module")


def as_estimator(model: Any, target: str | None = None) -> Estimator:
    """Return a net that trains a bare torch module, and any other model as it is."""
    if not is_bare_module(model):
        return model
    from querykit.nn._bare import as_net

    return as_net(model, target or "classification")


def as_fitted(model: Any) -> Estimator:
    """Return an adapter that takes a bare torch module as trained, and any other model as it is."""
    if not is_bare_module(model):
        return model
    from querykit.nn._recorder import Recorder

    return Recorder(model)


def is_search(estimator: Estimator) -> bool:
    """Tell a hyperparameter search."""
    return hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions")


def has_method(estimator: Estimator, need: str) -> bool:
    """Do ``hasattr`` for a need's method. An adapter has every one, if only to refuse the call."""
    last = model_of(estimator).last
    is_refused = isinstance(last, CustomAdapter) and not last.offers(need)
    return hasattr(estimator, str(NEEDS[need].method)) and not is_refused


def adapter_of(estimator: Estimator, known: EstimatorAdapter | None = None) -> EstimatorAdapter:
    """Return the adapter for the last step of `estimator`: `known`, if it is still that step's."""
    last = split_pipeline(estimator)[1]
    if known is not None and known.estimator is last:
        return known
    if isinstance(last, ModelAdapter):
        kind: type[CustomAdapter] = getattr(last, "_adapter_type", CustomAdapter)
        return kind(last)
    if is_bare_module(last):
        raise TypeError(
            f"{type(last).__name__} is a bare torch module, and an estimator is needed here. "
            "Wrap it in nn.as_net(module), or in nn.Recorder(module) if you train it yourself."
        )
    if isinstance(last, PoolModel):
        return PoolAdapter(last)
    if is_net(last):
        from querykit.nn._adapter import net_adapter

        return net_adapter(last)
    if needs_codes(last):
        return CodedAdapter(last)
    return SteppedAdapter(last) if isinstance(last, STEPPED) else EstimatorAdapter(last)


def model_of(source: Estimator, known: EstimatorAdapter | None = None) -> PipelineAdapter:
    """Return the model of an estimator, a Pipeline or a learner, ours or modAL's."""
    transformers, last = split_pipeline(source)
    # First, because a FrozenEstimator passes on every attribute of the estimator inside.
    if isinstance(last, FrozenEstimator):
        inner = model_of(last.estimator)
        inner.last = copy.copy(inner.last)
        inner.last.keeps_fit = True
    elif isinstance(last, ModelOwner):
        inner = last._model()
    elif isinstance(last, PipelineAdapter):
        inner = last
    elif hasattr(last, "query_strategy") and hasattr(last, "estimator"):
        inner = model_of(last.estimator)
    elif hasattr(last, "best_estimator_"):
        inner = model_of(last.best_estimator_)
        if isinstance(known, CodedAdapter) and known.estimator is last:
            inner.last = CodedAdapter(inner.estimator, labels=known._labels)
    elif is_search(last) and not hasattr(last, "cv_results_"):
        inner = replace(model_of(last.estimator), is_untrained=True)
    else:
        return PipelineAdapter(transformers, adapter_of(last, known))
    return replace(inner, transformers=transformers + inner.transformers)
