"""Trajectories of scikit-learn's gradient-descent models."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight

from querykit._compat import moved
from querykit._inputs.types import Array, Estimator, Rows
from querykit.models._estimator import EstimatorAdapter, FitOptions
from querykit.models._snapshots import Snapshots
from querykit.models._window import window_start

STEPPED = (MLPClassifier, SGDClassifier, MLPRegressor, SGDRegressor)
_WEIGHTS = ("coef_", "intercept_", "coefs_", "intercepts_")


class SteppedAdapter(EstimatorAdapter):
    """An estimator that is recorded by calling ``partial_fit`` once per epoch."""

    _snapshots: Snapshots | None = None

    def offers(self, need: str) -> bool:
        return self._why_not(need) is None if need == "trajectory" else super().offers(need)

    def _why_not(self, need: str) -> str | None:
        name = self._name()
        if need != "trajectory":
            return None
        if self.estimator.early_stopping:
            return (
                f"to train {name} one epoch at a time, which rules out its early stopping. "
                "Set early_stopping=False, and max_iter to the number of epochs."
            )
        if not hasattr(self.estimator, "partial_fit"):
            return (
                f"a model that trains in epochs, and {name} does not with this solver. "
                'Use solver="adam" or "sgd".'
            )
        if not (self.is_regressor or self.offers("proba")):
            return f'probabilities, and {name} has none with this loss. Use loss="log_loss".'
        return None

    def can_go_on(self, y: Array) -> bool:
        """Take a batch that lacks some classes too: ``partial_fit`` can be told of them."""
        if y.ndim > 1:
            return not self.is_warm or getattr(self.estimator, "n_outputs_", 1) == y.shape[1]
        can_step = hasattr(self.estimator, "partial_fit") and not self.estimator.early_stopping
        return super().can_go_on(y) or (can_step and set(y.tolist()) < set(self.classes_))

    def train(self, X: Rows, y: Array, options: FitOptions, **params: Any) -> EstimatorAdapter:
        if options.window is None and super().can_go_on(y):
            return super().train(X, y, options, **params)
        estimator = self.estimator
        n_epochs, adapter = estimator.max_iter, SteppedAdapter(estimator)
        start = n_epochs if options.window is None else window_start(options.window, n_epochs)
        if not estimator.warm_start:
            forget_fit(estimator)
        adapter._snapshots = Snapshots(options.memory_limit)
        if not self.is_regressor and y.shape[1:] > (1,):
            params["classes"] = np.arange(y.shape[1])
        elif not self.is_regressor:
            params["classes"] = np.union1d(y, getattr(estimator, "classes_", y))
        # With an integer seed, every call would repeat the same shuffle. With a warm start, the
        # MLP would refuse a batch that lacks a class.
        settings = {"random_state": check_random_state(estimator.random_state), "warm_start": False}
        if getattr(estimator, "class_weight", None) == "balanced":
            # partial_fit refuses to derive these from what it takes for one batch of many.
            present = np.unique(y)
            balance = compute_class_weight("balanced", classes=present, y=y)
            settings["class_weight"] = dict(zip(present, balance, strict=True))
        before = {name: getattr(estimator, name) for name in settings}
        estimator.set_params(**settings)
        try:
            for epoch in range(n_epochs):
                estimator.partial_fit(X, y, **params)
                if epoch >= start:
                    weights = copy.deepcopy(_weights(estimator))
                    adapter._snapshots.append(weights, sum(a.nbytes for a in _arrays(weights)))
        finally:
            estimator.set_params(**before)
        return adapter

    @property
    def has_late_epochs(self) -> bool:
        if not (snapshots := self._snapshots):
            return False
        return all(
            np.array_equal(then, now, equal_nan=True)
            for then, now in zip(
                _arrays(snapshots[-1]), _arrays(_weights(self.estimator)), strict=False
            )
        )

    def late_epochs(self, X: Rows) -> Iterator[Array]:
        return self.stages(X)

    def stages(self, X: Rows) -> Iterator[Array]:
        snapshots = self._snapshots
        if snapshots is None or not self.has_late_epochs:
            raise self.no_trajectory()
        replica = copy.copy(self.estimator)
        for position in snapshots.last_first():
            replica.__dict__.update(snapshots[position])
            yield getattr(replica, self._output_method)(X)


def forget_fit(estimator: Estimator) -> None:
    """Make an estimator unfitted, in place."""
    unfitted = vars(clone(estimator))
    estimator.__dict__.clear()
    estimator.__dict__.update(unfitted)


def _weights(estimator: Estimator) -> dict[str, Any]:
    return {name: vars(estimator)[name] for name in _WEIGHTS if name in vars(estimator)}


def _arrays(weights: dict[str, Any]) -> Iterator[Array]:
    for value in weights.values():
        yield from value if isinstance(value, list) else [value]


__getattr__ = moved(__name__)
