"""What a strategy is. Subclass :class:`ScoreStrategy` or :class:`QueryStrategy` to write one."""

import copy
import inspect
import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from querykit._compat import Versioned
from querykit._inputs.blocks import Chunks
from querykit._inputs.errors import logger, nearest, rows_at
from querykit._inputs.labels import weights_for_rows
from querykit._inputs.params import budget_to_count, check_budget, check_pool_size
from querykit._inputs.rows import (
    check_features,
    check_same_names,
    indexable,
    is_lazy,
    lazily,
    n_rows,
    subset,
    take,
    to_numpy,
)
from querykit._inputs.targets import TARGETS as TARGETS
from querykit._inputs.targets import LabelFormat, guess_target, is_multilabel, split_targets
from querykit._inputs.types import Array, Estimator, Indices, Rows, Scores, Seed
from querykit._query import Batch, Measure, Query, Selection, users_scores
from querykit.models._adapter import NEEDS, ModelAdapter, refusal
from querykit.models._estimator import EstimatorAdapter, FitOptions
from querykit.models._features import transforms_without_labels, warn_of_raw_rows
from querykit.models._fitting import fit_in_place
from querykit.models._multilabel import can_train, padded
from querykit.models._pipeline import (
    ModelOwner,
    PipelineAdapter,
    as_estimator,
    as_fitted,
    is_bare_module,
    model_of,
)
from querykit.models._pool_fitting import fit_on_pool, read_pool, reads_pool
from querykit.models._window import DEFAULT_WINDOW, LateEpochs
from querykit.selection._ranking import highest

__all__ = ["Batch", "Query", "QueryStrategy", "Requirements", "ScoreStrategy"]

_LATE_EPOCHS = LateEpochs(8)
#: A model may gain these by its fit, as a search does, so only a fitted one is refused.
_SHOWN_BY_FIT = frozenset({"proba", "decision"})


