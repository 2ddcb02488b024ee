"""The contract that every strategy keeps, as a check to run on your own."""

import pickle
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import joblib
import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor

from querykit._inputs.errors import logger
from querykit._inputs.targets import check_target
from querykit._inputs.types import Array, Estimator, Rows
from querykit.base import QueryStrategy, Requirements, ScoreStrategy, _ignored_fields
from querykit.learners import ActiveLearner
from querykit.models._pipeline import model_of

__all__ = ["check_strategy"]

_DRAW = "Draw no random numbers in score_rows. In select, draw them from query.rng."
#: Each rule, and what usually mends a strategy that breaks it.
_RULES = {
    "store its parameters as given": "Write no __init__: declare them as fields under "
    "@dataclass(kw_only=True, eq=False, repr=False), and check values in check_params.",
    "survive clone and pickle": "Define it at the top of a module, and store no lambda in it.",
    "accept the model": "Pass one that suits it as estimator=.",
    "return a valid batch": "Return one finite score per row from score_rows, or query.top(scores) "
    "from select. Name its needs in requirements().",
    "leave itself, the rows and the model unchanged": "Work on copies, and store nothing in self.",
    "leave the global random state alone": _DRAW,
    "give the same batch for the same seed": _DRAW,
    "score a row without regard to its chunk": "To compare rows, subclass QueryStrategy.",
    "give the same batch in every container": "Read rows through the model, or query.features() in "
    "select. If it cannot take sparse rows, pass sparse=False to this check.",
    "fill a batch from duplicate rows": "Allow for distances, and ranges of scores, that are 0.",
    "start without a model": "Name its needs in requirements(), or heed query.has_model in select.",
    "work on a fitted model, without labels": "Allow for query.X_labeled being None.",
    "work through fit and score_samples": "Return one finite score per row from score_pool.",
}


def check_strategy(
    strategy: QueryStrategy,
    *,
    estimator: Estimator | None = None,
    sparse: bool | None = None,
    target: str | None = None,
) -> None:
    """Raise AssertionError, with the rule and a remedy, if a strategy breaks the contract.

    It queries copies of the strategy on 90 rows of four numbers. :doc:`/extending` lists the rules.

    Parameters
    ----------
    strategy : QueryStrategy
        An instance, with the parameters to check.
    estimator : estimator, optional
        The model to clone. By default it is a small one that meets the strategy's requirements.
    sparse : bool, optional
        Whether to try a sparse pool. By default it is tried unless the strategy uses "features"
        or the model refuses sparse rows.
    target : {"classification", "regression", "multilabel"}, optional
        The kind of target to check it on. By default it is the first of these that it serves.

    Examples
    --------
    >>> from querykit import TopRank
    >>> check_strategy(TopRank(measure="margin"))
    """
    if not isinstance(strategy, QueryStrategy):
        raise TypeError(f"Pass an instance of a QueryStrategy, such as TopRank(), not {strategy}.")
    if fault := _ignored_fields(type(strategy)):
        raise TypeError(fault)
    strategy._check_params()
    who, wants = type(strategy).__name__, strategy.requirements()
    with _rule(who, "store its parameters as given"):
        names = [*QueryStrategy._get_param_names(), *strategy.get_params(deep=False)]
        given: dict[str, Any] = {name: object() for name in names}
        stored = type(strategy)(**given).get_params()
        hidden = ", ".join(sorted(given.keys() - stored))
        _require(not hidden, f"Behind **kwargs, get_params and clone lose {hidden}.")
        _require(stored == given, "It changed one.")
    with _rule(who, "survive clone and pickle"):
        strategy = pickle.loads(pickle.dumps(clone(strategy).set_params(random_state=0)))
    X, y = make_blobs(90, 4, cluster_std=0.8, center_box=(-2, 2), random_state=0)
    check_target(target)
    target = target or min(wants.targets, key=["classification", "regression", "multilabel"].index)
    y = {"regression": X.sum(axis=1), "multilabel": (X[:, :3] > 0.4).astype(int)}.get(target, y)
    model = _model_for(wants, target) if estimator is None else estimator
    with _rule(who, "accept the model"):
        learner = ActiveLearner(clone(model), clone(strategy), X[:30], y[:30], random_state=0)
    learner._show_pool(X[30:])
    if sparse is None and "features" not in {*wants._names(target), *wants.prefers}:
        sparse = _takes(learner, csr_array(X))
    _check_queries(strategy, learner, X[30:], bool(sparse))
    _check_uses(strategy, model, X, y)


