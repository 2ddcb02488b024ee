"""Small data and models that many tests share."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.datasets import make_blobs
from sklearn.neural_network import MLPClassifier

import querykit as qk
from querykit.base import QueryStrategy, ScoreStrategy

#: A strategy joins every contract test by being exported.
EXPORTED = [
    exported
    for exported in (getattr(qk, name) for name in qk.__all__)
    if isinstance(exported, type) and issubclass(exported, QueryStrategy)
]
STRATEGIES = [cls for cls in EXPORTED if "classification" in cls().requirements().targets]
SCORED = [
    cls
    for cls in STRATEGIES
    if issubclass(cls, ScoreStrategy) or cls in (qk.AutoQuery, qk.UncertaintyHerding)
]
N_LABELED = 30


def blobs(n=120):
    """Three overlapping classes of four features."""
    X, y = make_blobs(n, n_features=4, centers=3, cluster_std=4, random_state=0)
    return X / 5, y


def texts(n=90):
    rng = np.random.default_rng(0)
    words = np.array([f"word{i}" for i in range(60)])
    y = np.arange(n) % 3
    return [" ".join(rng.choice(words[15 * c : 15 * c + 30], 6)) for c in y], y


def mlp(**params):
    """A model that suits every strategy."""
    defaults = {"max_iter": 8, "learning_rate_init": 0.05, "random_state": 0}
    return MLPClassifier((8,), **{**defaults, **params})


def learner_for(strategy, X, y, model=None):
    """A learner that has been taught the first rows."""
    head = X.iloc[:N_LABELED] if hasattr(X, "iloc") else X[:N_LABELED]
    return qk.ActiveLearner(mlp() if model is None else model, strategy, head, y[:N_LABELED])


def seeking(strategy, label):
    """The strategy, which is told of a class if it searches for one."""
    return strategy.set_params(positive=label) if hasattr(strategy, "positive") else strategy


def assert_batch(indices, k, n_pool):
    assert isinstance(indices, np.ndarray)
    assert indices.dtype.kind == "i"
    assert indices.shape == (k,)
    assert len(set(indices.tolist())) == k
    assert 0 <= indices.min() <= indices.max() < n_pool


class Echo(BaseEstimator):
    """A fitted model whose probabilities, after each of six epochs, are the rows themselves."""

    classes_ = np.arange(2)

    def predict_proba(self, X):
        return X

    def staged_predict_proba(self, X):
        return iter([X] * 6)