@dataclass(frozen=True, kw_only=True)
class Requirements:
    """What a strategy asks of a model. querykit arranges for it, or refuses the model.

    Parameters
    ----------
    needs : set
        Any of "proba", "decision" (a ``decision_function``), "features", "trajectory", "members",
        "dropout", "net" (a skorch net), "std" (a regressor's standard deviation) and "fit" (any
        fitted model). A tuple of names asks for the first of them that the model offers. A learner
        records the epochs if a "trajectory" is needed.
    regression_needs : set, optional
        What it needs of a regressor, if that is not `needs`.
    prefers : set
        What the strategy uses if it is there. For a "trajectory", a learner then keeps a few late
        epochs, where that leaves the training as it is.
    targets : set, default={"classification"}
        The kinds of target that it serves: "classification", "multilabel" or "regression".
    cold_start : {"random", "features"}, default="random"
        What happens while a model that it needs is not fitted. "random" draws the batch.
        "features" calls ``select`` with ``query.has_model`` False, if features can be had
        without labels. A strategy that needs only features, where the rows themselves are those,
        needs no fit.

    Examples
    --------
    >>> sorted(Requirements(needs={"proba", "features"}).needs)
    ['features', 'proba']
    """

    needs: Set[str | tuple[str, ...]] = frozenset()
    regression_needs: Set[str | tuple[str, ...]] | None = None
    prefers: Set[str] = frozenset()
    targets: Set[str] = frozenset({"classification"})
    cold_start: Literal["random", "features"] = "random"

    def __post_init__(self) -> None:
        for name in ("needs", "regression_needs", "prefers", "targets"):
            if isinstance(value := getattr(self, name), str):
                raise ValueError(f"{name} must be a set, such as {{{value!r}}}.")
            object.__setattr__(self, name, None if value is None else frozenset(value))
        for given, known in [
            (self._names() | self._names("regression") | set(self.prefers), NEEDS.keys()),
            (self.targets, TARGETS),
            ({self.cold_start}, {"random", "features"}),
        ]:
            for word in given - known:
                raise ValueError(f"{word!r} is no requirement.{nearest(word, sorted(known))}")

    @classmethod
    def _of(cls, measure: Measure, *others: str, **fields: Any) -> Self:
        """Return what a measure asks, with some `others` beside it."""
        for_values = measure.regression_need and {measure.regression_need, *others}
        fields = {"regression_needs": for_values, "targets": measure.targets, **fields}
        return cls(needs={measure.need, *others}, **fields)

    def _needs(self, target: str | None) -> Set[str | tuple[str, ...]]:
        differs = target == "regression" and self.regression_needs is not None
        return (self.regression_needs or frozenset()) if differs else self.needs

    def _choices(self, target: str | None = None) -> list[tuple[str, ...]]:
        return sorted((need,) if isinstance(need, str) else need for need in self._needs(target))

    def _names(self, target: str | None = None) -> set[str]:
        return {name for choice in self._choices(target) for name in choice}

    def _check(self, model: PipelineAdapter, who: str, *, is_ready: bool = False) -> float | None:
        """Refuse a model that cannot serve `who`. Return the epochs that a fit must record."""
        target = self._target_for(model, is_ready)
        if (fault := self._fault(model, target, who, is_ready)) is not None:
            if target not in self.targets or target == "regression":
                fault += _those_that_serve(model, target)
            raise ValueError(fault)
        if "trajectory" in (
            next(filter(model.offers, each), None) for each in self._choices(target)
        ):
            return DEFAULT_WINDOW
        return _LATE_EPOCHS if "trajectory" in self.prefers and model.last.records_freely else None

    def _target_for(self, model: PipelineAdapter, is_ready: bool = False) -> str:
        """Return the first kind of target that the model may have and that can be served."""
        targets = model.targets or sorted(self.targets)
        served = (each for each in targets if self._fault(model, each, "", is_ready) is None)
        return next(served, targets[0])

    def _fault(self, model: PipelineAdapter, target: str, who: str, is_ready: bool) -> str | None:
        if target not in self.targets:
            served = " and ".join(sorted(self.targets))
            kinds = " or ".join(model.targets if model.last.is_classifier else [target])
            return f"{who} serves {served}, and {model._name()} is a {kinds} model."
        for choice in self._choices(target):
            if not any(map(model.offers, choice)) and (
                is_ready or target == "regression" or _SHOWN_BY_FIT.isdisjoint(choice)
            ):
                model = replace(model, known_target=target)
                return str(refusal(who, choice[-1], model, choice[:-1]))
        return None


def _those_that_serve(model: PipelineAdapter, target: str) -> str:
    """Return a sentence, after a space, with querykit's strategies that suit a model."""
    found, kinds = set(), QueryStrategy.__subclasses__()
    for kind in kinds:
        kinds += kind.__subclasses__()
        is_ours = kind.__module__.startswith("querykit.strategies.")
        if is_ours and kind().requirements()._fault(model, target, "", False) is None:
            found.add(f"{kind.__name__}()")
    return (
        f" These strategies can serve it, with their default measure: {', '.join(sorted(found))}."
    )


