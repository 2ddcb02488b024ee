"""How a learner answers: through its estimator, in the form of the labels that it was taught."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from querykit._inputs.blocks import map_blocks
from querykit._inputs.lazy import with_own_labels
from querykit._inputs.rows import check_same_names, indexable, n_rows, take
from querykit._inputs.targets import LabelFormat
from querykit._inputs.tensors import for_numpy
from querykit._inputs.types import Array, Estimator, Rows
from querykit.learners._base import Learner
from querykit.learners._targets import Targets
from querykit.models._estimator import EstimatorAdapter
from querykit.models._fitting import predict_with, supplies_std
from querykit.models._multilabel import padded, per_label
from querykit.models._pipeline import has_method
from querykit.selection._features import like

#: Several labels a row are predicted in blocks of so many answers.
_MOST_PREDICTED = 2**22


class Predictor(Learner):
    """The half of :class:`ActiveLearner` that predicts. The other half queries and trains."""

    estimator: Estimator
    _adapter: EstimatorAdapter
    _targets: Targets
    #: Predicts in the estimator's place while the labels hold one class.
    _sole_class: DummyClassifier | None
    #: The labels that the model's columns stand for. Stored rows may have brought more since.
    _fitted_format: LabelFormat | None = None

    def predict(self, X: Rows, **predict_kwargs: Any) -> Any:
        """Return a label for each row, of the type and in the form that was taught.

        With ``return_std=True``, a regressor also returns each value's standard deviation: its own,
        or else that of its trees, members or dropout passes.
        """
        self._prepare(X)
        if predict_kwargs.get("return_std") and supplies_std(self.estimator, self._model()):
            del predict_kwargs["return_std"]
            values = self._predict("predict", X, **predict_kwargs)
            return values, self._model().predict_std(X).reshape(np.shape(values))
        if (label_format := self._fitted_format) is None:
            return self._predict("predict", X, **predict_kwargs)
        X = indexable(X)

        def predict(block: slice) -> Any:
            return label_format.decode(self._predict("predict", take(X, block), **predict_kwargs))

        labels = map_blocks(predict, n_rows(X), _MOST_PREDICTED // max(64, len(label_format.names)))
        return label_format.matrix_type(labels) if label_format.matrix_type else labels

    @available_if(lambda self: has_method(self.estimator, "proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Rows, **predict_proba_kwargs: Any) -> Any:
        """Return each row's probabilities, with one column per entry of :attr:`classes_`.

        After a dense 0/1 matrix they are the estimator's own, which for a forest and
        ``MultiOutputClassifier`` is a list with an array for each label. A skorch net with a binary
        loss gives "no" and "yes" along a middle axis.
        """
        proba = self._predict("predict_proba", X, **predict_proba_kwargs)
        if (label_format := self._own_format()) is None:
            is_split = self._sole_class is None and self._model().last.splits_labels
            return np.stack([1 - proba, proba], axis=1) if is_split else proba
        sole = self._sole_class
        classes = self._model().classes_ if sole is None else sole.classes_
        return per_label(proba, classes)[:, : len(label_format.names)]

    @available_if(lambda self: has_method(self.estimator, "decision"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Rows) -> Any:
        """Return the estimator's decision values, if it has any."""
        values = self._predict("decision_function", X)
        label_format = self._own_format()
        return values if label_format is None else values[:, : len(label_format.names)]

    def score(self, X: Rows, y: Any, **score_kwargs: Any) -> Any:
        """Return the estimator's own score, which is accuracy, or R² for a regressor.

        With several labels a row, it is the share of rows that have them all right.
        """
        self._prepare(X)
        y, score_kwargs = for_numpy(with_own_labels(X, y)), for_numpy(score_kwargs)
        if (label_format := self._own_format()) is None:
            return self._predict("score", X, self._targets.for_score(y), **score_kwargs)
        label_format = label_format.widened(y)
        truth, predicted = (padded(label_format.encode(each)) for each in (y, self.predict(X)))
        return accuracy_score(truth, predicted, **score_kwargs)

    @property
    def classes_(self) -> Array:
        """The label of each column of :meth:`predict_proba`."""
        label_format = self._own_format() if self._fitted_format else self._targets.format
        if label_format is not None:
            return label_format.names
        sole, model = self._sole_class, self._model()
        is_unknown = model.classes_ is None and model.offers("net") and self._has_model()
        if is_unknown and self.X_training is not None:
            # A net inside a search shows its outputs by answering.
            model.predict_proba(take(self.X_training, slice(1)))
        classes: Array | None = model.classes_ if sole is None else sole.classes_
        return self.estimator.classes_ if classes is None else classes

    @abstractmethod
    def _has_model(self) -> bool:
        """Tell whether the estimator is fitted, and answers for the learner."""

    def _own_format(self) -> LabelFormat | None:
        """Return the format of several labels, unless the estimator's own answers suit it."""
        label_format = self._fitted_format
        is_plain = (
            label_format is not None and label_format.is_dense and len(label_format.names) > 1
        )
        return None if is_plain and self._sole_class is None else label_format

    def _predict_always(self, y: Any) -> None:
        """Let a constant predict in the estimator's place."""
        self._fitted_format, y = self._targets.format, self._targets.encoded(y)
        y = y if self._fitted_format is None else padded(like(y[[0]], False))
        self._sole_class = DummyClassifier().fit(np.zeros((len(y), 1)), y)

    def _predict(self, method: str, X: Rows, /, *args: Any, **params: Any) -> Any:
        self._prepare(X)
        if self._sole_class is not None:
            return getattr(self._sole_class, method)(np.zeros((n_rows(X), 1)), *args)
        check_same_names(self.X_training, X)
        with self._failure_explained():
            return predict_with(self.estimator, self._adapter, method, X, *args, **params)
