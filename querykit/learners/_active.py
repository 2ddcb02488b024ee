"""The query-and-teach loop."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import Tags, get_tags

from querykit._inputs.concat import concat
from querykit._inputs.errors import logger, unchanged_on_error
from querykit._inputs.labels import (
    as_labels,
    n_classes,
    weights_for_rows,
)
from querykit._inputs.lazy import with_own_labels
from querykit._inputs.params import make_rng
from querykit._inputs.rows import check_same_names, copy_rows, indexable, n_rows, take
from querykit._inputs.targets import check_target
from querykit._inputs.types import Array, Estimator, Indices, Rows, Seed
from querykit.base import QueryStrategy
from querykit.learners._answers import Answers
from querykit.learners._base import few_labels_explained, warn_of_forgetting
from querykit.learners._modal import ModalHooks
from querykit.learners._predictor import Predictor
from querykit.learners._targets import Targets, check_model_takes, check_outputs, check_same_target
from querykit.learners._weights import Weights, check_keywords, is_weight, take_weights
from querykit.models._estimator import EstimatorAdapter, FitOptions
from querykit.models._fitting import fit_in_place
from querykit.models._multilabel import can_train, padded
from querykit.models._pipeline import PipelineAdapter, adapter_of, as_estimator, is_net, model_of
from querykit.models._pool import PoolClassifier, PoolModel
from querykit.models._pool_fitting import fit_on_pool, read_pool, reads_pool, warn_if_blind
from querykit.models._pool_regressor import PoolRegressor
from querykit.models._rollback import rolled_back_on_error
from querykit.models._semi import check_takes_unlabeled, takes_unlabeled, with_blanks
from querykit.strategies import AutoQuery


class ActiveLearner(Predictor, ModalHooks, BaseEstimator):  # type: ignore[misc]
    """A model, the labels so far, and a strategy that says which rows to label next.

    Parameters
    ----------
    estimator : estimator, optional
        A scikit-learn classifier or regressor, a Pipeline, a skorch net or a
        :class:`~querykit.models.ModelAdapter`. As in modAL it is trained in place, so give each
        learner its own. One that is fitted already can be queried without labels. A torch module
        is wrapped by :func:`~querykit.nn.as_net`, and a copy of it is trained. The default is
        a :class:`PoolClassifier` or a :class:`PoolRegressor`, as the labels suggest. Both also
        learn from the pool that was last queried.
    query_strategy : strategy or callable, optional
        One of querykit's strategies, or a function ``(learner, X_pool, **kwargs)`` that returns
        positions or ``(positions, metrics)``. The default is :class:`AutoQuery`.
    X_training, y_training : array-like, optional
        The first labelled rows. Later these attributes hold all that have been taught.
    bootstrap_init : bool, default=False
        Make the first fit on a bootstrap sample.
    on_transformed : bool, default=False
        Tells modAL's strategy functions to measure distances on a Pipeline's transformed
        features. querykit's strategies always do.
    target : {"classification", "multilabel", "regression"}, optional
        The kind of target. By default the model and the labels show it. Give it for measurements
        that are whole numbers, if the estimator is None or a torch module.
    random_state : int, RandomState or Generator, optional
        Seed for bootstrap samples, for a skorch net's training, and for a strategy whose own
        ``random_state`` is None.
    **fit_kwargs
        Passed to the estimator's ``fit`` on `X_training`, as in :meth:`teach`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = load_iris(return_X_y=True)
    >>> learner = ActiveLearner(LogisticRegression(), X_training=X[::25], y_training=y[::25])
    >>> idx, rows = learner.query(X, n_instances=5)
    >>> learner.teach(rows, y[idx])
    >>> len(learner.y_training)
    11
    """

    #: The sample weights that were given with the labelled rows.
    _weights: Weights = {}  # noqa: RUF012
    _has_its_rows = False
    target: str | None = None
    #: What is known of the stored labels, and what a campaign or a study has declared of all.
    _targets = Targets()
    _promised: Targets | None = None
    #: The estimator, if the learner chose it and may change it to suit the labels.
    _default: Estimator | None = None

    def __init__(
        self,
        estimator: Estimator | None = None,
        query_strategy: Callable[..., Any] | None = None,
        X_training: Rows | None = None,
        y_training: Any = None,
        bootstrap_init: bool = False,
        on_transformed: bool = False,
        *,
        target: str | None = None,
        random_state: Seed = None,
        **fit_kwargs: Any,
    ) -> None:
        if isinstance(estimator, type | QueryStrategy) or hasattr(estimator, "shape"):
            raise TypeError(
                "The first argument is the model, such as LogisticRegression() with its "
                f"parentheses, not this {type(estimator).__name__}. A strategy goes in "
                "query_strategy=, and the pool goes to query."
            )
        self.estimator = (
            PoolClassifier(random_state=random_state)
            if estimator is None
            else as_estimator(estimator)
        )
        self.query_strategy = AutoQuery() if query_strategy is None else query_strategy
        self.X_training: Rows = None
        self.y_training: Any = None
        self.bootstrap_init = bootstrap_init
        self.on_transformed = on_transformed
        self.target = target
        self.random_state = random_state
        self._default = None if self.estimator is estimator else self.estimator
        self._adapter = adapter_of(self.estimator)
        warn_if_blind(self.estimator)
        self._has_trained = False
        self._sole_class = None
        # modAL's switch for a NaN check that querykit leaves to the model.
        fit_kwargs.pop("force_all_finite", None)
        if str(fit_kwargs.get("task")) in ("classify", "multilabel", "regress"):
            raise TypeError(
                'A task belongs to a campaign. A learner takes target="classification", '
                '"multilabel" or "regression".'
            )
        strategy = self._strategy()
        served = strategy.requirements().targets if isinstance(strategy, QueryStrategy) else None
        if self._default is not None and target is None and served == {"regression"}:
            self._promised = Targets("regression")
        self._use(self._declared())
        y_training = with_own_labels(X_training, y_training)
        if (X_training is None) != (y_training is None):
            raise ValueError("X_training and y_training go together: pass both or neither.")
        if X_training is not None:
            # These are the rows of any earlier fit, so nothing is forgotten.
            self._has_its_rows = True
            self.teach(X_training, y_training, bootstrap_init, **fit_kwargs)
            self._has_its_rows = False
        elif fit_kwargs:
            unused = f"With no X_training to fit, {list(fit_kwargs)} go unused. The model goes in "
            unused += "estimator=, and the strategy in query_strategy=."
            if estimator is None:
                raise TypeError(unused)
            warnings.warn(unused, stacklevel=2)

    def query(
        self, X_pool: Rows, *args: Any, return_metrics: bool = False, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Choose the rows of a pool that are most worth a label.

        Parameters
        ----------
        X_pool : array-like, sparse matrix, DataFrame, list, tensor or dict
            The unlabelled rows. Take those that have been taught out of it yourself.
        *args, **kwargs
            Passed to the strategy. ``n_instances`` is a count, or a share of the pool.
            ``strategy`` is another strategy, for this query alone.
        return_metrics : bool, default=False
            Also return the chosen rows' scores.

        Returns
        -------
        indices : ndarray of shape (k,)
            Positions in the pool (not index labels), best first.
        rows : same type as `X_pool`
            Those rows.
        scores : ndarray of shape (k,)
            Only with `return_metrics`.
        """
        return self._query(X_pool, args, kwargs, return_metrics)

    def teach(
        self,
        X: Rows,
        y: Any,
        bootstrap: bool = False,
        only_new: bool = False,
        *,
        refit: bool = True,
        X_unlabeled: Rows | None = None,
        **fit_kwargs: Any,
    ) -> None:
        """Add labelled rows, and train on all so far. If that fails, nothing changes.

        Until the labels hold two classes they are only stored. What a failed fit leaves of a
        ``ModelAdapter`` is described in :doc:`/extending`.

        Parameters
        ----------
        X, y : array-like
            The new rows and their labels: a class or a number each, a row of numbers, a row of a
            dense or sparse 0/1 matrix, or a set of names. Here -1 is a label like any other.
            With y=None, a torch Dataset of (row, label) pairs gives its own labels.
        bootstrap : bool, default=False
            Train on a sample drawn with replacement.
        only_new : bool, default=False
            Train on the new rows alone. A skorch net goes on from its weights; any other
            estimator's ``fit`` is called, and forgets the earlier rows unless it has a warm start.
        refit : bool, default=True
            If False, only store the labels, for a later :meth:`teach` or :meth:`refit`.
        X_unlabeled : array-like, optional
            Rows without a label, usually the pool, for a semi-supervised estimator to train on
            after the labelled ones. They serve this fit only, and are not kept.
        **fit_kwargs
            Passed to the estimator's ``fit``, this once. ``sample_weight`` is for the new rows
            or for all, and stays with them through every later fit. Other rows weigh 1.
        """
        with unchanged_on_error(self):
            X, y = self._checked(X, y, X_unlabeled, self.y_training)
            self._add(X, y, bootstrap, only_new, refit, X_unlabeled, fit_kwargs)

    def _add(
        self,
        X: Rows,
        y: Any,
        bootstrap: bool,
        only_new: bool,
        refit: bool,
        X_unlabeled: Rows | None,
        fit_kwargs: dict[str, Any],
    ) -> None:
        n_old = 0 if self.y_training is None else n_rows(self.y_training)
        weights = take_weights(self._weights, fit_kwargs, n_old, n_rows(y), self.estimator)
        unused = [*fit_kwargs, *["X_unlabeled"] * (X_unlabeled is not None)]
        if unused and not refit:
            raise ValueError(
                f"With refit=False nothing trains on {', '.join(unused)}, and only sample_weight "
                "is kept. Pass the rest to the later call of teach or refit."
            )
        check_keywords(self.estimator, [*weights, *fit_kwargs])
        if not n_rows(y):
            return
        all_X, all_y = X, y
        if self.X_training is not None:
            all_X, all_y = concat(self.X_training, X), self._targets.joined(self.y_training, y)
        has_model, start = self._has_model(), 0
        resume = refit and only_new and has_model and not reads_pool(self.estimator)
        may_go_on = resume and not self._targets.differ_from(self._fitted_format)
        if may_go_on and self._model().last.can_go_on(self._targets.encoded(y)):
            start = n_old
        elif resume:
            logger.warning("only_new is passed over: a warm start needs the same classes again.")
        if not resume and self._lacks_classes(all_y):
            if not has_model:
                self._predict_always(all_y)
        elif refit:
            self._check_loss(all_y[start:], resume)
            params = fit_kwargs | {name: each[start:] for name, each in weights.items()}
            rows = take(all_X, slice(start, None)) if start else all_X
            self._train(rows, all_y[start:], bootstrap, resume, params, X_unlabeled)
        self.X_training, self.y_training, self._weights = all_X, all_y, weights

    def fit(
        self,
        X: Rows,
        y: Any,
        bootstrap: bool = False,
        *,
        X_unlabeled: Rows | None = None,
        **fit_kwargs: Any,
    ) -> Self:
        """Replace all labelled rows by these, and train on them and on any `X_unlabeled`."""
        with unchanged_on_error(self):
            # The stored labels keep their names and form when they are trained on again.
            X, y = self._checked(X, y, X_unlabeled, y if y is self.y_training else None)
            if not n_rows(y):
                raise ValueError("fit needs at least one labelled row, and X is empty.")
            weights = take_weights({}, fit_kwargs, 0, n_rows(y), self.estimator)
            check_keywords(self.estimator, [*weights, *fit_kwargs])
            if self._lacks_classes(y):
                self._predict_always(y)
            else:
                self._train(X, y, bootstrap, False, fit_kwargs | weights, X_unlabeled)
        self.X_training, self.y_training, self._weights = X, y, weights
        return self

    def refit(
        self, bootstrap: bool = False, *, X_unlabeled: Rows | None = None, **fit_kwargs: Any
    ) -> None:
        """Train on all labelled rows so far, and on any `X_unlabeled`."""
        if self.X_training is None:
            raise ValueError("The learner has no labels to train on. Call teach first.")
        X, y = self.X_training, self.y_training
        weights = take_weights(self._weights, fit_kwargs, n_rows(y), 0, self.estimator)
        check_keywords(self.estimator, [*weights, *fit_kwargs])
        if not self._lacks_classes(y):
            self._check_loss(y, resume=False)
            self.fit(X, y, bootstrap, X_unlabeled=X_unlabeled, **fit_kwargs, **weights)
        self._weights = weights

    @property
    def target_(self) -> str | None:
        """The kind of target, or None until the model or the labels show it."""
        targets = self._model().targets
        is_open = (
            self._targets.kind is None and self.estimator is self._default and not self._has_model()
        )
        if is_open or not targets or (targets[0] == "classification" and len(targets) > 1):
            return None
        return targets[0]

    def _model(self) -> PipelineAdapter:
        model = model_of(self.estimator, self._adapter)
        return replace(
            model,
            is_untrained=model.is_untrained or self._sole_class is not None,
            known_target=self._targets.kind,
            n_labels=None if self._fitted_format is None else len(self._fitted_format.names),
        )

    def _has_model(self) -> bool:
        model = self._model()
        return not model.is_untrained and (self._trained_it() or model.is_fitted())

    def _trained_it(self) -> bool:
        return self._has_trained and adapter_of(self.estimator, self._adapter) is self._adapter

    def _prepare(self, X: Rows) -> None:
        """Train on stored labels where there is no model at all, as after ``clone``."""
        if self.X_training is not None and not self._has_model():
            self.fit(self.X_training, self.y_training, False, **self._weights)
        elif self._adapter.knows_classes and not self._has_model():
            self._show_pool(X)

    def _show_pool(self, pool: Rows, bootstrap: bool = False) -> None:
        if not self._reads_pool():
            return
        X, y = self.X_training, self.y_training
        check_same_names(X, pool)
        with rolled_back_on_error(self.estimator):
            if not read_pool(self.estimator, pool, X):
                return
            if X is not None and not self._lacks_classes(y):
                self._train(X, y, bootstrap, False, {})
            else:
                self._adapter = adapter_of(self.estimator)
                self._has_trained = self._adapter.knows_classes

    def _reads_pool(self) -> bool:
        if not (isinstance(self._model().estimator, PoolModel) and reads_pool(self.estimator)):
            return False
        # A model that came fitted would lose labels that the learner does not have.
        return self._trained_it() or not self._has_model()

    def _check_loss(self, y: Array, resume: bool) -> None:
        """Warn of a fit that would lose training done elsewhere, or refuse it."""
        model, y = self._model(), self._targets.encoded(y)
        if (
            y.ndim == 1
            and not model.last.can_go_on(y)
            and (lost := set(model.classes_) - set(y.tolist()))
        ):
            raise ValueError(
                f"{model._name()} can only warm-start on all of its classes, and the labels lack "
                f"{np.array(sorted(lost)).tolist()}. Give the learner the rows that it was trained "
                "on as X_training= and y_training=, or teach with refit=False until each has a row."
            )
        if not (self._trained_it() or self._has_its_rows):
            warn_of_forgetting(model, y, resume)

    def _options_for(self, log: Answers) -> dict[str, Any]:
        if reads_pool(self.estimator):
            return {"X_unlabeled": log.X}
        if not takes_unlabeled(self.estimator):
            return {}
        rows = np.setdiff1d(np.arange(len(log.digests)), [each.index for each in log.answers])
        return {"X_unlabeled": take(log.X, rows)}

    def _replace_labels(self, X: Rows, y: Array, kept: Indices, **options: Any) -> None:
        """Train afresh on `X`, which starts with the labelled rows at `kept`."""
        rest = np.ones(n_rows(y) - len(kept))
        self.fit(X, y, **options, **{k: np.r_[w[kept], rest] for k, w in self._weights.items()})

    def _forget_labels(self) -> None:
        """Go back to having no labels. A pool model keeps its work on the pool."""
        self.X_training, self.y_training, self._weights = None, None, {}
        model = self._model().estimator
        self._targets, self._fitted_format = self._declared(), None
        if isinstance(model, PoolModel) and hasattr(model, "_views"):
            model._forget_labels()
            self._adapter, self._sole_class = adapter_of(self.estimator), None
            self._has_trained = self._adapter.knows_classes
        else:
            # Unfitted, so that nothing is predicted until there are labels again.
            self._sole_class = DummyClassifier()

    def _checked(self, X: Rows, y: Any, X_unlabeled: Rows | None, old: Any) -> tuple[Rows, Any]:
        """Return copies of rows and labels that are to follow the `old`, and note their kind."""
        if X_unlabeled is not None:
            check_takes_unlabeled(self.estimator)
        _warn_if_misaligned(X, y)
        X, y = indexable(X), with_own_labels(X, y)
        if y is None or not (n := n_rows(X)):
            return copy_rows(X), as_labels(np.zeros(y.shape[0]) if issparse(y) else y, n_rows(X))
        known = self._targets if old is not None else self._declared()
        if old is not None and known.kind is None:
            # Such as the labels in a pickle from before there were kinds.
            known = self._read_labels(self._with_kind(known, None, old), old, n_rows(old))[0]
        self._use(self._with_kind(known, old, y))
        self._targets, labels = self._read_labels(self._targets, y, n)
        return copy_rows(X), labels

    def _declared(self) -> Targets:
        """Return what is known of the labels before there are any."""
        check_target(self.target)
        return self._promised or Targets(self.target)

    def _with_kind(self, known: Targets, old: Any, y: Any) -> Targets:
        is_default = self.estimator is self._default
        model = None if is_default else model_of(self.estimator, self._adapter).last
        return known.shown_by(old, y, model, is_declared=self._declared().kind is not None)

    def _read_labels(self, known: Targets, y: Any, n: int) -> tuple[Targets, Any]:
        strategy = self._strategy()
        is_blind = not isinstance(strategy, QueryStrategy) or (
            strategy.requirements().needs <= {"features"}
        )
        takes_any = is_blind and self._declared().kind is None
        return known.read(y, n, flatten=self._model().last.is_classifier, takes_any=takes_any)

    def _use(self, targets: Targets) -> None:
        """Take on a kind of target, unless the model or the strategy cannot serve it."""
        self._targets = targets
        old: Any = self.estimator
        kind = PoolRegressor if targets.kind == "regression" else PoolClassifier
        is_own = old is self._default
        if is_own and is_net(old):
            self.estimator = old._for_target(targets.kind or "classification")
        elif is_own and not isinstance(old, kind):
            self.estimator = kind(random_state=old.random_state)
            self.estimator._take_pool(old)
        if self.estimator is not old:
            self._default = self.estimator
            self._adapter, self._has_trained = adapter_of(self.estimator), False
            self._sole_class = self._fitted_format = None
        check_model_takes(self._model().last, targets.kind)
        self._window()

    def _set_target(self, target: str, classes: list[Any] | None = None) -> None:
        check_target(target)
        check_same_target(self.target, target)
        may_change = target == "regression" and self.estimator is self._default
        if self.y_training is not None and not may_change:
            check_same_target(self.target_, target)
        promised = replace(self._targets, kind=target).naming(classes)
        with unchanged_on_error(self):
            self._use(promised.naming(classes, self.y_training))
            self._promised = promised

    def _lacks_classes(self, y: Any) -> bool:
        model = self._model().last
        if self._targets.format is not None:
            matrix = self._targets.encoded(y)
            # A function may ask the estimator itself, so that is trained whenever it can be.
            is_ours = isinstance(self._strategy(), QueryStrategy)
            return not can_train(matrix, "multilabel") if is_ours else not matrix.shape[1]
        is_class = y.ndim == 1 and model.is_classifier and self._targets.kind != "regression"
        return is_class and n_classes(y) < 2 and not model.knows_classes

    def _train(
        self,
        X: Rows,
        y: Array,
        bootstrap: bool,
        resume: bool,
        params: Any,
        pool: Rows | None = None,
    ) -> None:
        rng = self._rng() if resume else make_rng(self.random_state, n_rows(y))
        seed = None if self.random_state is None else int(rng.integers(2**63))
        if bootstrap:
            sample = self._bootstrap(y, rng)
            X, y, params = take(X, sample), y[sample], weights_for_rows(params, sample, n_rows(y))
        label_format = self._targets.format
        if reads_pool(self.estimator):
            y = self._targets.encoded(y)
            with rolled_back_on_error(self.estimator):
                fit_on_pool(self.estimator, X, padded(y) if label_format else y, pool, **params)
            self._adapter = adapter_of(self.estimator)
        else:
            self._fit_estimator(X, self._targets.for_fit(y), pool, resume, seed, params)
        self._has_trained, self._sole_class, self._fitted_format = True, None, label_format

    def _fit_estimator(
        self, X: Rows, y: Any, pool: Rows | None, resume: bool, seed: int | None, params: Any
    ) -> None:
        targets, model = self._targets, self._model()
        is_from_elsewhere = model.last.keeps_fit or not self._trained_it()
        if targets.format and is_from_elsewhere and model.last.can_go_on(padded(y)):
            check_outputs(model, targets.format, take(X, slice(1)), resume)
        if pool is not None and n_rows(pool := indexable(pool)):
            X, y = concat(X, pool), with_blanks(y, n_rows(pool))
            rest = np.ones(n_rows(pool))
            params = params | {k: np.r_[v, rest] for k, v in params.items() if is_weight(k)}
        options = FitOptions(
            self._window(),
            resume=resume,
            use_all_labels=True,
            seed=seed,
            only_blanks_are_missing=True,
            # Outputs with more classes than 0 and 1 reach the model as they are.
            target=None if targets.kind == "multilabel" and not targets.format else targets.kind,
            has_new_columns=self._trained_it() and targets.differ_from(self._fitted_format),
        )
        with (
            rolled_back_on_error(self.estimator),
            few_labels_explained(y, self._way_to_labels, options.target),
        ):
            self._adapter = fit_in_place(self.estimator, X, y, options, self._adapter, **params)

    def _bootstrap(self, y: Array, rng: np.random.Generator) -> Indices:
        while True:
            sample = rng.integers(n_rows(y), size=n_rows(y))
            # A classifier would refuse an unlucky sample of one class.
            if self._lacks_classes(y) or not self._lacks_classes(y[sample]):
                return sample

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "target" in state or type(self._adapter) is not EstimatorAdapter:
            return
        # Earlier releases had no adapters for regressors and for nets with several labels.
        if type(adapter := adapter_of(self._adapter.estimator)) is not EstimatorAdapter:
            self._adapter, y = adapter, self.y_training
            if y is not None and adapter.target_of(y) == "classification":
                self._targets = Targets("classification")

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted learner with the same labels, which trains when first used."""
        params = self.get_params(deep=False)
        X, y = params.pop("X_training"), params.pop("y_training")
        twin = type(self)(**clone(params, safe=False))
        twin._targets, twin._promised = self._targets, self._promised
        twin._default = twin.estimator if self.estimator is self._default else None
        twin.X_training, twin.y_training, twin._weights = X, y, self._weights
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self._sole_class, "classes_") or self._has_model()

    def __sklearn_tags__(self) -> Tags:
        if hasattr(self.estimator, "__sklearn_tags__"):
            return get_tags(self.estimator)
        return super().__sklearn_tags__()


def _warn_if_misaligned(X: Rows, y: Any) -> None:
    if not (hasattr(X, "iloc") and hasattr(y, "iloc") and len(X) == len(y)):
        return
    indices = X.index.tolist(), y.index.tolist()
    # An index of 0, 1, 2, ... may be only pandas's default.
    if indices[0] != indices[1] and list(range(len(y))) not in indices:
        logger.warning(
            "The index of the labels differs from that of the rows, and they are paired by "
            "position. Pass labels.loc[rows.index], or labels.to_numpy() if the order is right."
        )
