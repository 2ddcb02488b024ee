"""The cases of speed.py for regression and for several labels a row.

    python benchmarks/speed.py regression multilabel

The pool has 60,000 rows of 128 float32 features, and 100 more rows are labelled.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from modAL.disagreement import max_std_sampling
from modAL.multilabel import SVM_binary_minimum
from scipy import sparse
from skactiveml import pool as peer
from skactiveml.regressor import SklearnRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC
from speed import Case
from speed_field import N_LABELED, K, problem

import querykit as qk


def same_rows(ours: Any, theirs: np.ndarray) -> bool:
    return set(ours[0] + N_LABELED) == set(theirs)


def regression(scale: float) -> Iterator[Case]:
    X = problem(int(60_000 * scale))[0]
    known, pool = X[:N_LABELED], X[N_LABELED:]
    values = np.sin(known[:, :8]).sum(axis=1, dtype=np.float64)
    y = np.r_[values, np.full(len(pool), np.nan)]
    learner, ridge = qk.ActiveLearner(Ridge(), None, known, values), SklearnRegressor(Ridge())
    ridge.fit(X, y)
    # On all rows, the peer's table of distances alone would take 27 GB.
    n = N_LABELED + len(pool) // 3
    some = X[:n], y[:n]
    for space, theirs in [
        ("inputs", partial(peer.GreedySamplingX().query, *some)),
        ("outputs", partial(peer.GreedySamplingTarget(method="GSy").query, *some, ridge, False)),
        ("both", partial(peer.GreedySamplingTarget(method="GSi").query, *some, ridge, False)),
    ]:
        ours = partial(qk.GreedySampling(space=space), learner, X[N_LABELED:n], K)
        theirs = partial(theirs, batch_size=K)
        name = f"greedy in {space}, n={n - N_LABELED:,}"
        yield Case(name, "scikit-activeml", ours, theirs, same_rows, 10, repeats=1)

    forest = SklearnRegressor(RandomForestRegressor(random_state=0)).fit(X, y)
    yield Case(
        "spread of a forest",
        "scikit-activeml",
        partial(qk.TopRank(measure="spread"), forest.estimator_, pool, K),
        partial(peer.QueryByCommittee().query, X, y, forest, False, batch_size=K),
        same_rows,
        10,
        repeats=3,
    )
    process = qk.ActiveLearner(
        GaussianProcessRegressor(RBF(20), optimizer=None), None, known, values
    )
    yield Case(
        "std of a Gaussian process",
        "modAL",
        partial(qk.TopRank(measure="std"), process, pool, K),
        partial(max_std_sampling, process, pool, K),
        lambda ours, theirs: set(ours[0]) == set(theirs[0]),
        10,
        repeats=3,
    )


def multilabel(scale: float) -> Iterator[Case]:
    X, rng = problem(int(100_000 * scale))[0], np.random.default_rng(0)
    known, pool = X[:N_LABELED], X[N_LABELED:]
    learner = qk.ActiveLearner(OneVsRestClassifier(LinearSVC()), None, known, known[:, :50] > 0)
    some = pool[: int(60_000 * scale)]
    yield Case(
        "max_margin, 50 labels",
        "modAL",
        partial(qk.TopRank(measure="max_margin"), learner, some),
        partial(SVM_binary_minimum, learner, some),
        lambda ours, theirs: ours[0] == theirs,
        10,
        repeats=5,
    )
    labels = sparse.csr_array(rng.random((N_LABELED, int(1000 * scale))) < 0.02)
    learner = qk.ActiveLearner(OneVsRestClassifier(LogisticRegression()), None, known, labels)
    yield Case(
        f"AutoQuery, {labels.shape[1]:,} sparse labels, n={len(pool):,}",
        "",
        partial(qk.AutoQuery(), learner, pool, K),
        None,
        lambda ours, _: len(set(ours[0])) == K,
        None,
        1000,
        repeats=1,
        agreement="distinct",
    )
