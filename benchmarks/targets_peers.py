"""The rivals in targets.py: functions from a fitted model, its labels and a pool to a batch."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from modAL import multilabel
from modAL.disagreement import max_std_sampling
from skactiveml import pool as skactiveml
from skactiveml.regressor import NICKernelRegressor, SklearnRegressor
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.tree import DecisionTreeRegressor

#: The rivals that can choose a first batch. The others start from random's.
COLD = ("GreedySamplingX",)
MEMBERS = 5
#: Two strategies refit their model for every candidate, and so get this many random ones.
CANDIDATES = 60


def ask(name, X, y, pool, k, seed, *, candidates=None, settings=None, **given):
    rows, labels = np.vstack([pool, X]), np.r_[np.full(len(pool), np.nan), y]
    strategy = getattr(skactiveml, name)(random_state=seed, **settings or {})
    return strategy.query(rows, labels, candidates=candidates, batch_size=k, **given)


def greedy_in_inputs(model, *task):
    return ask("GreedySamplingX", *task)


def greedy_in_targets(model, *task):
    return ask("GreedySamplingTarget", *task, reg=SklearnRegressor(model), fit_reg=False)


def by_model_change(model, X, y, pool, k, seed):
    # Given the pool in X, it would draw its bootstrap samples from that too. In version 1.0.1 the
    # default n_train makes them n²/2 rows long, and 1 gives the usual n.
    strategy = skactiveml.ExpectedModelChangeMaximization(n_train=1, random_state=seed)
    return strategy.query(X, y, SklearnRegressor(clone(model)), candidates=pool, batch_size=k)


def by_committee(model, X, y, pool, k, seed):
    """The members are a forest's trees, or else the model fitted on bootstrap samples."""
    draws = np.random.default_rng([seed, len(y)]).integers(len(y), size=(MEMBERS, len(y)))
    members = getattr(model, "estimators_", None) or [clone(model).fit(X[i], y[i]) for i in draws]
    ensemble = [SklearnRegressor(member) for member in members]
    return ask("QueryByCommittee", X, y, pool, k, seed, ensemble=ensemble, fit_ensemble=False)


def by_tree(X, y, pool, k, seed):
    reg = SklearnRegressor(DecisionTreeRegressor(min_samples_leaf=5, random_state=seed))
    settings = {"method": "diversity"}
    picks = ask("RegressionTreeBasedAL", X, y, pool, k, seed, settings=settings, reg=reg).ravel()
    # A leaf may have too few candidates. The pool is shuffled, so random rows fill the batch.
    return np.array(list(dict.fromkeys([*picks, *range(k)]))[:k])


def for_any_model(choose):
    """Keep the batches of a rival that has a model of its own, since they serve all of ours."""
    kept = {}

    def once(model, X, y, pool, k, seed):
        if (key := (X.tobytes(), k, seed)) not in kept:
            kept[key] = choose(X, y, pool, k, seed)
        return kept[key]

    return once


def by_refits(name, X, y, pool, k, seed):
    """These need a distribution, which only scikit-activeml's own kernel regressor gives."""
    some = np.random.default_rng([seed, len(y)]).permutation(len(pool))[: 4 * CANDIDATES]
    task = X, (y - y.mean()) / y.std(), pool[some], k, seed
    return some[ask(name, *task, candidates=np.arange(CANDIDATES), reg=NICKernelRegressor())]


def by_max_std(X, y, pool, k, seed):
    """As in modAL's examples, the standard deviation is that of a Gaussian process."""
    kernel = RBF(np.sqrt(X.shape[1]), (1e-1, 1e3)) + WhiteKernel(0.1, (1e-5, 1e1))
    process = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)
    return max_std_sampling(process, pool, k)[0]


class SizedRows:
    """Sparse rows with a length, which two of modAL's strategies ask for."""

    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return self.rows.shape[0]


def by_modal(name, model, X, y, pool, k, seed):
    learner = SimpleNamespace(
        predict=lambda sized: model.predict(sized.rows),
        predict_proba=lambda sized: label_proba(model, sized.rows),
        classes_=range(y.shape[1]),
    )
    return getattr(multilabel, name)(learner, SizedRows(pool), k, random_tie_break=False)[0]


def label_proba(model, rows):
    proba = model.predict_proba(rows)
    if not isinstance(proba, list):
        return proba
    return np.transpose([each @ known for each, known in zip(proba, model.classes_, strict=True)])


def by_binary_minimum(model, X, y, pool, k, seed):
    """modAL's SVM_binary_minimum gives one row, and fails on a constant label. This is its rule."""
    values = model.decision_function(pool)[:, y.min(axis=0) < y.max(axis=0)]
    return np.argsort(np.abs(values).min(axis=1), kind="stable")[:k]


BY_PROBA = ("max_loss", "min_confidence", "avg_confidence", "max_score", "avg_score")
PEERS = {
    "regression": {
        "GreedySamplingX": greedy_in_inputs,
        "GreedySamplingTarget": greedy_in_targets,
        "ExpectedModelChange": by_model_change,
        "QueryByCommittee": by_committee,
        "RegressionTree": for_any_model(by_tree),
        "max_std_sampling": for_any_model(by_max_std),
        "ExpectedOutputChange": for_any_model(partial(by_refits, "ExpectedModelOutputChange")),
        "ExpectedVariance": for_any_model(partial(by_refits, "ExpectedModelVarianceReduction")),
    },
    "multilabel": {
        "SVM_binary_minimum": by_binary_minimum,
        **{name: partial(by_modal, name) for name in ("mean_max_loss", *BY_PROBA)},
    },
}


def serves(arm, model):
    """Tell whether the model gives what a strategy asks of it."""
    if arm == "SVM_binary_minimum":
        return hasattr(model, "decision_function")
    return arm not in BY_PROBA or hasattr(model, "predict_proba")