@dataclass(eq=False, repr=False)
class QueryStrategy(Versioned, BaseEstimator, ABC):  # type: ignore[misc]
    """The base of every strategy. A subclass writes :meth:`select`.

    It gets these parameters, the checks, chunks and cold starts, and three ways of being
    called: by a learner, on a fitted model, and as a step of a Pipeline. See :doc:`/extending`.

    Parameters
    ----------
    estimator : estimator, optional
        The model that :meth:`fit` clones and trains; inside a learner it is not used. Strategies
        that need one default to ``LogisticRegression``, to ``BayesianRidge`` for fractions, or to
        an MLP for a trajectory.
    n_instances : int or float, default=1
        How many rows to choose: a count, or a share of the pool between 0 and 1, rounded to the
        nearest count of at least one.
    random_tie_break : bool, default=False
        Break ties at random, not towards the lower position.
    random_state : int, RandomState or Generator, optional
        Seed for ties and for a batch chosen without a model. numpy's global state is never used.
    missing_label : object, default=-1
        The value in ``y`` that marks an unlabelled row, besides None and NaN. In regression, -1
        is a value and marks nothing.
    n_jobs : int, optional
        How many threads score chunks of the pool; -1 uses every core.
    progress : bool, optional
        Show a progress bar. By default one appears on a terminal, if a step takes over a second.

    Attributes
    ----------
    indices_ : ndarray of shape (k,)
        Positions in ``X`` of the chosen rows, best first.
    scores_ : ndarray of shape (k,)
        Their scores.
    estimator_ : estimator or None
        The trained clone.
    """

    estimator: Estimator | None = None
    _: KW_ONLY
    n_instances: float = 1
    random_tie_break: bool = False
    random_state: Seed = None
    missing_label: Any = -1
    n_jobs: int | None = None
    progress: bool | None = None

    @abstractmethod
    def select(self, query: Query) -> Batch:
        """Return the batch of ``query.k`` rows. It must not change the strategy or the rows."""

    def requirements(self) -> Requirements:
        """Return what the strategy asks of a model. By default that is probabilities."""
        return Requirements(needs={"proba"})

    def check_params(self) -> None:
        """Raise ValueError for a bad value of a subclass's own parameter, before any work."""

    def score_pool(self, query: Query, summary: Any) -> Scores:
        """Score each row of ``query.pool`` for :meth:`score_samples`, given the batch's summary.

        By default :meth:`select` is asked for all rows.
        """
        batch = _checked(self.select(query), query)
        return batch.scores[np.argsort(batch.indices)]

    def __call__(
        self, learner: Any, X_pool: Rows, n_instances: float | None = None, **params: Any
    ) -> tuple[Indices, Scores]:
        """Choose rows of a pool. Nothing is stored.

        Parameters
        ----------
        learner : learner or estimator
            querykit's or modAL's ``ActiveLearner``, a fitted model, or a trained torch module.
        X_pool : array-like, sparse matrix, DataFrame, list, tensor or dict
            The unlabelled rows. They may also be :doc:`on disk or in Dask </large_pools>`.
        n_instances : int or float, optional
            Replaces the strategy's own for this call.
        **params
            Other parameters to replace for this call.

        Returns
        -------
        indices : ndarray of shape (k,)
            Distinct positions in the pool, best first.
        scores : ndarray of shape (k,)
            Their scores. modAL 0.4.1's learner is given the indices alone.
        """
        if params:
            return self._with(**params)(learner, X_pool, n_instances)
        model, pool = model_of(as_fitted(learner)), indexable(X_pool)
        X_labeled, y = getattr(learner, "X_training", None), getattr(learner, "y_training", None)
        is_ours = isinstance(learner, ModelOwner)
        # Some models, such as XGBoost's, do not show that they were fitted on several labels.
        if not (is_ours or y is None) and model.last.target_of(y) == "multilabel":
            model = replace(model, known_target="multilabel")
        self._window_for(model)
        check_same_names(X_labeled, pool)
        if y is not None and model.target == "multilabel" and is_multilabel(y):
            label_format = getattr(learner, "_fitted_format", None) or LabelFormat.of(y)
            y = label_format.encode(y, ignore_unknown=True)
        k = budget_to_count(self.n_instances if n_instances is None else n_instances, n_rows(pool))
        query = self._query(model, pool, k, X_labeled, y)
        is_excused = y is None or (is_ours and model.is_untrained)
        is_unfitted = not (query.has_model or model.is_fitted() or is_excused)
        if is_unfitted and self._needs_fit(model) and can_train(y, model.target):
            raise NotFittedError(
                f"The learner has labels, but its {model._name()} is not fitted. Call fit."
            )
        indices, scores, _ = self._select(query) or query._fall_back()
        return indices if _wants_bare_indices(learner) else (indices, scores)  # type: ignore[return-value]

    def fit(self, X: Rows, y: Any = None, **fit_params: Any) -> Self:
        """Train a clone of the estimator on the labelled rows, and choose among the others.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame, list, tensor or dict
            Labelled and unlabelled rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            Labels, with `missing_label`, None or NaN where there is none. Without `y` every row
            is a candidate, which suits a ``FrozenEstimator``.
        **fit_params
            Passed to the estimator's ``fit``.
        """
        self._fit(X, y, fit_params, prunes=False)
        return self

    def fit_predict(self, X: Rows, y: Any = None, **fit_params: Any) -> Array:
        """Call :meth:`fit`, and return a boolean mask of the chosen rows."""
        X = indexable(X)
        self.fit(X, y, **fit_params)
        mask = np.zeros(n_rows(X), dtype=bool)
        mask[self.indices_] = True
        return mask

    def fit_resample(self, X: Rows, y: Any = None, **fit_params: Any) -> tuple[Rows, Any]:
        """Call :meth:`fit`, and return the chosen rows with their entries of `y`.

        If every row has a label, every row is a candidate, so that the next step of an
        imbalanced-learn Pipeline trains on the chosen ones.
        """
        X = lazily(X)
        self._fit(X, y, fit_params, prunes=True)
        chosen = self.indices_
        return take(X, chosen), None if y is None else take(indexable(y), chosen)

    def score_samples(self, X: Rows) -> Scores:
        """Return each row's score, on the scale of the pool seen in :meth:`fit`.

        The scores are all 0 where the batch was drawn at random.
        """
        check_is_fitted(self)
        X = indexable(X)
        check_pool_size(n_rows(X))
        check_features(self, X, reset=False)
        if self._was_drawn:
            return np.zeros(n_rows(X))
        model = replace(model_of(self.estimator_, self._adapter), **getattr(self, "_known", {}))
        query = self._query(model, X, n_rows(X), *getattr(self, "_labeled", (None, None)))
        query._feature_model = self._feature_model
        return self.score_pool(query, self._summary)

    def _with(self, **params: Any) -> Self:
        twin: Self = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        twin.set_params(**params)
        return twin

    def _check_params(self) -> None:
        """Refuse bad settings, also those that a cold start would not come to use."""
        if fault := _ignored_fields(type(self)):
            # Such subclasses of the built-in strategies have always run.
            if not any("querykit.strategies" in cls.__module__ for cls in type(self).mro()):
                raise TypeError(fault)
            _warn_once(fault)
        estimator, n_jobs, embed = self.estimator, self.n_jobs, getattr(self, "embed", None)
        if not (n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0)):
            raise ValueError(
                f"n_jobs must be None, a number of threads, or -1 for all, not {n_jobs!r}."
            )
        is_transformer = hasattr(estimator, "transform") and not hasattr(estimator, "predict")
        is_model = estimator is None or hasattr(estimator, "fit") or is_bare_module(estimator)
        if is_transformer or not is_model:
            raise ValueError(
                f"The first argument of {type(self).__name__} is a model, not {estimator!r}. "
                "Give other settings by name, such as n_instances=10 or measure='margin'."
            )
        if not (embed is None or callable(embed)):
            raise ValueError(f"embed must be a function from rows to features, not {embed!r}.")
        self.check_params()
        self.requirements()

    def _window_for(self, model: PipelineAdapter) -> float | None:
        """Return the epochs to record, if any. Refuses bad settings and an unsuitable model."""
        self._check_params()
        return self.requirements()._check(model, type(self).__name__)

    def _needs_trajectory(self) -> bool:
        return "trajectory" in self.requirements()._names()

    def _needs_fit(self, model: PipelineAdapter) -> bool:
        needs = self.requirements()._needs(model.target)
        if needs == {"features"}:
            return getattr(self, "embed", None) is None and model.embeds
        return bool(needs)

    def _query(self, model: PipelineAdapter, pool: Rows, k: int, X: Rows | None, y: Any) -> Query:
        has_labels = X is not None and n_rows(X) > 0
        y = None if not has_labels else y if sparse.issparse(y) else to_numpy(y)
        model = replace(model, known_target=self.requirements()._target_for(model))
        n_labels = 1
        if model.target == "multilabel":
            n_labels = model.n_labels or (0 if model.classes_ is None else len(model.classes_))
        elif model.target == "regression" and has_labels and y.shape[1:] > (1,):
            model = replace(model, scales=_scales(y))
        return Query(
            pool,
            k,
            model,
            has_model=model.is_ready(pool),
            X_labeled=indexable(X) if has_labels else None,
            y_labeled=y,
            _who=type(self).__name__,
            _chunks=Chunks(self._needs_trajectory(), self.n_jobs, self.progress, n_labels),
            _seed=self.random_state,
            _breaks_ties=self.random_tie_break,
            _embed=getattr(self, "embed", None),
        )

    def _select(self, query: Query) -> Batch | None:
        """Return the strategy's batch, or None where it needs a model and there is none yet."""
        model, requirements = query.model, self.requirements()
        if query.has_model:
            requirements._check(model, query._who, is_ready=True)
            needs = requirements._names(query.target)
            # A strategy that only prefers features measures a table's columns under any model.
            is_table = isinstance(query.pool, np.ndarray) and query.pool.ndim == 2
            is_table = is_table and query.pool.dtype.kind == "f" and not model.transformers
            may_mislead = "features" in needs or (
                "features" in requirements.prefers and not is_table
            )
            if may_mislead and query._embed is None:
                warn_of_raw_rows(query._who, model, query.pool, "features" not in needs)
            batch = _checked(self.select(query), query)
            is_tied = query._is_tied and query.k < n_rows(query.pool)
            if is_tied and requirements._needs(query.target) - {"features", "fit"}:
                _warn_of_ties(query._who, model)
            return batch
        is_drawn = self._needs_fit(model) and not (
            requirements.cold_start == "features"
            and (query._embed is not None or transforms_without_labels(model))
        )
        logger.log(
            logging.WARNING if is_drawn else logging.INFO,
            "%s has no %s yet, so this batch is model-free%s.",
            query._who,
            "model fitted on two or more classes" if query.target == "classification" else "model",
            ": it is drawn at random" if is_drawn else "",
        )
        return None if is_drawn else _checked(self.select(query), query)

    def _fit(self, X: Rows, y: Any, fit_params: dict[str, Any], *, prunes: bool) -> None:
        self._check_params()
        check_budget(self.n_instances)
        X = indexable(X)
        check_pool_size(n := n_rows(X))
        check_same_names(None, X)
        check_features(self, X, reset=True)
        target = self._target_of(y)
        labeled, candidates, labels = split_targets(
            y, n, target or "classification", self.missing_label
        )
        if target == "multilabel":
            labels = LabelFormat.of(labels).encode(labels) if len(labeled) else np.zeros((0, 0))
        elif (
            target != "regression"
            and self.missing_label == -1
            and len(candidates)
            and set(labels.tolist()) == {1}
        ):
            logger.warning(
                "If y's classes are -1 and +1, set missing_label=None: -1 means no label."
            )
        X_labeled = take(X, labeled) if len(labeled) else None
        estimator, adapter = self._train(
            X_labeled, labels, target, X, weights_for_rows(fit_params, labeled, n)
        )
        model = replace(model_of(estimator, adapter), known_target=target)
        # A fit that was made elsewhere may know more labels than these rows show.
        if target == "multilabel" and not (estimator is self.estimator or model.last.keeps_fit):
            model.n_labels = labels.shape[1] or None
        is_exhausted = not len(candidates)
        if is_exhausted:
            # Even with nothing to choose, score_samples needs a scale, and takes it from all rows.
            candidates = np.arange(n)
            X_labeled = None if prunes else X_labeled
        pool = X if len(candidates) == n else (subset if is_lazy(X) else take)(X, candidates)
        chooses = prunes or not is_exhausted
        k = budget_to_count(self.n_instances, len(candidates)) if chooses else 1
        query = self._query(model, pool, k, X_labeled, labels)
        with rows_at(candidates, labeled):
            batch = self._select(query)
        indices, scores, self._summary = batch or query._fall_back()
        if not chooses:
            marker = "" if target == "regression" else f"{self.missing_label!r}, "
            warnings.warn(
                "Every row has a label, so the pool is empty and no row is chosen. Mark the "
                f"unlabelled rows with {marker}None or NaN in y.",
                stacklevel=3,
            )
            indices, scores = indices[:0], scores[:0]
        if type(self).score_pool is QueryStrategy.score_pool:
            self._labeled = X_labeled, labels
        self.estimator_, self._adapter, self._was_drawn = estimator, adapter, batch is None
        self._feature_model = query._feature_model
        self._known = {
            "known_target": target,
            "n_labels": model.n_labels,
            "scales": query.model.scales,
        }
        self.indices_, self.scores_ = candidates[indices], scores

    def _target_of(self, y: Any) -> str | None:
        """Return the kind of target that the labels given to `fit` are, if that can be told."""
        if y is None:
            return None
        if self.estimator is not None and not is_bare_module(self.estimator):
            return model_of(self.estimator).last.target_of(y, self.missing_label)
        served, guess = self.requirements().targets, guess_target(y, self.missing_label)
        values = to_numpy(y)
        if guess == "regression" and values.ndim == 1 and values.dtype.kind == "f":
            # Beside the mark of a missing class, whole numbers are classes however far apart.
            is_marked = (values == self.missing_label).any() and not (values % 1 > 0).any()
            guess = "classification" if is_marked else guess
        if guess in served or guess == "multilabel":
            return guess
        return "regression" if "regression" in served else "classification"

    def _train(
        self, X: Rows | None, y: Array, target: str | None, pool: Rows, fit_params: dict[str, Any]
    ) -> tuple[Estimator | None, EstimatorAdapter | None]:
        given = as_estimator(self.estimator, target)
        estimator = self._default_estimator(target) if given is None else clone(given)
        if self.estimator is None and isinstance(estimator, BayesianRidge) and y.ndim > 1:
            estimator = MultiOutputRegressor(estimator)
        window = self._window_for(replace(model_of(estimator), known_target=target))
        options = FitOptions(window=window, use_all_labels=True, target=target)
        if estimator is None:
            return None, None
        if reads_pool(estimator) and (X is not None or not model_of(given).is_fitted()):
            if fit_params:
                name = model_of(estimator)._name()
                raise TypeError(f"{name}.fit takes no keyword {next(iter(fit_params))!r}.")
            read_pool(estimator, pool, None)
            if X is not None:
                fit_on_pool(estimator, X, padded(y) if target == "multilabel" else y)
            return estimator, None
        if not can_train(y, target):
            # A clone could not be trained, and would throw away a fit that the user has made.
            return given if model_of(given).is_fitted() else estimator, None
        return estimator, fit_in_place(estimator, X, y, options, **fit_params)

    def _default_estimator(self, target: str | None = None) -> Estimator | None:
        names = self.requirements()._names(target)
        if "trajectory" in names and "std" not in names:
            mlp = MLPRegressor if target == "regression" else MLPClassifier
            return mlp(max_iter=100, random_state=0)
        if not names - {"features"}:
            return None
        if target == "regression" or (not target and self.requirements().targets == {"regression"}):
            return BayesianRidge()
        linear = LogisticRegression(max_iter=1000)
        return OneVsRestClassifier(linear) if target == "multilabel" else linear

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "indices_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        estimator = (
            self._default_estimator() if self.estimator is None else as_estimator(self.estimator)
        )
        if hasattr(estimator, "__sklearn_tags__"):
            tags.input_tags = copy.copy(get_tags(estimator).input_tags)
        tags.input_tags.allow_nan &= "features" not in self.requirements().needs
        return tags