def _check_queries(strategy: QueryStrategy, learner: ActiveLearner, X: Array, sparse: bool) -> None:
    who, pool = type(strategy).__name__, X.copy()

    def state() -> Any:
        answers = getattr(learner, "predict_proba", learner.predict)(X)
        parts = learner.query_strategy, pool, learner.X_training, learner.y_training, answers
        return list(map(joblib.hash, parts))

    before = state()
    with _rule(who, "return a valid batch"):
        for budget, k in [(1, 1), (0.1, 6), (60, 60)]:
            scores = _ask(learner, pool, budget, k)[1]
            _require(scores[0] == scores.max(), "The first score is not the highest.")
    with _rule(who, "leave itself, the rows and the model unchanged"):
        parts = "the strategy", "the pool", "X_labeled", "y_labeled", "the model"
        for part, old, new in zip(parts, before, state(), strict=True):
            _require(old == new, f"A query changed {part}.")
    with _rule(who, "leave the global random state alone"):
        # Move on first, or a strategy that seeds would leave the state as its last query did.
        np.random.random(), random.random()  # noqa: NPY002
        before = _global_state()
        batch = _ask(learner, X)
        _ask(learner, X, random_state=None, random_tie_break=True)
        _require(_global_state() == before, "It used np.random or random.")
    with _rule(who, "give the same batch for the same seed"):
        _require(np.array_equal(batch, _ask(learner, X, strategy=clone(strategy))), "It did not.")
    if isinstance(strategy, ScoreStrategy):
        with _rule(who, "score a row without regard to its chunk"):
            read, model = strategy._scorer().read, model_of(learner)
            chunks = np.concatenate([read(model, chunk) for chunk in np.split(X, [1, 20])])
            _require(np.allclose(chunks, read(model, X), atol=1e-5), "Chunks scored otherwise.")
    containers = [X.tolist()]
    with suppress(ImportError):
        import pandas as pd

        containers.append(pd.DataFrame(X, index=range(len(X))[::-1]))
    for rows in [*filter(partial(_takes, learner), containers), *[csr_array(X)] * sparse]:
        with _rule(who, "give the same batch in every container", f"On a {type(rows).__name__}: "):
            _require(np.allclose(_ask(learner, rows), batch, atol=1e-5), "An array gave another.")
    with _rule(who, "fill a batch from duplicate rows"):
        for copies in (np.tile(X[:2], (10, 1)), np.tile(learner.X_training[:1], (20, 1))):
            _ask(learner, copies, 15, 15)


def _check_uses(strategy: QueryStrategy, model: Estimator, X: Array, y: Array) -> None:
    who = type(strategy).__name__
    with _rule(who, "start without a model"):
        learner = ActiveLearner(clone(model), strategy, random_state=0)
        # No labels, then a single one, then a model.
        for rows in (slice(0), slice(1), slice(1, 30)):
            learner.teach(X[rows], y[rows])
            _ask(learner, X[30:])
    with _rule(who, "work on a fitted model, without labels"):
        fitted = learner._model() if learner._window() else learner.estimator
        _check_batch(*strategy(fitted, X[30:], 5), 5, 60)
    with _rule(who, "work through fit and score_samples"):
        twin = clone(strategy).set_params(estimator=model, n_instances=5, missing_label=None)
        twin.fit(X, np.concatenate([y[:30], np.full(y[30:].shape, None)]))
        _check_batch(twin.indices_ - 30, twin.scores_, 5, 60)
        _check_batch(np.arange(7), twin.score_samples(X[:7]), 7, 7)


def _takes(learner: ActiveLearner, rows: Rows) -> bool:
    """Tell whether the model takes a container. If not, that is no fault of the strategy."""
    with suppress(TypeError, ValueError, LookupError, AttributeError):
        learner.predict(rows)
        return True
    return False


def _ask(learner: ActiveLearner, pool: Rows, budget: float = 5, k: int = 5, **params: Any) -> Array:
    indices, _, scores = learner.query(pool, budget, return_metrics=True, **params)
    _check_batch(indices, scores, k, np.shape(pool)[0])
    return np.array([indices, scores])


def _check_batch(indices: Array, scores: Array, k: int, n: int) -> None:
    _require(len(indices) == len(set(indices) & set(range(n))) == k, f"{indices} are not {k} rows.")
    _require(np.shape(scores) == (k,) and np.isfinite(scores).all(), f"Its scores are {scores}.")


def _model_for(wants: Requirements, target: str) -> Estimator:
    needs = {choice[0] for choice in wants._choices(target)}
    linear = SGDClassifier("log_loss", alpha=0.1, max_iter=8, random_state=0)
    if target == "regression" and "trajectory" in needs:
        return MLPRegressor(hidden_layer_sizes=(8,), max_iter=8, random_state=0)
    if target == "regression":
        return RandomForestRegressor(8, random_state=0)
    if target == "multilabel" and "trajectory" not in needs:
        return OneVsRestClassifier(linear)
    if needs & {"net", "dropout"}:
        from querykit.nn import GaussianNoise, MeanTeacherClassifier, _architectures

        module = partial(_architectures.MLP, 4, 3, [8], dropout=0.2)
        return MeanTeacherClassifier(module, perturb=GaussianNoise(0.1), random_state=0, verbose=0)
    if "members" in needs:
        return RandomForestClassifier(8, min_samples_leaf=2, random_state=0)
    mlp = MLPClassifier((8,), learning_rate_init=0.05, max_iter=8, random_state=0)
    return linear if "decision" in needs else mlp


def _global_state() -> Any:
    return joblib.hash((np.random.get_state(), random.getstate()))  # noqa: NPY002


@contextmanager
def _rule(who: str, rule: str, case: str = "") -> Iterator[None]:
    # The cold starts and short fits are the check's own doing, and no news to the user.
    logger.addFilter(silence := lambda record: False)
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            yield
    except Exception as error:
        cause = error if type(error) is AssertionError else f"{type(error).__name__}: {error}"
        raise AssertionError(f"{who} must {rule}.\n{case}{cause}\n{_RULES[rule]}") from error
    finally:
        logger.removeFilter(silence)


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)
