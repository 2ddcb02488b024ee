"""PoolClassifier with several labels a row."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_multilabel_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

from querykit import ActiveLearner, PoolClassifier
from querykit.models import _pool, _ridge

X = np.random.default_rng(0).normal(size=(120, 4))
Y = (X[:, :3] > [0, 0.3, 0.6]).astype(int)
SETS = [{"abc"[at] for at in np.flatnonzero(row)} for row in Y]
IS_KNOWN = np.arange(120)[:, None] < 50


@pytest.fixture(scope="module")
def plain():
    return PoolClassifier().fit(X, np.where(IS_KNOWN, Y, -1))


def test_it_beats_logistic_regression_with_calibrated_probabilities():
    rows, labels = make_multilabel_classification(500, 30, n_classes=8, random_state=0)
    model = PoolClassifier().fit(rows, np.where(np.arange(500)[:, None] < 100, labels, -1))
    linear = OneVsRestClassifier(LogisticRegression(max_iter=500)).fit(rows[:100], labels[:100])
    rows, labels = rows[100:], labels[100:]
    ours, theirs = (f1_score(labels, m.predict(rows), average="micro") for m in (model, linear))
    assert ours > theirs + 0.02
    proba = model.predict_proba(rows)
    for is_in in (proba < 0.2, (proba > 0.2) & (proba < 0.5), proba > 0.5):
        assert proba[is_in].mean() == pytest.approx(labels[is_in].mean(), abs=0.06)
    np.testing.assert_array_equal(model.predict(rows), proba > model.threshold_)


def test_every_form_gives_the_same_answers_in_that_form(plain):
    expected = plain.predict(X)
    assert f1_score(Y, expected, average="micro") > 0.85
    as_sets = PoolClassifier().fit(X, SETS[:50] + [None] * 70)
    assert as_sets.classes_.tolist() == ["a", "b", "c"]
    assert as_sets.predict(X).tolist() == [{*as_sets.classes_[row > 0]} for row in expected]
    assert as_sets.score(X, SETS) == plain.score(X, Y) == (expected == Y).all(axis=1).mean()
    as_sparse = PoolClassifier().fit(X, sparse.csr_matrix(np.where(IS_KNOWN, Y, -1))).predict(X)
    assert isinstance(as_sparse, sparse.csr_matrix)
    np.testing.assert_array_equal(as_sparse.toarray(), expected)
    table = PoolClassifier().fit(X, pd.DataFrame(np.where(IS_KNOWN, Y, np.nan), columns=[*"zyx"]))
    assert table.classes_.tolist() == [*"zyx"]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(table)).predict(X), expected)


def test_a_name_that_the_model_never_saw_counts_as_wrong():
    assert PoolClassifier().fit(X, SETS).score(X[:2], [{"new"}, {"new"}]) == 0


def test_the_held_out_scores_are_those_of_a_fit_without_the_row(monkeypatch):
    seen, odds = [], _pool.LabelOdds
    monkeypatch.setattr(_pool, "kernel_weights", lambda tables, *_: (np.ones(len(tables)), 0.5))
    monkeypatch.setattr(_pool, "LabelOdds", lambda *given: seen.append(given[0]) or odds(*given))
    model = PoolClassifier().fit(X[:12], Y[:12])
    table, rates = model._kernel(model._labeled, model._labeled) + _ridge.OFFSET, Y[1:12].mean(0)
    dual = np.linalg.solve(table[1:, 1:] + 0.5 * np.eye(11), Y[1:12] - rates)
    np.testing.assert_allclose(seen[0][0], rates + table[0, 1:] @ dual, atol=1e-6)


@pytest.mark.parametrize("n", [1, 2, 50])
def test_labels_that_never_or_always_occur(n):
    labels = np.c_[Y, np.zeros(120), np.ones(120)]
    model = PoolClassifier().fit(X, np.where(np.arange(120)[:, None] < n, labels, np.nan))
    np.testing.assert_array_equal(model.predict(X)[:, 3:], labels[:, 3:])
    proba = model.predict_proba(X)
    assert 0 < proba[:, 3].max() < 0.5 < proba[:, 4].min() < 1


def test_a_later_fit_on_classes_forgets_the_labels():
    model = PoolClassifier().fit(X[:20], SETS[:20])
    assert model.multilabel_
    assert not model.fit(X[:20], Y[:20, 0]).multilabel_
    assert model.predict(X).shape == (120,)
    assert not hasattr(model, "threshold_")


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (2 * Y, {}, "other than 0 and 1"),
        (np.c_[Y, np.where(IS_KNOWN, 1, np.nan)], {}, "partly missing"),
        (np.full((120, 3), np.nan), {}, "at least 1 sample"),
        ([set()] * 120, {}, "pass a 0/1 matrix"),
        (SETS, {"class_vectors": dict(zip("abc", X, strict=False))}, "one class a row"),
    ],
)
def test_what_cannot_be_learnt_is_refused(labels, settings, message):
    with pytest.raises(ValueError, match=message):
        PoolClassifier(**settings).fit(X, labels)


def test_a_learner_asks_where_some_label_is_open():
    learner = ActiveLearner(random_state=0)
    learner.query(X)
    learner.teach(X[:50], SETS[:50])
    proba = learner.predict_proba(X[50:])
    doubts = (proba * (1 - proba)).sum(axis=1)
    assert doubts[learner.query(X[50:], n_instances=5)[0]].min() > np.median(doubts)


@pytest.mark.slow
def test_many_sparse_labels_are_never_held_dense_for_the_pool():
    rows = np.random.default_rng(0).normal(size=(30_000, 4))
    labels = sparse.csr_array(sparse.random(60, 1000, 0.01, random_state=0) > 0)
    model = PoolClassifier().fit(rows[:60], labels)
    tracemalloc.start()
    predicted = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted.nnz < 20 * 30_000
    assert peak < 8 * 30_000 * 1000 / 3
