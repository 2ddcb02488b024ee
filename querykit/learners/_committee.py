"""Several learners that are taught together, and asked where they disagree."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score

from querykit._inputs.labels import as_labels, narrow
from querykit._inputs.params import make_rng
from querykit._inputs.rows import check_same_names, indexable, n_rows
from querykit._inputs.tensors import for_numpy
from querykit._inputs.types import Array, Rows, Seed
from querykit.learners._active import ActiveLearner
from querykit.learners._answers import Answers
from querykit.learners._base import Learner
from querykit.learners._members import (
    checked_members,
    is_unrecorded,
    training_together,
    union,
    voting_model,
)
from querykit.models._committee import CommitteeAdapter, RegressorsAdapter
from querykit.models._estimator import FitOptions
from querykit.models._fitting import Recorder
from querykit.models._pipeline import PipelineAdapter
from querykit.strategies import TopRank


class BaseCommittee(Learner, Recorder, BaseEstimator):  # type: ignore[misc]
    """What committees of classifiers and of regressors share: training and querying together."""

    #: The members' kind of target, their adapter, and the measure of the default strategy.
    _target = "classification"
    _adapter_type = CommitteeAdapter
    _measure = "vote_entropy"
    #: Whether the latest training was on bootstrap samples. None leaves it to ``bootstrap_init``.
    _is_bagged: bool | None = None

    def __init__(
        self,
        learners: list[ActiveLearner] | None = None,
        query_strategy: Callable[..., Any] | None = None,
        on_transformed: bool = False,
        *,
        learner_list: list[ActiveLearner] | None = None,
        random_state: Seed = None,
    ) -> None:
        if learners is not None and learner_list is not None:
            raise ValueError("learner_list is another name for learners: pass only one of them.")
        self.learners = checked_members(
            learner_list if learners is None else learners, self._target
        )
        self.query_strategy = (
            TopRank(measure=self._measure) if query_strategy is None else query_strategy
        )
        self.on_transformed = on_transformed
        self.random_state = random_state
        if self._window():
            self._train_again(list(filter(is_unrecorded, self)))

    def __iter__(self) -> Iterator[ActiveLearner]:
        return iter(self.learners)

    def __len__(self) -> int:
        return len(self.learners)

    def query(
        self, X_pool: Rows, *args: Any, return_metrics: bool = False, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Choose rows as :meth:`ActiveLearner.query` does.

        The batch is model-free until every member has a model or a label, and one has a model.
        """
        return self._query(X_pool, args, kwargs, return_metrics)

    def teach(
        self, X: Rows, y: Any, bootstrap: bool = False, only_new: bool = False, **kwargs: Any
    ) -> None:
        """Call :meth:`ActiveLearner.teach` on every member. If one fails, none changes.

        With `bootstrap`, each member draws a sample of its own.
        """
        with self._training(resume=only_new):
            for member in self:
                member.teach(X, y, bootstrap, only_new, **kwargs)
        if kwargs.get("refit", True):
            self._is_bagged = bootstrap

    def fit(self, X: Rows, y: Any, bootstrap: bool = False, **kwargs: Any) -> Self:
        """Replace every member's labelled rows by these, and train. If one fails, none changes."""
        self._fit(X, y, FitOptions(), bootstrap=bootstrap, **kwargs)
        return self

    def refit(self, bootstrap: bool = False, **kwargs: Any) -> None:
        """Train every member on its labelled rows so far. If one fails, none changes."""
        with self._training():
            for member in self:
                member.refit(bootstrap, **kwargs)
        self._is_bagged = bootstrap

    def rebag(self, **kwargs: Any) -> None:
        """Train every member on a bootstrap sample of its labelled rows."""
        self.refit(bootstrap=True, **kwargs)

    def transform_without_estimating(self, X: Rows) -> Rows:
        """Return the rows as each member's last step receives them, side by side."""
        parts = [member.transform_without_estimating(X) for member in self]
        if any(map(sparse.issparse, parts)):
            return sparse.hstack(parts, format="csr")
        return np.hstack(parts)

    @property
    def target_(self) -> str:
        """The kind of target."""
        return self._target

    @property
    def learner_list(self) -> list[ActiveLearner]:
        return self.learners

    @learner_list.setter
    def learner_list(self, learners: list[ActiveLearner]) -> None:
        self.learners = checked_members(learners, self._target)

    @property
    def X_training(self) -> Rows:
        """The rows that any member has been taught. Those that members share count once."""
        return self._labeled()[0]

    @property
    def y_training(self) -> Any:
        """The labels of :attr:`X_training`."""
        return self._labeled()[1]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, with the members under one name."""
        params: dict[str, Any] = super().get_params(deep)
        del params["learner_list"]
        return params

    def _labeled(self) -> tuple[Rows, Any]:
        parts = [(each.X_training, each.y_training) for each in self if each.X_training is not None]
        return union(parts) if parts else (None, None)

    def _model(self) -> PipelineAdapter:
        adapter = self._adapter_type(self, [voting_model(member) for member in self])
        if self.__sklearn_is_fitted__() and any(member._has_model() for member in self):
            return PipelineAdapter([], adapter)
        # A cold start takes its features from these transformers.
        first = self.learners[0]._model()
        adapter.embeds = first.embeds
        return PipelineAdapter(first.transformers, adapter, is_untrained=True)

    def _adapter_for(self, X: Rows) -> CommitteeAdapter:
        self._prepare(X)
        for place, member in enumerate(self):
            if not member.__sklearn_is_fitted__():
                raise NotFittedError(f"Member {place} has no model yet. Call teach or fit first.")
            check_same_names(member.X_training, X)
        return self._adapter_type(self, [voting_model(member) for member in self])

    def _rng(self) -> np.random.Generator:
        counts = [n_rows(each.y_training) for each in self if each.y_training is not None]
        return make_rng(self.random_state, max(counts, default=0))

    def _training(
        self, *, resume: bool = False, records: bool = False
    ) -> AbstractContextManager[None]:
        records = records or bool(self._window())
        return training_together(self.learners, self.random_state, records=records, resume=resume)

    def _fit(self, X: Rows, y: Array, options: FitOptions, **fit_params: Any) -> None:
        with self._training(records=options.window is not None):
            for member in self:
                member.fit(X, y, **fit_params)
        self._is_bagged = fit_params.get("bootstrap", False)

    def _prepare(self, X: Rows) -> None:
        """Train the members that have labels and no model, as after ``clone``."""
        taught = (member for member in self if member.X_training is not None)
        self._train_again([member for member in taught if not member.__sklearn_is_fitted__()])

    def _show_pool(self, pool: Rows) -> None:
        if readers := [member for member in self if member._reads_pool()]:
            with self._training():
                for member in readers:
                    member._show_pool(pool, self._bags(member))

    def _train_again(self, members: list[ActiveLearner]) -> None:
        if not members:
            return
        with self._training():
            for member in members:
                X, y = member.X_training, member.y_training
                member.fit(X, y, self._bags(member), **member._weights)

    def _learn(self, log: Answers) -> None:
        if all(map(log.are_known, self)):
            return
        # One by one, since the committee's own fit would give all members the same rows.
        with self._training():
            for member in self:
                log.teach(member, bootstrap=self._bags(member), **member._options_for(log))

    def _bags(self, member: ActiveLearner) -> bool:
        return member.bootstrap_init if self._is_bagged is None else self._is_bagged

    def __sklearn_clone__(self) -> Self:
        """Return a committee of unfitted members with the same labels, which train when used."""
        twin = type(self)(**clone(self.get_params(deep=False), safe=False))
        twin._is_bagged = self._is_bagged
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return all(member.__sklearn_is_fitted__() for member in self)


class Committee(ClassifierMixin, BaseCommittee):  # type: ignore[misc]
    """Learners that are taught together, and a strategy that looks at where they disagree.

    Iterating gives the members, and ``len`` counts them. :doc:`/committee` has an example.

    Parameters
    ----------
    learners : list of ActiveLearner
        Two or more, each with a classifier of its own. They are trained in place, and may start
        with different labels, different classes or none. Their own strategies are not asked.
    query_strategy : strategy or callable, optional
        As for :class:`ActiveLearner`. The default is ``TopRank(measure="vote_entropy")``. A
        strategy for one model sees the members' mean probabilities and the first one's features.
    on_transformed : bool, default=False
        As for :class:`ActiveLearner`.
    learner_list : list of ActiveLearner, optional
        modAL's name for `learners`.
    random_state : int, RandomState or Generator, optional
        Seed for the strategy and for the members, where their own ``random_state`` is None.
    """

    def vote(self, X: Rows, **predict_kwargs: Any) -> Array:
        """Return each member's label for each row, with shape (n_samples, n_members)."""
        self._adapter_for(X)
        return np.column_stack([member.predict(X, **predict_kwargs) for member in self])

    def vote_proba(self, X: Rows, **predict_proba_kwargs: Any) -> Array:
        """Return each member's probabilities, with shape (n_samples, n_members, n_classes).

        A class that a member does not know gets 0. A member without ``predict_proba`` gives 1 to
        the class it predicts. After a 0/1 matrix of labels, each column is one label's probability.
        """
        adapter, X = self._adapter_for(X), indexable(X)
        if self._has_label_matrix() and not predict_proba_kwargs:
            return np.stack([voting_model(member).predict_proba(X) for member in self], axis=1)
        members = adapter.member_proba(X, **predict_proba_kwargs)
        return np.stack(list(members), axis=1)

    def predict_proba(self, X: Rows, **predict_proba_kwargs: Any) -> Array:
        """Return the members' mean probabilities, with one column per entry of :attr:`classes_`."""
        adapter = self._adapter_for(X)
        if self._has_label_matrix():
            return np.asarray(self.vote_proba(X, **predict_proba_kwargs).mean(axis=1))
        return adapter.predict_proba(indexable(X), **predict_proba_kwargs)

    def predict(self, X: Rows, **predict_proba_kwargs: Any) -> Any:
        """Return the label with the highest mean probability."""
        return self._adapter_for(X).predict(indexable(X), **predict_proba_kwargs)

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of :meth:`predict`."""
        labels, sample_weight = narrow(as_labels(y, n_rows(X))), for_numpy(sample_weight)
        return float(accuracy_score(labels, self.predict(X), sample_weight=sample_weight))

    @property
    def classes_(self) -> Any:
        """Every label that a member knows, sorted. None until every member can predict."""
        return self._model().classes_ if self.__sklearn_is_fitted__() else None

    @property
    def n_classes_(self) -> int:
        """The length of :attr:`classes_`, or 0."""
        return 0 if (classes := self.classes_) is None else len(classes)

    def _has_label_matrix(self) -> bool:
        """Tell members with several labels a row. With sets, each may know other names."""
        formats = (member._fitted_format for member in self)
        return all(member.target_ == "multilabel" for member in self) and not any(
            each and each.row_type for each in formats
        )


class CommitteeRegressor(RegressorMixin, BaseCommittee):  # type: ignore[misc]
    """Regressors that are taught together, and asked where their values lie furthest apart.

    The parameters and the other methods are those of :class:`Committee`. The default strategy is
    ``TopRank(measure="spread")``. :doc:`/regression` has an example.
    """

    _target = "regression"
    _adapter_type = RegressorsAdapter
    _measure = "spread"

    def vote(self, X: Rows, **predict_kwargs: Any) -> Array:
        """Return each member's value for each row, with shape (n_samples, n_members).

        Several outputs add a last axis.
        """
        values = self._adapter_for(X).member_predict(indexable(X), **predict_kwargs)
        return np.stack(list(values), axis=1)

    def predict(self, X: Rows, return_std: bool = False, **predict_kwargs: Any) -> Any:
        """Return the members' mean and, with `return_std`, their standard deviation."""
        votes = self.vote(X, **predict_kwargs)
        return (votes.mean(axis=1), votes.std(axis=1)) if return_std else votes.mean(axis=1)

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of :meth:`predict`."""
        return float(super().score(X, for_numpy(y), for_numpy(sample_weight)))
