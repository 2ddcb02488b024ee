"""Adapt to a target domain, choose its labels in one shot, and fine-tune on them."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError

from querykit._inputs.concat import concat
from querykit._inputs.errors import nearest, refuse_rows
from querykit._inputs.labels import as_labels, check_one_kind, is_missing, n_classes, narrow
from querykit._inputs.lazy import is_dataset, with_own_labels
from querykit._inputs.params import make_rng
from querykit._inputs.rows import check_same_names, copy_rows, indexable, is_lazy, n_rows, take
from querykit._inputs.types import Array, Estimator, Indices, Rows, Seed
from querykit.learners._base import Learner, checked_strategy
from querykit.models._estimator import FineTuning, FitOptions
from querykit.models._fitting import fit_in_place, streams
from querykit.models._pipeline import PipelineAdapter, adapter_of, as_estimator, is_net, model_of
from querykit.models._semi import check_takes_unlabeled, takes_unlabeled, with_blanks
from querykit.strategies import UniformEntropyBudget


@dataclass(eq=False, repr=False)
class LowBudgetLearner(Learner, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Spend one round of labels on a target that differs from a labelled source.

    Call :meth:`adapt`, :meth:`query` and :meth:`teach`. The learner can be pickled in between.
    :doc:`/transfer` has an example.

    Parameters
    ----------
    estimator : torch module, skorch classifier, or a Pipeline that ends in one
        It is cloned. ``nn.CoDIALClassifier`` is the paper's; a net that is not semi-supervised
        trains on the source alone.
    query_strategy : strategy or callable, optional
        The default is ``UniformEntropyBudget()``.
    max_epochs : int, default=50
        Epochs of fine-tuning. This and the next four defaults are the paper's.
    lr : float, default=0.0001
        Adam's first learning rate.
    decay_every : int, default=10
        The epochs after which that rate falls to a tenth, each time.
    batch_size : int, default=32
    weight_decay : float, default=0.0005
    random_state : int, RandomState or Generator, optional
        Seed for fine-tuning, and for a net or strategy that has none of its own.

    Attributes
    ----------
    net_ : skorch classifier
        The net that predicts: adapted, and fine-tuned once labels were taught.
    X_training : array-like or None
        The target rows that were taught.
    y_training : ndarray or None
        Their labels.
    """

    estimator: Estimator
    query_strategy: Callable[..., Any] | None = None
    _: KW_ONLY
    max_epochs: int = 50
    lr: float = 1e-4
    decay_every: int = 10
    batch_size: int = 32
    weight_decay: float = 5e-4
    random_state: Seed = None

    X_training = y_training = _adapted = _tuned = cast(Any, None)

    def adapt(self, X_source: Rows, y_source: Any, X_target: Rows, **fit_params: Any) -> Self:
        """Train on the labelled source and the unlabelled target, and forget any taught labels.

        If both are torch Datasets, querykit's own nets read them batch by batch. With
        ``y_source=None``, a Dataset of (row, label) pairs gives its own labels.
        """
        self._plan()
        estimator = clone(as_estimator(self.estimator))
        check_is_tunable(estimator)
        X, target = indexable(X_source), indexable(X_target)
        y = _labels(with_own_labels(X_source, y_source), X, "y_source")
        _check_domains(X, y, target)
        if takes_unlabeled(model_of(estimator).estimator):
            check_takes_unlabeled(estimator)
            X, y = _joined(estimator, X_source, X_target), with_blanks(y, n_rows(target))
        options = replace(self._options(0), use_all_labels=True, only_blanks_are_missing=True)
        self._adapted = model_of(estimator, fit_in_place(estimator, X, y, options, **fit_params))
        self._tuned = self.X_training = self.y_training = None
        self._first_row = copy_rows(take(target, slice(1)))
        return self

    def fit(self, X: Rows, y: Any, *, X_target: Rows, **fit_params: Any) -> Self:
        """Do :meth:`adapt`, under scikit-learn's name."""
        return self.adapt(X, y, X_target, **fit_params)

    def query(
        self, X_pool: Rows, *args: Any, return_metrics: bool = False, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Choose target rows to label, as :meth:`ActiveLearner.query` does.

        ``n_instances`` is a count, or a share of the pool.
        """
        self._checked(X_pool)
        return self._query(X_pool, args, kwargs, return_metrics)

    def teach(self, X: Rows, y: Any) -> None:
        """Fine-tune the adapted net on all target labels so far. If that fails, nothing changes.

        Each call starts from the adapted weights, so labels may come in parts. BatchNorm's
        statistics stay as adaptation left them.
        """
        X, y = copy_rows(self._checked(X)), with_own_labels(X, y)
        y = _labels(y, X, "y")
        if len(y) and self.X_training is not None:
            X, y = concat(self.X_training, X), np.concatenate([self.y_training, y])
        if len(y):
            self._replace_labels(X, y)

    def predict(self, X: Rows) -> Any:
        """Return a label for each target row."""
        return self._model().predict(self._checked(X))

    def predict_proba(self, X: Rows) -> Array:
        """Return each target row's probabilities, with one column per entry of :attr:`classes_`."""
        return self._model().predict_proba(self._checked(X))

    @property
    def classes_(self) -> Array:
        """The source's classes."""
        classes: Array = self._model().classes_
        return classes

    @property
    def net_(self) -> Any:
        return self._model().estimator

    def _model(self) -> PipelineAdapter:
        if self._adapted is None:
            raise NotFittedError("Call adapt(X_source, y_source, X_target) first.")
        model: PipelineAdapter = self._tuned or self._adapted
        return model

    def _replace_labels(self, X: Rows, y: Array, kept: Indices | None = None) -> None:
        known, adapted = self.classes_.tolist(), self._adapted
        for label in (label for label in y.tolist() if label not in known):
            raise ValueError(f"The source has no class {label!r}.{nearest(label, known)}")
        options = self._options(len(y))
        adapter = adapted.last.fine_tuned(adapted.transform(X), y, self._plan(), options)
        self._tuned, self.X_training, self.y_training = replace(adapted, last=adapter), X, y

    def _forget_labels(self) -> None:
        self._tuned = self.X_training = self.y_training = None

    def _checked(self, X: Rows) -> Rows:
        self._model()
        X = indexable(X)
        _check_shapes(self._first_row, X, "The target's rows", "these")
        return X

    def _strategy(self) -> Callable[..., Any]:
        strategy = self.query_strategy
        return UniformEntropyBudget() if strategy is None else checked_strategy(strategy)

    def _rng(self) -> np.random.Generator:
        return make_rng(
            self.random_state, 0 if self.y_training is None else len(self.y_training), 1
        )

    def _options(self, n_labels: int) -> FitOptions:
        window = self._window(model_of(as_estimator(self.estimator)))
        seed = int(make_rng(self.random_state, n_labels).integers(2**63))
        return FitOptions(window, seed=None if self.random_state is None else seed)

    def _plan(self) -> FineTuning:
        return FineTuning(*(getattr(self, each.name) for each in fields(FineTuning)))

    def __sklearn_is_fitted__(self) -> bool:
        return self._adapted is not None


def check_is_tunable(estimator: Estimator) -> None:
    """Refuse a model that the learner could adapt but not fine-tune."""
    adapter = adapter_of(estimator)
    if not is_net(adapter.estimator) or not adapter.offers("net"):
        raise ValueError(
            f"LowBudgetLearner fine-tunes a skorch classifier, and {adapter._name()} is none. Use "
            "nn.CoDIALClassifier, alone or at the end of a Pipeline."
        )


def _joined(estimator: Estimator, source: Rows, target: Rows) -> Rows:
    if is_dataset(source) and is_dataset(target) and is_net(estimator):
        both = sys.modules["torch.utils.data"].ConcatDataset([source, target])
        if streams(estimator, both):
            return both
    return concat(indexable(source), indexable(target))


def _labels(y: Any, X: Rows, name: str) -> Array:
    labels = as_labels(y, n_rows(X))
    if labels.ndim > 1:
        raise ValueError(f"{name} must hold one label per row, not have shape {labels.shape}.")
    refuse_rows(is_missing(labels), f"Missing labels in {name}", "Leave those rows out.")
    check_one_kind(labels)
    return narrow(labels)


def _check_domains(source: Rows, y: Array, target: Rows) -> None:
    if not n_rows(target):
        raise ValueError("X_target has no rows, so there is nothing to adapt to.")
    if n_classes(y) < 2:
        raise ValueError(f"The source needs at least two classes, and has {n_classes(y)}.")
    source, target = (take(X, slice(1)) for X in (source, target))
    _check_shapes(source, target, "The source's rows", "the target's")
    types = [str(rows.dtype) for rows in (source, target) if hasattr(rows, "dtype")]
    if any("int" in name for name in types) and any("float" in name for name in types):
        raise ValueError(
            f"The source's rows are {types[0]}, and the target's {types[1]}, so the net would "
            "train on other numbers than it predicts on. Give both one type and one scale."
        )


def _row_shape(X: Rows) -> tuple[int, ...]:
    if isinstance(X, list | tuple) and X and not isinstance(X[0], Mapping):
        return tuple(np.shape(X[0]))
    return tuple(getattr(X, "shape", ())[1:])


def _check_shapes(known: Rows, new: Rows, name: str, other: str) -> None:
    check_same_names(known, new)
    ours, theirs = map(_row_shape, (known, take(new, slice(1)) if is_lazy(new) else new))
    if ours and theirs and ours != theirs:
        raise ValueError(
            f"{name} have shape {ours}, and {other} {theirs}. Bring them to one shape."
        )