class ScoreStrategy(QueryStrategy):
    """A strategy that scores each row and takes the best. A subclass writes :meth:`score_rows`.

    It holds no more than the best rows, so it serves pools of any size.
    """

    def score_rows(self, model: ModelAdapter, rows: Rows) -> Scores:
        """Return one finite score for each of some rows. Higher means more worth a label.

        It is called chunk by chunk, perhaps on several threads, so a row's score must not depend
        on the other rows.
        """
        if (measure := self._measure()) is None:
            raise NotImplementedError(f"{type(self).__name__} must define score_rows.")
        return measure.scores(measure.read(model_of(model), rows))

    def requirements(self) -> Requirements:
        return Requirements._of(self._scorer())

    def select(self, query: Query) -> Batch:
        return self._scorer().batch(query, self._selection(query))

    def score_pool(self, query: Query, summary: Any) -> Scores:
        measure = self._scorer()
        return measure.scores(query.map(measure.read), summary)

    def _measure(self) -> Measure | None:
        """Return the measure of a built-in strategy, which may see the whole pool."""
        return None

    def _selection(self, query: Query) -> Selection:
        return highest

    def _scorer(self) -> Measure:
        measure = self._measure()
        if measure is not None and type(self).score_rows is ScoreStrategy.score_rows:
            return measure
        return users_scores(self.score_rows, type(self).__name__, measure)


