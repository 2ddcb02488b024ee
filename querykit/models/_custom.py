"""A user's own :class:`ModelAdapter` as the last step of a model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from querykit._inputs.rows import to_numpy
from querykit._inputs.targets import TARGETS
from querykit._inputs.types import Array, Rows
from querykit.models._adapter import NEEDS, overrides
from querykit.models._ensembles import one_hot
from querykit.models._estimator import EstimatorAdapter, FitOptions
from querykit.models._window import window_start


class CustomAdapter(EstimatorAdapter):
    """Checks the answers of the user's adapter, and fills in what it leaves out."""

    translates = predicts = keeps_fit = True

    @property
    def targets(self) -> tuple[str, ...]:
        own = self.estimator.target
        return (own,) if isinstance(own, str) and own in TARGETS else ("classification",)

    @property
    def is_regressor(self) -> bool:
        return self.targets == ("regression",)

    @property
    def is_classifier(self) -> bool:
        return not self.is_regressor

    def target_of(self, y: Any, marker: Any = None) -> str:
        return self.targets[0]

    @property
    def embeds(self) -> bool:  # type: ignore[override]
        return overrides(self.estimator, "embed")

    def offers(self, need: str) -> bool:
        if need == "fit" or (need == "std" and self.is_regressor and self.offers("members")):
            return True
        return NEEDS[need].method is not None and bool(self.estimator.offers(need))

    @property
    def has_own_std(self) -> bool:
        return bool(self.estimator.offers("std"))

    def predict_std(self, X: Rows) -> Array:
        return self.estimator.predict_std(X) if self.has_own_std else super().predict_std(X)

    def member_predict(self, X: Rows) -> Iterator[Array]:
        return map(to_numpy, self.estimator.member_predict(X))

    def _why_not(self, need: str) -> str | None:
        method, what = NEEDS[need].method_for(self.target), NEEDS[need].what
        return method and f"{what}, and {self._name()} offers no {method}. Write that method."

    def is_fitted(self) -> bool:
        return bool(self.estimator.__sklearn_is_fitted__())

    @property
    def classes_(self) -> Any:
        labels = self.estimator._column_labels()
        return None if labels is None else np.sort(labels)

    def train(self, X: Rows, y: Array, options: FitOptions, **params: Any) -> EstimatorAdapter:
        if overrides(self.estimator, "fit"):
            self.estimator.fit(X, y, **params)
        return type(self)(self.estimator)

    def _sorted(self, output: Any) -> Array:
        """Put the columns in the order of the sorted labels, which scikit-learn's scores assume."""
        columns, labels = self.estimator._one_per_class(output), self.estimator._column_labels()
        return columns if labels is None else np.asarray(columns[:, np.argsort(labels)], order="C")

    def predict_proba(self, X: Rows, **params: Any) -> Array:
        return self._sorted(self.estimator.predict_proba(X, **params))

    def decision_function(self, X: Rows) -> Array:
        values = to_numpy(self.estimator.decision_function(X))
        if values.shape[1:] > (1,):
            return self._sorted(values)
        # A single value speaks for the adapter's second class.
        is_swapped = not np.array_equal(self.classes_, self.estimator._column_labels())
        return -values.ravel() if is_swapped else values.ravel()

    def embed(self, X: Rows) -> Rows:
        return self.estimator.embed(X)

    def member_proba(self, X: Rows, *, votes: bool = False) -> Iterator[Array]:
        for proba in map(self._sorted, self.estimator.member_proba(X)):
            yield one_hot(proba.argmax(axis=1), np.arange(proba.shape[1])) if votes else proba

    @property
    def has_late_epochs(self) -> bool:
        return self.offers("trajectory")

    def late_epochs(self, X: Rows) -> Iterator[Array]:
        return map(self._sorted, self._all_epochs(X))

    def stages(self, X: Rows) -> Iterator[Array]:
        epochs = list(self.late_epochs(X))
        window_start(1.0, len(epochs))
        return iter([epochs[-1], *epochs[:-1]])