def _scales(y: Array) -> Array:
    """Return the standard deviation of each output, or 1 where it has none."""
    deviations = y.astype(np.float64).std(axis=0)
    return np.where(deviations > 1e-12 * np.abs(y).max(axis=0), deviations, 1)


def _checked(batch: Batch, query: Query) -> Batch:
    """Refuse an answer of ``select`` that would lead to wrong rows being labelled."""
    n, k = n_rows(query.pool), query.k
    if isinstance(batch, tuple) and len(batch) in (2, 3):
        indices, scores = to_numpy(batch[0]), to_numpy(batch[1])
        is_shaped = indices.dtype.kind in "iu" and indices.shape == scores.shape == (k,)
        if is_shaped and 0 <= indices.min() <= indices.max() < n and len(np.unique(indices)) == k:
            return Batch(indices.astype(np.intp, copy=False), scores, *batch[2:])
    raise ValueError(
        f"{query._who}.select must return a Batch of {k} distinct positions from 0 to {n - 1} and "
        f"their scores, as query.top(scores) does. It returned {batch!r}."
    )


@cache
def _ignored_fields(strategy: type[QueryStrategy]) -> str | None:
    """Word any parameters that a class declares, and that its constructor would pass over."""
    fields = strategy.__dataclass_fields__.keys()
    for cls in filter(lambda base: issubclass(base, QueryStrategy), strategy.__mro__):
        own, hints = vars(cls), inspect.get_annotations(cls)
        declared = {name for name, hint in hints.items() if "ClassVar" not in str(hint)} - fields
        lost = (own.keys() & fields) | {name for name in declared if name.strip("_") == name}
        if "__dataclass_fields__" in own:
            lost -= hints.keys()
        elif "__init__" in own:
            break
        if lost:
            return (
                f"{cls.__name__} declares {', '.join(sorted(lost))}, which its __init__ ignores. "
                "Put @dataclass(kw_only=True, eq=False, repr=False) above the class, and give each "
                "parameter a type, as in scale: float = 1.0. Mark a constant as ClassVar."
            )
    return None


@cache
def _warn_once(message: str) -> None:
    """Warn once in a process of what goes on for several rounds."""
    logger.warning(message)


def _warn_of_ties(who: str, model: PipelineAdapter) -> None:
    remedy = "Use a model that can learn from few labels (in boosting, lower min_samples_leaf or "
    remedy += "min_child_samples)"
    if model.target == "regression":
        remedy = "Teach it targets that differ, or use another model"
    elif model.offers("members"):
        remedy = "Use members that differ, as bootstrap=True makes those of a Committee"
    _warn_once(
        f"{model._name()} gives every row of the pool the same score, so it is of no help to "
        f"{who}. {remedy}, or pass strategy=MaxHerding() to query until there are more labels."
    )


def _wants_bare_indices(learner: Any) -> bool:
    """Tell modAL 0.4.1's learners, which would hand a pair's second half back as the rows."""
    if isinstance(learner, ModelOwner) or not hasattr(learner, "query_strategy"):
        return False
    queries = [vars(cls)["query"] for cls in type(learner).__mro__ if "query" in vars(cls)]
    return bool(queries) and not any(
        "return_metrics" in inspect.signature(query).parameters for query in queries
    )
